"""Figures of held-out accuracy: predictions against observations, and models side by side."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skcr._checks import check_choice
from skcr.plotting.base import BLUE, COLORS, GREY, PALE, Display, legend, name_rows, plain

_MARKERS = "o^sD"
_MOST_VECTOR_POINTS = 3000  # beyond this, vector files get the points as an image


def metric_name(metric: str) -> str:
    """The name of a ranking metric in print."""
    return metric.replace("recall", "Recall at ").replace("auc", "AUC").replace("mrr", "MRR")


class PredictionDisplay(Display):
    """Predicted against observed values; for classes, the predicted probability by class.

    Parameters
    ----------
    observed : array of shape (n_samples,)
    predicted : array of shape (n_samples,), or DataFrame with each class's probability
    groups : array of shape (n_samples,), optional
        Shown by colour and marker, if there are at most 24.
    name : str, optional
        The outcome's name, for the axes.

    Examples
    --------
    >>> display = PredictionDisplay.from_predictions([20, 30, 40], [24, 29, 37], name="age")
    >>> display.ax_.get_title()
    'R² = 0.87, MAE = 2.67, r = 0.99'
    """

    def __init__(self, observed: Any, predicted: Any, groups: Any = None, name: str | None = None):
        self.observed, self.predicted, self.groups, self.name = observed, predicted, groups, name

    @classmethod
    def from_predictions(
        cls, observed: Any, predicted: Any, *, groups: Any = None, name: Any = None, ax: Any = None
    ) -> Self:
        """Plot held-out predictions, such as those of ``cross_val_predict``."""
        if len(observed) != len(predicted):
            raise ValueError(
                f"There are {len(observed)} outcomes but {len(predicted)} predictions."
            )
        if np.ndim(predicted) == 2 and not isinstance(predicted, pd.DataFrame):
            predicted = pd.DataFrame(predicted, columns=np.unique(observed))
        return cls(observed, predicted, groups, name).plot(ax)

    @classmethod
    def from_study(cls, study: Any, model: str = "skcr", *, ax: Any = None) -> Self:
        """Plot the out-of-fold predictions of a study's estimator, or of one of its baselines."""
        check_choice("model", model, study.scores["model"].unique().tolist())
        table = study.predictions
        predicted = study.probabilities.get(model, table[model])
        name = study.settings["outcome"]
        return cls(table["observed"], predicted, table.get("group"), name).plot(ax)

    def _levels(self) -> np.ndarray:
        levels = np.unique([] if self.groups is None else self.groups)
        return levels if len(levels) <= 3 * len(COLORS) else levels[:0]

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        return 1, 1, (5.8, 4.4) if len(self._levels()) else (4.2, 4.2)

    def _draw(self, *axes: Any) -> None:
        from skcr.tensor.scores import metrics

        (ax,) = axes
        name = "" if self.name is None else f" {plain(self.name)}"
        predicted = np.asarray(self.predicted, float)
        if predicted.ndim == 2:
            codes = self.predicted.columns.get_indexer(self.observed)
            scores, (x, y) = metrics(codes, predicted), self._class_axes(ax, codes, predicted)
            title = "ROC AUC = {roc_auc:.2f}, accuracy = {accuracy:.2f}"
        else:
            x, y = np.asarray(self.observed, float), predicted
            scores, title = metrics(x, y), "R² = {r2:z.2f}, MAE = {mae:#.3g}, r = {r:z.2f}"
            low, high = min(x.min(), y.min()), max(x.max(), y.max())
            limits = np.array([low, high]) + 0.04 * (high - low or 1) * np.array([-1, 1])
            ax.plot(limits, limits, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
            ax.set(xlim=limits, ylim=limits, ylabel=f"Predicted{name}")
        ax.set(xlabel=f"Observed{name}", box_aspect=1)
        ax.set_title(
            title.format(**scores).replace("= -", "= \N{MINUS SIGN}").replace(".,", ","),
            fontsize="medium",
        )

        levels, dots = self._levels(), []
        style = {"s": 18 if len(x) < 400 else 9, "alpha": 0.7, "linewidth": 0}
        style["rasterized"] = len(x) > _MOST_VECTOR_POINTS
        for number, level in enumerate(levels):
            own, (marker, color) = np.asarray(self.groups) == level, divmod(number, len(COLORS))
            dots += [ax.scatter(x[own], y[own], c=COLORS[color], marker=_MARKERS[marker], **style)]
        if dots:
            legend(ax, dots, levels, labelspacing=0.2, handletextpad=0.1, markerscale=1.6)
        else:
            ax.scatter(x, y, color=BLUE, **style)

    def _class_axes(self, ax: Any, codes: np.ndarray, proba: np.ndarray) -> tuple[Any, Any]:
        classes = [plain(each, 20) for each in self.predicted.columns]
        binary = len(classes) == 2
        y = proba[:, 1] if binary else proba[np.arange(len(codes)), codes]
        for code in np.unique(codes):
            ax.hlines(np.median(y[codes == code]), code - 0.36, code + 0.36, "black", zorder=3)
        ax.axhline(1 / len(classes), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
        ax.set_xticks(range(len(classes)), classes, rotation=0 if len(classes) < 5 else 90)
        what = classes[1] if binary else "the observed class"
        ax.set(ylim=(-0.02, 1.02), ylabel=f"Predicted probability of {what}")
        return codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes)), y


class ScoreDisplay(Display):
    """Each model's held-out score with its interval, in a panel for each metric.

    Parameters
    ----------
    scores : DataFrame
        With the columns ``model``, ``metric``, ``value``, ``low`` and ``high``. The first model
        stands out.

    Examples
    --------
    >>> rows = [("skcr", "R²", 0.5, 0.4, 0.6), ("ridge", "R²", 0.3, 0.2, 0.4)]
    >>> scores = pd.DataFrame(rows, columns=["model", "metric", "value", "low", "high"])
    >>> ScoreDisplay(scores).plot().ax_.get_xlabel()
    'R²'
    """

    def __init__(self, scores: pd.DataFrame):
        self.scores = scores

    @classmethod
    def from_study(cls, study: Any, metrics: Any = None, *, ax: Any = None) -> Self:
        """Plot the result of ``run_study``, by default for its first two metrics."""
        from skcr.tensor.study import METRIC_NAMES

        known = study.scores["metric"].unique().tolist()
        metrics = known[:2] if metrics is None else np.atleast_1d(metrics).tolist()
        for metric in metrics:
            check_choice("Each metric", metric, known)
        scores = study.scores[study.scores["metric"].isin(metrics)]
        return cls(scores.assign(metric=scores["metric"].map(METRIC_NAMES))).plot(ax)

    @classmethod
    def from_comparison(cls, comparison: Any, *, ax: Any = None) -> Self:
        """Plot the result of ``compare_rankers``."""
        scores = comparison.summary.rename(columns={"ranker": "model"})
        return cls(scores.assign(metric=scores["metric"].map(metric_name))).plot(ax)

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        columns, models = self.scores["metric"].nunique(), self.scores["model"].nunique()
        return 1, columns, (1.2 + 2.6 * columns, 0.9 + 0.3 * models)

    def _draw(self, *axes: Any) -> None:
        models = pd.Index(self.scores["model"].unique())
        for ax, (metric, rows) in zip(axes, self.scores.groupby("metric", sort=False), strict=True):
            places = models.get_indexer(rows["model"])
            colors = np.where(places == 0, BLUE, GREY)
            ax.hlines(places, rows["low"], rows["high"], colors)
            ax.scatter(rows["value"], places, c=colors, s=28, zorder=3)
            name_rows(ax, models if ax is axes[0] else [""] * len(models))
            ax.set(xlabel=plain(metric), axisbelow=True)
            ax.locator_params("x", nbins=5)
            ax.grid(color=PALE, linewidth=0.5)
