"""Simpler rankers to compare with, on the same interface and solver."""

from typing import Any

from skcr._checks import check_choice, check_number
from skcr.ranking.base import BaseRanker
from skcr.ranking.crstar import MAX_STRENGTH
from skcr.ranking.models import Degree, Propagation
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.propagation import PropagatingRanker

_VIEWS = {"center": "stars", "tissue": "tissue", "union": "union"}


def _view(graph: str) -> str:
    check_choice("graph", graph, _VIEWS)
    return _VIEWS[graph]


class DegreeRanker(BaseRanker):
    """Rank genes by weighted degree, whatever the seeds: what study bias alone achieves.

    Parameters
    ----------
    network : NetworkOfNetworks
    graph : {"center", "tissue", "union"}, default="center"
        Each disease's center network, the union of its own networks, or the union of all. In a
        union, each network is scaled to a largest weight of 1 and an edge takes its largest.
    candidates : "all", "novel" or list of genes, default="all"

    Examples
    --------
    >>> from skcr import NetworkOfNetworks
    >>> from skcr.ranking import DegreeRanker
    >>> network = NetworkOfNetworks(None, {"ppi": [("A", "B"), ("B", "C")]}, {"ataxia": ["ppi"]})
    >>> DegreeRanker(network).fit([("ataxia", "A")]).predict([("ataxia", "B"), ("ataxia", "C")])
    array([2., 1.])
    """

    def __init__(
        self, network: NetworkOfNetworks, *, graph: str = "center", candidates: Any = "all"
    ) -> None:
        self.network = network
        self.graph = graph
        self.candidates = candidates

    def _make_model(self) -> Degree:
        return Degree(network=self.network, view=_view(self.graph))


class PropagationRanker(PropagatingRanker):
    """Spread each disease's own known genes over one graph: ``r = c G r + (1 - c) e``.

    Parameters
    ----------
    network : NetworkOfNetworks
    graph : {"center", "tissue", "union"}, default="center"
        As for `DegreeRanker`.
    c, candidates, tol, max_iter, n_jobs
        As for `CRstarRanker`.

    Examples
    --------
    >>> from skcr import NetworkOfNetworks
    >>> from skcr.ranking import PropagationRanker
    >>> network = NetworkOfNetworks(None, {"ppi": [("A", "B")]}, {"ataxia": ["ppi"]})
    >>> PropagationRanker(network, c=0.5).fit([("ataxia", "A")]).predict([("ataxia", "B")]).round(3)
    array([0.333])
    """

    def __init__(
        self,
        network: NetworkOfNetworks,
        *,
        c: float = 0.85,
        graph: str = "center",
        candidates: Any = "all",
        tol: float | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.c = c
        self.graph = graph
        self.candidates = candidates
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _make_model(self) -> Propagation:
        return Propagation(view=_view(self.graph), **self._solver_settings())


class PrinceRanker(PropagatingRanker):
    """Spread a disease's own known genes and those of similar diseases over one graph.

    This follows the idea of PRINCE (Vanunu et al., 2010). Here a borrowed seed's weight is linear
    in the similarity, and adds up over diseases.

    Parameters
    ----------
    network : NetworkOfNetworks
    similar_weight : float, default=0.5
        The weight of a seed from the most similar pair of diseases, where an own seed has 1.
    graph : {"center", "tissue", "union"}, default="center"
        As for `DegreeRanker`.
    c, candidates, tol, max_iter, n_jobs
        As for `CRstarRanker`.

    Examples
    --------
    >>> from skcr import NetworkOfNetworks
    >>> from skcr.ranking import PrinceRanker
    >>> network = NetworkOfNetworks(
    ...     [("ataxia", "tremor")], {"ppi": [("A", "B")]}, {"ataxia": ["ppi"], "tremor": ["ppi"]}
    ... )
    >>> PrinceRanker(network, c=0.5).fit([("ataxia", "A")]).predict([("tremor", "B")]).round(3)
    array([0.333])
    """

    def __init__(
        self,
        network: NetworkOfNetworks,
        *,
        c: float = 0.85,
        similar_weight: float = 0.5,
        graph: str = "center",
        candidates: Any = "all",
        tol: float | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.c = c
        self.similar_weight = similar_weight
        self.graph = graph
        self.candidates = candidates
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _make_model(self) -> Propagation:
        check_number("similar_weight", self.similar_weight, 0, MAX_STRENGTH, ends="[]")
        return Propagation(
            view=_view(self.graph), borrowed=self.similar_weight, **self._solver_settings()
        )
