"""Several rankers on the same folds and candidates, with paired intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skcr._checks import check_number
from skcr.metrics import metric_depth, rank_metric
from skcr.ranking.evaluation import held_out_ranks, make_splits
from skcr.ranking.pairs import read_pairs


@dataclass(frozen=True, repr=False, eq=False)
class RankerComparison:
    """The result of `compare_rankers`.

    Attributes
    ----------
    ranks : dict of str to DataFrame
        Each ranker's table from `held_out_ranks`.
    summary : DataFrame
        A row per ``ranker`` and ``metric``: its ``value`` between ``low`` and ``high``, and its
        ``difference`` from the first ranker between ``difference_low`` and ``difference_high``.
    """

    ranks: dict[str, pd.DataFrame]
    summary: pd.DataFrame

    def __repr__(self) -> str:
        return self.summary.to_string(index=False, float_format="{:.3f}".format)


def compare_rankers(
    rankers: Mapping[str, Any],
    pairs: Any,
    *,
    cv: Any = None,
    candidates: Any = "all",
    metrics: str | Sequence[str] = ("auc50", "auc1000"),
    confidence: float = 0.95,
    n_resamples: int = 2000,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> RankerComparison:
    """Evaluate rankers on the same folds and candidates, with paired bootstrap intervals.

    The bootstrap draws genes, with all their pairs, because pairs that share a gene succeed or fail
    together. For a fair comparison pass rankers that tune themselves, such as `CRstarRankerCV` or
    a ``GridSearchCV``: they are tuned inside each training fold.

    Parameters
    ----------
    rankers : dict of str to ranker
        Differences are from the first.
    pairs, cv, n_jobs, progress
        As for `held_out_ranks`.
    candidates : "all", "novel" or list of genes, default="all"
        The same for every ranker, whatever its own.
    metrics : list of str, default=("auc50", "auc1000")
        See `skcr.metrics.rank_metric`.
    confidence : float, default=0.95
    n_resamples : int, default=2000
    random_state : int, RandomState or None, default=0

    Examples
    --------
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> from skcr.model_selection import compare_rankers
    >>> from skcr.ranking import DegreeRanker
    >>> data = make_disease_genes(random_state=0)
    >>> rankers = {"degree": DegreeRanker(data.network), "CRstar": CRstarRanker(data.network)}
    >>> summary = compare_rankers(rankers, data.pairs, cv=5, metrics="auc100").summary
    >>> (summary.difference_low > 0).tolist()
    [False, True]
    """
    if not isinstance(rankers, Mapping) or not rankers:
        raise ValueError("rankers must be a dict from names to rankers, with at least one entry.")
    metrics = [metrics] if isinstance(metrics, str) else list(metrics)
    metric_depth(metrics)  # refuses a misspelt one before the long part
    check_number("confidence", confidence, 0, 1, ends="()")
    check_number("n_resamples", n_resamples, 10, 100_000, ends="[]", integer=True)
    named = read_pairs(pairs)
    splits = make_splits(cv, named)
    ranks: dict[str, pd.DataFrame] = {}
    for name, ranker in rankers.items():
        same_folds = ((split.train(len(named.gene)), split.test) for split in splits)
        ranks[name] = held_out_ranks(
            ranker, pairs, cv=same_folds, candidates=candidates, n_jobs=n_jobs, progress=progress
        )
        first = next(iter(ranks))
        if not ranks[name]["n_candidates"].equals(ranks[first]["n_candidates"]):
            raise ValueError(
                f"{name} and {first} rank different candidates, because their networks hold "
                "different genes or diseases. Pass candidates= a list of genes that all of them "
                "hold, and only pairs that all of them hold."
            )
    summary = paired_summary(ranks, metrics, confidence, n_resamples, random_state)
    return RankerComparison(ranks, summary)


def paired_summary(
    ranks: Mapping[str, pd.DataFrame],
    metrics: Sequence[str],
    confidence: float = 0.95,
    n_resamples: int = 2000,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Summarise tables of ranks for the same pairs, as in `RankerComparison`."""
    gene, _ = pd.factorize(next(iter(ranks.values()))["gene"], sort=True)
    rows = pd.MultiIndex.from_product([list(ranks), metrics], names=["ranker", "metric"])
    sums = np.array([np.bincount(gene, rank_metric(ranks[name], metric)) for name, metric in rows])
    counts, rng = np.bincount(gene), check_random_state(random_state)
    drawn = (rng.randint(len(counts), size=len(counts)) for _ in range(n_resamples))
    means = np.array([sums[:, genes].sum(axis=1) / counts[genes].sum() for genes in drawn])
    value, first = sums.sum(axis=1) / len(gene), np.arange(len(rows)) % len(metrics)
    ends = [(1 - confidence) / 2, (1 + confidence) / 2]
    columns = ["value", "low", "high", "difference", "difference_low", "difference_high"]
    figures = [
        value,
        *np.quantile(means, ends, axis=0),
        value - value[first],
        *np.quantile(means - means[:, first], ends, axis=0),
    ]
    return pd.DataFrame(dict(zip(columns, figures, strict=True)), rows).reset_index()
