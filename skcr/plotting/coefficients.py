"""Figures of a tensor model's effects: as a matrix, and as pathways."""

import math
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from skcr._checks import check_choice, check_number
from skcr.plotting.base import BLUE, GREY, RED, Display, name_rows, plain, say
from skcr.tensor.tables import modes_of, part_of, pathway_table

_MOST_SLICES = 6
_MOST_TICKS = 100


def _extreme(tensor: np.ndarray, kept: tuple[int, ...]) -> np.ndarray:
    """The value farthest from zero along all other modes."""
    others = tuple(mode for mode in range(tensor.ndim) if mode not in kept)
    high, low = tensor.max(axis=others), tensor.min(axis=others)
    return np.where(high >= -low, high, low)


def _mode_title(name: str) -> str:
    return "Region" if name in ("region_a", "region_b") else plain(name.replace("mode_", "Mode "))


class CoefficientDisplay(Display):
    """A model's effects as a matrix, with a panel for each modality.

    An edge of a symmetric matrix shows its whole effect on both sides. With more than six slices,
    as in a volume, the panels show the largest effect along the hidden modes.

    Parameters
    ----------
    panels : dict of DataFrame
        The matrices, by title.
    unit : str
        The colour bar's label.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 3, 2))
    >>> model = BoostedTensorRegressor(random_state=0).fit(X, X[:, 0, 2, 1])
    >>> list(CoefficientDisplay.from_estimator(model, [None, None, ["DTI", "fMRI"]]).panels)
    ['DTI', 'fMRI']
    """

    def __init__(self, panels: dict[str, pd.DataFrame], unit: str = "Effect"):
        self.panels, self.unit = panels, unit

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        labels: Any = None,
        *,
        part: str = "total",
        scaled: bool = True,
        top: int | None = None,
        target: Any = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted tensor estimator.

        ``labels`` are as for ``edge_table``. ``part`` is "total", "sparse" or "background".
        ``scaled`` shows ``scaled_effect`` rather than ``effect``. ``top`` keeps only that many of
        the strongest members of each mode. ``target`` is the class, if there are more than two.
        """
        check_choice("part", part, ["total", "sparse", "background"])
        fitted = part_of(model, target)
        modes = modes_of(fitted, labels)
        effect = fitted.fold_edges(fitted[f"{'coef' if part == 'total' else part}_tensor_"])
        if (pair := fitted.model.symmetric_modes_) is not None:
            effect = np.where(effect != 0, effect, effect.swapaxes(*pair))
        effect = effect * fitted.model.scale_ if scaled else effect
        members = [
            pd.Index(each, name=name) for name, each in zip(modes.names, modes.labels, strict=True)
        ]
        if top is not None:
            check_number("top", top, 1, integer=True)
            peaks = [np.abs(_extreme(effect, (mode,))) for mode in range(effect.ndim)]
            kept = [np.sort(np.argsort(-peak, kind="stable")[:top]) for peak in peaks]
            effect = effect[np.ix_(*kept)]
            members = [each[chosen] for each, chosen in zip(members, kept, strict=True)]
        per_sd = scaled and fitted.model.scaling == "entry"
        unit = "Effect per SD" if per_sd else "Scaled effect" if scaled else "Effect"
        return cls(_panels(effect, members, modes.regions or (0, 1)), unit).plot(ax)

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        first = next(iter(self.panels.values()))
        side, margin = 2.4 if len(self.panels) > 1 else 3.4, 0.7
        if len(first) > 1:  # an entry that is smaller than a pixel may not be drawn at all
            side = max(side, min(max(first.shape) / 70, 20))
        if _each_is_named(first.columns):
            points = _tick_size(first.columns)
            side = max(side, 1.15 * points / 72 * len(first.columns))
            margin = 0.2 + 0.6 * points / 72 * min(28, max(map(len, first.columns)))
        columns = min(len(self.panels), 2 if len(self.panels) == 4 or side > 3.5 else 3)
        rows = math.ceil(len(self.panels) / columns)
        width = (side + 0.2) * columns + margin * (1 if self._rows_repeat() else columns) + 1
        return rows, columns, (width, ((side if len(first) > 1 else 1) + margin + 0.4) * rows)

    def _rows_repeat(self) -> bool:
        first, *others = self.panels.values()
        return all(
            panel.index.identical(first.index) and panel.shape == first.shape for panel in others
        )

    def _draw(self, *axes: Any) -> None:
        limit = max(np.abs(panel.to_numpy()).max() for panel in self.panels.values())
        style = {"cmap": _diverging(), "vmin": -(limit or 1), "vmax": limit or 1}
        self.images_ = []
        for ax, (title, panel) in zip(axes, self.panels.items(), strict=False):
            aspect = "equal" if max(panel.shape) <= 2 * min(panel.shape) else "auto"
            self.images_.append(ax.imshow(panel, aspect=aspect, interpolation="none", **style))
            ax.set_title(plain(title) if limit else "No entry is selected", fontsize="medium")
            ax.spines[:].set(visible=True, color=GREY, linewidth=0.6)
            _name_ticks(ax.yaxis, panel.index, 0)
            _name_ticks(ax.xaxis, panel.columns, 90)
            place = ax.get_subplotspec()
            if self._rows_repeat() and ax is not axes[0] and place and not place.is_first_col():
                ax.set(yticks=[], ylabel="")
        for ax in axes[len(self.panels) :]:
            ax.set_axis_off()
        bar = self.figure_.colorbar(self.images_[0], ax=axes, label=self.unit, shrink=0.6, pad=0.03)
        bar.ax.tick_params(labelsize="small")
        bar.outline.set_linewidth(0.6)


def _diverging() -> Any:
    from matplotlib.colors import LinearSegmentedColormap

    # An odd number of levels makes zero exactly white.
    return LinearSegmentedColormap.from_list("", ["#003A5D", BLUE, "white", RED, "#6E2600"], 255)


def _panels(
    effect: np.ndarray, members: list[pd.Index], plane: tuple[int, ...]
) -> dict[str, pd.DataFrame]:
    if effect.ndim == 1:
        return {"": pd.DataFrame([effect], [""], members[0])}
    others = [members[mode] for mode in range(effect.ndim) if mode not in plane]
    if math.prod(map(len, others)) > _MOST_SLICES:
        planes = list(combinations(range(effect.ndim), 2))[:_MOST_SLICES]
        return {
            f"Peak by modes {a + 1} and {b + 1}": pd.DataFrame(
                _extreme(effect, (a, b)), members[a], members[b]
            )
            for a, b in planes
        }
    slices, panels = np.moveaxis(effect, plane, (-2, -1)), {}
    for position in np.ndindex(slices.shape[:-2]):
        names = [
            each[i] if isinstance(each[i], str) else f"{_mode_title(each.name)}: {each[i]}"
            for each, i in zip(others, position, strict=True)
        ]
        panels[", ".join(names)] = pd.DataFrame(slices[position], *(members[m] for m in plane))
    return panels


def _each_is_named(members: pd.Index) -> bool:
    return len(members) <= _MOST_TICKS and not pd.api.types.is_integer_dtype(members)


def _tick_size(members: pd.Index) -> float:
    return 8 if len(members) <= 16 else 7 if len(members) <= 30 else 5.5


def _name_ticks(axis: Any, members: pd.Index, rotation: int) -> None:
    if _each_is_named(members):
        axis.set_ticks(range(len(members)), [plain(each, 28) for each in members])
        axis.set_tick_params(length=0, labelsize=_tick_size(members), labelrotation=rotation)
        return
    step = next(
        step for step in (1, 2, 5, 10, 20, 50, len(members) // 8) if len(members) <= 10 * step
    )
    axis.set_ticks(range(0, len(members), step), [plain(each, 28) for each in members[::step]])
    axis.set_tick_params(labelrotation=rotation * isinstance(members[0], str))
    axis.set_label_text(_mode_title(members.name))


class PathwayDisplay(Display):
    """The members of a model's heaviest pathways, with a row of panels for each pathway.

    Parameters
    ----------
    pathways : DataFrame
        Rows of ``pathway_table``.
    top : int, default=10
        The most members to show in a panel.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 3))
    >>> model = BoostedTensorRegressor(penalty=0.1, max_rank=1).fit(X, X[:, 0, 2])
    >>> PathwayDisplay.from_estimator(model, ["V1", "M1", "PCC"]).pathways["label"].tolist()
    ['V1', 'PCC']
    """

    def __init__(self, pathways: pd.DataFrame, top: int = 10):
        self.pathways, self.top = pathways, top

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        labels: Any = None,
        *,
        n_pathways: int = 3,
        top: int = 10,
        target: Any = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted tensor estimator. ``target`` is the class, if there are more than two.

        A model that averages its folds shows only the heaviest fold's version of each stage.
        """
        check_number("n_pathways", n_pathways, 1, integer=True)
        check_number("top", top, 1, integer=True)
        part_of(model, target)
        table = pathway_table(model, labels)
        table = table[table["class"] == target] if "class" in table else table
        shown = table.drop_duplicates("stage")["pathway"].head(n_pathways)
        return cls(table[table["pathway"].isin(shown)], top).plot(ax)

    def _row_heights(self) -> list[int]:
        sizes = self.pathways.groupby(["pathway", "mode"]).size().groupby("pathway").max()
        return sizes.clip(upper=self.top).tolist() or [1]

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        if self.pathways.empty:
            return 1, 1, (5.0, 1.0)
        rows, columns = self.pathways["pathway"].nunique(), self.pathways["mode"].nunique()
        return (
            rows,
            columns,
            (0.6 + 2.9 * columns, 0.4 + 0.7 * rows + 0.17 * sum(self._row_heights())),
        )

    def _draw(self, *axes: Any) -> None:
        if self.pathways.empty:
            return say(axes[0], "The model has no pathway")
        loadings, modes = self.pathways["loading"], self.pathways["mode"].unique()
        heights = dict(zip(self.pathways["pathway"].unique(), self._row_heights(), strict=True))
        panels = self.pathways.groupby(["pathway", "mode"], sort=False)
        for ax, ((number, mode), members) in zip(axes, panels, strict=True):
            shown = members.head(self.top)
            ax.barh(range(len(shown)), shown["loading"], height=0.7, color=BLUE)
            ax.axvline(0, color=GREY, linewidth=0.6)
            name_rows(ax, shown["label"], heights[number])
            span = loadings[self.pathways["mode"] == mode]
            ax.set_xlim(1.05 * min(0, span.min()), 1.05 * span.max())
            if mode == modes[0]:
                title = f"Pathway {number}, weight {members['weight'].iloc[0]:+.3g}"
                ax.set_title(title.replace(" -", " \N{MINUS SIGN}"), loc="left", fontsize="medium")
            if len(members) > len(shown):
                corner = {"ha": "right", "color": GREY, "fontsize": "x-small"}
                ax.text(
                    1,
                    0.03,
                    f"and {len(members) - len(shown)} more",
                    transform=ax.transAxes,
                    **corner,
                )
            if ax in axes[-len(modes) :]:
                ax.set_xlabel(f"Loading ({plain(mode).replace('_', ' ')})")
