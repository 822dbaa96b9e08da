"""Writing that is all or nothing, and tables whose text stays text in a spreadsheet."""

import bz2
import gzip
import lzma
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]

COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.GzipFile, compresslevel=3, mtime=0),  # equal tables give equal bytes
    ".bz2": bz2.open,
    ".xz": lzma.open,
}

# What a spreadsheet would evaluate, or a reader take for a comment. Text that already has the
# guarding apostrophe gets one more, so that `unescape` is an exact inverse.
_UNSAFE = re.compile(r"'*(?!-\Z|-[0-9.]+\Z)(\s*[=+\-@#]|[\t\r])")
_NEEDS_QUOTES = re.compile(r'["\t,;\r\n]')
_ROWS_PER_WRITE = 100_000


def check_destination(path: PathLike) -> Path:
    """Refuse a file that cannot be written. Call it before the work that the file is to hold."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: it is read-only. Choose another place.")
    return path


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes ``path`` if the block succeeds."""
    path = check_destination(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        yield path
        return
    target = path.resolve()  # a link keeps pointing to its file
    temporary = target.with_name(f".skcr-{os.urandom(6).hex()}{path.suffix}")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def require_openpyxl() -> Any:
    """Import the optional library for Excel files."""
    try:
        return import_module("openpyxl")
    except ImportError:
        raise ImportError(
            "Excel files need openpyxl: run `pip install openpyxl`, or use a .tsv or .csv file."
        ) from None


def unescape(text: str) -> str:
    """Remove the apostrophe with which `write_table` guards text that looks like a formula."""
    return text[1:] if text.startswith("'") and _UNSAFE.match(text) else text


def check_table_destination(path: PathLike) -> Path:
    """Refuse a file that `write_table` cannot write."""
    path = check_destination(path)
    if path.suffix.lower() in (".xls", ".ods", ".zip", ".parquet", ".json", ".html", ".pdf"):
        raise ValueError(f"Cannot write a table as {path.suffix}. Use .tsv, .csv or .xlsx.")
    if path.suffix.lower() == ".xlsx":
        require_openpyxl()
    return path


def write_table(table: "pd.DataFrame | pd.Series", destination: PathLike | TextIO) -> None:
    """Write a table atomically, so that a spreadsheet never takes its text for a formula.

    Parameters
    ----------
    table : DataFrame or Series
        Its index is written too, unless it only numbers the rows. Numbers keep all their digits.
    destination : path or text stream
        ``.xlsx`` gives a workbook with real text cells, the only form in which Excel leaves a
        gene such as MARCH1 alone. ``.csv`` is comma-separated and anything else tab-separated;
        both may end in ``.gz``, ``.bz2`` or ``.xz``. There, text that starts like a formula gets
        a leading apostrophe, which skcr's readers remove.

    Examples
    --------
    >>> import sys, pandas as pd
    >>> write_table(pd.DataFrame({"gene": ["TP53", "=1+1"], "score": [0.5, -1]}), sys.stdout)
    gene    score
    TP53    0.5
    '=1+1   -1.0
    """
    table = table.to_frame() if table.ndim == 1 else table
    index = table.index
    unnamed_numbers = index.names == [None] and (index.dtype.kind in "iu" or index.empty)
    if not unnamed_numbers and index.name not in table.columns:
        table = table.reset_index(allow_duplicates=True)
    if not isinstance(destination, str | os.PathLike):
        destination.writelines(_lines(table, "\t"))
        return
    path = check_table_destination(destination)
    suffix = path.suffix.lower()
    with atomic_path(path) as temporary:
        if suffix == ".xlsx":
            _write_workbook(table, temporary)
            return
        separator = "," if ".csv" in (suffix, Path(path.stem).suffix.lower()) else "\t"
        with temporary.open("wb") as raw, _compressed(raw, suffix) as file:
            for text in _lines(table, separator):
                file.write(text.encode())


def _compressed(raw: Any, suffix: str) -> Any:
    if suffix == ".gz":  # with no name, or the temporary one would be stored
        return COMPRESSORS[suffix]("", "wb", fileobj=raw)
    return COMPRESSORS[suffix](raw, "wb") if suffix in COMPRESSORS else raw


def _lines(table: "pd.DataFrame", separator: str) -> Iterator[str]:
    """Yield the text in pieces. Formatting each distinct value once is what makes this quick."""
    import numpy as np

    yield separator.join(_cell(str(name)) for name in table.columns) + "\n"
    for start in range(0, len(table), _ROWS_PER_WRITE):
        columns = []
        for _, column in table.iloc[start : start + _ROWS_PER_WRITE].items():
            codes, distinct = column.factorize()
            format_ = str if column.dtype.kind in "biuf" else _cell
            cells = np.array([*map(format_, distinct.tolist()), ""], dtype=object)
            columns.append(cells[codes].tolist())
        yield "\n".join(map(separator.join, zip(*columns, strict=True))) + "\n"


def _cell(value: Any) -> str:
    text = str(value)
    if "\0" in text or len(text) > 131_000:  # the file could not be read again
        raise ValueError(f"The text {text[:40]!r} is too long for a cell, or holds NUL. Change it.")
    if isinstance(value, str) and _UNSAFE.match(text):
        text = "'" + text
    # Every usual separator is quoted: a spreadsheet that splits on another one must not cut a
    # formula out of the middle of a cell.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_workbook(table: "pd.DataFrame", path: Path) -> None:
    openpyxl = require_openpyxl()
    if len(table) >= 2**20 or table.shape[1] > 2**14:
        raise ValueError(f"A table of shape {table.shape} is too large for Excel. Use .tsv.")
    rows = [list(map(str, table.columns)), *table.astype(object).where(table.notna(), None).values]
    for text in (value for row in rows for value in row if isinstance(value, str)):
        if len(text) > 32_767 or openpyxl.cell.cell.ILLEGAL_CHARACTERS_RE.search(text):
            raise ValueError(f"Excel cannot hold the text {text[:40]!r}. Use .tsv.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str) and value not in (float("inf"), float("-inf")):
            return value
        text = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        text.data_type, text.number_format = "s", "@"  # text now, and after it is edited
        return text

    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(path)
