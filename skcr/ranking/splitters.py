"""Cross-validation splitters that hide a held-out gene from every disease."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from skcr._checks import check_choice, check_number
from skcr.ranking.pairs import Named, known_rows, read_pairs


class _PairSplitter(BaseCrossValidator):
    """Subclasses give each pair a fold number. Rows with ``y == 0`` are never tested."""

    def _assign(self, pairs: Named) -> np.ndarray:
        raise NotImplementedError

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test rows of each fold. ``groups`` is ignored."""
        pairs = read_pairs(X)
        rows = np.flatnonzero(known_rows(y, len(pairs.gene)))
        fold_of = self._assign(pairs.take(rows))
        genes, _ = pd.factorize(pairs.gene)
        for fold in range(fold_of.max(initial=-1) + 1):
            test, hidden = rows[fold_of == fold], np.zeros(len(genes), bool)
            hidden[genes[test]] = True
            yield np.flatnonzero(~hidden[genes]), test

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        if X is None:
            raise ValueError(f"{type(self).__name__} needs the pairs to count its folds. Pass X.")
        pairs = read_pairs(X)
        return int(self._assign(pairs.take(known_rows(y, len(pairs.gene)))).max(initial=-1) + 1)


class LeaveOneGeneOut(_PairSplitter):
    """One fold per known pair, with that pair's gene hidden from every disease.

    If only the pair were hidden, a similar disease with the same gene would give the answer away.

    Examples
    --------
    >>> from skcr.model_selection import LeaveOneGeneOut
    >>> pairs = [("ataxia", "A"), ("dystonia", "A"), ("dystonia", "B")]
    >>> [(train.tolist(), test.tolist()) for train, test in LeaveOneGeneOut().split(pairs)]
    [([2], [0]), ([2], [1]), ([0, 1], [2])]
    """

    def _assign(self, pairs: Named) -> np.ndarray:
        return np.arange(len(pairs.gene))


class LeaveOneDiseaseOut(_PairSplitter):
    """One fold per disease, with all its genes hidden: the case of a disease with none known.

    Those genes are hidden from the other diseases too.

    Examples
    --------
    >>> from skcr.model_selection import LeaveOneDiseaseOut
    >>> pairs = [("ataxia", "A"), ("dystonia", "A"), ("dystonia", "B"), ("tremor", "C")]
    >>> [(train.tolist(), test.tolist()) for train, test in LeaveOneDiseaseOut().split(pairs)]
    [([2, 3], [0]), ([3], [1, 2]), ([0, 1, 2], [3])]
    """

    def _assign(self, pairs: Named) -> np.ndarray:
        return pd.factorize(pairs.disease)[0]


class GeneKFold(_PairSplitter):
    """Folds of whole genes, with about equal numbers of pairs.

    Each disease's genes are spread over the folds, so that it keeps as many seeds as it can. The
    folds do not depend on the order of the rows.

    Parameters
    ----------
    n_splits : int, default=5
    shuffle : bool, default=False
    random_state : int, RandomState or None
        Used when ``shuffle`` is True.

    Examples
    --------
    >>> from skcr.model_selection import GeneKFold
    >>> pairs = [("ataxia", "A"), ("dystonia", "A"), ("dystonia", "B"), ("tremor", "C")]
    >>> [(train.tolist(), test.tolist()) for train, test in GeneKFold(2).split(pairs)]
    [([2, 3], [0, 1]), ([0, 1], [2, 3])]
    """

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None
    ) -> None:
        check_number("n_splits", n_splits, 2, integer=True)
        check_choice("shuffle", shuffle, (False, True))
        if random_state is not None and not shuffle:
            raise ValueError("random_state has no effect unless shuffle=True. Set both or neither.")
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def _assign(self, pairs: Named) -> np.ndarray:
        gene, names = pd.factorize(pairs.gene, sort=True)
        disease, diseases = pd.factorize(pairs.disease, sort=True)
        if len(names) < self.n_splits:
            raise ValueError(
                f"{self.n_splits} folds need that many distinct genes, but there are "
                f"{len(names)} in n_samples={len(gene)} pairs. Lower n_splits."
            )
        counts, order = np.bincount(gene), np.arange(len(names))
        if self.shuffle:
            order = check_random_state(self.random_state).permutation(order)
        diseases_of = np.split(disease[np.argsort(gene, kind="stable")], np.cumsum(counts))
        fold_of, sizes = np.empty(len(names), int), np.zeros(self.n_splits, int)
        taken = np.zeros((len(diseases), self.n_splits), int)
        for number in order[np.argsort(-counts[order], kind="stable")]:
            own = diseases_of[number]
            # Among folds that stay within their share, take the one with least of these diseases.
            overfull = np.maximum(sizes + counts[number] - -(-len(gene) // self.n_splits), 0)
            fold = fold_of[number] = np.lexsort(
                (sizes, taken[own].sum(axis=0), overfull, sizes > 0)
            )[0]
            sizes[fold] += counts[number]
            taken[own, fold] += 1
        return fold_of[gene]
