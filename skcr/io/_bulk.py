"""Chosen columns of a long table, at the speed of pandas' tokeniser.

The text is cut into blocks. pandas reads their identifiers as integers or as fixed-width bytes,
which makes no Python objects and lets threads work side by side. A block that is anything but
clean is read row by row instead, so `Table.records` alone defines what a file means.
"""

import csv
import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skcr._files import unescape
from skcr._labels import as_labels
from skcr._parallel import thread_map
from skcr.io._cells import SPREADSHEET_ERRORS, decimal_mark, is_number, to_number
from skcr.io._table import Table

_BLOCK_BYTES = 2**22  # small enough to stay in the processor's cache
_SMALL_BYTES = 2**12  # below this, calling pandas costs more than reading the rows
_MAX_COLUMNS = 200
_MAX_LABEL_BYTES = 256
_USUAL_LABELS = 2**15
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789.+", b"0000000000-")

Tokenise = Callable[[dict[int, Any]], pd.DataFrame | None]  # from the types of the text columns
Encoded = tuple[pd.DataFrame, list[np.ndarray], np.ndarray]  # a block, its codes and its labels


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
    plain = all(map(is_number, sample))  # pandas would also take True for a number
    bounds = list(_block_bounds(table))

    def attempt(bound: slice) -> Columns | None:
        return _read_clean(table, table.data[bound], text, number, decimal) if plain else None

    with thread_map(n_jobs if len(bounds) > 1 else 1) as each:
        attempts = each(attempt, bounds)
    blocks, line, counted = [], table.first_line, bounds[0].start
    for bound, block in zip(bounds, attempts, strict=True):
        if block is not None:
            blocks.append(block)
            continue
        line, counted = line + _count_lines(table.data[counted : bound.start]), bound.start
        # After a quotation mark, the block may end inside a cell: only reading on can tell.
        to_the_end = table.quoted and b'"' in table.data[bound]
        data = table.data[bound.start : None if to_the_end else bound.stop]
        blocks.append(_read_rows(table, data, line, text, number, decimal))
        if to_the_end:
            break
    table.warn_of_skipped_rows()
    return _merge(blocks, len(text))


def columns_from_pairs(pairs: list[tuple[str, str]], numbers: np.ndarray) -> Columns:
    """Give pairs of cells the form that `read_columns` returns."""
    codes, cells = pd.factorize(np.array(pairs, dtype=object).reshape(-1))
    return _merge([Columns(cells, [codes[::2], codes[1::2]], numbers)], 2)


def _count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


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
    """Read a block in which every row is complete and plain. Return None for any other."""
    if len(data) < _SMALL_BYTES or table.width > _MAX_COLUMNS or number in text:
        return None
    if b"#" in data and (data.startswith(b"#") or b"\n#" in data):
        return None
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    if table.sep == " " and b"\t" in data and b'"' in data:
        return None
    tokenise = partial(_tokenise, table, data, number, decimal)
    sample = [cells[i] for cells in table.sample for i in text if len(cells) > i]
    found = _as_integers(tokenise, text, data) if all(map(str.isdigit, sample)) else None
    found = found or _as_bytes(tokenise, text, len(max(sample, key=len, default="")))
    if found is None:
        return None
    frame, codes, labels = found
    if table.quoted and b'"' in data and len(frame) != data.rstrip().count(b"\n") + 1:
        return None  # a cell spans lines
    numbers = np.ones(len(frame)) if number is None else frame[number].to_numpy()
    suspects = {"", *SPREADSHEET_ERRORS, *(table.header or ())}
    if not np.isfinite(numbers).all() or (labels.dtype == object and suspects & {*labels}):
        return None
    return Columns(labels, codes, numbers)


def _tokenise(
    table: Table, data: bytes, number: int | None, decimal: str, text: dict[int, Any]
) -> pd.DataFrame | None:
    # Unused columns are read as one byte, since with `usecols` pandas overlooks surplus cells.
    types = dict.fromkeys(range(table.width), "S1") | text
    if number is not None:
        types[number] = "float64"
    try:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if table.sep == " " else table.sep,
            header=None,
            dtype={i: np.dtype(kind) for i, kind in types.items() if kind},
            decimal=decimal,
            quoting=csv.QUOTE_MINIMAL if table.quoted else csv.QUOTE_NONE,
            skipinitialspace=b" " in data,  # which slows the tokeniser by a quarter
            na_filter=False,
            low_memory=False,
            **_exact_floats(data),
        )
    except ValueError:
        return None
    surplus = any((frame[i] != "").any() for i in frame.columns[table.width :])
    return None if surplus or frame.shape[1] < table.width else frame


def _exact_floats(data: bytes) -> dict[str, str]:
    """Before version 3.1, pandas rounds long numbers correctly only with a much slower parser."""
    if _PANDAS >= (3, 1):
        return {}
    shapes = data.translate(_DIGITS_AS_ZEROS)
    return {"float_precision": "round_trip"} if b"0" * 16 in shapes or b"0e-" in shapes else {}


def _as_integers(tokenise: Tokenise, text: Sequence[int], data: bytes) -> Encoded | None:
    """Read identifiers as numbers, which is quicker, provided that no digit or sign is lost."""
    byte = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    digit = byte - np.uint8(ord("0")) < 10
    padded = (byte[1:-1] == ord("0")) & digit[2:] & ~(digit[:-2] | (byte[:-2] == ord(".")))
    if b"+" in data or padded.any() or (frame := tokenise(dict.fromkeys(text))) is None:
        return None
    columns = [frame[i].to_numpy() for i in text]
    if any(c.dtype != np.int64 or (c.min() == 0 and b"-0" in data) for c in columns):
        return None
    codes, distinct = pd.factorize(np.concatenate(columns), size_hint=_USUAL_LABELS)
    return frame, np.split(codes, len(text)), distinct


def _as_bytes(tokenise: Tokenise, text: Sequence[int], longest: int) -> Encoded | None:
    """Read identifiers as fixed-width bytes, and number them by a hash of their 64-bit words."""
    size = longest // 8 * 8 + 8
    while True:
        if size > _MAX_LABEL_BYTES or (frame := tokenise(dict.fromkeys(text, f"S{size}"))) is None:
            return None
        cells = np.concatenate([np.asarray(frame[i], dtype=f"S{size}") for i in text])
        if not cells.view(np.uint8)[size - 1 :: size].any():
            break
        size *= 2  # a cell may have been cut short
    words = cells.view(np.uint64).reshape(len(cells), -1)
    keys = words[:, 0]
    for word in words.T[1:]:
        keys = (keys ^ (keys >> np.uint64(29))) * _MIXER + word
    codes, distinct = pd.factorize(keys, size_hint=_USUAL_LABELS)
    example = np.empty(len(distinct), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    if size > 8 and not np.array_equal(words[example].take(codes, axis=0), words):
        return None  # two identifiers share a hash
    labels = map(str.strip, b"\0".join(cells[example].tolist()).decode().split("\0"))
    return frame, np.split(codes, len(text)), np.fromiter(labels, dtype=object)


def _merge(blocks: list[Columns], n_text: int) -> Columns:
    position, distinct = pd.factorize(np.concatenate([block.labels for block in blocks]))
    cells = list(map(str, distinct.tolist()))
    if "'" in "".join(cells):
        cells = list(map(unescape, cells))
    order, labels = pd.factorize(as_labels(cells, "The table"))
    label_ends = np.cumsum([len(block.labels) for block in blocks])
    row_ends = np.cumsum([len(block.numbers) for block in blocks])
    codes = [np.empty(row_ends[-1], dtype=np.intp) for _ in range(n_text)]
    for to, block, end in zip(
        np.split(order[position], label_ends), blocks, row_ends, strict=False
    ):
        for own, merged in zip(block.codes, codes, strict=True):
            to.take(own, out=merged[end - len(own) : end], mode="clip")  # "clip" is unbuffered
    return Columns(labels, codes, np.concatenate([block.numbers for block in blocks]))
