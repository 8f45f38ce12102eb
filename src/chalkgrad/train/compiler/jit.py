"""From the text of a loop to machine code. This is the only file that knows numba."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from math import erf  # noqa: F401

import numpy as np

try:
    import scipy  # noqa: F401 (numba's matrix products call its BLAS)
    from llvmlite import ir
    from numba import carray, config, farray, njit, types  # noqa: F401
    from numba.core import cgutils
    from numba.core.base import BaseContext
    from numba.core.dispatcher import Dispatcher
    from numba.core.types import Literal, Type
    from numba.core.typing import Signature
    from numba.extending import intrinsic
except ImportError as error:
    raise ImportError("compile=True needs numba and scipy: pip install numba scipy") from error

_FLOATS = types.CPointer(types.float64)
_DOUBLE, _WHOLE = ir.DoubleType(), ir.IntType(64)


@intrinsic
def at_address(typing: object, address: Type) -> tuple[Signature, Callable]:
    """Floats with no test for negative indices, which halves the time to compile."""

    def build(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return builder.inttoptr(arguments[0], context.get_value_type(_FLOATS))

    return _FLOATS(address), build


@intrinsic(prefer_literal=True)
def on_stack(typing: object, count: Literal) -> tuple[Signature, Callable]:
    """Floats that nobody else can see, so that the compiler may keep them in registers."""

    def build(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        with builder.goto_entry_block():
            return builder.alloca(_DOUBLE, count.literal_value)

    return _FLOATS(count), build


@intrinsic(prefer_literal=True)
def tile(
    typing: object, w: Type, out: Type, a: Type, b: Type, sizes: Literal
) -> tuple[Signature, Callable]:
    """A few rows and columns of a matrix product, with the sums kept in vector registers.

    For matrices that fit the cache, this takes a third of the time of a call to BLAS.
    """
    rows, columns, inner, width, a_row, a_step = map(int, sizes.literal_value.split())
    row, column = np.divmod(range(rows * columns), columns)  # of each of the vector's lanes
    vector = ir.VectorType(_DOUBLE, len(row))

    def build(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        arguments: Sequence[ir.Value],
    ) -> None:
        w, out, a, b, _ = arguments

        def at(start: ir.Value, offset: int) -> ir.Value:
            return builder.gep(w, [builder.add(start, _WHOLE(offset))], source_etype=_DOUBLE)

        def loaded(start: ir.Value, stride: int, offsets: Iterable[int]) -> ir.Value:
            """Number by number, which needs no cast of a pointer. LLVM joins the loads."""
            start = builder.add(start, builder.mul(loop.index, _WHOLE(stride)))
            numbers = vector(None)
            for lane, offset in enumerate(offsets):
                number = builder.load(at(start, offset), typ=_DOUBLE)
                numbers = builder.insert_element(numbers, number, _WHOLE(lane))
            return numbers

        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, _WHOLE(inner)) as loop:
            products = builder.fmul(loaded(a, a_step, a_row * row), loaded(b, width, column))
            builder.store(builder.fadd(builder.load(sums), products), sums)
        for lane, offset in enumerate(width * row + column):
            number = builder.extract_element(builder.load(sums), _WHOLE(lane))
            builder.store(number, at(out, offset))

    return types.none(w, types.int64, types.int64, types.int64, sizes), build


@lru_cache(maxsize=16)
def compiled(source: str) -> Dispatcher:
    """The function `run` of `source`, which holds numbers and built-in spellings alone."""
    if config.DISABLE_JIT:
        raise ValueError(
            "compile=True needs numba's compiler, which the environment variable "
            "NUMBA_DISABLE_JIT has turned off. Unset it, or leave compile off."
        )
    # Both flags move only a last digit or the sign of 0. NaN and infinity keep their meaning.
    native = partial(njit, error_model="numpy", fastmath={"contract", "nsz"})
    # Numbers on the stack can stay in registers only if all the loops end up in one function.
    inner = native(no_cpython_wrapper=True, forceinline="on_stack" in source)
    scope = globals() | {
        "inner": inner
    }  # `source` uses NumPy, erf, carray, farray and the intrinsics
    exec(source, scope)
    return native(scope["run"])
