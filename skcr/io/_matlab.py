"""Variables of MAT files. SciPy trusts a file's structure, and crashes where that is damaged."""

import io
import math
import struct
import zlib
from pathlib import Path
from typing import Any

from scipy import sparse
from scipy.io.matlab import loadmat, matfile_version

from skcr.io._source import check_file

# The format's types of element, and classes of array.
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_ARRAY, _COMPRESSED = 14, 15
_CELL, _TEXT, _SPARSE, _LAST_NUMERIC = 1, 4, 5, 15
_COMPLEX_FLAG = 0x800


def load_variables(path: Path, names: list[str] | None = None) -> dict[str, Any]:
    """Return the variables of a MAT file, by name."""
    check_file(path)
    data = path.read_bytes()
    try:
        if matfile_version(io.BytesIO(data))[0] == 1:  # versions 5 to 7
            _elements(memoryview(data)[128:], "<" if data[126:128] == b"IM" else ">")
        content = loadmat(io.BytesIO(data), variable_names=names)
    except NotImplementedError:
        raise ValueError(f"{path} is a version 7.3 MAT file. Save it again with -v7.") from None
    except Exception as error:  # SciPy reports a damaged file with almost any exception
        raise ValueError(f"{path} is not a sound MAT file ({error}). Save it again.") from None
    return {name: value for name, value in content.items() if not name.startswith("__")}


def _elements(data: memoryview, order: str) -> list[tuple[int, memoryview]]:
    """Split data into checked elements, each with its type."""
    found, at = [], 0
    while at < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        start, at = at + 8, at + 8 + (size if kind == _COMPRESSED else -(-size // 8) * 8)
        if kind >> 16:  # up to four bytes share the tag's eight
            kind, size, start, at = kind & 0xFFFF, kind >> 16, start - 4, start
        body = data[start : start + size]
        if kind == _COMPRESSED:
            _elements(memoryview(zlib.decompress(body)), order)
        elif kind == _ARRAY and size:
            _check_array(_elements(body, order), size, order)
        elif kind not in (*_PLAIN_TYPES, _ARRAY) or len(body) < size:
            raise ValueError("an element is damaged or cut short")
        found.append((kind, body))
    return found


def _check_array(parts: list[tuple[int, memoryview]], size: int, order: str) -> None:
    """Check that the parts after an array's flags, shape and name are what its class needs."""
    flags, _ = struct.unpack(f"{order}II", parts[0][1])
    kind, sound = flags & 0xFF, True
    if _TEXT <= kind <= _LAST_NUMERIC:
        wanted = (6 if kind == _SPARSE else 4) + bool(flags & _COMPLEX_FLAG)
        sound = len(parts) == wanted and all(part[0] in _PLAIN_TYPES for part in parts)
    if _CELL <= kind <= _TEXT:  # these are allocated by their shape, before they are read
        shape = [length for (length,) in struct.iter_unpack(f"{order}I", parts[1][1])]
        sound &= len(shape) > 1 and math.prod(shape) <= size
    if not sound:
        raise ValueError("an array is damaged")


def as_matrix(value: Any, path: Path) -> sparse.csc_array:
    """Return a variable of the file at ``path`` as a sparse matrix that is safe to use."""
    if value.dtype.kind not in "biuf" or value.ndim != 2:
        raise ValueError(f"In {path}, each network must be a matrix of real numbers.")
    matrix = sparse.csc_array(value)
    try:
        matrix.check_format()  # indices out of range would crash SciPy's compiled code
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # unchecked if it ends in 0
            raise ValueError("its columns are out of order")
    except ValueError as error:
        raise ValueError(f"{path} holds a damaged sparse matrix ({error}).") from None
    return matrix
