"""Identifiers are labels: however they arrive, they are compared and returned as text."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from itertools import count, filterfalse, repeat
from typing import Any

import numpy as np
import pandas as pd

from skcr._checks import examples

# What a column of integers turns into after a trip through floating point.
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)\.0")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
_DATE = re.compile(
    rf"\d\d?[-/. ]+{_MONTH}([-/ ]\d+)?|{_MONTH}[-/ ]\d\d?"
    r"|\d{4}-\d\d-\d\d([ T]00:00:00)?|\d\d?/\d\d?/\d{2,4}",
    re.IGNORECASE,
)
_FEW = 500  # values, which are quicker checked one by one than numbered
_MANY = 50_000  # more than there are genes


def as_labels(values: Any, what: str) -> np.ndarray:
    """Return a column of identifiers as an object array of ``str``, which may share its memory.

    Surrounding white space is not part of a label. ``what`` names the column in errors.

    >>> as_labels([7157, 7157.0, "7157.0", "NA", "007", "1.10"], "gene").tolist()
    ['7157', '7157', '7157', 'NA', '007', '1.10']
    """
    column = _as_column(values, what)
    if _are_labels(column):
        return column
    codes, labels = encode_labels(column, what)
    return labels[codes]


def encode_labels(values: Any, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Return ``codes`` and ``labels`` such that ``labels[codes]`` is ``as_labels(values)``.

    Repeated values are converted once. Each of ``labels`` is used, but they need not be distinct.
    """
    column = _as_column(values, what)
    if isinstance(column, pd.Categorical):
        codes, distinct = column.codes, np.asarray(column.categories)
        used = np.zeros(len(distinct) + 1, dtype=bool)  # the last is for code -1, a missing value
        used[codes] = True
        if not used[:-1].all():
            codes = np.append(np.cumsum(used[:-1]) - 1, -1)[codes]
            distinct = distinct[used[:-1]]
    else:
        codes, distinct = None, column
        if column.dtype == object:
            codes, distinct = _distinct_objects(column)
            if len(distinct) < _MANY and _are_labels(distinct):
                return codes, distinct
        try:
            same, distinct = pd.factorize(distinct)
        except TypeError as error:
            raise ValueError(f"{what} must hold one identifier per row ({error}).") from None
        codes = same if codes is None else same.take(codes)
    complete = len(codes) == 0 or codes.min() >= 0
    if not _are_labels(distinct):
        convert: Any = str if distinct.dtype.kind in "iu" else _label
        values = distinct.tolist() if convert is str else distinct
        distinct = np.fromiter(map(convert, values), object, len(distinct))
        complete = complete and all(distinct)
    if not complete:
        rows = np.flatnonzero(np.append(distinct == "", True)[codes])
        raise ValueError(
            f"{what} has no identifier in {len(rows)} of its rows (counting from 0: "
            f"{examples(rows)}). Fill in or drop those rows. If a name such as NA was read as "
            "missing, use skcr.io or pass keep_default_na=False to pandas."
        )
    return codes, distinct


def numbered(labels: Iterable[str]) -> dict[str, int]:
    return dict(zip(labels, count()))


def positions(numbers: Mapping[str, int], labels: Collection[str]) -> np.ndarray:
    """Look labels up. One that has no number gets -1."""
    return np.fromiter(map(numbers.get, labels, repeat(-1)), np.intp, len(labels))


def spreadsheet_dates(labels: Iterable[str]) -> list[str]:
    """Return the labels that look like a gene symbol which a spreadsheet turned into a date.

    >>> spreadsheet_dates(["TP53", "1-Mar", "MARCH1", "Sep-02", "2024-09-07 00:00:00"])
    ['1-Mar', 'Sep-02', '2024-09-07 00:00:00']
    """
    return list(dict.fromkeys(filter(_DATE.fullmatch, filterfalse(str.isalnum, labels))))


def plain_columns(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """Return a copy that a text file holds exactly, in which each column is numbers or text.

    Text has no surrounding white space, and is missing where that leaves nothing.
    """
    names = as_labels(table.columns, f"The header of {what}").tolist()
    if len(set(names)) < len(names):
        raise ValueError(f"{what} has columns with the same name. Rename them.")
    columns = {}
    for name, (_, column) in zip(names, table.items(), strict=True):
        kind, gaps = column.dtype.kind, column.isna().to_numpy()
        if kind == "f" or (kind in "ib" and not gaps.any()):
            columns[name] = column.astype({"f": "float64", "i": "int64", "b": "bool"}[kind]).array
        elif kind in "iu":
            columns[name] = column.astype("Int64").array
        else:
            text = np.array([str(value).strip() or None for value in column.tolist()], object)
            text[gaps] = None
            columns[name] = text
    return pd.DataFrame(columns)


def _as_column(values: Any, what: str) -> Any:
    """Return a one-dimensional array or Categorical, without a copy where possible."""
    if isinstance(values, list | tuple):
        return np.fromiter(values, object, len(values))
    if isinstance(values, pd.Series | pd.Index):
        values = values.array
    if isinstance(values, pd.Categorical):
        return values
    if isinstance(values, pd.arrays.IntegerArray):
        column = values.to_numpy(dtype=object)  # floats would round long identifiers
    elif hasattr(values, "__array__"):
        column = np.asarray(values)
    elif isinstance(values, Iterable) and not isinstance(values, str | bytes):
        column = np.fromiter(values, dtype=object)
    else:
        raise ValueError(f"{what} must be a list of identifiers, not {values!r}.")
    if column.ndim != 1:
        raise ValueError(f"{what} must be one column of identifiers, not of shape {column.shape}.")
    return column.astype(object) if column.dtype.kind in "US" else column


def _distinct_objects(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number a column's objects by address, which is quicker than by text. Readers repeat a few."""
    rows = np.arange(len(column))
    if len(rows) < _FEW or (len(rows) > 4 * _MANY and len({*map(id, column[:_MANY])}) > 30_000):
        return rows, column
    addresses = np.frombuffer(column.tobytes(), np.intp) >> 4  # the low bits are all zero
    codes, distinct = pd.factorize(addresses, size_hint=min(len(rows), 4 * _MANY))
    example = np.empty(len(distinct), dtype=np.intp)
    example[codes] = rows
    return codes, column[example]


def _are_labels(column: Any) -> bool:
    """Tell, without a Python loop, that no value needs converting. It may err on the safe side."""
    if column.dtype != object:
        return False
    items = column.tolist()
    try:
        text = f"|{'|'.join(items)}|"
    except TypeError:
        return False
    # A single character is found many times faster than several.
    padded = " " in text and ("| " in text or " |" in text)
    if padded or ("." in text and ".0|" in text):
        return False
    return text.isprintable() and all(items) and unicodedata.is_normalized("NFC", text)


def _label(value: Any) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    text = (
        (value.decode() if isinstance(value, bytes) else str(value)).replace("\ufeff", "").strip()
    )
    text = unicodedata.normalize("NFC", text)  # macOS stores accents as separate characters
    return text[:-2] if _WHOLE_NUMBER.fullmatch(text) else text
