"""A script with no training loop: it computes its gradients once.

The whole script is run on Tensors. Each constant that it assigns is a leaf, and so may be a weight.
"""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from traceback import walk_tb
from types import ModuleType
from typing import Any

import numpy as np

from ...arrays import Array, Node, Tensor, ancestors, numbers_in, ops, tensor_of
from ...tracing.loss import Run, is_named_as_data, one_number
from ...tracing.standins import standing_in
from ...tracing.tracer import Tracer, name_the_line
from ...tracing.watch import Variable
from ...tracing.weights import Point, Weight, holds_floats
from ...usercode.attempts import Attempt
from ...usercode.lines import own_lines
from ...usercode.reach import Snapshot, reach
from ..claims.claim import Claim, Trace
from ..reading.gradient_names import is_gradient_name, variable_in
from ..reading.source import Source, detached, enclosing
from ..reading.syntax import LOOPS, names_set
from .flow import statements_after

Assignment = tuple[str, int]  # a name, and which of the constants that it is given
Values = dict[Assignment, Array]
MAX_ITEMS = 100  # of a dict or a list that holds weights


class _Announcer(ast.NodeTransformer):
    """Passes each value that gets a name through `__assigned__`."""

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> ast.stmt:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if node.value:
            arguments = [ast.Constant(ast.unparse(target)), node.value]
            node.value = ast.Call(ast.Name("__assigned__", ast.Load()), arguments, [])
        return node

    visit_AnnAssign = visit_Assign


class ScriptWithoutLoop(Claim):
    """The claim that a variable such as `dW` is the gradient of `W`.

    Args:
        sources: The code, which is run in order in one namespace.
        modules: The learner's other modules, which are put back after each run.
        loss: The loss that the user gave, as an expression.
    """

    def __init__(
        self, sources: Sequence[Source], modules: dict[str, ModuleType], loss: str | None
    ) -> None:
        self.sources, self.loss = sources, loss
        self.snapshot = Snapshot(dict(modules))
        self._failure: BaseException | None = None

    @contextmanager
    def edited(self, source: Source) -> Iterator[None]:
        """A context in which this version of one file is run."""
        sources = self.sources
        self.sources = [source if x.file == source.file else x for x in sources]
        try:
            yield
        finally:
            self.sources = sources

    def _execute(self, values: Values | None, leaves: dict[Assignment, Node]) -> dict[str, Any]:
        """Run the script with a leaf for each of `values`, or by default for every constant."""
        counts: Counter[str] = Counter()

        def assigned(name: str, x: Any) -> object:
            if holds_floats(x) or (isinstance(x, Tensor) and x.base is x and not x.requires_grad):
                counts[name] += 1
                key = name, counts[name]
                if (value := values.get(key) if values else numbers_in(x)) is not None:
                    leaves[key] = Node(value, needs_gradient=True)
                    if not isinstance(x, Tensor | list):
                        return tensor_of(leaves[key])
                    Weight(name, x).put(tensor_of(leaves[key]))
            elif type(x) in (dict, list) and len(x) <= MAX_ITEMS:
                keys = [*x] if isinstance(x, dict) else range(len(x))
                for item in keys:
                    x[item] = assigned(f"{name}[{item!r}]", x[item])
            elif type(x) is tuple and len(x) == len(names := name.strip("()").split(", ")):
                return tuple(map(assigned, names, x))
            return x

        scope = {"__name__": "__main__", "__file__": self.sources[0].file, "__assigned__": assigned}
        scope["float"] = standing_in(float)
        with suppress(SystemExit), Attempt() as attempt:
            for source in self.sources:
                tree = ast.fix_missing_locations(_Announcer().visit(detached(source.tree)))
                exec(compile(tree, source.file, "exec"), scope)
        if attempt.error:  # perhaps only in a plot of the results
            name_the_line(attempt.error)
        self._failure = attempt.error
        return scope

    def _traced(self, values: Values | None) -> tuple[Run, dict[Assignment, Node], dict[str, Node]]:
        """The run, its leaves, and the last value of each variable."""
        self.snapshot.restore()
        tracer = Tracer(self.snapshot)
        leaves: dict[Assignment, Node] = {}
        with tracer.tracing():
            with tracer.watch:
                scope = self._execute(values, leaves)
            kept = reach({name: x for name, x in scope.items() if name[:2] != "__"}, False)
            variables = tracer.variables + tracer.watch.results
            variables += [Variable.now(place.name, x) for place, x in kept]
            last = {v.name: v.value for v in variables if isinstance(v.value, Node)}
            inner = {name: tensor_of(x) for name, x in last.items()}
            loss = one_number(eval(self.loss, inner | scope)) if self.loss else None
        return Run(loss, {}, variables, tracer.watch, tracer.precision), leaves, last  # type: ignore[arg-type]

    def find_weights(self) -> bool:
        """Find what the script claims, and return whether it claims anything."""
        run, leaves, last = self._traced(None)
        names = _names_of(leaves, last)
        computed = {name: x for name, x in last.items() if x not in names}
        changed = {x for x, n in names.items() if not np.array_equal(last.get(n, x).value, x.value)}
        differences = (x for x in ancestors(*computed.values()) if x.op is ops.subtract)
        targets = {x for node in differences for x in node.inputs if x in names} - changed
        # Beside a target `y`, `dy` is the gradient of the prediction.
        weights = {x: n for x, n in names.items() if not (x in targets and is_named_as_data(n))}
        gradients = _gradients(weights, computed)
        if changed & gradients.keys():
            self.obstacle = (
                "I found no loop that moves its weights by a step from their old values. Put the "
                "update in a loop, in the form `w -= rate * dw`. Beware that `=-` replaces a value"
            )
        self._results = {names[leaf]: variable for leaf, variable in gradients.items()}
        moved = set(gradients) or self._find_inner_gradients(run, computed, targets)
        self._keys = {names[leaf]: key for key, leaf in leaves.items() if leaf in moved}
        self.start = {name: leaves[key].value for name, key in self._keys.items()}
        if self._failure and not (self.start and self._was_finished(self._failure)):
            raise self._failure
        return bool(self.start)

    def _was_finished(self, failure: BaseException) -> bool:
        """Whether no statement that failed or never ran could have added to a claimed gradient."""
        claimed = set(map(variable_in, self._results.values()))
        for line in own_lines(walk_tb(failure.__traceback__)):
            statements = Source.of(line.file).statements
            if around := [x for x in statements if x.lineno <= line.number <= x.end_lineno]:
                failed = around[-1]
                left_undone = [failed, *enclosing(failed, LOOPS), *statements_after(failed)]
                if any(claimed & names_set(x) for x in left_undone):
                    return False
        return True

    def _find_inner_gradients(
        self, run: Run, computed: dict[str, Node], targets: set[Node]
    ) -> set[Node]:
        """Find claims like `dz` in a half-finished backward pass, and return all that `z` needs."""
        reused = _reused_names(run)
        single = {name: x for name, x in computed.items() if name not in reused}
        # A `dsigmoid` that does not depend on the target is only a local derivative.
        backward = {name: x for name, x in single.items() if targets <= {*ancestors(x)}}
        gradients = _gradients({x: name for name, x in single.items() if "(" not in name}, backward)
        self._results = {name: gradients[x] for name, x in single.items() if x in gradients}
        self.not_checked = ["The gradients of the weights, as I found none in the file."]
        return set(ancestors(*gradients))

    def trace(self, point: Point) -> Trace:
        run, leaves, last = self._traced({self._keys[name]: x for name, x in point.items()})
        return Trace(
            run._replace(parameters={name: leaves[key] for name, key in self._keys.items()}),
            {name: last[variable] for name, variable in self._results.items()},
            {name: last[name] for name in self._results if name not in point},
        )


def _names_of(leaves: dict[Assignment, Node], last: dict[str, Node]) -> dict[Node, str]:
    """A name that each layer's weight has in turn says less than the place that keeps it."""
    names = {leaf: name.removeprefix("self.") for (name, _), leaf in leaves.items()}
    counts = Counter(names.values())
    for name, node in last.items():
        if node in names and ("." in name or ("[" in name and counts[names[node]] > 1)):
            names[node] = name
    return names


def _reused_names(run: Run) -> set[str]:
    """The names that one line gives to several values, as `dA` in a loop over layers."""
    given = {(x.name, x.line, x.value) for x in run.watch.variables if isinstance(x.value, Node)}
    counts = Counter((name, line) for name, line, _ in given)
    return {name for (name, _), count in counts.items() if count > 1}


def _gradients(subjects: dict[Node, str], variables: dict[str, Node]) -> dict[Node, str]:
    """For each subject, the variable that is named as its gradient."""
    found = {}
    for subject, own in subjects.items():
        named = [name for name in variables if is_gradient_name(name, own)]
        beside = [x for x in named if x.rpartition(".")[0] == own.rpartition(".")[0]]
        if beside or len(named) == 1:
            found[subject] = max(beside or named, key=lambda x: variables[x].order)
    return found
