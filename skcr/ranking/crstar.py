"""CRstar: known genes spread within tissues, across a tissue's networks, and between diseases."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skcr._checks import check_choice, check_number, examples
from skcr._labels import as_labels
from skcr.ranking.models import Propagation
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.propagation import PropagatingRanker

# Beyond this the other terms of the system vanish in float64.
MAX_STRENGTH = 1e6


class CRstarRanker(PropagatingRanker):
    """Rank disease genes on tissue-specific networks that are joined by disease similarity.

    Disease ``i`` has scores ``r_i`` on its center network and ``r_ip`` on each of its ``k``
    auxiliary networks. With ``e`` the seeds, ``G`` a normalised network and ``d_i`` the sum of a
    disease's similarities ``A_ij``, they minimise::

        sum over networks   c r'(I - G) r + (1 - c) |r - e|^2
        + alpha  sum_ip     |r_i / sqrt(k) - r_ip|^2
        + beta   sum_ij     A_ij |r_i / sqrt(d_i) - r_j / sqrt(d_j)|^2

    A disease's ranking is ``r_i``. The model is from Ni et al., BMC Bioinformatics 17:453 (2016).

    Parameters
    ----------
    network : NetworkOfNetworks
    alpha : float, default=0.3
        The pull of the auxiliary networks. 0 gives the model CR.
    beta : float, default=0.5
        The pull of similar diseases.
    c : float in [0, 1), default=0.85
        How far seeds spread within a network.
    network_weights : dict of str to float, optional
        A factor on ``alpha`` for named auxiliary networks. Others have 1.
    auxiliary_genes : bool, default=False
        Also rank the genes that only a disease's auxiliary networks hold, by adding them to its
        center as isolated nodes. Otherwise they score 0.
    candidates : "all", "novel" or list of genes, default="all"
        The genes to rank. ``"novel"`` leaves out the known genes of every disease.
    solver : {"auto", "full"}, default="auto"
        With ``"auto"``, held-out ranks come from a reduced system where that is much faster. It
        grows until its estimated error is within 1 place or 0.5% of the rank. All else always comes
        from the full system.
    tol : float, optional
        The relative residual to stop at. By default it is 1e-4 for scores, 1e-5 for held-out ranks
        past 100 and with ``solver="full"``, and 1e-6 on a small network, where that costs little.
        It is tightened in step with large ``alpha`` or ``beta``, or ``c`` near 1, which magnify
        errors. Below 1e-6, all solves are full and in float64.
    max_iter : int, default=1000
    n_jobs : int, optional
        Threads. Results do not depend on it.

    Attributes
    ----------
    unmatched_pairs_ : DataFrame
        The ``disease``, ``gene`` and ``reason`` of each pair that the network cannot hold.
    n_iter_ : int

    Examples
    --------
    >>> from skcr import CRstarRanker, NetworkOfNetworks
    >>> network = NetworkOfNetworks(
    ...     [("ataxia", "dystonia")],
    ...     {"ppi": [("A", "B"), ("B", "C"), ("C", "D")]},
    ...     {"ataxia": ["ppi"], "dystonia": ["ppi"]},
    ... )
    >>> ranker = CRstarRanker(network).fit([("ataxia", "A")])
    >>> ranker.rank("dystonia", top=2).round(3)
      gene  score  rank known_for
    0    A  ...     1    ataxia
    1    B  ...     2
    """

    def __init__(
        self,
        network: NetworkOfNetworks,
        *,
        alpha: float = 0.3,
        beta: float = 0.5,
        c: float = 0.85,
        network_weights: Mapping[str, float] | None = None,
        auxiliary_genes: bool = False,
        candidates: Any = "all",
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.alpha = alpha
        self.beta = beta
        self.c = c
        self.network_weights = network_weights
        self.auxiliary_genes = auxiliary_genes
        self.candidates = candidates
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _make_model(self) -> Propagation:
        check_number("alpha", self.alpha, 0, MAX_STRENGTH, ends="[]")
        check_choice("solver", self.solver, ("auto", "full"))
        return Propagation(
            weights=self.alpha * self._factors(),
            reduce=self.solver == "auto",
            **star_settings(self),
        )

    def _factors(self) -> Any:
        if self.network_weights is None:
            return 1.0
        if not isinstance(self.network_weights, Mapping):
            raise ValueError("network_weights must be a dict from network names to numbers.")
        names, members = self.network._names, self.network._members[:, 1:]
        auxiliary = names[np.unique(members[members >= 0])]
        factors = np.ones(len(names) + 1)
        labels = as_labels(self.network_weights, "The keys of network_weights")
        for name, factor in zip(labels, self.network_weights.values(), strict=True):
            if name not in auxiliary:
                raise ValueError(
                    f"network_weights names {name!r}, which is not an auxiliary network. Those "
                    f"are {examples(auxiliary, 10)}."
                )
            check_number(f"network_weights[{name!r}]", factor, 0, MAX_STRENGTH, ends="[]")
            factors[names.get_loc(name)] = factor
        return factors[members]


def star_settings(ranker: Any) -> dict[str, Any]:
    """Check the parameters that CRstar and WCRstar share."""
    check_number("beta", ranker.beta, 0, MAX_STRENGTH, ends="[]")
    check_choice("auxiliary_genes", ranker.auxiliary_genes, (False, True))
    view = "widened" if ranker.auxiliary_genes else "stars"
    return {"view": view, "beta": ranker.beta, **ranker._solver_settings()}
