"""`fit(compile=True)`: whole epochs as machine code."""

import sys
import time
from collections.abc import Callable

import numpy as np

from ..changes import Contents, contents, first_change
from ..trainer import Trainer
from .jit import compiled
from .loops import Places, Program
from .lowering import lower
from .refusals import refuse_untraceable
from .trace import GRADIENT, LOSS, RATE, StepGraph, X, Y, refusal, trace_loss, trace_step

SECONDS_PER_CALL = 0.1  # Python sees Ctrl-C, and moves the progress bar, only between calls
MAX_ORDERS = 1_000_000  # row numbers drawn ahead for shuffling
MAX_NUMBERS_ON_STACK = 2_000


class CompiledEpochs:
    """Stands in for the Trainer's `run` and `call_back`.

    The loop works on its own memory, in which each input and output of the step has a *home*.
    Between calls, the weights live in the model as always.
    """

    def __init__(self, trainer: Trainer, announce: bool) -> None:
        refuse_untraceable(trainer)
        self.trainer, self._snapshot = trainer, trainer.snapshot()
        # With more data, Python's own test of the tolerance costs no more.
        is_small = len(trainer.x) <= trainer.rows_at_once
        needs_python = trainer.callback or (trainer.has_goal and not is_small)
        self._max_epochs = 1 if needs_python else MAX_ORDERS // len(trainer.x) + 1
        self._epochs_per_call = 1
        program = Program()
        self._state = {key: program.reserve(np.shape(x)) for key, x in trainer.state().items()}
        self._homes = self._state | {RATE: program.reserve(())}
        with self._snapshot.borrowed():
            self._run = compiled(self._source(program, trainer.has_goal and not needs_python))
        self._memory = np.concatenate(program.blocks, axis=None)
        self._table = np.array(program.table, np.int32)
        if announce and not self._run.signatures:
            print(
                "Compiling the training step. This takes a few seconds for each layer.",
                file=sys.stderr,
            )

    def _source(self, program: Program, tests_tolerance: bool) -> str:
        """The text of the function `run`."""
        trainer, state_size = self.trainer, program.size
        count, rows = len(trainer.x), trainer.batch_size
        weight_count = sum(p.size for p in trainer.optimizer.parameters)  # they come first
        whole = count - count % rows
        steps, test = self._batches(program, trace_step, range(0, whole, rows)), ""
        if whole < count:
            steps += self._batches(program, trace_step, range(whole, count, count - whole))
        if tests_tolerance:  # Python has the last word, so a NaN here only ends the call
            with trainer.in_mode(training=False):
                test = self._batches(program, trace_loss, range(0, count, count))
            test += f"""
        alarm = 0.0
        if not w[{self._homes[LOSS].item()}] >= tolerance: break"""
        start, finish = "w = at_address(memory.ctypes.data)", ""
        functions = "\n".join(program.functions)
        # BLAS cannot see the stack, and a callback needs the gradients as well as the state.
        needs_memory = "np.dot" in functions or trainer.callback
        if (size := program.size) <= MAX_NUMBERS_ON_STACK and not needs_memory:
            start = f"w = on_stack({size})\n    for i in range({size}): w[i] = memory[i]"
            finish = f"for i in range({state_size}): memory[i] = w[i]"
        return f"""
{functions}
def run(x, y, orders, count, tolerance, memory, table):
    {start}
    done, alarm = 0, 0.0  # the alarm turns NaN once anything is not finite
    while done < count:
        order = done % len(orders)
{steps}
        for i in range({weight_count}):
            alarm += 0.0 * w[i]
        if alarm != 0.0:
            break
        done += 1
{test}
    {finish}
    return done, alarm != 0.0
"""

    def _batches(self, program: Program, trace: Callable[..., StepGraph], firsts: range) -> str:
        """The text of a loop that runs a traced graph on the batches that start at these rows."""
        trainer, rows = self.trainer, firsts.step
        graph = trace(trainer, rows)
        for key in graph.outputs:
            if key not in self._homes:  # the loss, or a gradient
                self._homes[key] = program.reserve(graph.outputs[key].shape)
        x, y = (program.reserve(graph.inputs[key].shape) for key in (X, Y))
        is_shuffled = trace is trace_step and trainer.shuffler
        calls = lower(graph, program, self._homes | {X: x, Y: y})
        return f"""
        for first in {firsts}:
            for i in range({rows}):
                row = {"orders[order, first + i]" if is_shuffled else "first + i"}
                {_copy_row("x", x)}
                {_copy_row("y", y)}
            {"; ".join(calls)}
            alarm += 0.0 * w[{self._homes[LOSS].item()}]"""

    def run(self, max_epochs: int) -> int:
        """Train some epochs. Return how many were completed: 0 if the numbers stop being finite."""
        trainer, started = self.trainer, time.perf_counter()
        count = min(max_epochs, self._max_epochs, self._epochs_per_call)
        rng_state = trainer.shuffler and trainer.shuffler.bit_generator.state
        orders = trainer.orders(count)
        done, diverged = self._call(orders, count)
        if diverged:  # go only as far as the last finite epoch, and let the next call fail
            self._call(orders, done)
        if trainer.shuffler and done < count:  # draw only what an eager run would have drawn
            trainer.shuffler.bit_generator.state = rng_state  # type: ignore[assignment]
            trainer.orders(done or 1)
        trainer.restore({key: self._memory[places] for key, places in self._state.items()})
        self._epochs_per_call = int(count * SECONDS_PER_CALL / (time.perf_counter() - started)) + 1
        return done

    def _call(self, orders: np.ndarray, count: int) -> tuple[int, bool]:
        trainer = self.trainer
        for key, value in trainer.state().items():
            self._memory[self._homes[key]] = value
        self._memory[self._homes[RATE]] = trainer.optimizer.lr
        x, y = trainer.x.ravel(), trainer.y.ravel()
        orders = np.ascontiguousarray(orders)  # another layout would be compiled anew
        return self._run(x, y, orders, count, trainer.tolerance, self._memory, self._table)

    def call_back(self, epoch: int) -> None:
        """Run the callback, and refuse to go on if it changes what the loop holds fixed."""
        for n, p in enumerate(self.trainer.optimizer.parameters):
            if (n, GRADIENT) in self._homes:
                p.grad = self._memory[self._homes[n, GRADIENT]]
        before = self._fixed_parts()
        self.trainer.call_back(epoch)
        if name := first_change(before, self._fixed_parts()):
            raise refusal(
                f"the callback changed {name} after epoch {epoch}, and the compiled loop "
                "holds that fixed. It can follow only the weights and optimizer.lr. Call fit "
                "once for each value."
            )

    def _fixed_parts(self) -> Contents:
        """All that the step can reach, but for the numbers that each call loads anew."""
        optimizer, parts = self.trainer.optimizer, contents(self._snapshot)
        trained = set(map(id, optimizer.parameters))
        for place in parts:
            x = place.get()
            if id(x) in trained:
                parts[place] = x.requires_grad
            elif place.holder is optimizer and place.key == "lr":
                parts[place] = None
            elif not np.isscalar(x):  # another function or layer may have been put in its place
                parts[place] = id(x), parts[place]
        return parts


def _copy_row(data: str, batch: Places) -> str:
    size = batch[0].size
    return f"for j in range({size}): w[{batch.min()} + {size} * i + j] = {data}[{size} * row + j]"
