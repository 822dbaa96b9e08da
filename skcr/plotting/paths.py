"""Figures of the regularisation path, and of the cross-validation that stops it."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skcr._checks import check_number
from skcr.plotting.base import BLUE, GREY, PALE, Display, falling_log_axis, legend, line_style, say
from skcr.tensor.tables import name_modes, part_of

_MOST_LINES = 200


def _coefficients(path: Any, entries: np.ndarray) -> np.ndarray:
    """Some entries at every step, (n_steps, n_entries), without forming the tensors."""
    loadings = [factor[:, entries[:, mode]] for mode, factor in enumerate(path.factors)]
    return path.sigmas[:, None] * np.prod(loadings, axis=0)


def _largest_entries(path: Any) -> np.ndarray:
    """The entries that grow largest along a path, as rows of indices."""
    found = []
    for step in np.unique(np.linspace(0, len(path.lambdas) - 1, 20).astype(int)):
        # The largest entries of an outer product come from the largest of its partial products.
        entries, sizes = np.empty((1, 0), int), np.ones(1)
        for factor in path.factors:
            products = np.outer(sizes, np.abs(factor[step])).ravel()
            best = np.argsort(-products)[: min(_MOST_LINES, np.count_nonzero(products))]
            kept, members = np.divmod(best, factor.shape[1])
            entries, sizes = np.column_stack([entries[kept], members]), products[best]
        found.append(entries)
    entries = np.unique(np.vstack(found), axis=0)
    return entries[np.argsort(-np.abs(_coefficients(path, entries)).max(axis=0))[:_MOST_LINES]]


class PathDisplay(Display):
    """The coefficients of one unit-rank tensor as its penalty falls.

    Parameters
    ----------
    coefficients : DataFrame
        Indexed by the penalty, with a column for each entry, largest first.
    exact : DataFrame, optional
        The same entries on another path, drawn as circles.
    top : int, default=6
        The number of entries that get a colour and a name.

    Examples
    --------
    >>> from skcr import surf_path
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 3))
    >>> display = PathDisplay.from_path(surf_path(X, X[:, 0, 2]), ["V1", "M1", "PCC"])
    >>> display.coefficients.columns[0]
    'V1, PCC'
    """

    def __init__(self, coefficients: pd.DataFrame, exact: pd.DataFrame | None = None, top: int = 6):
        self.coefficients, self.exact, self.top = coefficients, exact, top

    @classmethod
    def from_path(
        cls, path: Any, labels: Any = None, *, exact: Any = None, top: int = 6, ax: Any = None
    ) -> Self:
        """Plot the 200 largest entries of a ``surf_path``, and of ``exact``, an ``acs_path``."""
        check_number("top", top, 0, integer=True)
        if not len(path.lambdas):
            return cls(pd.DataFrame()).plot(ax)
        modes = name_modes(tuple(factor.shape[1] for factor in path.factors), labels)
        entries = _largest_entries(path)
        names = [", ".join(str(modes.labels[m][i]) for m, i in enumerate(each)) for each in entries]

        def table(each: Any) -> pd.DataFrame:
            # Of the steps at one penalty, the last is the solution there.
            steps = pd.DataFrame(_coefficients(each, entries), each.lambdas, names)
            return steps[~steps.index.duplicated(keep="last") & (steps.index > 0)]

        return cls(table(path), None if exact is None else table(exact), top).plot(ax)

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        return 1, 1, (6.5, 3.6)

    def _draw(self, *axes: Any) -> None:
        (ax,) = axes
        if self.coefficients.empty:
            return say(ax, "The path is empty")
        self.lines_ = ax.plot(self.coefficients.index, self.coefficients.to_numpy())
        for number, line in enumerate(self.lines_):
            named = number < self.top
            line.set(**line_style(number) if named else {"color": PALE, "linewidth": 0.8})
            line.set(zorder=2 + named, drawstyle="steps-post")
            if named and self.exact is not None:
                style = {"color": line.get_color(), "markersize": 4, "fillstyle": "none"}
                ax.plot(self.exact.index, self.exact.iloc[:, number], "o", zorder=4, **style)
        ax.axhline(0, color=GREY, linewidth=0.6)
        falling_log_axis(ax)
        ax.set(xlabel="Penalty", ylabel="Coefficient")
        handles, names = self.lines_[: self.top], list(self.coefficients.columns[: self.top])
        if self.exact is not None:
            handles += ax.plot([], [], "o", color=GREY, markersize=4, fillstyle="none")
            names.append("exact path")
        if handles:
            legend(ax, handles, names, title="Entry")


class CrossValidationDisplay(Display):
    """The inner validation loss along each component's path, and by the number of components.

    Parameters
    ----------
    curves, ranks : DataFrame
        An estimator's ``cv_curves_`` and ``rank_curve_``.
    rank : int
        The chosen rank.
    loss : str
        The name of the loss.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 3))
    >>> model = BoostedTensorRegressor(random_state=0).fit(X, X[:, 0, 2])
    >>> [ax.get_xlabel() for ax in CrossValidationDisplay.from_estimator(model).ax_]
    ['Penalty', 'Rank']
    """

    def __init__(self, curves: pd.DataFrame, ranks: pd.DataFrame, rank: int, loss: str):
        self.curves, self.ranks, self.rank, self.loss = curves, ranks, rank, loss

    @classmethod
    def from_estimator(cls, model: Any, *, target: Any = None, ax: Any = None) -> Self:
        """Plot a fitted tensor estimator. ``target`` is the class, if there are more than two."""
        part = part_of(model, target)
        curves, ranks = pd.DataFrame(part["cv_curves_"]), pd.DataFrame(part["rank_curve_"])
        if ranks.empty:
            raise ValueError("A model with a fixed penalty has no curves. Fit with penalty=None.")
        loss = "log loss" if hasattr(part.model, "classes_") else "mean squared error"
        return cls(curves, ranks, part["rank_"], loss).plot(ax)

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        return 1, 2, (7.2, 3.2)

    def _draw(self, *axes: Any) -> None:
        left, right = axes
        lines, names = [], []
        for rank, curve in self.curves.groupby("rank"):
            style = line_style(rank - 1)
            penalty, loss, error = curve["penalty"], curve["mean_loss"], curve["std_error"]
            lines += left.plot(penalty, loss, **style)
            names.append(rank)
            shade = {"color": style["color"], "alpha": 0.1, "linewidth": 0}
            left.fill_between(penalty, loss - error, loss + error, **shade)
            left.plot(penalty[curve["chosen"]], loss[curve["chosen"]], "o", color=style["color"])
        if lines:
            falling_log_axis(left)
            legend(left, lines, names, title="Component")
        left.set(xlabel="Penalty", ylabel=f"Validation {self.loss}")

        rank, loss = self.ranks["rank"], self.ranks["mean_loss"]
        right.sharey(left)
        right.errorbar(rank, loss, self.ranks["std_error"], color=GREY, marker=".", elinewidth=0.8)
        chosen = right.plot(self.rank, loss[rank == self.rank].iloc[0], "o", color=BLUE, zorder=3)
        right.set(xlabel="Rank", xlim=(-0.5, rank.max() + 0.5))
        right.set_xticks(rank[:: 1 + len(rank) // 12])
        left.autoscale(axis="y")
        legend(right, chosen, ["Chosen"], loc="best")
