"""Whole tables and lists of labels."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from skcr._checks import check_choice, examples
from skcr._columns import find_column, plain
from skcr._files import PathLike, unescape
from skcr._labels import as_labels
from skcr.io._bulk import read_cells
from skcr.io._cells import decimal_mark, is_number, may_group_thousands, to_numbers
from skcr.io._layout import holds_units, names_columns
from skcr.io._table import Table

_CODE = re.compile(r"\n(0[0-9]+|[0-9]{16,})\n")  # as a number, it would lose digits
_NO_TEXT = {"NA", "n/a", "N/A", "#N/A"}


def read_table(
    path: PathLike,
    *,
    numbers: bool = False,
    header: bool | None = None,
    sep: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read any table, such as an identifier mapping, without damaging identifiers.

    Parameters
    ----------
    path : path
        Any table that `read_edges` takes.
    numbers : bool, default=False
        By default every cell is text, and only an empty one is missing. If True, in the columns
        after the first, ``NA`` and ``n/a`` are missing too, and columns of numbers become numeric.
    header : bool, optional
        By default the first row must be a header beyond doubt: it has a usual name such as ``gene``
        or ``term_id``, or a word above numbers. If False, the columns are named ``column 1``,
        ``column 2`` and so on.
    sep, sheet, encoding
        As in `read_edges`.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> from pathlib import Path
    >>> path = Path("people.csv")
    >>> _ = path.write_text("id;age\\n007;71,5\\nNA;n/a\\n")
    >>> read_table(path, numbers=True)
        id   age
    0  007  71.5
    1   NA   NaN
    """
    check_choice("header", header, [None, True, False])
    table = Table(path, sep=sep, sheet=sheet, encoding=encoding)
    frame = frame_from_table(table, header=header is not False, strict=True)
    if header is None:
        require_header(table, "Pass header=True or header=False.")
    return with_numbers(frame, frame.columns[:1]) if numbers else frame


def require_header(table: Table, remedy: str) -> None:
    """Refuse a header that could be the first row of data."""
    if table.header and table.sample and not names_columns(table.header, table.sample):
        raise ValueError(
            f"The first row of {table.path} ({examples(map(repr, table.header))}) could be a "
            f"header or data. {remedy}"
        )


def frame_from_table(
    table: Table, names: Sequence[str] = (), *, header: bool = True, strict: bool = False
) -> pd.DataFrame:
    """Read every cell as text. The header is the first full row, or the first with ``names``.

    ``strict`` refuses a row of units and a footnote, which a stored table may well resemble.
    """
    wanted = set(map(plain, names))
    table.find_header(lambda cells: bool(wanted) and wanted <= set(map(plain, cells)), header)
    cells = read_cells(table)
    if strict and len(cells):
        if holds_units(cells[0].tolist(), table.sample[1:]):
            units = examples(map(repr, filter(None, cells[0])))
            raise table.error(
                table.first_line, f"{units} looks like a row of units. Remove that row."
            )
        table.refuse_footnote(list(filter(None, cells[-1])), cells[:-1, 0])
    if b"'" in table.data:
        cells = np.frompyfunc(unescape, 1, 1)(cells)
    cells[~cells.astype(bool)] = None
    # A first column without a name is a saved index: row numbers, or identifiers.
    titles = table.header or [""] * table.width
    kept = [i for i, name in enumerate(titles) if name or not header or not _is_filler(cells[:, i])]
    columns = [unescape(titles[i]) or f"column {i + 1}" for i in kept]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(
            f"{table.path} has several columns named {examples(repeated)}. Rename them."
        )
    return pd.DataFrame(cells[:, kept], columns=columns)


def read_labels(path: PathLike, names: list[str]) -> list[str]:
    """Read a list of labels: one per line, or a table's column that has one of the ``names``."""
    table = Table(path)
    if table.sep == " ":  # a label may hold spaces
        table.sep = "\t"
    rows = [cells for _, cells in table.rows()]
    for i, cells in enumerate(rows[:10]):
        if (at := find_column(cells, names)) is not None:
            labels = [row[at] if at < len(row) else "" for row in rows[i + 1 :]]
            break
    else:
        numbered = all(len(cells) == 2 and cells[0].isdigit() for cells in rows)
        if len(rows) > 1 and not numbered and any(len(cells) > 1 for cells in rows):
            raise ValueError(f"{path} needs a name on each line, or a column called {names[0]}.")
        labels = rows[0] if len(rows) == 1 else [cells[-1] for cells in rows]
    return as_labels(map(unescape, labels), str(path)).tolist()


def _is_filler(cells: np.ndarray) -> bool:
    counting = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return not any(cells) or cells.tolist() in counting


def with_numbers(frame: pd.DataFrame, kept: Any) -> pd.DataFrame:
    """Convert each column of text that holds only numbers, other than the columns ``kept``."""
    frame = frame.copy()
    for name in frame.columns.difference(kept):
        codes, distinct = frame[name].factorize()
        # Two spellings that look alike, as with a no-break space, must not make two sites.
        cells = ["" if x in _NO_TEXT else normalize("NFKC", x) for x in distinct.tolist()]
        cells += [""] * bool((codes < 0).any())
        values = np.array([cell or None for cell in cells], dtype=object)
        with suppress(ValueError):
            numbers = to_numbers([x or "nan" for x in cells], decimal_mark(cells))
            if not _CODE.search("\n".join(["", *cells, ""])) and any(map(is_number, cells)):
                whole = all(cell.removeprefix("-").isdigit() for cell in cells)
                values = numbers.astype(np.int64) if whole else numbers
        if values.dtype.kind == "f" and may_group_thousands(cells):
            warnings.warn(
                f"In column {name!r} ({examples(cells)}), points are read as decimal marks. If "
                "they mark thousands, save the numbers without them.",
                stacklevel=3,
            )
        frame[name] = values[codes]
    return frame
