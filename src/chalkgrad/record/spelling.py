"""Constants in the learner's own words: `0.5 * reg`, `np.sqrt(d)` or `1 - y`.

The graph holds only the numbers of a constant. But the Watch knows which instruction made each
node, and so which expression of the source each operand came from. That expression is worked out
again here, as a small graph whose leaves are the learner's variables. It is used only if it gives
the very numbers that the node got.
"""

import ast
import builtins
import inspect
import math
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from copy import deepcopy
from functools import cache, lru_cache, partial
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Node, Op, Tensor, ancestors, ops, varies
from ..tracing.standins import StandIn
from ..tracing.watch import FunctionCall, Site, Variable, Watch, held_by
from ..tracing.weights import shape_as_numbers
from ..usercode.lines import Line
from ..usercode.syntax import function_called_by, nodes_of, syntax_at

_OPERATORS: dict[type, Op] = {
    ast.Add: ops.add,
    ast.Sub: ops.subtract,
    ast.Mult: ops.multiply,
    ast.Div: ops.divide,
    ast.MatMult: ops.matmul,
    ast.Pow: ops.variable_power,
    ast.Gt: ops.greater,
    ast.GtE: ops.greater_equal,
    ast.Lt: ops.less,
    ast.LtE: ops.less_equal,
    ast.Eq: ops.equal,
    ast.NotEq: ops.not_equal,
}
_IN_NUMPY = {"range": "arange", "abs": "abs", "max": "maximum", "min": "minimum"}
_IN_NUMPY |= {"float": "float64", "Tensor": "array"}
# These change no number, so a formula leaves them out.
_CONVERSIONS = {"np.float64({})", "np.array({})", "np.asarray({})"}
_CONVERSIONS |= {"{}.item()", "{}.copy()", "{}.detach()"}


def spelled_op(code: str, name: str = "expression") -> Op:
    """An operation that is only ever written. `code` has a {} for each input."""
    return Op(name, np.asarray, [None], code=code)


def leaf(value: ArrayLike) -> Node:
    return Node(np.asarray(value)[()])


class Speller:
    """It works out the learner's expressions as graphs. Nothing of the learner's is run again.

    Args:
        watch: What was noted of the run.
        graph: The nodes of the run's graph, which an expression mentions as they are.
        names: The constants that have a name already.

    Attributes:
        names: The variable of each constant leaf, and of each count such as `N = len(X)`.
        definitions: How a variable was computed, where that is known.
    """

    def __init__(self, watch: Watch, graph: Container[Node], names: dict[Node, str]) -> None:
        self.watch, self.graph, self.names = watch, graph, names
        self.definitions: dict[Node, Node] = {}
        self._variables: dict[object, Node] = {}  # so that each variable has one node
        self._local_numbers: set[Node] = set()
        self._syntax_at, self._assigned_on = cache(syntax_at), cache(_assigned_on)

    def syntax_of(self, site: Site | None) -> ast.AST | None:
        """The operator, the call or the index that ran at a site."""
        return self._syntax_at(site.call.code, site.offset) if site else None

    @np.errstate(all="ignore")
    def spelled(self, tree: ast.expr, site: Site) -> Node | None:
        """The graph of an expression at that moment, or None if it cannot be worked out."""
        with suppress(LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
            return self._graph_of(tree, site)
        return None

    def verified(self, tree: ast.expr, site: Site, value: ArrayLike) -> Node | None:
        """The graph of an expression, if it has this value, or has it but for axes of length 1."""
        if node := self.spelled(tree, site):
            found, wanted = np.squeeze(node.value), np.squeeze(value)
            if found.shape == wanted.shape and np.allclose(found, wanted, 1e-14, 0, equal_nan=True):
                return node
        return None

    def as_index(self, node: Node) -> Node:
        """A position that depends on a local variable, such as a loop's, is just its number."""
        keeps_names = node.shape or self._local_numbers.isdisjoint(ancestors(node))
        return node if keeps_names else Node(node.value)

    def _graph_of(self, tree: ast.expr, site: Site) -> Node:
        name, holder = self._find(tree, site)
        if (value := array_of(holder)) is not None:
            return self._variable(name, holder, value, site)
        of = partial(self._graph_of, site=site)
        match tree:
            case ast.Constant(int() | float() as number):
                return leaf(number)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int() | float() as exponent)):
                return ops.fixed_power.apply([of(base)], (float(exponent),))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return _OPERATORS[type(op)].apply([of(a), of(b)])
            case ast.UnaryOp(ast.USub(), x):
                return ops.negative.apply([of(x)])
            case ast.Call(ast.Name("len"), [x]):
                return _count(of(x), 0)
            case ast.Subscript(ast.Attribute(x, "shape"), axis):
                return _count(of(x), int(of(axis).value))
            case ast.Attribute(x, "size"):
                return _count(of(x), None)
            case ast.Attribute(x, "T"):
                return ops.transposed.apply([of(x)])
            case ast.Attribute(x, "data" | "values"):
                return of(x)
            case ast.Call(ast.Attribute(x, "astype"), [kind]) if "float" in ast.unparse(kind):
                return of(x)
            case ast.Subscript():
                code, parts = _with_blanks(tree)
                return _evaluated(code, [self.as_index(of(x)) for x in parts], "index")
            case ast.Call(function):
                code, (_, *parts) = _with_blanks(tree)
                if in_numpy := _numpy_name(self._find(function, site)[1]):
                    return _call(f"np.{in_numpy}", code, [*map(of, parts)])
                if isinstance(function, ast.Attribute):  # a method of an array
                    inputs = [*map(of, [function.value, *parts])]
                    return _call(f"{{}}.{function.attr}", code, inputs)
        raise LookupError("a formula cannot show this expression")

    def _find(self, tree: ast.expr, site: Site) -> tuple[str, object]:
        """The name of `lam`, `self.lam` or `xs[t]`, and its object if that is known."""
        match tree:
            case ast.Name(name):
                holder = site.value_of(name)
                return name, holder.real_one if isinstance(holder, StandIn) else holder
            case ast.Attribute(owner, key):
                name, holder = self._find(owner, site)
                # This reads no property, which could run the learner's code.
                return f"{name}.{key}", inspect.getattr_static(holder, key, None)
            case ast.Subscript(owner, index):
                name, holder = self._find(owner, site)
                if isinstance(holder, dict | list | tuple) and not isinstance(holder, defaultdict):
                    place: Any = getattr(index, "value", None)
                    if not isinstance(index, ast.Constant):
                        place = int(self._graph_of(index, site).value)
                    return f"{name}[{place!r}]", holder[place]
        return "", None

    def _variable(self, name: str, holder: object, value: Array, site: Site) -> Node:
        node = self.watch.node_for(held_by(holder))
        if node and varies(node) and node in self.graph:
            return node
        for constant in ("pi", "e", "inf"):
            if holder is getattr(np, constant) or holder is getattr(math, constant):
                return Node(value, spelled_op(f"np.{constant}"))
        local = None if name in site.call.code.co_freevars else site.variable(name)
        # Equal numbers may be one object, so a number is known by its variable.
        key = id(node or holder) if value.shape else (name, value.item(), local and local.order)
        if key not in self._variables:
            node = node if node and not node.op else Node(value)
            stand_in = self._in_place_of(local, site.call, node) if local else None
            self._variables[key] = stand_in or self.named(node, name.removeprefix("self."))
        return self._variables[key]

    def named(self, node: Node, name: str) -> Node:
        """The node, which gets this name unless it has one."""
        self.names.setdefault(node, name)
        return node

    def _in_place_of(self, local: Variable, call: FunctionCall, node: Node) -> Node | None:
        """What to write for a local variable whose leaf is `node`, if not that leaf by its name."""
        source = self._source_of(local, call, node.value)
        if local.order == call.start:
            # A helper's argument is what its caller wrote, unless that is a bare number.
            if source and (varies(source) or source in self.names):
                return source
        elif source and source.op is ops.count_along:
            return self.named(_count(source.inputs[0], *source.settings), local.name)
        elif source and source is not node:
            self.definitions[node] = source
        if node.shape:
            return None
        self._local_numbers.add(node)
        final = call.history[local.name][-1].value
        starts_a_sum = node.value == 0 and getattr(final, "needs_gradient", False)
        return Node(node.value) if starts_a_sum else None

    def _source_of(self, local: Variable, call: FunctionCall, value: Array) -> Node | None:
        """The graph of the expression that was assigned to a variable, or passed for it."""
        if local.order == call.start:
            trees, site = _passed_to(call, self.syntax_of(call.caller)), call.caller
        else:
            trees, site = self._assigned_on(local.line), Site(call, local.order - 1)
        if not site or local.name not in trees:
            return None
        node = self.verified(trees[local.name], site, value)
        return node if node and node.shape == value.shape else None


def array_of(x: object) -> Array | None:
    """The numbers in a variable, if it is a number or an array.

    Any array but those of NumPy and pandas may have to be loaded or fetched, and is left alone.
    """
    x = held_by(x)
    if isinstance(x, Node):
        return x.value
    is_array = isinstance(x, np.ndarray | np.generic) or hasattr(type(x), "__pandas_priority__")
    with suppress(RecursionError):  # a list may hold itself
        if is_array or isinstance(x, int | float | range) or shape_as_numbers(x):
            array = np.asarray(x)
            return array[()] if array.dtype.kind in "fiub" else None
    return None


def _count(x: Node, axis: int | None) -> Node:
    return Node(leaf(np.size(x.value, axis)).value, ops.count_along, [x], (x.value, axis))


def _numpy_name(function: object) -> str | None:
    """The function of NumPy's that does the same, if there is one."""
    name = getattr(function, "__name__", "")
    if function in (getattr(np, name, None), getattr(math, name, None)):
        return name
    return _IN_NUMPY.get(name) if function in (getattr(builtins, name, None), Tensor) else None


class _Blanks(ast.NodeTransformer):
    """It puts {} in place of each value, and collects those in `parts`."""

    def __init__(self) -> None:
        self.parts: list[ast.expr] = []

    def visit(self, x: Any) -> ast.AST:
        match x:
            case ast.Constant(None | EllipsisType() | bool()) | ast.keyword("dtype", ast.Name()):
                return x
            case ast.Tuple() | ast.Slice() | ast.keyword(str()) | ast.expr_context():
                return self.generic_visit(x)
            case ast.List(items) if not all(isinstance(y, ast.Constant | ast.List) for y in items):
                return self.generic_visit(x)
        self.parts.append(x)
        return ast.Name("{}")


@lru_cache(1024)
def _with_blanks(tree: ast.Call | ast.Subscript) -> tuple[str, list[ast.expr]]:
    """For `X[:n, 0]`, the code "{}[:{}, {}]" and the parts X, n and 0."""
    blanks = _Blanks()
    return ast.unparse(blanks.generic_visit(deepcopy(tree))), blanks.parts


def _call(function: str, code: str, inputs: list[Node]) -> Node:
    """The call whose `code` has `function` in its first blank."""
    code = code.replace("{}", function, 1)
    if code in _CONVERSIONS:
        return inputs[0]
    op = getattr(ops, function.removeprefix("np."), None)
    if isinstance(op, Op) and op.elementwise and op.arity == len(inputs):
        return op.apply(inputs)
    return _evaluated(code, inputs)


def _evaluated(code: str, inputs: list[Node], name: str = "expression") -> Node:
    """NumPy source with a {} for each input. It runs on copies, and so can change nothing."""
    values = {f"x{n}": np.array(x.value)[()] for n, x in enumerate(inputs)}
    result = np.asarray(eval(code.format(*values), {"np": np, **values}))
    if result.dtype.kind not in "fiub":
        raise TypeError(code)
    return Node(result[()], spelled_op(code, name), inputs)


def _passed_to(call: FunctionCall, syntax: ast.AST | None) -> dict[str, ast.expr]:
    """The expression for each argument. None is known if map() or a decorator came between."""
    if not isinstance(syntax, ast.Call) or function_called_by(syntax) != call.code.co_name:
        return {}
    parameters = (x for x in call.parameters if x != "self")
    return dict(zip(parameters, syntax.args)) | {str(x.arg): x.value for x in syntax.keywords}


def _assigned_on(line: Line) -> dict[str, ast.expr]:
    """The expression for each variable of a line. In `N, D = x.shape`, N gets `x.shape[0]`."""
    found = {}
    for x in nodes_of(line.file):
        if isinstance(x, ast.Assign) and x.lineno <= line.number <= (x.end_lineno or 0):
            target = x.targets[0]
            found[ast.unparse(target)] = x.value
            for place, part in enumerate(getattr(target, "elts", ())):
                found[ast.unparse(part)] = ast.Subscript(x.value, ast.Constant(place))
            for part, value in zip(getattr(target, "elts", ()), getattr(x.value, "elts", ())):
                found[ast.unparse(part)] = value
    return found
