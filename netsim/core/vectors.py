"""Let a kernel work on a block of runs at once, in the processor's vectors.

`across(rule, lanes, …)` calls `rule(r, …)` until all runs are covered. `r` is one run or a block of them, and `row[r]`
is accordingly a number or a vector. Operators and the functions here take either, and round both alike, so a run's
values do not depend on its block. Unlike LLVM's own vectoriser, this keeps a sum over an inner loop in registers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from netsim.core.kernel import kernel

# Runs in the widest block: enough vectors side by side that no operation waits for the last, and no more than fit.
BLOCK = 64 if binding.get_host_cpu_features().get("avx512f") else 32
Block = Any  # one run, or a block of them
Values = Any  # a number, or a vector with one for each run of a block


class _BlockType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"block{width}")


class _VectorType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(_BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _BlockType) -> None:
        super().__init__(manager, kind, ir.IntType(64))  # its first run


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.width))


@kernel
def across(rule: Callable[..., None], lanes: int | None, *arguments: Any) -> None:
    """Call rule(r, *arguments) for blocks that cover so many runs. None stands for one."""
    if lanes is None:
        rule(np.uint64(0), *arguments)
    else:
        for r in range(0, lanes & -BLOCK, BLOCK):
            rule(block(r, BLOCK), *arguments)
        for r in range(lanes & -BLOCK, lanes & -8, 8):
            rule(block(r, 8), *arguments)
        for r in range(lanes & -8, lanes):
            rule(np.uint64(r), *arguments)


@intrinsic(prefer_literal=True)
def block(context: Any, first: Any, width: Any) -> Any:
    """Return the block of a constant width that starts at a run."""
    return _BlockType(width.literal_value)(types.int64, width), lambda context, builder, signature, values: values[0]


@intrinsic
def at_start(context: Any, r: Any) -> Any:
    """Return a block as wide as r that starts at run 0: its place in arrays that have room for one block."""
    return r(r), lambda context, builder, signature, values: values[0].type(0)


@intrinsic
def filled(context: Any, r: Any, value: Any) -> Any:
    """Return a double, or the doubles of a block, as one for each run of r."""
    kind = _like(types.float64, r)
    return kind(r, kind), lambda context, builder, signature, values: values[1]


@intrinsic
def cast(context: Any, x: Any, dtype: Any) -> Any:
    """Return x as another type of number. A whole number that does not fit loses its high bits."""
    kind = _like(dtype.instance_type, x)
    return kind(kind, dtype), lambda context, builder, signature, values: values[0]


@intrinsic
def view(context: Any, x: Any, dtype: Any) -> Any:
    """Return the bits of x as another type of the same size."""
    kind = _like(dtype.instance_type, x)
    return kind(x, dtype), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(kind))


@intrinsic
def high_half(context: Any, x: Any) -> Any:
    """Return the high 32 of 64 bits. For a vector that is one shuffle, where a shift and a cast would take five."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(x, _VectorType):
            return builder.trunc(builder.lshr(values[0], values[0].type(32)), cgutils.int32_t)
        halves = builder.bitcast(values[0], ir.VectorType(cgutils.int32_t, 2 * x.width))
        odd = ir.VectorType(cgutils.int32_t, x.width)([*range(1, 2 * x.width, 2)])  # the low half comes first
        return builder.shuffle_vector(halves, halves, odd)

    return _like(types.uint32, x)(x), generate


@intrinsic
def where(context: Any, test: Any, a: Any, b: Any) -> Any:
    kind = _common(context, a, b, beside=test)
    return kind(_like(types.boolean, test), kind, kind), lambda context, builder, _, values: builder.select(*values)


@intrinsic
def fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ab + c, rounded once."""
    kind = _common(context, a, b, c)
    return kind(kind, kind, kind), _calling("fma")


@intrinsic
def sqrt(context: Any, x: Any) -> Any:
    return x(x), _calling("sqrt")


@intrinsic
def total(context: Any, x: Any) -> Any:
    """Return the sum of a vector of doubles, in any order. Only statistics may use it: a run's path must not."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), values[0].type])
        name = f"llvm.vector.reduce.fadd.v{x.width}f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, function, name),
            [ir.DoubleType()(-0.0), values[0]],
            fastmath=["reassoc"],
        )

    return types.float64(x), generate


@kernel
def maximum(a: Values, b: Values) -> Values:
    return where(a > b, a, b)


@kernel
def minimum(a: Values, b: Values) -> Values:
    return where(a < b, a, b)


@kernel
def polynomial(x: Values, coefficients: Any) -> Values:
    """Return the polynomial with this tuple of coefficients, highest power first."""
    value = fma(coefficients[0], x, coefficients[1])
    for n in range(2, len(coefficients)):
        value = fma(value, x, coefficients[n])
    return value


def _like(dtype: Any, other: Any) -> Any:
    return _VectorType(dtype, other.width) if isinstance(other, _VectorType | _BlockType) else dtype


def _common(context: Any, *kinds: Any, beside: Any = None) -> Any:
    """Return the type in which to work. Numbers take that of the first vector."""
    vectors = (kind for kind in kinds if isinstance(kind, _VectorType))
    return next(vectors, None) or _like(context.unify_types(*map(types.unliteral, kinds)), beside)


def _calling(name: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, returned = values[0].type, signature.return_type
        suffix = f"v{kind.count}f{returned.dtype.bitwidth}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
        function = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, function, f"llvm.{name}.{suffix}"), values)

    return generate


@lower_cast(types.Number, _VectorType)
@lower_cast(types.IntegerLiteral, _VectorType)
def _spread(context: Any, builder: Any, given: Any, wanted: _VectorType, value: Any) -> Any:
    empty, index = context.get_value_type(wanted)(ir.Undefined), ir.VectorType(cgutils.int32_t, wanted.width)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, index(None))


@lower_cast(_VectorType, _VectorType)
def _convert(context: Any, builder: Any, given: _VectorType, wanted: _VectorType, value: Any) -> Any:
    old, new = given.dtype, wanted.dtype
    if isinstance(old, types.Float):
        name = "fptosi" if isinstance(new, types.Integer) else "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
    elif isinstance(new, types.Float):
        name = "sitofp" if old.signed else "uitofp"
    else:
        name = "trunc" if new.bitwidth < old.bitwidth else "sext" if old.signed else "zext"
    return getattr(builder, name)(value, context.get_value_type(wanted))


def _define(function: Any, typed: Callable[..., Any], generate: Callable[..., Any], *kinds: Any) -> None:
    """Extend an operator. `typed` takes the types of the arguments, and gives a signature, or None to decline."""
    generic = lambda self, arguments, options: typed(*arguments)  # noqa: E731
    infer_global(function)(type("Vectors", (AbstractTemplate,), {"generic": generic}))
    lower_builtin(function, *kinds)(generate)


def _elementwise(name: str, generate: Callable[..., Any], arity: int = 2, is_test: bool = False) -> None:
    def typed(*given: Any) -> Any:
        if not any(isinstance(kind, _VectorType) for kind in given):
            return None
        kind = _common(None, *given)
        return (_like(types.boolean, kind) if is_test else kind)(*[kind] * arity)

    _define(abs if name == "abs" else getattr(operator, name), typed, generate, *[_VectorType] * arity)


def _instruction(real: str, signed: str, unsigned: str, *first: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype = signature.args[0].dtype
        name = real if isinstance(dtype, types.Float) else signed if getattr(dtype, "signed", False) else unsigned
        return getattr(builder, name)(*first, *values)

    return generate


for _name in "add", "sub", "mul":
    _elementwise(_name, _instruction(f"f{_name}", _name, _name))
    _elementwise(f"i{_name}", _instruction(f"f{_name}", _name, _name))
for _name in "and_", "or_", "xor":
    _elementwise(_name, _instruction("", _name, _name))
for _name, _sign in {"lt": "<", "gt": ">", "eq": "==", "ne": "!="}.items():
    _real = "fcmp_unordered" if _name == "ne" else "fcmp_ordered"
    _elementwise(_name, _instruction(_real, "icmp_signed", "icmp_unsigned", _sign), is_test=True)
_elementwise("truediv", _instruction("fdiv", "", ""))
_elementwise("lshift", _instruction("", "shl", "shl"))
_elementwise("rshift", _instruction("", "ashr", "lshr"))
_elementwise("neg", _instruction("fneg", "neg", "neg"), arity=1)
_elementwise("abs", _calling("fabs"), arity=1)


def _indexed(row: Any, r: Any, *stored: Any) -> Any:
    if not (isinstance(r, _BlockType) and isinstance(row, types.Array) and (row.ndim, row.layout) == (1, "C")):
        return None
    kind = _like(row.dtype, r)
    return types.none(row, r, kind) if stored else kind(row, r)


def _access(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row, r = signature.args[:2]
    first = builder.gep(context.make_array(row)(context, builder, values[0]).data, [values[1]], inbounds=True)
    place = builder.bitcast(first, context.get_value_type(_like(row.dtype, r)).as_pointer())
    if len(values) == 2:
        return builder.load(place, align=row.dtype.bitwidth // 8)
    builder.store(values[2], place, align=row.dtype.bitwidth // 8)
    return context.get_dummy_value()


_define(operator.getitem, _indexed, _access, types.Array, _BlockType)
_define(operator.setitem, _indexed, _access, types.Array, _BlockType, _VectorType)
