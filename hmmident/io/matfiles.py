"""The numbers and text in MATLAB's level 5 files (``save -v6`` and ``-v7``).

SciPy's ``loadmat`` trusts a file's type codes and sizes, and a damaged file can crash the interpreter in it.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from hmmident.errors import ModelError
from hmmident.files import MAX_FILE_BYTES
from hmmident.models.entries import MAX_ENTRIES

MAX_VARIABLES = 20_000

_STORED = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
    17: "u2",
    18: "u4",
}
_MATRIX, _COMPRESSED, _UTF8 = 14, 15, 16
_CELL, _STRUCT, _CHAR, _SPARSE, _SINGLE = 1, 2, 4, 5, 7
_NUMERIC = range(6, 16)
_COMPLEX = 0x800

Element = tuple[int, memoryview]


def variables(content: bytes) -> dict[str, Any]:
    """Each variable, and each field of a struct: an array, a list of strings, or ``None`` for any other kind."""
    if content.startswith((b"\x89HDF", b"# Created by Octave")) or content[124:128] == b"\x00\x02IM":
        raise ModelError("it is an HDF5 or text file. Save it with the option -v7")
    if content[126:128] not in (b"IM", b"MI"):
        raise ModelError("it is not a MATLAB file of version 5 to 7. Save it with the option -v7")
    reader = _Reader("<" if content[126:128] == b"IM" else ">")
    found: dict[str, Any] = {}
    for kind, data in reader.elements(memoryview(content)[128:]):
        if kind == _COMPRESSED:
            kind, data = next(reader.elements(reader.inflate(data)))
        name, value = reader.matrix(data) if kind == _MATRIX else ("", None)
        found |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    return found


class _Reader:
    def __init__(self, byte_order: str) -> None:
        self.byte_order, self.bytes_left, self.elements_left = byte_order, MAX_FILE_BYTES, 8 * MAX_VARIABLES

    def spend(self, size: int) -> None:
        self.bytes_left -= size
        if self.bytes_left < 0:
            raise ModelError(f"it unpacks to more than {MAX_FILE_BYTES >> 20} MiB")

    def inflate(self, data: memoryview) -> memoryview:
        """One compressed element, whose announced size is checked before the rest is unpacked."""
        _, size = struct.unpack(f"{self.byte_order}II", zlib.decompressobj().decompress(data, 8))
        self.spend(size)
        stream = zlib.decompressobj()
        element = stream.decompress(data, size + 16)
        if not stream.eof:
            raise ModelError("it is damaged")
        return memoryview(element)

    def elements(self, data: memoryview) -> Iterator[Element]:
        while len(data) >= 8:
            self.elements_left -= 1
            if self.elements_left < 0:
                raise ModelError(f"it holds more than {MAX_VARIABLES:,} variables, fields and cells")
            kind, size = struct.unpack_from(f"{self.byte_order}II", data)
            if kind >> 16:
                yield kind & 0xFFFF, data[4:8][: kind >> 16]
                size = 0
            elif size > len(data) - 8:
                raise ModelError("it is cut short")
            else:
                yield kind, data[8 : 8 + size]
            data = data[8 + size + (0 if kind == _COMPRESSED else -size % 8) :]

    def numbers(self, element: Element) -> np.ndarray:
        kind, data = element
        if kind == _UTF8:
            return np.frombuffer(bytes(data).decode().encode("utf-32-le"), "<u4")
        return np.frombuffer(data, self.byte_order + _STORED[kind])

    def matrix(self, data: memoryview, nested: int = 0) -> tuple[str, Any]:
        parts = self.elements(data)
        if not data or nested > 2:
            return "", None
        flags = int(self.numbers(next(parts))[0])
        if (kind := flags & 0xFF) > _NUMERIC[-1]:
            return "", None
        shape, name = self.numbers(next(parts))[:32].tolist(), bytes(next(parts)[1]).decode("latin-1")
        if flags & _COMPLEX or min(shape) <= 0 or math.prod(shape) > MAX_ENTRIES:
            return name, None
        try:
            return name, self.value(kind, shape, parts, nested)
        except (ValueError, LookupError) as error:
            if isinstance(error, ModelError):
                raise
            # A workspace may hold odd variables that the model does not need.
            return name, None

    def value(self, kind: int, shape: list[int], parts: Iterator[Element], nested: int) -> Any:
        if kind in _NUMERIC or kind == _SPARSE:
            self.spend(8 * math.prod(shape))
        if kind in _NUMERIC:
            return self.numbers(next(parts)).reshape(shape, order="F").astype("f4" if kind == _SINGLE else "f8")
        if kind == _SPARSE:
            rows, starts, entries = map(self.numbers, islice(parts, 3))
            dense = np.zeros(shape)
            columns = np.searchsorted(starts, np.arange(len(entries[: starts[-1]])), side="right") - 1
            dense[rows[: len(columns)], columns] = entries[: len(columns)]
            return dense
        if kind == _CHAR and math.prod(shape) <= 100 * MAX_VARIABLES:
            codes = self.numbers(next(parts)).reshape(shape[0], -1, order="F")
            return ["".join(map(chr, row)).rstrip() for row in codes.tolist()]
        if kind == _CELL:
            cells = [self.matrix(cell, nested + 1)[1] for _, cell in parts]
            return [cell[0] for cell in cells] if all(isinstance(cell, list) and cell for cell in cells) else None
        if kind == _STRUCT and math.prod(shape) == 1:
            width, names = int(self.numbers(next(parts))[0]), bytes(next(parts)[1])
            keys = (names[k : k + width].partition(b"\0")[0].decode("latin-1") for k in range(0, len(names), width))
            return {key: self.matrix(field, nested + 1)[1] for key, (_, field) in zip(keys, parts, strict=True)}
        return None
