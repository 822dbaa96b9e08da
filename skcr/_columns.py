"""The names that people and databases give to the columns of edge and association tables."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

# Each list is in order of preference, and spelled as `plain` returns it.
_STEMS = "gene disease protein officialsymbolinteractor symbol genesymbol node interactor id"
ENDS = [
    *((stem + a, stem + b) for stem in _STEMS.split() for a, b in ("ab", "12")),
    ("source", "target"),
    ("from", "to"),
    ("fromnode", "tonode"),  # WGCNA
    ("bait", "prey"),
]
WEIGHT = ["weight", "combinedscore", "similarity", "score", "confidence", "correlation", "value"]
GENE = ["gene", "genesymbol", "genes", "symbol", "hgncsymbol", "geneid", "entrez", "entrezid"]
DISEASE = ["disease", "diseaseid", "diseases", "phenotype", "disorder", "diseasename"]
_NOTES = {"interaction", "type", "interactiontype", "source", "method", "evidence", "note", "notes"}
_ID = re.compile(r"pubmed|pmid|id[ab12]?$|year|entrez|^index$|^unnamed")
_NO_WEIGHT = re.compile(rf"^[pq](val|value|adj)?$|fdr|^dist|{_ID.pattern}")


@lru_cache(maxsize=1024, typed=True)
def plain(name: Any) -> str:
    """Reduce a column's name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", str(name)).lower()


def find_column(columns: Iterable[Any], names: Sequence[str]) -> int | None:
    """Return the position of the first of ``names`` that is a column."""
    present = [plain(column) for column in columns]
    return next((present.index(name) for name in names if name in present), None)


def find_ends(columns: Iterable[Any]) -> list[int] | None:
    """Return the positions of the two columns whose names mark them as an edge's ends."""
    present = [plain(column) for column in columns]
    found = (pair for pair in ENDS if pair[0] in present and pair[1] in present)
    return next(([*map(present.index, pair)] for pair in found), None)


def find_edge_columns(columns: Sequence[Any], numeric: Sequence[bool]) -> list[int] | None:
    """Return the positions of an edge's two ends and, if it has one, its weight.

    Names decide where they are known. Otherwise only two or three columns are clear. The result
    is None where a weight could be mistaken or overlooked.
    """
    weight, ends = find_column(columns, WEIGHT), find_ends(columns)
    others = [i for i in range(len(columns)) if (i not in ends if ends else i != weight)]
    if ends is None:
        if len(others) < 2 or len(columns) > 3:
            return None
        ends, others = others[:2], others[2:]
    elif len(others) > 1 or any(plain(columns[i]) in _NOTES for i in others):
        others = [i for i in others if numeric[i] and not _ID.search(plain(columns[i]))]
        if others and weight is None:
            return None
    if weight is not None:
        return [*ends, weight]
    return None if any(_NO_WEIGHT.search(plain(columns[i])) for i in others) else ends + others
