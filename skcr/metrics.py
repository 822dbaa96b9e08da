"""Measures of how highly held-out genes rank. Each is averaged over ties, never over gene order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma

from skcr._checks import check_number

__all__ = ["make_rank_scorer", "rank_metric", "recall_curve", "summarize_ranks"]

_SUMMARY = (
    *(f"auc{n}" for n in (50, 100, 300, 500, 700, 1000)),
    *(f"recall{k}" for k in (10, 50, 100)),
    "mrr",
)


def rank_metric(ranks: Any, metric: str = "auc50") -> np.ndarray:
    """Return a metric for each held-out pair.

    With ``f`` candidates strictly above a gene and ``t`` tied with it, the metric is averaged over
    ``f, ..., f + t``. A pair that the network lacks gets 0.

    Parameters
    ----------
    ranks : DataFrame
        With ``rank``, ``n_ties`` and ``n_candidates``, as from ``held_out_ranks``.
    metric : str, default="auc50"
        ``"auc<n>"`` is ``max(0, 1 - f / n)``, the ROC area up to ``n`` false positives, with ``n``
        capped at the number of other candidates. ``"recall<k>"`` is whether the gene is in the top
        ``k``. ``"mrr"`` is the reciprocal rank.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcr.metrics import rank_metric
    >>> ranks = pd.DataFrame({"rank": [1, 11, 46], "n_ties": [0, 0, 9], "n_candidates": 1000})
    >>> rank_metric(ranks, "auc50")
    array([1.  , 0.8 , 0.03])
    """
    kind, limit = _parse(metric)
    above, places, n_candidates = _counts(ranks)
    if kind == "mrr":
        total = digamma(above + places + 1) - digamma(above + 1)
    elif kind == "recall":
        total = np.clip(limit - above, 0, places)
    else:
        n = np.clip(n_candidates - 1, 1, limit)
        within = np.clip(n - above, 0, places)
        total = within * (1 - (above + (within - 1) / 2) / n)
    return np.where((above < n_candidates) & (total > 0), total / places, 0.0)


def summarize_ranks(ranks: pd.DataFrame) -> pd.Series:
    """Return the usual figures for a table of held-out ranks.

    They are the means of AUC50 to AUC1000, recall at 10, 50 and 100 and the reciprocal rank; the
    median rank, with a tied gene in the middle of its ties; and the numbers of pairs and of
    unrankable ones, whose score is 0. Unrankable pairs count in every figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcr.metrics import summarize_ranks
    >>> ranks = pd.DataFrame({"score": [0.2, 0], "rank": [6, 91], "n_ties": 0, "n_candidates": 90})
    >>> summarize_ranks(ranks)[["auc50", "recall10", "n_unrankable"]].tolist()
    [0.45, 0.5, 1.0]
    """
    figures = {metric: rank_metric(ranks, metric).mean() for metric in _SUMMARY}
    figures["median_rank"] = np.median(ranks["rank"] + ranks["n_ties"] / 2)
    return pd.Series(figures | {"n_pairs": len(ranks), "n_unrankable": (ranks["score"] == 0).sum()})


def recall_curve(ranks: pd.DataFrame, max_rank: int = 1000) -> pd.Series:
    """Return the share of held-out genes in the top ``k``, for ``k`` from 1 to ``max_rank``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcr.metrics import recall_curve
    >>> ranks = pd.DataFrame({"rank": [1, 2], "n_ties": [0, 1], "n_candidates": 100})
    >>> recall_curve(ranks, 4).tolist()
    [0.5, 0.75, 1.0, 1.0]
    """
    check_number("max_rank", max_rank, 1, 10**7, ends="[]", integer=True)
    above, places, n_candidates = _counts(ranks)
    chance = (above < n_candidates) / places  # of standing at each of its places
    starts, stops = (
        np.bincount(np.minimum(edge, max_rank).astype(int), chance, max_rank + 1)
        for edge in (above, above + places)
    )
    recall = np.cumsum(np.cumsum(starts - stops))[:-1] / len(ranks)
    return pd.Series(recall.clip(0, 1), pd.RangeIndex(1, max_rank + 1, name="k"), name="recall")


def make_rank_scorer(metric: str | Sequence[str] = "auc50", candidates: Any = None) -> Any:
    """Return a ``scoring`` argument for ``GridSearchCV`` or ``cross_validate``.

    Parameters
    ----------
    metric : str or list of str, default="auc50"
        See `rank_metric`. A list gives several scores from one solve.
    candidates : "all", "novel" or list of genes, optional
        By default, the ranker's own.

    Examples
    --------
    >>> from sklearn.model_selection import cross_validate
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> from skcr.metrics import make_rank_scorer
    >>> from skcr.model_selection import GeneKFold
    >>> data = make_disease_genes(random_state=0)
    >>> scoring = make_rank_scorer(["auc100", "mrr"], candidates="novel")
    >>> ranker = CRstarRanker(data.network)
    >>> sorted(cross_validate(ranker, data.pairs, cv=GeneKFold(), scoring=scoring))
    ['fit_time', 'score_time', 'test_auc100', 'test_mrr']
    """
    metric_depth(metric)
    return _RankScorer(metric, candidates)


@dataclass(frozen=True)
class _RankScorer:
    metric: str | Sequence[str]
    candidates: Any

    def __call__(self, ranker: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        from skcr.ranking.base import final_ranker

        ranker, X = final_ranker(ranker, X)
        return ranker._score(X, y, sample_weight, self.metric, self.candidates)


def metric_depth(metric: str | Sequence[str]) -> float:
    """Check the names of metrics, and return the last rank that any of them depends on."""
    names = [metric] if isinstance(metric, str) else metric
    if len(names) == 0:
        raise ValueError("Name at least one metric, such as 'auc50'.")
    return max(_parse(name)[1] or np.inf for name in names)


def _parse(metric: str) -> tuple[str, int]:
    found = re.fullmatch(r"(auc|recall)([1-9]\d{0,8})|mrr", str(metric).lower())
    if not found:
        raise ValueError(f"The metric must be like 'auc50', 'recall20' or 'mrr', not {metric!r}.")
    return found[1] or "mrr", int(found[2] or 0)


def _counts(ranks: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    names = "rank", "n_ties", "n_candidates"
    if missing := [name for name in names if name not in ranks]:
        raise ValueError(f"The table lacks {', '.join(missing)}. Pass one from held_out_ranks.")
    rank, ties, n_candidates = (np.asarray(ranks[name], dtype=np.float64) for name in names)
    return rank - 1, ties + 1, n_candidates
