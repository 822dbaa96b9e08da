"""Identifiers are labels: however they arrive, they are compared and returned as text."""

import re
import unicodedata
from collections.abc import Iterable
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


def as_labels(values: Any, what: str) -> np.ndarray:
    """Return a column of identifiers as an object array of ``str``, which may share its memory.

    Surrounding white space is not part of a label. ``what`` names the column in errors.

    >>> as_labels([7157, 7157.0, "7157.0", "NA", "007", "1.10"], "gene").tolist()
    ['7157', '7157', '7157', 'NA', '007', '1.10']
    """
    column = _as_column(values, what)
    if column.dtype == object and _are_labels(column):
        return column
    codes, labels = encode_labels(column, what)
    return labels[codes]


def encode_labels(values: Any, what: str) -> tuple[np.ndarray, np.ndarray]:
    """Return ``codes`` and ``labels`` such that ``labels[codes]`` is ``as_labels(values)``.

    Only the distinct values are converted. Each of ``labels`` is used, but one may stand twice.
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
        try:
            codes, distinct = _factorize(column)
        except TypeError as error:
            raise ValueError(f"{what} must hold one identifier per row ({error}).") from None
    complete = len(codes) == 0 or codes.min() >= 0
    if not (distinct.dtype == object and _are_labels(distinct)):
        distinct = np.array([_label(value) for value in distinct], dtype=object)
        complete = complete and all(distinct)
    if not complete:
        rows = np.flatnonzero(np.append(distinct == "", True)[codes])
        raise ValueError(
            f"{what} has no identifier in {len(rows)} of its rows (counting from 0: "
            f"{examples(rows)}). Fill in or drop those rows. If a name such as NA was read as "
            "missing, use skcr.io or pass keep_default_na=False to pandas."
        )
    return codes, distinct


def spreadsheet_dates(labels: Iterable[str]) -> list[str]:
    """Return the labels that look like a gene symbol which a spreadsheet turned into a date.

    >>> spreadsheet_dates(["TP53", "1-Mar", "MARCH1", "Sep-02", "2024-09-07 00:00:00"])
    ['1-Mar', 'Sep-02', '2024-09-07 00:00:00']
    """
    return list(dict.fromkeys(filter(_DATE.fullmatch, labels)))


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


def _factorize(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct values. Readers repeat a few objects, whose addresses hash quickest."""
    repeats = column.dtype == object and len(column) > 200_000
    if not repeats or len(set(map(id, column[:50_000]))) > 30_000:
        return pd.factorize(column)
    same, addresses = pd.factorize(np.frombuffer(column.tobytes(), np.intp), size_hint=2**15)
    example = np.empty(len(addresses), dtype=np.intp)
    example[same] = np.arange(len(column))
    codes, distinct = pd.factorize(column[example])
    return codes.take(same), distinct


def _are_labels(column: np.ndarray) -> bool:
    """Tell, without a Python loop, that no value needs converting."""
    items = column.tolist()
    try:
        text = "\n".join(items) + "\n"
    except TypeError:
        return False
    plain = ".0\n" not in text and "\ufeff" not in text and unicodedata.is_normalized("NFC", text)
    return plain and all(items) and list(map(str.strip, items)) == items


def _label(value: Any) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    text = (
        (value.decode() if isinstance(value, bytes) else str(value)).replace("\ufeff", "").strip()
    )
    text = unicodedata.normalize("NFC", text)  # macOS stores accents as separate characters
    return text[:-2] if _WHOLE_NUMBER.fullmatch(text) else text
