"""The subnetwork through which known genes support a candidate."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra

from skcr._checks import check_number
from skcr._labels import as_labels
from skcr.plotting.base import COLORS, GREY, PALE, Display, legend, name_rows, plain, say

_OWN = "#333333"
_STEP_COST = 0.1  # keeps a lone edge, whose normalised weight is 1, from costing nothing


def _strongest_routes(graph: Any, sources: Sequence[str], target: str) -> list[tuple[str, ...]]:
    """Each source's path to the target with the largest product of normalised weights, or ()."""
    if target not in graph.nodes:
        return [()] * len(sources)
    costs = graph.matrix.astype(float)
    half = 0.5 * np.log(np.maximum(costs.sum(axis=1), np.finfo(float).tiny))
    ends = np.repeat(half, np.diff(costs.indptr)) + half[costs.indices]
    costs.data = _STEP_COST + ends - np.log(costs.data)
    end = graph.nodes.get_loc(target)
    towards = dijkstra(costs, indices=end, return_predecessors=True)[1]
    routes = []
    for node in graph.nodes.get_indexer(sources):
        route = [node]
        while route[-1] >= 0 and route[-1] != end:
            route.append(towards[route[-1]])
        routes.append(tuple(graph.nodes[route]) if route[-1] == end else ())
    return routes


class SupportDisplay(Display):
    """The known genes that give a candidate its score, each with its strongest route to it.

    A seed's share is exact, and flows over all routes. The one drawn has the largest product of
    normalised weights in the network where the seed contributes most.

    Parameters
    ----------
    seeds : DataFrame
        A row per seed: ``disease``, ``gene``, ``share`` of the score, ``network`` and ``route``.
    disease, gene : str
        The candidate.

    Examples
    --------
    >>> from skcr import CRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(8, 150, random_state=0)
    >>> ranker, disease = CRstarRanker(data.network).fit(data.pairs), data.network.diseases[0]
    >>> gene = ranker.rank(disease)["gene"].iloc[0]
    >>> display = SupportDisplay.from_estimator(ranker, disease, gene)
    >>> display.seeds["route"].iloc[0][-1] == gene
    True
    """

    def __init__(self, seeds: pd.DataFrame, disease: str, gene: str):
        self.seeds, self.disease, self.gene = seeds, disease, gene

    @classmethod
    def from_estimator(
        cls, ranker: Any, disease: Any, gene: Any, *, top: int = 8, ax: Any = None
    ) -> Self:
        """Plot the ``top`` seeds of a fitted ranker's ``explain(disease, gene)``."""
        check_number("top", top, 1, integer=True)
        ranker = getattr(ranker, "best_estimator_", ranker)
        disease, gene = as_labels([disease, gene], "disease and gene")
        parts = ranker.explain(disease, gene).query("contribution > 0")
        shares = parts.groupby(["disease", "gene"])["contribution"].transform("sum")
        seeds = parts.assign(share=shares / parts["contribution"].sum())
        seeds = seeds.drop_duplicates(["disease", "gene"]).nlargest(top, "share")
        routes: dict[int, tuple[str, ...]] = {}
        networks = ranker.network.networks
        for name, rows in seeds.groupby("network"):
            if name in networks:  # a baseline may propagate over a union of them
                found = _strongest_routes(networks[name], rows["gene"].tolist(), gene)
                routes |= dict(zip(rows.index, found, strict=True))
        seeds = seeds.assign(route=[routes.get(row, ()) for row in seeds.index])
        columns = ["disease", "gene", "share", "network", "route"]
        return cls(seeds[columns].reset_index(drop=True), disease, gene).plot(ax)

    def _layout(self) -> tuple[int, int, tuple[float, float]]:
        return 1, 1, (7.0, 2.1 + 0.33 * len(self.seeds))

    def _draw(self, *axes: Any) -> None:
        from matplotlib.lines import Line2D
        from matplotlib.patches import Patch

        (ax,) = axes
        ax.set_title(f"Support for {plain(self.gene)} in {plain(self.disease)}", fontsize="medium")
        if self.seeds.empty:
            return say(ax, "No known gene reaches this gene")
        # Routes in one network form a tree. A gene sits in the column of its distance from the
        # candidate and on the row of its first seed, so that no line passes behind another gene.
        gap = 1 / max(2, self.seeds["route"].map(len).max() - 1)
        end = 1.0, (len(self.seeds) - 1) / 2
        places: dict[tuple[str, str], tuple[float, float]] = {}
        styles: dict[str, dict[str, Any]] = {}
        for row, seed in enumerate(self.seeds.itertuples()):
            points = [(0.0, float(row))]
            for distance, gene in reversed(list(enumerate(seed.route[-2:0:-1], 1))):
                points.append(places.setdefault((seed.network, gene), (1 - distance * gap, row)))
            style = self._style(seed, styles)
            width = 1 + seed.share * (1.5 if "linestyle" in style else 4)
            for start, stop in pairwise([*points, end]):
                ax.plot(*_link(start, stop, gap), linewidth=width, zorder=2 - seed.share, **style)
            own = seed.disease == self.disease
            _node(ax, points[0], seed.gene, _OWN if own else PALE)
        for (_, gene), place in places.items():
            _node(ax, place, gene, "white")
        _node(ax, end, self.gene, "#F0E442")

        shares = [f"{share:.0%}" if share >= 0.01 else "<1%" for share in self.seeds["share"]]
        name_rows(ax, self.seeds["disease"] + [f" ({share})" for share in shares])
        ax.set(xlim=(-0.13, 1.13), xticks=[], ylabel="Known for (share of the score)")
        ax.spines["bottom"].set_visible(False)
        handles: list[Any] = [Line2D([], [], linewidth=2, **style) for style in styles.values()]
        handles += [Patch(facecolor=fill, edgecolor=GREY) for fill in (_OWN, PALE)]
        names = [*styles, "known for this disease", "known for another"]
        legend(ax, handles, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)

    def _style(self, seed: Any, styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """Look up a seed's line in the legend's styles, or add it."""
        if seed.gene == self.gene:
            return styles.setdefault("the same gene", {"color": GREY, "linestyle": ":"})
        if not seed.route:
            return styles.setdefault("by way of other networks", {"color": GREY, "linestyle": "--"})
        return styles.setdefault(seed.network, {"color": COLORS[len(styles) % len(COLORS)]})


def _link(start: Sequence[float], stop: Sequence[float], gap: float) -> tuple[Any, Any]:
    """A line that keeps to its row, and bends only between the last two columns."""
    x = np.linspace(start[0], stop[0], 200)
    along = np.clip((x - stop[0]) / (0.8 * gap) + 1.1, 0, 1)
    return x, start[1] + (stop[1] - start[1]) * along**2 * (3 - 2 * along)


def _node(ax: Any, place: tuple[float, float], gene: str, fill: str) -> None:
    ink = "white" if fill == _OWN else "black"
    box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.6}
    text = {"ha": "center", "va": "center", "fontsize": "small", "color": ink}
    ax.text(*place, plain(gene, 16), bbox=box, **text)
