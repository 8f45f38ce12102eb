"""The record of a backward pass: a computation graph, grouped into named boxes."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import starmap

import numpy as np

from ..arrays import Array, Node, Tensor, ancestors, gradients_of, ops, varies
from ..nn import Module
from ..nn.naming import Namespace
from ..tracing.frameworks import loss_for
from ..tracing.loss import Loss, Run, one_number
from ..tracing.watch import Site, Variable, callers_variables, held_by
from .boxes import Arrow, Box
from .copying import GraphCopy, Opened
from .data import Constants
from .formula import Writer, name, number
from .modules import modules_of, watch_modules
from .names import box_names, given_names, identity_of
from .printing import Derivative, listed
from .symbolic.axes import Count
from .symbolic.calculus import Calculus
from .symbolic.cross_entropy import meant_graph
from .symbols import writer_for


class Record:
    """One backward pass, as boxes and arrows.

    It works on its own copy of the graph, in which an activation that was written out is one node.

    Args:
        run: The loss, with its parameters and the variables that give names to its values. A loss
            that is an array is the output of a layer.
        merges_steps: Whether several steps may be one box. Without it, each has its own.
        namespace: What hands out the names of the boxes and the data.
        opened: If it is given, each of the learner's helper functions is one step, except these.

    Attributes:
        modules: Every module in sight. `paths` has the path of each inner one, by its id.
        copies: This record's node for each node of the original graph.
        nodes: Those of them that are not constants, in topological order. `root` is the last.
        given: The name that the learner gave to a node. `own` leaves out a helper's arguments.
        boxes: In topological order. `loss` is the last, and `box_of` finds the box of a node.
        activations: For a node, the one step that equals it, even if its steps were not merged.
        seed: The box whose gradient is known from the start.
        literals: The constants that formulas have mentioned so far, by name.
        unnamed: Those of them that have no name of the learner's, and are c1, c2 and so on.
        counts: The name of each count that formulas have mentioned so far, such as N.
    """

    is_forward, input, seed_formula = False, "", number(1)  # see forward.py
    named: dict[Node, str]  # the names of `own`, and those that come from a model's layers
    loss_at: Callable[[dict[str, Array]], float] | None = None  # runs the user's function again

    def __init__(
        self,
        run: Run,
        merges_steps: bool = True,
        namespace: Namespace | None = None,
        opened: Opened | None = None,
    ) -> None:
        self.run, self.variables, self.is_layer = run, run.variables, run.loss.size != 1
        self.merges_steps, self.namespace = merges_steps, namespace or Namespace()
        originals = ancestors(run.loss)
        self.modules = modules_of(originals, self.variables)
        self.paths = {
            id(x): path for outer in self.modules[::-1] for path, x in outer.named_modules() if path
        }
        self.literals: dict[str, Array] = {}
        self.counts: dict[Count, str] = {}
        self.unnamed: set[str] = set()
        weights = [*run.parameters.items()]
        weights += [(path, p.last_node) for x in self.modules for path, p in x.named_parameters()]
        given = given_names(originals, [*starmap(Variable, weights), *run.variables])
        own = {x: given[x].name for x in given if not given[x].is_borrowed}
        self.constants = Constants(run, set(originals), own)
        self.graph = GraphCopy(originals, self.constants, given, merges_steps, opened)
        self.copies, self.activations = self.graph.copies, self.graph.meanings
        self.root = self.copies[run.loss]
        self.nodes = list(filter(varies, ancestors(self.root))) or [self.root]
        self.consumers: dict[Node, list[Node]] = {}
        for node in self.nodes:
            for x in node.inputs:
                self.consumers.setdefault(x, []).append(node)
        self._by_identity = {identity_of(node): copy for node, copy in self.copies.items()}
        self.parameters = {key: y for key, p in run.parameters.items() if (y := self.copy_of(p))}
        self.given = {self.copies[x]: given[x].name for x in given}
        self.own = {self.copies[x]: own[x] for x in own}
        self.boxes = [Box(self, x, called) for x, called in box_names(self).items()]
        self.box_of = {box.node: box for box in self.boxes}
        self.box_names = {box.name for box in self.boxes}
        self.loss = self.seed = self.boxes[-1]
        self.loss_name = self.namespace.unique("loss") if self.is_layer else self.loss.name
        if self.is_layer:
            self.seed_formula = Derivative(self.loss_name, self.loss.name, shape=self.root.shape)
        self.arrows = self._arrows()

    def copy_of(self, x: Tensor | Node) -> Node | None:
        """This record's node for one of the user's. A weight is found after a step, too."""
        node = held_by(x)
        return node and self._by_identity.get(identity_of(node))

    @cached_property
    def gradients(self) -> dict[Node, Array]:
        """A layer's are those for some fixed numbers as `dout`."""
        if self.is_layer:
            dout = np.random.default_rng(0).integers(1, 10, self.root.shape) / 10
            return gradients_of(self.root, dout)
        return gradients_of(self.root)

    def _arrows(self) -> list[Arrow]:
        arrows: list[Arrow] = []
        for box in reversed(self.boxes):
            if not box.has_gradient:
                continue
            if box.is_number and len(box.uses) < 2 and not self.is_layer:
                box.has_unit_gradient = all(x.passes_on_one for x in box.uses)
            paths = [[(box.node, index)] for index in reversed(box.node.edges)]
            while paths:
                path = paths.pop()
                end = path[-1][0].inputs[path[-1][1]]
                if end in self.box_of:
                    arrows.append(Arrow(len(arrows) + 1, box, self.box_of[end], path))
                    box.arrows.append(arrows[-1])
                    self.box_of[end].uses.append(arrows[-1])
                else:
                    paths += [[*path, (end, index)] for index in reversed(end.edges)]
        return arrows

    def find(self, wanted: Tensor | str) -> tuple[Box, tuple[int, ...] | None]:
        """The box of a Tensor or a name, and the position if the name is like "w[2, 1]"."""
        reached = {box.node: box for box in self.boxes if box.has_gradient}
        # W₁ also answers to its path, "0.w", and to "W1".
        nodes = {name: x for x, name in self.given.items()} | self.parameters
        nodes |= {key: x for x, box in reached.items() for key in (box.key, box.name)}
        if isinstance(wanted, Tensor):
            node, position, wanted = self.copy_of(wanted), "", "that Tensor"
        else:
            stem = max(filter(str(wanted).startswith, nodes), key=len, default="")
            node, position, wanted = nodes.get(stem), str(wanted).removeprefix(stem), repr(wanted)
        if node not in reached or not re.fullmatch(r"(\[[-\d, ]+\])*", position):
            names = listed([box.name for box in reached.values()], most=20)
            raise ValueError(f"the backward pass does not reach {wanted}. It has {names}.")
        index = list(map(int, re.findall(r"-?\d+", position)))
        shape = node.shape if position else ()
        if len(index) != len(shape) or not all(-n <= i < n for i, n in zip(index, shape)):
            raise ValueError(f"{wanted} is not one number of an array whose shape is {shape}.")
        return reached[node], tuple(i % n for i, n in zip(index, shape)) or None

    def on_paths_to(self, targets: list[Box]) -> list[Box]:
        """The boxes on a path from the loss to a target, in topological order."""
        kept = {box for box in targets if box.has_gradient}
        for box in self.boxes:
            if box in kept:
                kept.update(arrow.consumer for arrow in box.uses)
        return [box for box in self.boxes if box in kept]

    def box_around(self, node: Node) -> Box:
        """The box that `node` is the output of, or a step in."""
        while node not in self.box_of:
            node = self.consumers[node][0]
        return self.box_of[node]

    @cached_property
    def meant_consumers(self) -> dict[Node, list[Node]]:
        return meant_graph(self.root, self.activations)

    @cached_property
    def writer(self) -> Writer:
        """It writes formulas in the names of the boxes and the data."""
        return writer_for(self)

    @cached_property
    def calculus(self) -> Calculus:
        return Calculus(self.writer)

    @cached_property
    def constant_names(self) -> dict[Node, str]:
        """The constant leaves that formulas write as a variable, or as a part of one like X[0]."""
        writer = self.writer
        leaves = [x for x in self.copies if not varies(x)]
        known = [x for x in leaves if x in writer.symbols or x in self.constants.spellings]
        formulas = {x: writer.mention(x) for x in known}
        plain = ast.Name | ast.Attribute | ast.Subscript
        return {x: ast.unparse(y) for x, y in formulas.items() if isinstance(y, plain)}

    def in_scope(self) -> dict[Node, ast.expr]:
        """For each value that the traced function can name, such as `X` or `self.lam`, that name.

        An argument is as it was passed, and any other variable as it was at the return. The
        constants are those that `writer` has found.
        """
        watch, found = self.run.watch, dict[Node, ast.expr]()
        if not watch.calls or not watch.calls[0].code or watch.unwatched:
            return found  # a finished loss has no function
        call, data = watch.calls[0], [*self.constants.names.values()]
        entry, end = Site(call, call.start), Site(call, call.end)
        paths = [x.name for x in self.variables if not x.depth] + data
        for path in dict.fromkeys([*paths, *(f"self.{x}" for x in data)]):
            with suppress(SyntaxError):
                tree = ast.parse(path, mode="eval").body
                is_argument = entry.variable(re.split(r"\W", path)[0])
                node = self.constants.spelled(tree, entry if is_argument else end)
                if node and (isinstance(tree, ast.Name) or node.op in (None, ops.count_along)):
                    found.setdefault(self.copies.get(node, node), tree)
        # An object has got its plain arrays back, so its weights are known by their names.
        attributes = getattr(entry.value_of("self"), "__dict__", ())
        for node, called in self.own.items():
            if not node.op and called in attributes:
                found.setdefault(node, ast.Attribute(name("self"), called))
        return found

    @property
    def data(self) -> dict[Node, str]:
        """The constant leaves that are variables, and that are in no larger expression."""
        names = self.constant_names
        larger = [x for x in self.constants.expressions if x.op and x.op is not ops.count_along]
        parts = {self.constants.names.get(x) for x in ancestors(*larger)}
        return {x: names[x] for x in names if not (self.writer.copies[x].op or names[x] in parts)}

    def named_constants(self) -> list[Variable]:
        """Variables that name the graph's constants, for a Run that is kept without its Watch."""
        return [Variable(called, x) for x, called in self.constant_names.items()]

    def name_of(self, value: Array) -> str | None:
        """The variable that the value of a constant leaf is."""
        return next((called for x, called in self.constant_names.items() if x.value is value), None)


def record_of(
    loss: Tensor | Record | Callable[..., object], params: object = None, open: Opened = ()
) -> Record:
    """The record that `draw`, `explain` and `step_through` show.

    `open` has the helper functions whose steps are to be shown, or their names, or is True for all.
    """
    if isinstance(loss, Record):
        return loss
    run, function = run_of(loss, params)
    record = Record(run, opened=[open] if isinstance(open, str) or callable(open) else open)
    if function and run.parameters:
        record.loss_at = lambda moved: function.value(function.start | moved)
    return record


def run_of(loss: Tensor | Callable[..., object], params: object) -> tuple[Run, Loss | None]:
    """A run of a function, with the means to run it again, or what is known of a finished loss."""
    function = None
    if callable(loss):
        function = loss_for(loss, {} if params is None else params, may_be_layer=True)
        function.drop_what_is_no_weight()
        run = function.faithful_run()
    else:
        root = one_number(loss)
        named = dict(params.named_parameters() if isinstance(params, Module) else params or {})  # type: ignore[call-overload]
        parameters = {key: x.node for key, x in named.items() if isinstance(x, Tensor)}
        watch = watch_modules(root)
        run = Run(root, parameters, callers_variables() + watch.variables, watch)
    if not run.loss.needs_gradient:
        raise ValueError(
            "nothing here needs a gradient, so there is no backward pass. Compute the loss from "
            "cg.Parameter values outside no_grad(), or pass a function and its params."
        )
    return run, function
