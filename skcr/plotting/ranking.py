"""Figures of a ranker's held-out accuracy and of its learned network weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skcr._checks import examples
from skcr._labels import as_labels
from skcr.plotting.base import BLUE, PALE, Display, legend, line_style, name_rows, say

_MOST_ROWS = 40


def ranks_by_name(ranks: Any) -> Mapping[Any, pd.DataFrame]:
    """Accept one table of held-out ranks, a dict of them, or a comparison of rankers."""
    if isinstance(ranks, pd.DataFrame):
        return {"ranker": ranks}
    tables = getattr(ranks, "ranks", ranks)
    if not isinstance(tables, Mapping) or not tables:
        raise ValueError("Expected the result of held_out_ranks or compare_rankers, or a dict.")
    return tables


class RecallCurveDisplay(Display):
    """The share of held-out genes that each ranker puts in its top k.

    Parameters
    ----------
    curves : DataFrame
        Recall, indexed by k, with a column for each ranker.

    Examples
    --------
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(8, 150, random_state=0)
    >>> display = RecallCurveDisplay.from_estimator(CRstarRanker(data.network), data.pairs)
    >>> display.curves.columns.tolist()
    ['CRstarRanker']
    """

    def __init__(self, curves: pd.DataFrame):
        self.curves = curves

    @classmethod
    def from_ranks(cls, ranks: Any, *, max_rank: int = 1000, ax: Any = None) -> Self:
        """Plot a table from ``held_out_ranks``, a dict of them, or ``compare_rankers``' result."""
        from skcr.metrics import recall_curve

        tables = ranks_by_name(ranks)
        max_rank = min(max_rank, max(int(each["n_candidates"].max()) for each in tables.values()))
        curves = {name: recall_curve(table, max_rank) for name, table in tables.items()}
        return cls(pd.DataFrame(curves)).plot(ax)

    @classmethod
    def from_estimator(
        cls, ranker: Any, pairs: Any, *, max_rank: int = 1000, ax: Any = None, **options: Any
    ) -> Self:
        """Evaluate a ranker with ``held_out_ranks``, which takes the options, and plot it."""
        from skcr.model_selection import held_out_ranks

        ranks = {type(ranker).__name__: held_out_ranks(ranker, pairs, **options)}
        return cls.from_ranks(ranks, max_rank=max_rank, ax=ax)

    def _draw(self, *axes: Any) -> None:
        (ax,) = axes
        self.lines_ = [
            ax.plot(curve.index, 100 * curve, drawstyle="steps-post", **line_style(number))[0]
            for number, (_, curve) in enumerate(self.curves.items())
        ]
        ax.set(xscale="log", xlim=(1, max(2, self.curves.index[-1])), ylim=(0, None))
        ax.set(xlabel="Length of the shortlist", ylabel="Held-out genes found (%)")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        ax.grid(color=PALE, linewidth=0.5)
        if self.curves.columns.tolist() != ["ranker"]:
            legend(ax, self.lines_, self.curves.columns, loc="best")


class NetworkWeightsDisplay(Display):
    """The weight that each disease gives to each auxiliary network, as a dot, and their mean.

    Of more than 40 networks, those that most diseases use are shown.

    Parameters
    ----------
    weights : DataFrame
        With the columns ``disease``, ``network`` and ``weight``.

    Examples
    --------
    >>> from skcr import WCRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(8, 150, random_state=0)
    >>> display = NetworkWeightsDisplay.from_estimator(WCRstarRanker(data.network).fit(data.pairs))
    >>> display.ax_.get_xlabel()
    'Learned weight'
    """

    def __init__(self, weights: pd.DataFrame):
        self.weights = weights

    @classmethod
    def from_estimator(
        cls, ranker: Any, *, diseases: Sequence[Any] | None = None, ax: Any = None
    ) -> Self:
        """Plot a fitted ranker's ``weights_``, for all diseases or the listed ones."""
        check_is_fitted(ranker)
        if not hasattr(ranker, "weights_"):
            raise ValueError(f"{type(ranker).__name__} learns no weights. Use WCRstarRanker.")
        weights = ranker.weights_
        if diseases is not None:
            wanted = as_labels(np.atleast_1d(diseases), "diseases")
            if unknown := set(wanted) - set(weights["disease"]):
                raise ValueError(f"These diseases have no weights: {examples(sorted(unknown))}.")
            weights = weights[weights["disease"].isin(wanted)]
        return cls(weights).plot(ax)

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        return 1, 1, (6.0, 1.3 + 0.24 * min(_MOST_ROWS, self.weights["network"].nunique()))

    def _draw(self, *axes: Any) -> None:
        (ax,) = axes
        if self.weights.empty:
            return say(ax, "No disease has an auxiliary network")
        summary = self.weights.groupby("network")["weight"].agg(["size", "mean"])
        means = summary.nlargest(_MOST_ROWS, "size")["mean"].sort_values(ascending=False)
        shown = self.weights[self.weights["network"].isin(means.index)]
        rows = means.index.get_indexer(shown["network"])
        crowd = summary["size"].max()
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows)) * (crowd > 1)
        style = {"s": 12, "color": BLUE, "linewidth": 0, "alpha": 0.8 if crowd < 20 else 0.4}
        dots = ax.scatter(shown["weight"], rows + jitter, **style)
        bars = ax.scatter(means, range(len(means)), marker="|", s=130, color="black")
        name_rows(ax, means.index)
        ax.set(xlim=(-0.03, 1.03), xlabel="Learned weight", axisbelow=True)
        ax.grid(axis="y", color=PALE, linewidth=0.5)
        title = f"{len(means)} of {len(summary)} networks" if len(means) < len(summary) else None
        legend(ax, [dots, bars], ["A disease", "Mean"], title=title)
