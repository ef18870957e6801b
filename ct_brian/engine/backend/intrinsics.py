"""Single instructions that Numba has no name for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_process_triple
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INT, _REAL = ir.IntType(64), ir.DoubleType()
Typed = tuple[Any, Callable[..., Any]]


def _instruction(signature: Any, build: Callable[..., Any]) -> Typed:
    return signature, lambda context, builder, signature, args: build(builder, *args)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [arg.type for arg in args]), name)
    return builder.call(function, args)


@intrinsic
def view(typing: Any, address: Any, dtype: Any) -> Typed:
    """The array at an address. Indexing it has no bounds check and no negative wrap."""
    signature = types.CPointer(dtype.instance_type)(types.int64, dtype)
    return signature, lambda context, builder, _, args: builder.inttoptr(
        args[0], context.get_value_type(signature.return_type)
    )


@intrinsic
def real(typing: Any, pattern: Any) -> Typed:
    """The float with these bits."""
    return _instruction(types.float64(types.int64), lambda builder, value: builder.bitcast(value, _REAL))


@intrinsic
def bits(typing: Any, value: Any) -> Typed:
    return _instruction(types.int64(types.float64), lambda builder, value: builder.bitcast(value, _INT))


@intrinsic
def select(typing: Any, condition: Any, then: Any, otherwise: Any) -> Typed:
    """`then if condition else otherwise`, without a branch."""
    kind = typing.unify_types(types.unliteral(then), types.unliteral(otherwise))
    return _instruction(kind(types.boolean, kind, kind), lambda builder, *args: builder.select(*args))


@intrinsic
def masked(typing: Any, condition: Any, value: Any) -> Typed:
    """`value if condition else 0.0` in a loop that is not vectorised, where LLVM would make a branch of `select`."""

    def build(builder: Any, condition: Any, value: Any) -> Any:
        unseen = ir.InlineAsm(ir.FunctionType(_INT, [_INT]), "", "=r,0")  # or it would see that the mask is a choice
        mask = builder.call(unseen, [builder.sext(condition, _INT)])
        return builder.bitcast(builder.and_(mask, builder.bitcast(value, _INT)), _REAL)

    return _instruction(types.float64(types.boolean, types.float64), build)


@intrinsic
def truncate(typing: Any, value: Any) -> Typed:
    """The whole part. NaN and what does not fit give the least integer, where a plain cast is undefined."""

    def build(builder: Any, value: Any) -> Any:
        fits = builder.fcmp_ordered("<", _call(builder, "llvm.fabs.f64", _REAL, value), _REAL(2.0**63))
        return builder.fptosi(builder.select(fits, value, _REAL(-(2.0**63))), _INT)

    return _instruction(types.int64(types.float64), build)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Typed:
    """`a*b + c`, rounded once."""
    return _instruction(types.float64(*[types.float64] * 3), lambda builder, *args: builder.fma(*args))


@intrinsic
def accumulate(typing: Any, total: Any, term: Any) -> Typed:
    """`total + term`, where the terms of a loop may be summed in any fixed order."""
    signature = types.float64(types.float64, types.float64)
    return _instruction(signature, lambda builder, *args: builder.fadd(*args, flags=("reassoc",)))


def _unary(name: str) -> Any:
    def typed(typing: Any, value: Any) -> Typed:
        return _instruction(
            types.float64(types.float64), lambda builder, x: _call(builder, f"llvm.{name}.f64", _REAL, x)
        )

    return intrinsic(typed)


rint, floor, ceil, trunc, sqrt = (_unary(name) for name in ("rint", "floor", "ceil", "trunc", "sqrt"))


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Typed:
    """Lowest power first. Terms are summed in pairs (Estrin's scheme), so the chain of dependent steps is short."""

    def build(builder: Any, power: Any, packed: Any) -> Any:
        terms = cgutils.unpack_tuple(builder, packed)
        lowest, terms = terms[0], terms[1:]  # added last, for accuracy
        variable = power
        while len(terms) > 1:
            pairs = [terms[k : k + 2] for k in range(0, len(terms), 2)]
            terms = [builder.fma(pair[1], power, pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
            power = builder.fmul(power, power)
        return builder.fma(terms[0], variable, lowest)

    return _instruction(types.float64(types.float64, coefficients), build)


@intrinsic
def shift_down(typing: Any, value: Any, count: Any) -> Typed:
    """A right shift that brings in zeros."""
    return _instruction(types.int64(types.int64, types.int64), lambda builder, *args: builder.lshr(*args))


@intrinsic
def wrapping_fma(typing: Any, a: Any, b: Any, c: Any) -> Typed:
    """`a*b + c` modulo 2**64. Numba's own integer arithmetic may assume that nothing overflows."""
    return _instruction(types.int64(*[types.int64] * 3), lambda builder, a, b, c: builder.add(builder.mul(a, b), c))


@intrinsic
def nonzero_bits(typing: Any, flags: Any, start: Any) -> Typed:
    """One bit for each of the 64 bytes from `start`."""

    def build(builder: Any, flags: Any, start: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        block = builder.load(builder.bitcast(builder.gep(flags, [start]), vector.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", block, vector(None)), _INT)

    return _instruction(types.int64(flags, types.int64), build)


@intrinsic
def word(typing: Any, flags: Any, index: Any) -> Typed:
    """Eight bytes as one number."""

    def build(builder: Any, flags: Any, index: Any) -> Any:
        return builder.load(builder.gep(builder.bitcast(flags, _INT.as_pointer()), [index]))

    return _instruction(types.int64(flags, types.int64), build)


@intrinsic
def count_ones(typing: Any, value: Any) -> Typed:
    return _instruction(types.int64(types.int64), lambda builder, value: builder.ctpop(value))


@intrinsic
def trailing_zeros(typing: Any, value: Any) -> Typed:
    return _instruction(types.int64(types.int64), lambda builder, value: builder.cttz(value, ir.IntType(1)(0)))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Typed:
    """Ask for an element to be brought into the cache. Any address will do."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 3, 1)))
        return context.get_dummy_value()

    return types.none(array, types.int64), build


@intrinsic
def invoke(typing: Any, address: Any, result: Any, arguments: Any) -> Typed:
    """Call the C function at an address."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[2])
        function = ir.FunctionType(context.get_value_type(result.instance_type), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return result.instance_type(types.int64, result, arguments), build


@intrinsic
def pause(typing: Any) -> Typed:
    """Tell the processor that this thread only waits, so that it saves power and lets its core's other thread run."""

    def build(context: Any, builder: Any, *_: Any) -> Any:
        processor = get_process_triple().partition("-")[0]
        if processor == "x86_64":
            _call(builder, "llvm.x86.sse2.pause", ir.VoidType())
        elif processor in ("aarch64", "arm64"):
            _call(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))  # ARM's own `yield` takes no time
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def atomic_read(typing: Any, array: Any, index: Any) -> Typed:
    def build(builder: Any, array: Any, index: Any) -> Any:
        return builder.load_atomic(builder.gep(array, [index]), "acquire", 8)

    return _instruction(types.int64(array, types.int64), build)


def _atomic(operation: str) -> Any:
    def build(builder: Any, array: Any, index: Any, value: Any) -> Any:
        return builder.atomic_rmw(operation, builder.gep(array, [index]), value, "acq_rel")

    def typed(typing: Any, array: Any, index: Any, value: Any) -> Typed:
        return _instruction(types.int64(array, types.int64, types.int64), build)

    return intrinsic(typed)


# Each returns the old value.
atomic_add, atomic_max, atomic_min = (_atomic(operation) for operation in ("add", "max", "min"))
