"""A table as people save it: its separator, its header and its rows."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from skcr._checks import check_choice, examples
from skcr._columns import plain
from skcr._files import PathLike
from skcr.io._cells import SPREADSHEET_ERRORS
from skcr.io._layout import (
    filled,
    find_separator,
    is_title,
    known_header,
    looks_like_header,
    names_columns,
    usual_width,
)
from skcr.io._source import read_text

Row = tuple[int, list[str]]  # a line's number, from 1, and its cells without empty ones at the end

_HEAD_ROWS = 30
_BIOGRID = re.compile(rb"^#BioGRID Interaction ID\t", re.IGNORECASE | re.MULTILINE)
_MARKDOWN_RULE = re.compile(rb"^[ |:]*---[- :]*\|[- |:]*(?=\r?$)", re.MULTILINE)
_TOTALS = re.compile(rb'[\r\n]"?(grand )?total:?"?[\t,;|][-+\d\s.,;|"eE]*\Z', re.IGNORECASE)


class Table:
    """The text of one file. After `find_header`, `body` starts at its first row of data."""

    def __init__(
        self,
        path: PathLike,
        *,
        sep: str | None = None,
        sheet: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        check_choice("sep", sep, [None, "\t", ",", ";", "|", " "])
        self.path = Path(path).expanduser()
        data, self.suffix = read_text(self.path, encoding, sheet)
        self.data = _without_markdown(data)
        lines = (line for line in _lines(self.data) if line.strip(' \t,;"\r\n'))
        self.first_lines = list(islice((x for x in lines if not _is_comment(x)), _HEAD_ROWS))
        if not self.first_lines:  # all that is left may be a commented header
            self.first_lines = list(islice(filter(str.strip, _lines(self.data)), _HEAD_ROWS))
        if not self.first_lines:
            raise ValueError(f"{self.path} is empty.")
        self.sep = "\t" if self.suffix == ".xlsx" else sep or find_separator(self.first_lines)
        # BioGRID never quotes a cell, and its free text has stray quotation marks.
        self.quoted = self.suffix == ".xlsx" or not _BIOGRID.search(self.data[:4096])
        tail = self.data[-(2**16) :].rstrip(b' \t\r\n,;|"')
        if _TOTALS.match(tail, max(tail.rfind(b"\n"), tail.rfind(b"\r"))):
            raise ValueError(f"{self.path} ends with a row of totals. Remove that row.")
        self.header: list[str] | None = None
        self.width = 0
        self.first_line = 1
        self.sample: list[list[str]] = []
        self.comments: list[Row] = []
        self._head: list[Row] | None = None

    def error(self, line: int, fault: str) -> ValueError:
        """Return an error that says where in the file it is."""
        return ValueError(
            f"{self.path}, {'row' if self.suffix == '.xlsx' else 'line'} {line}: {fault}"
        )

    def rows(self, data: bytes | None = None, first_line: int = 1) -> Iterator[Row]:
        """Yield the rows that are not empty. Comment lines go to ``comments`` instead."""
        record: list[str] = []  # the lines of the row being read: several, if a cell has breaks
        line = first_line

        def source() -> Iterator[str]:
            nonlocal line
            for text in _lines(self.data if data is None else data):
                if not record and _is_comment(text):
                    self.comments.append((line, _split(text.lstrip("# \t"), self.sep)))
                    line += 1
                    continue
                record.append(text)
                yield text.replace("\t", " ").strip() + "\n" if self.sep == " " else text

        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        try:
            for cells in csv.reader(
                source(), delimiter=self.sep, skipinitialspace=True, quoting=quoting
            ):
                if len(record) > 1:  # one stray quotation mark would swallow the following rows
                    list(csv.reader(record, delimiter=self.sep, skipinitialspace=True, strict=True))
                if cells := _trim(cells):
                    yield line, cells
                line += len(record)
                record.clear()
        except csv.Error:
            raise self.error(
                line,
                "a quotation mark is opened but not closed, or a cell has more than "
                f"{csv.field_size_limit():,} characters. Correct that line.",
            ) from None

    def head(self) -> list[Row]:
        """Return the first rows, and leave the comments among them in ``comments``."""
        if self._head is None:
            self._head = list(islice(self.rows(), _HEAD_ROWS))
        return self._head

    def find_header(
        self,
        known: Callable[[list[str]], bool],
        header: bool | None,
        wanted: Sequence[str | int] | None = None,
    ) -> None:
        """Skip titles and find the header: the first row that is ``known``, or that looks like one.

        ``header`` says whether the table has one, where the caller knows. A row that holds one of
        the ``wanted`` columns is known too.
        """
        check_choice("header", header, [None, True, False])
        head, start = self.head(), 0
        rows = [cells for _, cells in head]
        if header is not False:
            if self._has_row_numbers(rows):
                rows[0].insert(0, "")
            self.header, start = self._header_and_start(
                lambda row: known(row) or (len(row) > 1 and any(x in row for x in wanted or ())),
                bool(header),
            )
        self.sample = rows[start:]
        self.width = len(self.header) if self.header else usual_width(self.sample)
        self.first_line = head[start][0] if self.sample else self._line_after(start)
        self.comments = []

    def _header_and_start(
        self, known: Callable[[list[str]], bool], has_header: bool
    ) -> tuple[list[str] | None, int]:
        """Return the header, and the number of rows above the data."""
        head = self.head()
        rows = [cells for _, cells in head]
        if (at := known_header(rows, known)) is not None:
            return rows[at], at + 1
        usual = usual_width(rows)
        at = next((i for i, c in enumerate(rows) if len(c) >= usual and filled(c) > 1), 0)
        line, last = max(
            (c for c in self.comments if not head or c[0] < head[at][0]), default=(0, [])
        )
        if len(last) >= usual and known(last):
            return last, sum(n < line for n, _ in head)
        if not rows:
            return last if self.sep == "\t" and len(last) > 1 else None, 0
        first, below = rows[at], rows[at + 1 :]
        if self.sep == "\t" and len(last) == usual > 1 and not names_columns(first, below):
            return last, sum(n < line for n, _ in head)
        if (
            has_header
            and at
            and len(rows[at - 1]) == usual - 1 > 1
            and not names_columns(first, below)
        ):
            raise self.error(
                head[at - 1][0],
                "this row has one cell fewer than those below, as when R saves row names. Give "
                "the first column a name or, if the row is a title, remove it.",
            )
        if has_header or self._is_header(head[at], below):
            return first, at + 1
        return None, next((i for i, row in enumerate(rows) if not is_title(row, rows[i + 1 :])), 0)

    def _line_after(self, n_rows: int) -> int:
        after = next(islice(self.rows(), n_rows, None), None)
        return after[0] if after else len(self.data) + 2

    def _has_row_numbers(self, rows: list[list[str]]) -> bool:
        """R's write.table numbers the rows in quotes, and leaves that column out of the header."""
        numbered = all(len(c) == len(rows[0]) + 1 and c[0].isdigit() for c in rows[1:])
        return numbered and len(rows) > 1 and self.first_lines[-1].startswith('"')

    def _is_header(self, row: Row, below: list[list[str]]) -> bool:
        if (verdict := looks_like_header(row[1], below)) is None:
            raise self.error(
                row[0],
                f"{examples(map(repr, row[1]))} could be a header or data. Give the file a header "
                "with the usual names or, if the reader takes it, pass header=True or False.",
            )
        return verdict

    def body(self) -> int:
        """Return the offset of the first row of data."""
        return sum(len(x.encode()) for x in islice(_lines(self.data), self.first_line - 1))

    def records(self, data: bytes, first_line: int, fill: int) -> Iterator[Row]:
        """Yield rows of data, of at least ``fill`` cells. A repeated header is no such row."""
        for line, cells in self.rows(data, first_line):
            if len(cells) > self.width:
                raise self.error(
                    line,
                    f"there are {len(cells)} cells ({examples(map(repr, cells))}), but the table "
                    f"has {self.width} columns. Quote cells that hold the separator "
                    f"{self.sep!r}, or give another one with sep=.",
                )
            if cells != self.header:
                yield line, cells + [""] * (fill - len(cells))

    def warn_of_skipped_rows(self) -> None:
        """Point out the comments among the records that could also be data."""
        if lines := [n for n, c in self.comments if len(c) == self.width and c != self.header]:
            warnings.warn(
                f"{self.path}: {len(lines)} rows start with # and were skipped as comments (lines "
                f"{examples(lines)}). If # belongs to the identifier, put that in double quotes.",
                stacklevel=4,
            )

    def refuse_footnote(self, cells: list[str], labels: Iterable[str]) -> None:
        """Refuse a last row that is one cell, of more words than any of the ``labels`` above it."""
        if len(cells) == 1 < self.width and cells[0] not in (self.header or ()):
            words = len(cells[0].split())
            if words > max((len(label.split()) for label in labels), default=words):
                line = count_lines(self.data[: self.data.rfind(cells[0].split()[-1].encode())]) + 1
                raise self.error(line, f"{cells[0][:60]!r} looks like a footnote. Remove that row.")

    def position(self, column: str | int) -> int:
        """Return the position of a column that the user gave by name or by position."""
        if not isinstance(column, str):
            if not 0 <= column < self.width:
                raise ValueError(f"{self.path} has columns 0 to {self.width - 1}, not {column}.")
            return column
        names = self.header or []
        found = [i for i, name in enumerate(names) if name == column] or [
            i for i, name in enumerate(names) if plain(name) == plain(column)
        ]
        if len(found) != 1:
            raise ValueError(
                f"{self.path} has {len(found) or 'no'} columns named {column!r}. {self.describe()}"
            )
        return found[0]

    def chosen(self, columns: Sequence[str | int], form: str) -> list[int]:
        """Return the positions of the two columns, and perhaps a weight, that the user chose."""
        if isinstance(columns, str) or len(columns) not in (2, 3):
            raise ValueError(f"columns must be [{form}] or [{form}, weight], not {columns!r}.")
        return [self.position(column) for column in columns]

    def used_columns(self) -> list[int]:
        """Return the columns that have a name or, without a header, any content."""
        rows = [self.header] if self.header else self.sample
        return sorted({i for cells in rows for i, cell in enumerate(cells[: self.width]) if cell})

    def describe(self) -> str:
        """Say what the columns are, for a message."""
        if self.header:
            return f"Its columns are {examples(map(repr, self.header), 20)}."
        first = examples(map(repr, self.sample[0] if self.sample else []))
        return f"It has no header, and its first row is {first}."

    def name(self, position: int) -> str:
        """Name a column, for a message."""
        return repr(self.header[position]) if self.header else f"column {position + 1}"


def count_lines(data: bytes) -> int:
    """Count the line ends, of any system."""
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def _without_markdown(data: bytes) -> bytes:
    """Drop the rule under a header, and a closing code fence. An opening one passes as a title."""
    if data.find(b"|", 0, 2**16) >= 0 and (rule := _MARKDOWN_RULE.search(data, 0, 2**16)):
        data = data[: rule.start()] + data[rule.end() :]
    return data.rstrip()[:-3] if data[-64:].rstrip().endswith(b"\n```") else data


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not line.startswith(tuple(SPREADSHEET_ERRORS))


def _trim(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _split(line: str, separator: str) -> list[str]:
    """Split one line, well enough to judge it."""
    line = re.sub(r'"[^"]*"', lambda cell: cell[0][1:-1].replace(separator, "_"), line)
    return line.split() if separator == " " else _trim(line.split(separator))
