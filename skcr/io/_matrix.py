"""Tables of numbers, with or without labels on their rows and columns."""

import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcr._checks import require_memory
from skcr._columns import DISEASE, GENE, plain
from skcr._files import PathLike, unescape
from skcr._labels import as_labels
from skcr.io._cells import decimal_mark, is_number, is_value, to_number
from skcr.io._table import Row, Table

_LABEL_NAME = re.compile(r"gene|symbol|id$|name|entrez|label|region$|probe|disease$", re.IGNORECASE)
_CORNERS = {*GENE, *DISEASE, "id", "idref", "name", "label", "region", "probe", "probeid"}


class _Layout(NamedTuple):
    skip: int  # rows above the numbers
    margin: int  # empty columns at the left
    n_text: int  # the columns of text after those
    label_at: int  # the one of them that labels the rows
    decimal: str


def read_matrix(
    path: PathLike,
    *,
    labels: str | None = None,
    sep: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """Read a table of numbers, such as expression or connectivity, with or without labels.

    Parameters
    ----------
    path : path
        Any table that `read_edges` takes, or a GCT file.
    labels : str, optional
        The column that labels the rows, if it is not the first. Other columns of text at the
        left, such as GCT's descriptions, are left out.
    sep, sheet, encoding
        As in `read_edges`.

    Returns
    -------
    DataFrame
        float64, with NaN for empty cells. Infinite values are kept. Labels are text, and an axis
        without labels is numbered from 0.

    Examples
    --------
    >>> from pathlib import Path
    >>> path = Path("expression.tsv")
    >>> _ = path.write_text("gene\\tbrain\\tliver\\n7157\\t5.5\\t0\\n")
    >>> read_matrix(path).loc["7157", "brain"].item()
    5.5
    """
    return matrix_from_table(Table(path, sep=sep, sheet=sheet, encoding=encoding), labels)


def matrix_from_table(table: Table, labels: str | None) -> pd.DataFrame:
    """Read a matrix from a table's text."""
    head = table.head()
    start = _first_row(table, head)
    sample = [cells for _, cells in head[start:]]
    margin = min(next(i for i, cell in enumerate(cells) if cell) for cells in sample)
    sample = [cells[margin:] for cells in sample]
    n_rows = sum(1 for _ in table.rows()) - start if _may_be_header(sample[0]) else 0
    header = sample.pop(0) if _has_header(table, sample, n_rows) else None
    width = max(map(len, [*sample, header or []]))
    if header and len(header) == width - 1:  # R leaves out the corner
        header = ["", *header]
    n_text = _count_label_columns(header, sample)
    table.header, table.width = header, width
    label_at = 0 if labels is None else table.position(labels)
    n_text = max(n_text, label_at + (labels is not None))
    decimal = decimal_mark([cell for cells in sample for cell in cells[n_text : n_text + 100]])

    layout = _Layout(start + (header is not None), margin, n_text, label_at, decimal)
    names, matrix = _read_clean(table, layout) or _read_rows(table, layout)
    width = matrix.shape[1]
    index = _axis(names, f"The first column of {table.path}") if n_text else None
    header = header and header[n_text:] + [""] * (width + n_text - len(header))
    columns = _axis(header, f"The header of {table.path}") if header else None
    if index is None and len(matrix) == width:
        index = columns
    return pd.DataFrame(matrix, index=index, columns=columns, copy=False)


def _read_clean(table: Table, layout: _Layout) -> tuple[list[str], np.ndarray] | None:
    """Read complete rows of plain numbers with NumPy's parser. Return None for any others."""
    if layout.skip >= len(table.head()) or layout.decimal != ".":
        return None
    table.first_line = table.head()[layout.skip][0]
    body, first = table.data[table.body() :], layout.margin + layout.n_text
    if b'"' in body or b"#" in body:
        return None
    separator = None if table.sep == " " else table.sep
    rows = [line.decode().split(separator, first) for line in body.splitlines()]
    try:
        names = [cells[layout.margin + layout.label_at].strip() for cells in rows if layout.n_text]
        numbers = [cells[first] for cells in rows]
        if not all(names) or not all(map(str.strip, numbers)):
            return None
        matrix = np.loadtxt(numbers, delimiter=separator, ndmin=2)
    except (ValueError, IndexError):
        return None
    return (names, matrix) if matrix.shape[1] == table.width - layout.n_text else None


def _read_rows(table: Table, layout: _Layout) -> tuple[list[str], np.ndarray]:
    skip, margin, n_text, label_at, decimal = layout
    names, values = [], []
    for line, cells in islice(table.rows(), skip, None):
        cells = cells[margin:]
        if table.header and len(cells) > table.width:
            raise table.error(line, f"there are {len(cells)} cells, but {table.width} columns.")
        if n_text and not any(cells[label_at : label_at + 1]):
            raise table.error(line, "the row has no label. Fill it in or remove the row.")
        names += cells[label_at : label_at + bool(n_text)]
        values.append(_numbers(table, line, cells, n_text, decimal))
    width = max([table.width - n_text, *map(len, values)])
    if not values or not width:
        raise ValueError(f"{table.path} holds no numbers. Check its separator and its rows.")
    table.refuse_footnote(line, cells, names[:-1])
    require_memory(8 * len(values) * width, f"Reading {table.path}", "Keep fewer rows.")
    matrix = np.full((len(values), width), np.nan)
    for row, numbers in zip(matrix, values, strict=True):
        row[: len(numbers)] = numbers
    return names, matrix


def _axis(cells: list[str], what: str) -> pd.Index:
    return pd.Index(as_labels(list(map(unescape, cells)), what))


def _first_row(table: Table, head: list[Row]) -> int:
    """Return the position of the header or, without one, of the first row of numbers."""
    if not head:
        raise ValueError(f"{table.path} holds no numbers. Check its separator and its rows.")
    if table.data.startswith(b"#1.") and len(head) > 1:  # GCT: a line of sizes comes first
        return 1
    rows = [cells for _, cells in head]
    width = max((len(cells) for cells in rows if is_value(cells[-1])), default=0)
    for i, cells in enumerate(rows):
        filled = len(cells) - cells.count("")
        if (len(cells) >= width - 1 and filled > 1) or all(map(is_value, cells)):
            return i
    return 0


def _may_be_header(cells: list[str]) -> bool:
    """Regions and genes may be labelled by distinct whole numbers."""
    return len(set(cells)) == len(cells) > 1 and all(map(str.isdigit, cells))


def _has_header(table: Table, sample: list[list[str]], n_rows: int) -> bool:
    first, below = sample[0], sample[1:]
    if not below:
        return not all(map(is_value, first[-1:]))
    if not is_value(first[-1]) or any(not is_value(cell) for cell in first[2:]):
        return True
    if n_rows:
        return n_rows == len(first) + 1
    # What is left is a row of numbers after a corner: the columns' labels, or data.
    corner, whole = first[0], all(map(str.isdigit, first[1:]))
    if plain(corner) in _CORNERS:
        return True
    if not all(is_value(cells[0]) for cells in below):  # the rows have names
        fractions = not any(all(map(str.isdigit, cells[1:])) for cells in below)
        return not corner or (whole and fractions and len(set(first)) == len(first) > 3)
    if not whole or is_number(corner):
        return False
    counts = all(cell.isdigit() or cell == corner for cells in below for cell in cells)
    if counts and all("".join(c[i : i + 1]) == corner for i, c in enumerate(below, 1)):
        if corner:  # such as NaN: it is the first cell of the diagonal
            return False
        if [int(cell) - int(first[1]) for cell in first[1:]] != list(range(len(first) - 1)):
            raise ValueError(
                f"The first row of {table.path} could be labels, or counts beside an empty "
                "diagonal. Fill the diagonal with 0."
            )
    return not corner or all(is_number(cells[0]) for cells in below)


def _count_label_columns(header: list[str] | None, sample: list[list[str]]) -> int:
    def is_text(i: int) -> bool:
        cells = [c[i] for c in sample if len(c) > i]
        return sum(not is_value(cell) for cell in cells) * 2 > len(cells)

    count = 0
    while is_text(count):
        count += 1
    if count or header is None:
        return count
    whole = all(cells[0].isdigit() for cells in sample)
    distinct = whole and len({cells[0] for cells in sample}) == len(sample)
    named = whole and _LABEL_NAME.search(header[0]) and not _LABEL_NAME.search(header[-1])
    return int(bool(not header[0] or named or (distinct and sample and sample[0][0] in header[1:])))


def _numbers(table: Table, line: int, cells: list[str], first: int, decimal: str) -> np.ndarray:
    if decimal == ".":
        with suppress(ValueError):
            return np.array(cells[first:], dtype=np.float64)
    numbers = np.empty(max(len(cells) - first, 0))
    for i, cell in enumerate(cells[first:]):
        try:
            numbers[i] = to_number(cell, decimal)
        except ValueError as error:
            raise table.error(line, f"cell {first + i + 1} {error}") from None
    return numbers
