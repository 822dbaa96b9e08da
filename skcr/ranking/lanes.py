"""A SIMD vector for numba: a few adjacent numbers that load, multiply and store as one.

numba's own vectoriser cannot keep a row's running sums in registers across a sparse product.
LLVM splits these vectors to suit the processor. After editing this file, delete ``__pycache__``:
numba does not notice that the kernels' callees have changed.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(picks))(picks))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Point to a vector in an array's flat data, under the same bounds checks as indexing."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for at in offset, builder.add(offset, offset.type(vector.count - 1)):
            cgutils.do_boundscheck(context, builder, at, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Any, array: Any, width: Any) -> Any:
    """Zeros of the array's dtype. Passed on as ``like``, they fix a width at compile time."""
    lanes = Lanes(array.dtype, width.literal_value)
    return lanes(array, width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def width_of(typing: Any, like: Any) -> Any:
    return types.int64(like), lambda context, *_: context.get_constant(types.int64, like.width)


@intrinsic
def load(typing: Any, like: Any, array: Any, offset: Any) -> Any:
    """Read ``array.flat[offset : offset + width]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, array, args[1], args[2], args[0].type), align=4
        )

    return like(like, array, types.int64), generate


@intrinsic
def store(typing: Any, value: Any, array: Any, offset: Any) -> Any:
    """Write ``array.flat[offset : offset + width]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            args[0], _address(context, builder, array, args[1], args[2], args[0].type), align=4
        )

    return types.void(value, array, types.int64), generate


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line of ``array.flat[offset]``. Any offset is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, _INDEX(0), _INDEX(3), _INDEX(1)])

    return types.void(array, types.int64), generate


@intrinsic
def claim(typing: Any, counters: Any, which: Any) -> Any:
    """Return ``counters[which]`` and add 1 to it, in one step that no other thread can split."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(counters)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [args[1]]), args[1].type(1), "seq_cst")

    return types.int64(counters, types.int64), generate


@intrinsic
def fill(typing: Any, like: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(args[0], args[1], _INDEX(0))
        return _shuffle(builder, first, first, [0] * like.width)

    return like(like, like.dtype), generate


@intrinsic
def share(typing: Any, part: Any, whole: Any) -> Any:
    """``|part| / (|part| + |whole|)``, and 0 where both are 0.

    A ``whole`` that is about to underflow counts as wrong, however small ``part`` is.
    """
    dust = 1e-36 if part.dtype == types.float32 else 0.0

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type(None)

        def positive(test: Any, value: Any, otherwise: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", test, zero), value, otherwise)

        top, rest = (positive(arg, arg, builder.fneg(arg)) for arg in args)
        top = builder.fadd(top, positive(rest, zero.type([dust] * part.width), zero))
        return positive(top, builder.fdiv(top, builder.fadd(top, rest)), zero)

    return part(part, whole), generate


@intrinsic
def transpose(
    typing: Any, like: Any, source: Any, reads: Any, read_step: Any,
    target: Any, writes: Any, write_step: Any,
) -> Any:  # fmt: skip
    """Read a square's rows at the offsets ``reads * read_step``, and write its columns likewise."""
    width = like.width

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(data: int, k: int) -> Any:
            places = context.make_array(signature.args[data + 1])(context, builder, args[data + 1])
            offset = builder.mul(
                builder.load(builder.gep(places.data, [_INDEX(k)])), args[data + 2]
            )
            kind = signature.args[data]
            return _address(context, builder, kind, args[data], offset, args[0].type)

        rows = [builder.load(row(1, k), align=4) for k in range(width)]
        # Each round exchanges one bit of the row number with that bit of the column number.
        for bit in (1 << n for n in reversed(range(width.bit_length() - 1))):
            low = [width + k - bit if k & bit else k for k in range(width)]
            high = [k + bit for k in low]
            for k in range(width):
                if not k & bit:
                    pair = rows[k], rows[k + bit]
                    rows[k], rows[k + bit] = (_shuffle(builder, *pair, p) for p in (low, high))
        for k in range(width):
            builder.store(rows[k], row(4, k), align=4)

    return types.void(like, source, reads, types.int64, target, writes, types.int64), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return left(left, right), generate

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba matches this to the lambda
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
