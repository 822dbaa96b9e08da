"""Known pairs and held-out folds as arrays of numbers, and a held-out gene's place among rivals."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


class Pairs(NamedTuple):
    """Positions in the network's diseases and genes. A name that it lacks is -1."""

    disease: np.ndarray
    gene: np.ndarray
    weight: np.ndarray

    def take(self, rows: Any) -> "Pairs":
        return Pairs(self.disease[rows], self.gene[rows], self.weight[rows])

    def located(self) -> "Pairs":
        """Keep the pairs whose disease and gene are both in the network."""
        return self.take((self.disease >= 0) & (self.gene >= 0))

    def equals(self, other: "Pairs") -> bool:
        return all(map(np.array_equal, self, other))

    def hiding(self, genes: np.ndarray) -> "Pairs":
        """Keep these genes as known ones, which are no rivals, but not as seeds."""
        return self._replace(weight=self.weight * ~np.isin(self.gene, genes))

    def distinct(self) -> "Pairs":
        """Sort the pairs. One that is listed twice takes its larger weight."""
        ordered = self.take(np.lexsort((-self.weight, self.gene, self.disease)))
        first = np.ones(len(self.gene), bool)
        first[1:] = (np.diff(ordered.disease) != 0) | (np.diff(ordered.gene) != 0)
        return ordered.take(first)


class Placing(NamedTuple):
    score: float
    above: int
    ties: int
    n_candidates: int


class Fold(NamedTuple):
    train: Pairs
    test: Pairs
    pool: np.ndarray  # a mask of the genes that are candidates at all

    @classmethod
    def without_leak(cls, train: Pairs, test: Pairs, pool: np.ndarray) -> "Fold":
        """Hide each held-out gene from every disease, if the splitter hid only its own pair."""
        trained, tested = ((pairs.disease + 1 << 32) + pairs.gene for pairs in (train, test))
        return cls(train.hiding(test.gene[~np.isin(tested, trained)]), test, pool)

    def by_disease(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each tested disease, its test rows, and its rivals: the pool less its own genes."""
        for disease in np.unique(self.test.disease):
            rivals = np.append(self.pool, False)
            rows = np.flatnonzero(self.test.disease == disease)
            if disease >= 0:
                rivals[self.train.gene[self.train.disease == disease]] = False
            rivals[self.test.gene[rows]] = False
            yield int(disease), rows, rivals[:-1]


def count_above(scores: np.ndarray, score: float, blur: float) -> tuple[int, int]:
    """Count the scores above this one, and those that equal it to within the relative ``blur``."""
    above = np.count_nonzero(scores > score * (1 + blur))
    return int(above), int(np.count_nonzero(scores >= score * (1 - blur)) - above)


def place_fold(fold: Fold, scores_of: Callable[[int], np.ndarray], blur: float) -> list[Placing]:
    """Place each tested gene among its rivals. A pair that the network lacks falls below all."""
    placings: dict[Any, Placing] = {}
    for disease, rows, rivals in fold.by_disease():
        n_rivals = int(np.count_nonzero(rivals))
        placings |= dict.fromkeys(rows, Placing(0.0, n_rivals, 0, n_rivals))
        if disease >= 0:
            scores = scores_of(disease)
            others = scores[rivals]
            for row in rows[fold.test.gene[rows] >= 0]:
                score = float(scores[fold.test.gene[row]])
                placings[row] = Placing(score, *count_above(others, score, blur), n_rivals + 1)
    return [placings[row] for row in range(len(placings))]
