"""From a path to UTF-8 text: compression, encoding and Excel sheets."""

import csv
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from skcr._checks import examples
from skcr._files import COMPRESSORS, require_openpyxl, unescape

# Above the largest files in the field: all of BioGRID, or STRING's full table for one organism.
MAX_BYTES = 4 * 2**30
_PIECE = 2**26


def format_suffix(path: Path) -> str:
    """Return the suffix under any compression, in lower case: ``.sif`` for ``a.SIF.gz``."""
    compressed = path.suffix.lower() in (*COMPRESSORS, ".zip")
    return (Path(path.stem) if compressed else path).suffix.lower()


def read_text(path: Path, encoding: str, sheet: str | None) -> tuple[bytes, str]:
    """Return a file's text as UTF-8, and its format's suffix. A sheet becomes tab-separated."""
    data, suffix = _read_bytes(path)
    if suffix in (".xlsx", ".xlsm"):
        return _sheet_text(data, path, sheet).encode(), ".xlsx"
    if suffix in (".xls", ".ods", ".numbers"):
        raise ValueError(f"{path} is a {suffix} workbook. Save it as .xlsx or .csv.")
    if sheet is not None:
        raise ValueError(f"sheet applies to Excel files, and {path} is not one.")
    try:
        if not (encoding == "utf-8" and data.isascii()):
            # Files that were joined have byte-order marks in the middle too.
            data = data.decode(encoding).replace("\ufeff", "").encode()
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Save it as UTF-8, or give its encoding, "
            "such as encoding='cp1252' or 'utf-16'. A compressed file needs its suffix."
        ) from None
    if b"\0" in data:
        raise ValueError(f"{path} holds NUL bytes. Save it as UTF-8 text, or give its encoding.")
    return data, suffix


def check_file(path: Path) -> None:
    """Refuse a path at which there is nothing to read."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, where a file is expected.")
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")


@contextmanager
def _archive_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    # zipfile raises RuntimeError for a password or an unknown method.
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        raise ValueError(
            f"{path} is damaged, or not what its suffix says ({error}). Download or save it again."
        ) from None


def _read_bytes(path: Path) -> tuple[bytes, str]:
    check_file(path)
    outer, suffix = path.suffix.lower(), format_suffix(path)
    _check_size(path.stat().st_size, path)
    if outer not in (*COMPRESSORS, ".zip"):
        return path.read_bytes(), suffix
    with _archive_errors(path), ExitStack() as stack:
        if outer == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            names = [n for n in archive.namelist() if n[-1:] != "/" and "__MACOSX" not in n]
            if len(names) != 1:
                raise ValueError(
                    f"{path} holds {len(names)} files ({examples(names)}). Extract the one to read."
                )
            _check_size(archive.getinfo(names[0]).file_size, path)
            file, suffix = stack.enter_context(archive.open(names[0])), Path(names[0]).suffix
        else:
            file = stack.enter_context(COMPRESSORS[outer](path, "rb"))
        text = io.BytesIO()
        while piece := file.read(_PIECE):
            _check_size(text.tell() + len(piece), path)
            text.write(piece)
            if suffix != ".xlsx" and b"\n" not in piece and len(piece) == _PIECE:
                raise ValueError(f"{path} has a line of over {_PIECE >> 20} MB. It is no table.")
    return text.getvalue(), suffix.lower()


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GB, the most that skcr reads from one "
            "file. Keep only the rows and columns that you need."
        )


def _guarded(row: Iterable[Any]) -> list[Any]:
    """Keep a cell's own leading apostrophe from being taken for a guard against formulas."""
    return ["'" + x if isinstance(x, str) and unescape(x) != x else x for x in row]


def _sheet_text(data: bytes, path: Path, sheet: str | None) -> str:
    openpyxl = require_openpyxl()
    with _archive_errors(path):
        _check_size(sum(p.file_size for p in zipfile.ZipFile(io.BytesIO(data)).filelist), path)
    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {page.title: page for page in book.worksheets}
        for page in sheets.values():
            page.reset_dimensions()  # other programs record them wrongly
        filled = [
            name
            for name, page in sheets.items()
            if page.sheet_state == "visible" and any(any(row) for row in page.values)
        ]
        chosen = sheet if sheet is not None else filled[0] if len(filled) == 1 else None
        text = io.StringIO()
        if chosen in sheets:
            csv.writer(text, delimiter="\t").writerows(map(_guarded, sheets[chosen].values))
    except Exception as error:  # a broken workbook can fail anywhere in openpyxl, in any way
        raise ValueError(f"{path} is not a sound workbook ({error}). Save it again.") from None
    if chosen not in sheets and (filled or sheet is not None):
        raise ValueError(
            f"{path} has the sheets {examples(map(repr, sheets), 12)}. Save one as a file of its "
            "own or, if the reader takes it, name one with sheet=."
        )
    return text.getvalue()
