"""Tables of numbers, with or without labels on their rows and columns."""

import re
import warnings
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from skcr._checks import examples, require_memory
from skcr._columns import DISEASE, GENE, plain
from skcr._files import PathLike, unescape
from skcr._labels import as_labels
from skcr.io._cells import decimal_mark, is_number, is_value, to_numbers
from skcr.io._layout import filled, is_title
from skcr.io._table import Row, Table

_LABEL_NAME = re.compile(r"gene|symbol|id$|name|entrez|label|region$|probe|disease$", re.IGNORECASE)
_CORNERS = {*GENE, *DISEASE, "id", "idref", "name", "label", "region", "probe", "probeid"}
# Numbers that describe a gene, as in the tables of featureCounts and cBioPortal.
_ANNOTATION = re.compile(r"chr|chrom|chromosome|start|end|strand|(gene)?length|geneid|entrez.*")
_CELL = re.compile(r'[^"]*|"[^"]*"')
_FRACTION = re.compile(r"-?\d+[.,]\d+")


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
        The column that labels the rows, if it is not the first. Other columns at the left are
        left out if they hold text, such as GCT's descriptions, or with a warning if they describe a
        gene, such as featureCounts' ``Start`` and ``Length``.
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
    if header and n_text:
        n_text = _skip_annotations(table, header, sample, n_text)
    decimal = decimal_mark([*chain.from_iterable(cells[n_text : n_text + 100] for cells in sample)])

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
    """Read rows of equal length with NumPy's parser. Return None if any needs a closer look."""
    if layout.skip >= len(table.head()):
        return None
    table.first_line = table.head()[layout.skip][0]
    first, sep = layout.margin + layout.n_text, None if table.sep == " " else table.sep
    lines = filter(None, table.data[table.body() :].splitlines())
    rows = [line.decode().split(sep, first) for line in lines]
    if not all(len(cells) > first and cells[0][:1] != "#" for cells in rows):
        return None
    at = layout.margin + layout.label_at
    names = [cells[at].strip('"').strip() for cells in rows if layout.n_text]
    if not (all(names) and all(_CELL.fullmatch(x) for cells in rows for x in cells[:first])):
        return None
    numbers = [cells[first] for cells in rows]
    respelled = (_plain_numbers(text, table.sep, layout.decimal) for text in numbers)
    for attempt in (numbers, respelled) if layout.decimal == "." else (respelled,):
        with suppress(ValueError):
            if all(map(str.strip, texts := list(attempt))):
                matrix = np.loadtxt(texts, delimiter=sep, comments=None, ndmin=2)
                return (names, matrix) if matrix.shape[1] == table.width - layout.n_text else None
    return None


def _plain_numbers(text: str, sep: str, decimal: str) -> str:
    """Respell a row's numbers for NumPy, or return nothing if that might change their meaning."""
    if not text.strip(f"{sep} \t") or (decimal == "," and ("." in text or sep == ",")):
        return ""
    text = text.replace(",", ".") if decimal == "," else text
    if "NA" in text:
        text = f"{sep}{text}".replace(f"{sep}NA", f"{sep}nan")[1:]
    if sep != " " and sep * 2 in (padded := f"{sep}{text}{sep}"):
        text = padded.replace(sep * 2, f"{sep}nan{sep}").replace(sep * 2, f"{sep}nan{sep}")[1:-1]
    return text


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
        try:
            values.append(to_numbers(cells[n_text:], decimal))
        except ValueError as error:
            raise table.error(line, f"a cell {error}") from None
    width = max([table.width - n_text, *map(len, values)])
    if not values or not width:
        raise ValueError(f"{table.path} holds no numbers. Check its separator and its rows.")
    table.refuse_footnote(cells, names[:-1])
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
        if (len(cells) >= width - 1 and filled(cells) > 1) or all(map(is_value, cells)):
            return i
        # With no header below it, this starts a triangle, or ends in missing values.
        numeric = all(is_value(row[-1]) and row[0] for row in rows[i:] if len(row) > 1)
        if numeric and not is_title(cells, rows[i + 1 :]) and all(map(is_value, cells[1:])):
            return i
    return 0


def _may_be_header(cells: list[str]) -> bool:
    """Regions and genes may be labelled by distinct whole numbers."""
    return len(set(cells)) == len(cells) > 1 and all(map(str.isdigit, cells))


def _has_header(table: Table, sample: list[list[str]], n_rows: int) -> bool:
    first, below = sample[0], sample[1:]
    if not below:
        return not all(map(is_value, first[-1:]))
    values = first[min(max(_count_label_columns(None, below), 1), len(first) - 1) :]
    if not all(map(is_value, values)):
        # Among fractions, a word is a faulty cell, which reading the row will point out.
        return (
            plain(first[0]) in _CORNERS or not first[0] or not any(map(_FRACTION.fullmatch, values))
        )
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


def _skip_annotations(table: Table, header: list[str], sample: list[list[str]], n_text: int) -> int:
    """Return the number of columns before the first sample."""
    end, genes = n_text, {cells[0] for cells in sample}
    while end < len(header) - 1 and _ANNOTATION.fullmatch(plain(header[end])):
        end += 1
    if end == n_text or not genes.isdisjoint(header[1:]):  # a square matrix has none
        return n_text
    warnings.warn(
        f"{table.path}: the columns {examples(header[n_text:end])} describe genes and are left "
        "out. If they are samples, rename them.",
        stacklevel=4,
    )
    return end
