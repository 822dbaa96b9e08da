"""WCRstar: CRstar with a learned weight for each of a disease's auxiliary networks."""

from typing import Any

import numpy as np
import pandas as pd

from skcr._checks import check_number
from skcr.ranking.crstar import star_settings
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.propagation import PropagatingRanker
from skcr.ranking.weighting import LearnedWeights


class WCRstarRanker(PropagatingRanker):
    """CRstar that weights each auxiliary network by how well it agrees with the center.

    In the objective of `CRstarRanker`, ``alpha`` becomes a weight ``a_ip`` for each disease and
    network, and ``gamma |a_i|^2`` is added. A disease's weights are not negative and sum to 1.

    Agreement is not usefulness: the objective also favours networks whose scores are merely small.
    To weight networks by held-out performance, use ``CRstarRankerCV(tune_networks=True)``.

    Parameters
    ----------
    network : NetworkOfNetworks
    gamma : float, default=0.005
        Larger values keep the weights more equal.
    beta, c, auxiliary_genes, candidates, tol, max_iter, n_jobs
        As for `CRstarRanker`. With the default ``tol`` the weights stop within about 0.002. The
        objective has local minima: below 1e-6, the search follows the paper's plain alternation.

    Attributes
    ----------
    weights_ : DataFrame
        ``disease``, ``network`` and ``weight``, for every auxiliary network of every disease.
    unmatched_pairs_ : DataFrame
    n_iter_ : int

    Examples
    --------
    >>> from skcr import WCRstarRanker
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(random_state=0)
    >>> weights = WCRstarRanker(data.network).fit(data.pairs).weights_
    >>> weights.groupby("disease").weight.sum().round(6).unique()
    array([1.])
    """

    def __init__(
        self,
        network: NetworkOfNetworks,
        *,
        gamma: float = 0.005,
        beta: float = 0.5,
        c: float = 0.85,
        auxiliary_genes: bool = False,
        candidates: Any = "all",
        tol: float | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.gamma = gamma
        self.beta = beta
        self.c = c
        self.auxiliary_genes = auxiliary_genes
        self.candidates = candidates
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _make_model(self) -> LearnedWeights:
        check_number("gamma", self.gamma, 1e-12)
        # The weights depend on all diseases' scores, so no fold can skip the full solve.
        return LearnedWeights(gamma=self.gamma, weights=1.0, reduce=False, **star_settings(self))

    def _fit(self, model: Any, named: Any) -> "WCRstarRanker":
        super()._fit(model, named)
        network = model.network
        disease, slot = np.nonzero(network._members[:, 1:] >= 0)
        self.weights_ = pd.DataFrame(
            {
                "disease": network._diseases.to_numpy()[disease],
                "network": network._names.to_numpy()[network._members[disease, slot + 1]],
                "weight": self._scores().weights[disease, slot],
            }
        )
        return self
