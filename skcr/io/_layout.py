"""Judging from a table's first lines where its cells, its header and its data are."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice, zip_longest

from skcr.io._cells import SPREADSHEET_ERRORS, is_number, is_value

_HEADER_WORD = re.compile(
    r"gene|protein|node|disease|disorder|phenotype|symbol|name|source|target|bait|prey|column"
    r"|partner|interactor|entrez|ensembl|omim|(^|[\W_])id$",
    re.IGNORECASE,
)
# Words of which a column's name is made. Those of the first line also end names of other words.
_NAME_ENDS = "id ids name names symbol symbols identifier accession code label term"
_NAME_WORDS = (
    f"{_NAME_ENDS} gene genes protein node disease diseases disorder phenotype phenotypes source "
    "target bait prey column partner interactor entrez ensembl omim hgnc uniprot hpo probe tissue "
    "network description participant subject sample region group site sex age old new from to"
)
_NAME = re.compile(
    rf"(({_NAME_WORDS.replace(' ', '|')}) ?)+([ab12])?|.* ({_NAME_ENDS.replace(' ', '|')})"
)
_WORD = re.compile(r"[^\W\d_][a-z]{2}\D*|[a-z]{1,2}")
_PROSE = re.compile(r"\b[A-Z]?[a-z]{4,}\b")
_SYMBOL = re.compile(r"\d|^[A-Z]{2,}$")
_NUMBERED = re.compile(r"(\D+)1 \1[2]")  # V1 V2
_SPACED_DECIMAL_COMMA = re.compile(r"[^\s,;]+ +[^\s,;]+ +-?\d+,\d+\s*")


def filled(cells: list[str]) -> int:
    """Count the cells that are not empty."""
    return len(cells) - cells.count("")


def usual_width(rows: Sequence[list[str]]) -> int:
    """Return the most common number of cells, of which titles have no share."""
    counts = Counter(len(cells) for cells in rows)
    return max(counts, key=lambda width: (width > 1, counts[width], width), default=0)


def find_separator(lines: list[str]) -> str:
    """Choose the separator that splits most of the lines, and splits them evenly."""
    if re.fullmatch(r"\w+(\t\w+)+\s*", lines[0]):
        return "\t"
    lines = [re.sub(r'"[^"]*"', "x", line) for line in lines[-20:]]
    if sum("\t" in line.strip() for line in lines) * 2 >= len(lines):
        return "\t"
    if any(map(_SPACED_DECIMAL_COMMA.fullmatch, lines)) and all(" " in line for line in lines):
        return " "
    even = {
        mark: max(Counter(n for x in lines if (n := x.count(mark))).values(), default=0)
        for mark in "\t;,|"
    }
    best = max(even, key=even.__getitem__)
    # Titles may outnumber the rows of a tiny table, whose last two lines then decide.
    if sum(best in x for x in lines) * 2 > len(lines) or all(best in x for x in lines[-2:]):
        return best
    spaced = Counter(len(line.split()) for line in lines)
    return " " if max(spaced, key=spaced.__getitem__) > 1 else "\t"


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _resembles(cells: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row is like those below it, as ``gene1 gene2`` is like ``gene2 gene15``."""

    def shapes(row: list[str]) -> set[str]:
        return {_shape(cell) for cell in row[:50] if cell}

    own = shapes(cells)
    return any(own & shapes(row) for row in below if row != cells)


def _is_column_name(cell: str) -> bool:
    """Tell ``Disease ID`` and ``hpo_name`` from ``Alzheimer disease``."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", cell[:60])
    return _NAME.fullmatch(" ".join(words).lower()) is not None


def names_columns(cells: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row is surely a header, by a usual name or a word above numbers or codes."""
    others = [row for row in below if row != cells]
    named = unlike = alike = False
    for i, cell in enumerate(cells[:50]):
        column = [row[i] for row in others if len(row) > i and row[i]]
        shapes = {*map(_shape, column)}
        if is_value(cell) or cell in SPREADSHEET_ERRORS:
            alike |= is_number(cell)
        elif cell in column:
            return False
        elif _shape(cell) in shapes:
            alike = True
        else:
            named |= _is_column_name(cell) and not any(map(_is_column_name, column[:3]))
            unlike |= any(map(is_number, column)) and all(map(is_value, column))
            codes = len(column) > 9 and len(shapes) == 1 and "0" in min(shapes)
            unlike |= codes and bool(_WORD.fullmatch(cell))
    return named or (unlike and not alike)


def is_title(cells: list[str], below: list[list[str]]) -> bool:
    """Tell whether a lone cell above a table with no header is a title, and not a broken row."""
    text = "".join(cells)
    is_code = " " not in text and _SYMBOL.search(text) and not text.startswith(("sep=", "`"))
    return filled(cells) == 1 and not is_code and not _resembles(cells, below)


def holds_units(first: list[str], below: list[list[str]]) -> bool:
    """Tell whether a first row has words, such as ``years``, above every column of numbers."""
    columns = islice(zip_longest(first, *below, fillvalue=""), 1, None)
    tops = [top for top, *rest in columns if all(map(is_value, rest)) and any(map(is_number, rest))]
    words = [top for top in tops if not is_value(top)]
    # One word may be a participant's faulty entry, unless the row is nobody's.
    nameless = first[0][:1] in "([" or first[0].lower() in ("unit", "units")
    return len(words) > (not nameless) and not any(map(is_number, tops))


def known_header(rows: list[list[str]], known: Callable[[list[str]], bool]) -> int | None:
    """Return the position of the first row that has known names and stands above the data."""
    for i, cells in enumerate(rows):
        if known(cells) and not (len(cells) < 4 and any(map(is_number, cells))):
            return None if len(cells) == 2 and _resembles(cells, rows[i + 1 :]) else i
        if len(cells) == len(rows[-1]) > 2 and all(cells) and is_number(cells[-1]):
            break  # the data have begun
    return None


def looks_like_header(cells: list[str], below: list[list[str]]) -> bool | None:
    """Judge a first row whose names are not known. Return None where it could be either."""
    columns = [[c[i] for c in below if len(c) > i and c[i]] for i in range(len(cells[:50]))]
    pairs = [(cell, column) for cell, column in zip(cells, columns, strict=False) if cell]
    if [cell for cell, _ in pairs] == [str(i) for i in range(len(pairs))]:  # pandas' default
        return any(not is_number(cell) for column in columns for cell in column)
    if any(is_number(cell) for cell, _ in pairs):
        return False
    over_numbers = [cell for cell, column in pairs if column and all(map(is_number, column))]
    if any(not is_value(cell) and cell not in SPREADSHEET_ERRORS for cell in over_numbers):
        # Text above numbers is a header, unless this is a row of data with a faulty weight.
        others = [cell for cell, _ in pairs if cell not in over_numbers]
        if any(cell in column for cell in others for column in columns):
            return False
        ends = [cell for cell, _ in pairs[:2]]
        coded = any(_SYMBOL.search(cell) and not _HEADER_WORD.search(cell) for cell in ends)
        return None if coded and not _NUMBERED.fullmatch(" ".join(ends)) else True
    if _resembles(cells, below):
        return False
    if any(_HEADER_WORD.fullmatch(cell) for cell, _ in pairs):
        return True
    if all(
        _HEADER_WORD.search(cell) and not any(map(_HEADER_WORD.search, column))
        for cell, column in pairs
    ):
        return any(_is_column_name(cell) for cell, _ in pairs) or None
    # Words above a column of codes may be a header, or a title that the separator has split.
    unlike = any(column and not any(map(_WORD.fullmatch, column)) for _, column in pairs)
    if unlike and all(_WORD.fullmatch(cell) for cell, _ in pairs):
        return None
    prose = [any(map(_PROSE.search, row[:50])) for row in (cells, *below)]
    return None if prose[0] and len(below) > 2 and not any(prose[1:]) else False
