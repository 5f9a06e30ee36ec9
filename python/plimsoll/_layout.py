"""Shapes and types of elements, as DLPack, the array interfaces and the buffer protocol spell them."""

import math
import operator
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, SupportsIndex

from ._errors import InvalidArgument

Shape = SupportsIndex | Iterable[SupportsIndex]


@dataclass(frozen=True, slots=True, eq=False)
class Element:
    name: str
    size_bytes: int
    dlpack_code: int
    letter: str | None = None
    """Of the array interfaces, which lack some types."""


_ELEMENTS = {
    element.name: element
    for element in (
        *(Element(f"int{8 * size}", size, 0, "i") for size in (1, 2, 4, 8)),
        *(Element(f"uint{8 * size}", size, 1, "u") for size in (1, 2, 4, 8)),
        *(Element(f"float{8 * size}", size, 2, "f") for size in (2, 4, 8)),
        *(Element(f"complex{8 * size}", size, 5, "c") for size in (8, 16)),
        Element("bool", 1, 6, "b"),
        Element("bfloat16", 2, 4),
        Element("float8_e4m3fn", 1, 10),
        Element("float8_e5m2", 1, 12),
    )
}
_BY_LETTER = {(element.letter, element.size_bytes): element for element in _ELEMENTS.values()}
_BY_DLPACK = {(element.dlpack_code, 8 * element.size_bytes, 1): element for element in _ELEMENTS.values()}
_PYTHON_TYPES = {"int": "int64", "float": "float64", "complex": "complex128"}
_STRUCT_LETTERS = {
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQNc", "u"),
    **dict.fromkeys("efd", "f"),
    **dict.fromkeys(("Zf", "Zd"), "c"),
    "?": "b",
}
_NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"


def element_named(dtype: object) -> Element:
    """Takes a name, or a type of Python, NumPy or PyTorch."""
    if isinstance(dtype, str) and dtype in _ELEMENTS:
        return _ELEMENTS[dtype]
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    element = _ELEMENTS.get(_PYTHON_TYPES.get(name, name))
    if element is None:
        raise InvalidArgument(f"the type {dtype!r} is none of {', '.join(_ELEMENTS)}")
    return element


def _known(element: Element | None, spelling: object) -> Element:
    if element is None:
        raise BufferError(f"the type of element {spelling!r} is none of {', '.join(_ELEMENTS)}")
    return element


def element_of_typestr(text: str) -> Element:
    is_native = text[:1] in ("|", "=", _NATIVE_ORDER) and text[2:].isdigit()
    return _known(_BY_LETTER.get((text[1], int(text[2:]))) if is_native else None, text)


class Layout(NamedTuple):
    """Elements in C order, without gaps."""

    shape: tuple[int, ...]
    element: Element
    size_bytes: int

    @staticmethod
    def of(shape: Shape, element: Element) -> "Layout":
        # To ask for the abstract class alone would be slow.
        lengths = tuple(map(operator.index, shape if isinstance(shape, (tuple, Iterable)) else (shape,)))
        size_bytes = element.size_bytes
        for length in lengths:
            if length < 0:
                raise InvalidArgument(f"the shape {lengths} has a negative length")
            size_bytes *= length
        if (size_bytes or math.prod(filter(None, lengths)) * element.size_bytes) >= 1 << 63:
            raise InvalidArgument(f"the shape {lengths} has 2**63 bytes or more")
        # The class's own constructor would take as long as all the rest.
        return tuple.__new__(Layout, (lengths, element, size_bytes))

    @property
    def size(self) -> int:
        return self.size_bytes // self.element.size_bytes

    @property
    def strides(self) -> list[int]:
        """In elements."""
        strides = [1] * len(self.shape)
        for axis in range(len(strides) - 1, 0, -1):
            strides[axis - 1] = strides[axis] * self.shape[axis]
        return strides

    @property
    def typestr(self) -> str:
        if self.element.letter is None:
            raise TypeError(f"the array interfaces have no {self.element.name}: use DLPack")
        order = _NATIVE_ORDER if self.element.size_bytes > 1 else "|"
        return f"{order}{self.element.letter}{self.element.size_bytes}"

    def require_strides(self, strides: Sequence[int] | None, *, are_bytes: bool) -> None:
        unit = self.element.size_bytes if are_bytes else 1
        if strides and self.size != 0:
            for length, theirs, ours in zip(self.shape, strides, self.strides, strict=True):
                if length != 1 and theirs != ours * unit:
                    raise BufferError(
                        f"the strides {tuple(strides)} are not C order: make a contiguous copy first"
                    )

    def __str__(self) -> str:
        return f"{self.element.name}{list(self.shape)}"


def layout_named(shape: Shape, dtype: Any) -> Layout:
    try:
        if type(shape) is int:
            return _layout_of_integers(dtype, shape)
        if type(shape) is tuple:
            return _layout_of_integers(dtype, *shape)
    except TypeError:
        pass
    return Layout.of(shape, element_named(dtype))


@lru_cache(maxsize=1024, typed=True)
def _layout_of_integers(dtype: object, *lengths: int) -> Layout:
    """Other lengths are a TypeError, and so are not remembered: a tensor's value may change."""
    for length in lengths:
        if type(length) is not int:
            raise TypeError
    return Layout.of(lengths, element_named(dtype))


@lru_cache(maxsize=1024)
def layout_of_dlpack(
    shape: tuple[int, ...], strides: tuple[int, ...], code_bits_lanes: tuple[int, int, int]
) -> Layout:
    layout = Layout.of(shape, _known(_BY_DLPACK.get(code_bits_lanes), code_bits_lanes))
    layout.require_strides(strides, are_bytes=False)
    return layout


@lru_cache(maxsize=1024)
def layout_of_buffer(shape: tuple[int, ...], struct_format: str, element_bytes: int) -> Layout:
    letter = _STRUCT_LETTERS.get(struct_format.lstrip("@=" + _NATIVE_ORDER), "")
    return Layout.of(shape, _known(_BY_LETTER.get((letter, element_bytes)), struct_format))


class Shaped:
    """What an Array and a Buffer say of their elements."""

    __slots__ = ("_layout",)
    _layout: Layout

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._layout.shape

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32"."""
        return self._layout.element.name

    @property
    def nbytes(self) -> int:
        """The bytes of all elements."""
        return self._layout.size_bytes
