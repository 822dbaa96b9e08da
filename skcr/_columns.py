"""The names that people and databases give to the columns of edge and association tables."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

# Each list is in order of preference, and spelled as `plain` returns it.
_STEMS = "gene disease protein officialsymbolinteractor symbol genesymbol node interactor id"
ENDS = [
    *((stem + a, stem + b) for stem in _STEMS.split() for a, b in ("ab", "12")),
    ("source", "target"),
    ("from", "to"),
]
WEIGHT = ["weight", "combinedscore", "similarity", "score", "confidence", "correlation", "value"]
GENE = ["gene", "genesymbol", "genes", "symbol", "hgncsymbol", "geneid", "entrez", "entrezid"]
DISEASE = ["disease", "diseaseid", "diseases", "phenotype", "disorder", "diseasename"]


def plain(name: Any) -> str:
    """Reduce a column's name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", str(name)).lower()


def find_column(columns: Iterable[Any], names: Sequence[str]) -> int | None:
    """Return the position of the first of ``names`` that is a column."""
    present = [plain(column) for column in columns]
    return next((present.index(name) for name in names if name in present), None)


def find_edge_columns(columns: Iterable[Any]) -> list[int] | None:
    """Return the positions of an edge's two ends and, if it has one, its weight.

    Names decide where they are known. Otherwise only a table of two or three columns is clear.
    """
    present = [plain(column) for column in columns]
    weight = find_column(present, WEIGHT)
    ends = next(([*map(present.index, pair)] for pair in ENDS if {*pair} <= {*present}), None)
    if ends is None:
        if len(present) not in (2, 3):
            return None
        ends = [i for i in range(len(present)) if i != weight][:2]
    others = [i for i in range(len(present)) if i not in ends]
    if len(ends) == 2 and len(others) <= 1:
        return ends + others
    return None if len(ends) < 2 else ends if weight is None else [*ends, weight]
