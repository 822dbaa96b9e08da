"""CRstar with its parameters chosen by held-out performance."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from skcr._checks import check_choice
from skcr._parallel import with_progress
from skcr.metrics import metric_depth, rank_metric
from skcr.ranking.base import rank_columns
from skcr.ranking.crstar import CRstarRanker
from skcr.ranking.evaluation import Batched, make_splits, place_splits
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.pairs import listed_genes, unmatched
from skcr.ranking.propagation import PropagatingRanker

_NETWORK_FACTORS = (0.0, 0.25, 4.0)


class CRstarRankerCV(PropagatingRanker):
    """CRstar that tunes ``alpha``, ``beta`` and ``c`` on held-out genes, then fits all pairs.

    Its own ``best_score_`` is optimistic. For an honest figure, pass it to `held_out_ranks` or
    ``cross_val_score``, which tune it again inside each training fold.

    Parameters
    ----------
    network : NetworkOfNetworks
    alphas, betas, cs : sequence of float
        The values to try, in every combination.
    tune_networks : bool, default=False
        Then also try a factor of 0, 1/4 and 4 on each auxiliary network's ``alpha``, and keep it
        where that network's diseases gain more than a standard error.
    cv : splitter, int or list of (train, test) rows, default=5
        A number means `GeneKFold`.
    scoring : str, default="auc50"
        See `skcr.metrics.rank_metric`.
    auxiliary_genes, candidates, solver, tol, max_iter, n_jobs
        As for `CRstarRanker`.
    progress : bool, default=True
        Show a bar once the search has lasted two seconds.

    Attributes
    ----------
    best_params_ : dict
        Parameters for `CRstarRanker`: ``alpha``, ``beta``, ``c``, and any ``network_weights``.
    alpha_, beta_, c_ : float
    best_score_ : float
        The best mean score of the grid.
    cv_results_ : dict
        As for ``GridSearchCV``: ``params``, ``param_<name>``, ``split<k>_test_score``,
        ``mean_test_score``, ``std_test_score`` and ``rank_test_score``.
    unmatched_pairs_ : DataFrame
    n_iter_ : int

    Examples
    --------
    >>> from skcr import CRstarRankerCV
    >>> from skcr.datasets import make_disease_genes
    >>> data = make_disease_genes(random_state=0)
    >>> ranker = CRstarRankerCV(data.network, alphas=[0, 1], betas=[0.5], cs=[0.85]).fit(data.pairs)
    >>> ranker.best_params_
    {'alpha': 1, 'beta': 0.5, 'c': 0.85}
    """

    _tunes_itself = True

    def __init__(
        self,
        network: NetworkOfNetworks,
        *,
        alphas: Sequence[float] = (0.3, 1.0),
        betas: Sequence[float] = (0.1, 0.25, 0.5),
        cs: Sequence[float] = (0.85, 0.95),
        tune_networks: bool = False,
        cv: Any = 5,
        scoring: str = "auc50",
        auxiliary_genes: bool = False,
        candidates: Any = "all",
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.network = network
        self.alphas = alphas
        self.betas = betas
        self.cs = cs
        self.tune_networks = tune_networks
        self.cv = cv
        self.scoring = scoring
        self.auxiliary_genes = auxiliary_genes
        self.candidates = candidates
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.progress = progress

    def _model_for(self, params: dict[str, Any]) -> Any:
        shared = "auxiliary_genes", "solver", "tol", "max_iter", "n_jobs"
        settings = {name: getattr(self, name) for name in shared}
        return CRstarRanker(self.network, **params, **settings)._checked_model()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the parameters, then take all known pairs as seeds.

        The arguments are those of `CRstarRanker.fit`. Weights apply to seeds, not to the scoring.
        """
        check_choice("tune_networks", self.tune_networks, (False, True))
        if not isinstance(self.scoring, str):
            raise ValueError("scoring must be a metric's name, such as 'auc50', not a scorer.")
        depth = metric_depth([self.scoring])
        axes = {"alpha": self.alphas, "beta": self.betas, "c": self.cs}
        values = [np.array(axis, dtype=object, ndmin=1).tolist() for axis in axes.values()]
        grid = [dict(zip(axes, point, strict=True)) for point in product(*values)]
        if not grid:
            raise ValueError("alphas, betas and cs each need at least one value.")
        models = [self._model_for(params) for params in grid]

        named, is_known = self._read_known(X, y, sample_weight)
        pairs, choice = named.located(self.network), listed_genes(self.candidates, self.network)
        unmatched(named, pairs, models[0].stars(), warn=False)
        splits = make_splits(5 if self.cv is None else self.cv, named, is_known)
        tested = pairs.take(np.concatenate([split.test for split in splits]))
        sizes = np.array([len(split.test) for split in splits])

        def evaluate(model: Any) -> np.ndarray:
            folds = place_splits(Batched(model, pairs, choice, depth), splits, self.n_jobs, False)
            return rank_metric(rank_columns([p for fold in folds for p in fold]), self.scoring)

        by_pair = np.array(
            [*map(evaluate, with_progress(models, len(grid), "grid", self.progress))]
        )
        by_split = np.add.reduceat(by_pair, np.cumsum(sizes) - sizes, axis=1) / sizes
        means = by_split.mean(axis=1)
        self.cv_results_ = {
            "params": grid,
            **{f"param_{name}": np.array([params[name] for params in grid]) for name in axes},
            **{f"split{number}_test_score": scores for number, scores in enumerate(by_split.T)},
            "mean_test_score": means,
            "std_test_score": by_split.std(axis=1),
            "rank_test_score": 1 + np.searchsorted(np.sort(-means), -means),
        }
        best = int(means.argmax())
        self.best_score_, self.best_params_ = float(means[best]), dict(grid[best])
        self.alpha_, self.beta_, self.c_ = grid[best].values()
        if self.tune_networks:

            def gains(factors: dict[str, float]) -> np.ndarray:
                params = grid[best] | {"network_weights": factors}
                return evaluate(self._model_for(params)) - by_pair[best]

            self.best_params_["network_weights"] = self._choose_factors(gains, tested)
        return self._fit(self._model_for(self.best_params_), named)

    def _choose_factors(self, gains: Callable[..., np.ndarray], tested: Any) -> dict[str, float]:
        """Vary at once networks that share no disease, and credit each with its own diseases."""
        names, members = self.network._names, self.network._members[:, 1:]
        trials = list(product(_disjoint_sets(members), _NETWORK_FACTORS))
        factors = dict.fromkeys(names[np.unique(members[members >= 0])], 1.0)
        best = np.zeros(len(names))
        for numbers, factor in with_progress(trials, len(trials), "networks", self.progress):
            gain = gains(dict.fromkeys(names[numbers], factor))
            for number in numbers:
                own = (members[tested.disease] == number).any(axis=1) & (tested.disease >= 0)
                by_gene = pd.Series(gain[own]).groupby(tested.gene[own]).sum()
                if (margin := by_gene.mean() - by_gene.sem()) > best[number]:
                    best[number], factors[names[number]] = margin, factor
        return factors


def _disjoint_sets(members: np.ndarray) -> list[list[int]]:
    """Partition the auxiliary networks, greedily, into sets in which no two serve one disease."""
    sets: list[tuple[list[int], np.ndarray]] = []
    for number in np.unique(members[members >= 0]):
        users = (members == number).any(axis=1)
        free = next((entry for entry in sets if not entry[1][users].any()), None)
        if free is None:
            sets.append(free := ([], np.zeros(len(members), bool)))
        free[0].append(number)
        free[1][users] = True
    return [numbers for numbers, _ in sets]
