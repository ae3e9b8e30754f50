"""Hand arrays and functions to machine code by their addresses.

A pinned tuple is one pointer, however many arrays it holds. That makes calls cheap, and kernels quick to compile.
A function that is called by address is compiled once, and not again into each of its callers.
"""

import ctypes
import struct
import zlib
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, intrinsic, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from netsim.core.kernel import Array

_WORD = ir.IntType(64)
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64, np.uint64: types.uint64}


class _PinnedType(types.Type):
    def __init__(self, name: str, fields: tuple[tuple[str, Any, int], ...]) -> None:
        self.fields = fields  # the name, the type and the first word of each
        super().__init__(f"{name}({', '.join(f'{field}: {kind}' for field, kind, _ in fields)})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"{self.name.partition('(')[0]}{zlib.crc32(self.name.encode())}", ()


class _Pinned:
    def __init__(self, value: Any) -> None:
        words: list[int] = []
        self.value, self._numba_type_ = value, _type_of(_flatten(value, words))
        self._words = np.array(words, np.uint64)
        self.address = pointer(self._words)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Pinned, (self.value,)


def pin(value: Any) -> Any:
    """Return a NamedTuple of arrays, numbers and such tuples as kernels take it. The arrays are shared, not copied."""
    return _Pinned(value)


def pointer(array: Array) -> int:
    """Return the address of a contiguous array."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # it is empty or read-only; this way takes five times as long
        return array.ctypes.data


def address_of(function: Any, *arguments: Any) -> int:
    """Return the address at which `call` reaches an `entry`, for arguments like these."""
    return _address(function, tuple(getattr(given, "_numba_type_", types.int64) for given in arguments))


@cache
def _address(function: Any, signature: tuple[Any, ...]) -> int:
    function.compile(signature)
    return types.CompileResultWAP(function.overloads[signature]).address


def _flatten(value: Any, words: list[int]) -> Any:
    """Append the words that describe a value, and return what its type depends on."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        words += value.ctypes.data, *value.shape
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        first = len(words)
        return type(value), tuple((len(words) - first, _flatten(field, words)) for field in value)
    if value is None:
        return None
    words.append(struct.unpack("Q", struct.pack("d", value))[0] if isinstance(value, float) else int(value) % 2**64)
    return np.uint64 if isinstance(value, np.uint64) else type(np.asarray(value).item())


@cache
def _type_of(form: Any) -> Any:
    if not isinstance(form, tuple):
        return _SCALARS.get(form, types.none)
    if isinstance(form[0], np.dtype):
        return types.Array(numba.from_dtype(form[0]), form[1], "C")
    named = zip(form[0]._fields, form[1], strict=True)
    return _PinnedType(form[0].__name__, tuple((name, _type_of(field), word) for name, (word, field) in named))


register_model(_PinnedType)(models.OpaqueModel)


@unbox(_PinnedType)
def _unbox(kind: Any, pinned: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(pinned, "address")
    value = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(value)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _PinnedType

    def generic_resolve(self, pinned: _PinnedType, name: str) -> Any:
        return next((kind for field, kind, _ in pinned.fields if field == name), None)


@lower_getattr_generic(_PinnedType)
def _load_field(context: Any, builder: Any, pinned: _PinnedType, value: Any, name: str) -> Any:
    kind, first = next((kind, word) for field, kind, word in pinned.fields if field == name)

    def place(n: int, of: Any) -> Any:
        return builder.bitcast(builder.gep(value, [_WORD(8 * (first + n))], inbounds=True), of)

    def word(n: int, of: Any = _WORD) -> Any:
        loaded = builder.load(place(n, of.as_pointer()))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it may leave any loop
        return loaded

    if isinstance(kind, _PinnedType):
        return place(0, value.type)
    if kind == types.none:
        return context.get_dummy_value()
    if kind == types.boolean:
        return builder.icmp_unsigned("!=", word(0), _WORD(0))
    if not isinstance(kind, types.Array):
        return word(0, context.get_value_type(kind))
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    return _array(context, builder, kind, word(0, context.get_data_type(kind.dtype).as_pointer()), shape)


@intrinsic
def call(context: Any, address: Any, arguments: Any) -> Any:
    """Call the function at an address with a tuple of whole numbers and pinned tuples, and return its number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = _unpacked(context, builder, arguments, values[1])
        function = ir.FunctionType(_WORD, [value.type for value in given])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), given)

    return types.int64(types.int64, arguments), generate


@intrinsic
def start_of(context: Any, array: Any) -> Any:
    """Return the address of an array or of a pinned tuple, in a kernel."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_pinned = isinstance(array, _PinnedType)
        return builder.ptrtoint(
            values[0] if is_pinned else context.make_array(array)(context, builder, values[0]).data, _WORD
        )

    return types.int64(array), generate


@intrinsic
def array_at(context: Any, address: Any, shape: Any, dtype: Any) -> Any:
    """Return the array of a shape, given as a tuple, that starts at an address."""
    kind = types.Array(dtype.instance_type, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.inttoptr(values[0], context.get_data_type(kind.dtype).as_pointer())
        return _array(context, builder, kind, first, _unpacked(context, builder, shape, values[1]))

    return kind(types.int64, shape, dtype), generate


@intrinsic
def fetch(context: Any, array: Any, row: Any) -> Any:
    """Ask for the memory at the start of a row, ahead of its use."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(data.strides, 0))
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        address = cgutils.pointer_add(builder, data.data, offset, cgutils.voidptr_t)
        reading_into_all_caches = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0"),
            [address, *reading_into_all_caches],
        )

    return types.void(array, types.int64), generate


def _unpacked(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Return the entries of a tuple, with its whole numbers as 64 bits."""
    entries = ((builder.extract_value(values, n), kind) for n, kind in enumerate(kinds))
    return [
        value if isinstance(kind, _PinnedType) else context.cast(builder, value, kind, types.int64)
        for value, kind in entries
    ]


def _array(context: Any, builder: Any, kind: Any, first: Any, shape: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder)
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    populate_array(array, first, shape, strides, strides[-1], None)
    return array._getvalue()
