"""The columns of a long table, at the speed of pandas' tokeniser.

The text is cut into blocks. pandas reads their identifiers as fixed-width bytes, which makes no
Python objects and lets threads work side by side. A block that is anything but clean is read row
by row instead, so `Table.records` alone defines what a file means.
"""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcr._checks import require_memory
from skcr._files import unescape
from skcr._labels import as_labels, encode_labels
from skcr._parallel import Map, thread_map
from skcr.io._cells import SPREADSHEET_ERRORS, decimal_mark, is_number, to_number
from skcr.io._table import Table, count_lines

_BLOCK_BYTES = 2**22  # small enough to stay in the processor's cache
_SMALL_BYTES = 2**12  # below this, calling pandas costs more than reading the rows
_MAX_COLUMNS = 200
_MAX_LABEL_BYTES = 256
_USUAL_LABELS = 2**17  # a hash table this roomy has few collisions
_MIXER = 0x9E3779B97F4A7C15
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.+", b"0000000000-")


class Columns(NamedTuple):
    """Text column ``i`` is ``labels[codes[i]]``. In a whole table, labels are distinct."""

    labels: np.ndarray
    codes: list[np.ndarray]
    numbers: np.ndarray


def read_columns(
    table: Table, text: Sequence[int], number: int | None, n_jobs: int | None = -1
) -> Columns:
    """Read columns of identifiers, and one of numbers (ones, if it is None)."""
    sample = [] if number is None else [c[number] for c in table.sample if len(c) > number]
    decimal = decimal_mark(sample)
    plain = number not in text and all(map(is_number, sample))  # pandas would take True for 1
    bounds = list(_block_bounds(table))

    def attempt(bound: slice) -> Columns | None:
        return _read_clean(table, table.data[bound], text, number, decimal) if plain else None

    with thread_map(n_jobs if len(bounds) > 1 else 1) as each:
        attempts = _with_text(table, each(attempt, bounds))
        blocks = _fill_gaps(table, bounds, attempts, text, number, decimal)
        table.warn_of_skipped_rows()
        return _merge(blocks, each)


def _fill_gaps(
    table: Table,
    bounds: list[slice],
    attempts: list[Columns | None],
    text: Sequence[int],
    number: int | None,
    decimal: str,
) -> list[Columns]:
    """Read the blocks that were not clean, row by row."""
    blocks, line, counted = [], table.first_line, bounds[0].start
    for bound, block in zip(bounds, attempts, strict=True):
        if block is not None:
            blocks.append(block)
            continue
        line, counted = line + count_lines(table.data[counted : bound.start]), bound.start
        # After a quotation mark, the block may end inside a cell: only reading on can tell.
        to_the_end = table.quoted and b'"' in table.data[bound]
        data = table.data[bound.start : None if to_the_end else bound.stop]
        blocks.append(_read_rows(table, data, line, text, number, decimal))
        if to_the_end:
            break
    return blocks


def columns_from_cells(a: Sequence[str], b: Sequence[str], numbers: np.ndarray) -> Columns:
    """Give two columns of cells the form that `read_columns` returns."""
    cells = np.concatenate([np.array(a, dtype=object), np.array(b, dtype=object)])
    rows = np.arange(len(a))
    with thread_map(1) as each:
        return _merge([Columns(cells, [rows, rows + len(a)], numbers)], each)


def read_cells(table: Table) -> np.ndarray:
    """Read every row as text, into an array of objects."""
    if not table.width:
        raise ValueError(f"{table.path} holds only comments.")
    data = table.data[table.body() :]
    require_memory(16 * table.width * data.count(b"\n"), f"Reading {table.path}", "Split it.")
    if (cells := clean_cells(table, data)) is None:
        records = table.records(data, table.first_line, table.width)
        cells = np.fromiter(chain.from_iterable(row for _, row in records), object)
        table.warn_of_skipped_rows()
    return cells.reshape(-1, table.width)


def clean_cells(table: Table, data: bytes) -> np.ndarray | None:
    """Return what `Table.records` would, unless the text needs to be read row by row."""
    if (frame := _tokenise(table, data, dict.fromkeys(range(table.width), "O"))) is None:
        return None
    cells = np.frompyfunc(str.strip, 1, 1)(frame.to_numpy()[:, : table.width])
    header = np.array(table.header or [""] * table.width, dtype=object)
    rows = np.flatnonzero((cells[:, 0] == "") | (cells[:, 0] == header[0]))
    skipped = (cells[rows] == "").all(axis=1) | (cells[rows] == header).all(axis=1)
    return np.delete(cells, rows[skipped], axis=0) if skipped.any() else cells


def _block_bounds(table: Table) -> Iterator[slice]:
    data, start = table.data, table.body()
    while True:
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        yield slice(start, end)
        if (start := end) == len(data):
            return


def _read_rows(
    table: Table, data: bytes, first: int, text: Sequence[int], number: int | None, decimal: str
) -> Columns:
    seen: dict[str, int] = {}
    codes: list[list[int]] = [[] for _ in text]
    numbers = []
    for line, cells in table.records(data, first, max(*text, number or 0) + 1):
        for column, i in zip(codes, text, strict=True):
            if not cells[i] or cells[i] in SPREADSHEET_ERRORS:
                fault = f"is {cells[i]}, a spreadsheet's error" if cells[i] else "is empty"
                raise table.error(line, f"{table.name(i)} {fault}. Fill it in or remove the row.")
            column.append(seen.setdefault(cells[i], len(seen)))
        if number is None:
            numbers.append(1.0)
            continue
        try:
            numbers.append(to_number(cells[number], decimal))
            if not math.isfinite(numbers[-1]):
                raise ValueError("is missing or infinite. Give it a number or remove the row.")
        except ValueError as error:
            raise table.error(line, f"{table.name(number)} {error}") from None
    arrays = [np.array(column, dtype=np.int32) for column in codes]
    return Columns(np.array(list(seen), dtype=object), arrays, np.array(numbers))


def _read_clean(
    table: Table, data: bytes, text: Sequence[int], number: int | None, decimal: str
) -> Columns | None:
    """Read a block of plain rows, with its labels as bytes. Return None for any other."""
    sample = [cells[i] for cells in table.sample for i in text if len(cells) > i]
    size = max(map(len, sample), default=0) // 8 * 8 + 8
    while True:
        types = dict.fromkeys(text, f"S{size}") | ({} if number is None else {number: "float64"})
        if size > _MAX_LABEL_BYTES or (frame := _tokenise(table, data, types, decimal)) is None:
            return None
        cells = np.concatenate([np.asarray(frame[i], dtype=f"S{size}") for i in text])
        if not cells.view(np.uint8)[size - 1 :: size].any():
            break
        size *= 2  # a cell may have been cut short
    numbers = np.ones(len(frame)) if number is None else frame[number].to_numpy()
    codes, labels = _factorize_bytes(cells)
    columns = list(codes.astype(np.int32).reshape(len(text), -1))
    return Columns(labels, columns, numbers) if np.isfinite(numbers).all() else None


def _tokenise(
    table: Table, data: bytes, types: dict[int, str], decimal: str = "."
) -> pd.DataFrame | None:
    """Return the cells, or None where pandas might split the text otherwise than `Table` does."""
    if len(data) < _SMALL_BYTES or table.width > _MAX_COLUMNS:
        return None
    if b"#" in data and (data.startswith(b"#") or b"\n#" in data):
        return None
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    if table.sep == " " and b"\t" in data and b'"' in data:
        return None
    # Unused columns are read as one byte, since with `usecols` pandas overlooks surplus cells.
    types = dict.fromkeys(range(table.width), "S1") | types
    try:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if table.sep == " " else table.sep,
            header=None,
            dtype={i: np.dtype(kind) for i, kind in types.items()},
            decimal=decimal,
            quoting=csv.QUOTE_MINIMAL if table.quoted else csv.QUOTE_NONE,
            skipinitialspace=b" " in data,  # which slows the tokeniser by a quarter
            na_filter=False,
            low_memory=False,
            **(_exact_floats(data) if "float64" in types.values() else {}),
        )
    except ValueError:
        return None
    if table.quoted and b'"' in data and len(frame) != data.rstrip().count(b"\n") + 1:
        return None  # a cell spans lines
    surplus = any((frame[i] != "").any() for i in frame.columns[table.width :])
    return None if surplus or frame.shape[1] < table.width else frame


def _exact_floats(data: bytes) -> dict[str, str]:
    """Before version 3.1, pandas rounds long numbers correctly only with a much slower parser."""
    if _PANDAS >= (3, 1):
        return {}
    shapes = data.translate(_DIGITS_AS_ZEROS)
    return {"float_precision": "round_trip"} if b"0" * 16 in shapes or b"0e-" in shapes else {}


def _factorize_bytes(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number fixed-width cells by a hash of their 64-bit words."""
    words = cells.view(np.uint64).reshape(len(cells), -1)
    keys = words[:, 0] * np.uint64(_MIXER)  # pandas' own hash leaves text in clusters
    for word in words.T[1:]:
        keys = (keys ^ (keys >> np.uint64(29)) ^ word) * np.uint64(_MIXER)
    codes, distinct = pd.factorize(keys, size_hint=min(len(keys), _USUAL_LABELS))
    if cells.itemsize == 8:  # the product can be undone
        return codes, (distinct * np.uint64(pow(_MIXER, -1, 2**64))).view(cells.dtype)
    example = np.empty(len(distinct), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    if not np.array_equal(words[example].take(codes, axis=0), words):  # two cells share a hash
        _, example, codes = np.unique(cells, return_index=True, return_inverse=True)
    return codes, cells[example]


def _with_text(table: Table, blocks: list[Columns | None]) -> list[Columns | None]:
    """Decode each distinct label once. A block with a label that needs judging is not clean."""
    if not (own := [block.labels for block in blocks if block]):
        return blocks
    codes, distinct = _factorize_bytes(np.concatenate(own))
    cells = list(map(str.strip, b"\0".join(distinct.tolist()).decode().split("\0")))
    suspects = {"", *SPREADSHEET_ERRORS, *(table.header or ())}
    labels, odd = np.array(cells, object), np.fromiter(map(suspects.__contains__, cells), bool)
    parts = iter(np.split(codes, np.cumsum(list(map(len, own)))))

    def decoded(block: Columns, part: np.ndarray) -> Columns | None:
        return None if odd[part].any() else block._replace(labels=labels[part])

    return [block and decoded(block, next(parts)) for block in blocks]


def _merge(blocks: list[Columns], each: Map) -> Columns:
    position, cells = encode_labels(np.concatenate([b.labels for b in blocks]), "The table")
    if "'" in "".join(cells.tolist()):
        cells = as_labels(list(map(unescape, cells)), "The table")
    order, labels = pd.factorize(cells)
    renumbered = order.astype(np.int32).take(position)
    parts = np.split(renumbered, np.cumsum([len(block.labels) for block in blocks]))
    starts = np.cumsum([0, *(len(block.numbers) for block in blocks)])
    codes, numbers = np.empty((len(blocks[0].codes), starts[-1]), np.int32), np.empty(starts[-1])

    def place(i: int) -> None:
        rows = slice(starts[i], starts[i + 1])
        numbers[rows] = blocks[i].numbers
        for own, merged in zip(blocks[i].codes, codes, strict=True):
            parts[i].take(own, out=merged[rows], mode="clip")  # "clip" is unbuffered

    each(place, range(len(blocks)))
    return Columns(labels, list(codes), numbers)
