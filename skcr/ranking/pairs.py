"""Tables of (disease, gene) pairs: reading them, and matching them to a network."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skcr._checks import examples
from skcr._columns import DISEASE, GENE, find_column
from skcr._labels import as_labels, encode_labels, spreadsheet_dates
from skcr.ranking.folds import Pairs
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.stars import Stars

_NONE_UNMATCHED = pd.DataFrame(columns=["disease", "gene", "reason"], dtype=str)


class Named(NamedTuple):
    """Pairs as text, row by row."""

    disease: np.ndarray
    gene: np.ndarray
    weight: np.ndarray
    # Both columns again as (codes, labels), so that a long table looks each label up only once.
    coded: Sequence[tuple[Any, np.ndarray]] = ()

    def take(self, rows: Any) -> "Named":
        return Named(self.disease[rows], self.gene[rows], self.weight[rows])

    def weighted(self, sample_weight: Any) -> "Named":
        """Multiply the weights, which must not be negative."""
        weight = self.weight
        if sample_weight is not None:
            factor = as_row_values(sample_weight, len(weight), "sample_weight")
            weight = np.where(factor < 0, factor, weight * factor)
        if len(bad := np.flatnonzero(~np.isfinite(weight) | (weight < 0))):
            raise ValueError(
                f"Weights must be finite and not negative, unlike those of {self.describe(bad)}. "
                "Correct or drop those rows."
            )
        return self._replace(weight=weight)

    def describe(self, rows: np.ndarray) -> str:
        return "rows " + examples(f"{row} ({self.disease[row]}, {self.gene[row]})" for row in rows)

    def located(self, network: NetworkOfNetworks) -> Pairs:
        coded = self.coded or [(slice(None), self.disease), (slice(None), self.gene)]
        disease, gene = (
            network._positions(kind, labels)[codes]
            for kind, (codes, labels) in zip(("disease", "gene"), coded, strict=True)
        )
        return Pairs(disease, gene, self.weight)


def read_pairs(X: Any) -> Named:
    """Take a DataFrame, an array or a list of pairs. Only a column named weight holds weights."""
    if isinstance(X, pd.DataFrame):
        found = [find_column(X.columns, names) for names in (DISEASE, GENE, ["weight"])]
        others = [column for column in range(X.shape[1]) if column not in found]
        if len(others) == found[:2].count(None):
            found[:2] = (others.pop(0) if column is None else column for column in found[:2])
        if None in found[:2]:
            raise ValueError(
                f"The pairs have the columns {examples(X.columns, 12)}. Name two of them disease "
                "and gene, or pass only those two."
            )
        columns: Any = dict(enumerate(column for _, column in X.items()))  # quicker than iloc
        disease, gene, weight = (columns.get(at) for at in found)
    else:
        if isinstance(X, str | PathLike):
            raise ValueError("The pairs are a path. Read it with skcr.io.read_associations first.")
        if sparse.issparse(X):
            raise ValueError("The pairs are a sparse matrix. Pass rows of (disease, gene).")
        if isinstance(X, Mapping):
            raise ValueError("The pairs are a dict. Pass a DataFrame, or rows of (disease, gene).")
        table = np.asarray(list(X) if isinstance(X, Iterator) else X, dtype=object)
        if table.size and (table.ndim != 2 or table.shape[1] != 2):
            raise ValueError(
                f"The pairs must be rows of (disease, gene), but have the shape {table.shape}."
                + (" Pass seed weights as sample_weight." if table.shape[1:] == (3,) else "")
            )
        (disease, gene), weight = table.reshape(-1, 2).T, None
    if (n := len(disease)) == 0:
        raise ValueError("The table of pairs is empty. Pass at least one (disease, gene) row.")
    weights = np.ones(n) if weight is None else as_row_values(weight, n, "The weight column")
    coded = encode_labels(disease, "The disease column"), encode_labels(gene, "The gene column")
    diseases, genes = (labels[codes] for codes, labels in coded)
    return Named(diseases, genes, weights, coded)


def as_row_values(values: Any, n_rows: int, what: str) -> np.ndarray:
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must hold numbers ({error}).") from None
    if numbers.shape != (n_rows,):
        raise ValueError(
            f"{what} has the shape {numbers.shape}. Give one number per pair: {n_rows}."
        )
    return numbers


def known_rows(y: Any, n_rows: int) -> np.ndarray:
    """Return a mask of the rows that ``y`` does not mark, with 0, as not being known pairs."""
    if y is None:
        return np.ones(n_rows, bool)
    marks = as_row_values(y, n_rows, "y")
    if len(bad := np.flatnonzero(~(marks >= 0))):
        raise ValueError(
            f"y is negative or missing in rows {examples(bad)}. Use 1 for a known pair and 0 for "
            "any other, or leave y out."
        )
    return marks != 0


def unmatched(named: Named, pairs: Pairs, stars: Stars, warn: bool = True) -> pd.DataFrame:
    """Return the pairs that cannot be seeds, with reasons. Warn of them, or fail if all are."""
    held = stars.topology.holds(stars.graphs[stars.group[pairs.disease]], pairs.gene[:, None])
    reasons: dict[str, Any] = {
        "unknown disease": pairs.disease < 0,
        "unknown gene": pairs.gene < 0,
        "gene not in the disease's networks": ~held.any(axis=1),
    }
    rows = np.flatnonzero(np.any(list(reasons.values()), axis=0))
    if len(rows) == 0:
        return _NONE_UNMATCHED.copy()
    lost = named.take(rows)
    reason = np.select([mask[rows] for mask in reasons.values()], np.array(list(reasons)), "")
    table = pd.DataFrame({"disease": lost.disease, "gene": lost.gene, "reason": reason})
    report = "; ".join(
        f"{name}: {len(part):,} ({examples(dict.fromkeys(part.disease + ' ' + part.gene), 3)})"
        for name, part in table.groupby("reason")
    )
    if dates := spreadsheet_dates(lost.gene):
        report += f". {examples(dates)}: a spreadsheet seems to have turned gene symbols into dates"
    if len(rows) == len(named.gene):
        raise ValueError(
            f"None of the {len(rows):,} pairs is in the network. {report}. Use the network's "
            "identifiers, with the disease first."
        )
    if not warn:
        return table
    warnings.warn(
        f"{len(rows):,} of {len(named.gene):,} pairs are not in the network: they are not seeds, "
        f"and count as misses when held out. {report}. A fitted ranker lists them all in "
        "unmatched_pairs_.",
        stacklevel=3,
    )
    return table


def listed_genes(candidates: Any, network: NetworkOfNetworks) -> np.ndarray | str:
    """Check a choice of candidates, and turn a list into a mask."""
    if isinstance(candidates, str) or candidates is None:
        if candidates not in ("all", "novel"):
            raise ValueError(
                f"candidates must be 'all', 'novel' or a list of genes, not {candidates!r}."
            )
        return candidates
    labels = as_labels(candidates, "candidates")
    found = network._positions("gene", labels)
    strays = examples(labels[found < 0])
    if not (found >= 0).any():
        raise ValueError(f"No candidate is a gene of the network ({strays}). Use its identifiers.")
    if strays:
        warnings.warn(
            f"{(found < 0).sum():,} of {len(found):,} candidates are not in the network and "
            f"cannot be ranked ({strays}).",
            stacklevel=3,
        )
    return np.bincount(found[found >= 0], minlength=len(network._genes)) > 0


def candidate_pool(choice: np.ndarray | str, n_genes: int, *known: Pairs) -> np.ndarray:
    if not isinstance(choice, str):
        return choice
    pool = np.ones(n_genes + 1, bool)  # the last takes the genes that the network lacks
    for pairs in known if choice == "novel" else ():
        pool[pairs.gene] = False
    return pool[:-1]
