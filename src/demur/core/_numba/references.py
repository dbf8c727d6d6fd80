"""Passes a compiled state to a kernel, and from step to step, by reference.

Numba passes a NamedTuple as one argument for each word of each array, and converts all of them at
every call from Python. A reference is the address of a table of the arrays' headers. It offers the
tuple's fields by name, and nothing else: it cannot be unpacked or indexed.
"""

import hashlib
import struct
from collections.abc import Sequence
from functools import cache
from itertools import chain, count, repeat
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numpy.typing import NDArray


class HeaderTable:
    """The addresses, shapes and strides of nested tuples of arrays. A kernel takes `address`.

    The table keeps the arrays alive.
    """

    def __init__(self, contents: Any, earlier: "HeaderTable | None" = None) -> None:
        """Build the table, reusing the entries of an `earlier` one for unchanged tuples."""
        self._header: _Header = _header(contents, earlier._header if earlier else None)
        self._words, key = np.frombuffer(self._header.words, np.intp), self._header.key
        self.address: int = self._words.ctypes.data
        if key not in _TYPES:
            _TYPES[key] = Reference(numba.typeof(contents))
        self.type = _TYPES[key]


class Reference(types.Type):
    """The Numba type of a pointer into a `HeaderTable`, with the fields of one NamedTuple."""

    def __init__(self, target: Any) -> None:
        self.instance_class, self.fields, self.words = target.instance_class, {}, 0
        for name, member in zip(target.fields, target, strict=True):
            kind = Reference(member) if isinstance(member, types.BaseNamedTuple) else member
            self.fields[name] = kind, self.words
            if isinstance(kind, types.Array):
                self.words += len(_array_words(np.empty((0,) * kind.ndim)))
            else:
                self.words += kind.words if isinstance(kind, Reference) else 1
        # Types are hashed and mangled by their names, so this one is kept short.
        digest = hashlib.sha256(repr(self.fields).encode()).hexdigest()[:12]
        super().__init__(
            f"{self.instance_class.__module__}.{self.instance_class.__name__}.{digest}"
        )


_TYPES: dict[int, Reference] = {}
_KEYS = count()
register_model(Reference)(models.OpaqueModel)


class _Header(NamedTuple):
    """The table's words for one array or tuple."""

    contents: Any
    words: bytes
    key: int  # The same for all contents of one Numba type.
    members: Sequence["_Header"] = ()


def _header(contents: Any, earlier: _Header | None) -> _Header:
    if earlier and earlier.contents is contents:
        return earlier
    if isinstance(contents, bool):
        return _Header(contents, _packed([contents]), _key(bool))
    if isinstance(contents, np.ndarray):
        words, flags = _packed(_array_words(contents)), contents.flags
        key = _key(contents.dtype, contents.ndim, flags.c_contiguous, flags.writeable)
        return _Header(contents, words, key)
    members = [*map(_header, contents, chain(earlier.members if earlier else (), repeat(None)))]
    _, all_words, keys, _ = zip(*members, strict=True)
    kind: Any = type(contents)
    return _Header(contents, b"".join(all_words), _key(kind, *keys), members)


def _packed(words: list[int]) -> bytes:
    return struct.pack(f"{len(words)}n", *words)


def _array_words(array: NDArray[Any]) -> list[int]:
    """Return an array's header as Numba lays it out. The first two words would be its owners."""
    return [0, 0, array.size, array.itemsize, array.ctypes.data, *array.shape, *array.strides]


@cache
def _key(*parts: Any) -> int:
    return next(_KEYS)


@unbox(Reference)
def _from_address(_: Reference, address: Any, context: Any) -> Any:
    return NativeValue(context.pyapi.long_as_voidptr(address))


@infer_getattr
class _Fields(AttributeTemplate):
    """Tells Numba the types of a reference's fields."""

    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        return reference.fields[name][0] if name in reference.fields else None


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    kind, start = reference.fields[name]
    place = builder.gep(address, [cgutils.intp_t(start * np.intp().itemsize)], inbounds=True)
    if isinstance(kind, Reference):
        return place
    stored = cgutils.intp_t if isinstance(kind, types.Boolean) else context.get_value_type(kind)
    value = builder.load(builder.bitcast(place, stored.as_pointer()))
    value.set_metadata("tbaa", _constant_memory(builder.module))
    return cgutils.is_not_null(builder, value) if isinstance(kind, types.Boolean) else value


def _constant_memory(module: Any) -> Any:
    """Return LLVM's tag for a load of memory that never changes, which a loop need not repeat.

    The simpler `invariant.load` is lost when LLVM splits a header's load into one for each word.
    """
    offset, is_constant = cgutils.intp_t(0), cgutils.intp_t(1)
    header = module.add_metadata(["header", module.add_metadata(["demur"]), offset])
    return module.add_metadata([header, header, offset, is_constant])
