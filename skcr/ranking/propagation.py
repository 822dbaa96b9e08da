"""What rankers that spread seeds have in common: scores can be explained and tested."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from skcr._checks import check_number
from skcr._parallel import thread_count
from skcr.ranking.base import BaseRanker
from skcr.ranking.models import Propagation, Solved
from skcr.ranking.nulls import null_statistics
from skcr.ranking.system import Seeds


class PropagatingRanker(BaseRanker):
    c: float
    tol: float | None
    max_iter: int
    n_jobs: int | None
    _model: Propagation
    _scores: Callable[[], Solved]

    def _solver_settings(self) -> dict[str, Any]:
        check_number("c", self.c, 0, 1)
        if self.tol is not None:
            check_number("tol", self.tol, 1e-15, 1)
        check_number("max_iter", self.max_iter, 1, integer=True)
        thread_count(self.n_jobs)
        settings = {name: getattr(self, name) for name in ("network", "c", "max_iter", "n_jobs")}
        return settings | {"given_tol": self.tol}

    def explain(self, disease: Any, gene: Any) -> pd.DataFrame:
        """Split a gene's score over the seeds that it comes from.

        Scores are linear in the seeds, so the split is exact, and it takes one solve. For
        `WCRstarRanker` it holds with the learned weights fixed.

        Returns
        -------
        DataFrame
            A row for each seed (``disease``, ``gene``) and each ``network`` that it enters, with
            its ``contribution``, largest first. The contributions sum to the score.
        """
        row, column = self._find("disease", disease), self._find("gene", gene)
        model, network, solved = self._model, self._model.network, self._scores()
        system = model.system(solved.weights)
        seeds, source = model.seeds(system, self._known)
        entry, slot = np.nonzero(seeds.values)

        # The system is symmetric: what a seed gives to the gene is what the gene would give to it.
        target = np.array([row]), np.array([column])
        unit = system.holds(*target) * (np.arange(system.stars.shape[1]) == 0)
        score_tol = np.where(np.arange(len(system.group)) == row, model.tol, np.inf)
        reach = model.solve(system, Seeds(*target, 1.0 * unit), all_slots=True, score_tol=score_tol)
        parts = seeds.values[entry, slot] * np.abs(
            reach.at(system.topology, seeds.column[entry], seeds.gene[entry], slot)
        )
        if parts.any():  # the two solves agree to tol; this removes the rest
            parts *= solved.at(*target) / parts.sum()
        order = np.argsort(-parts, kind="stable")[: np.count_nonzero(parts)]
        entry, slot = entry[order], slot[order]
        names = network._names.to_numpy()[network._members[seeds.column[entry], slot]]
        return pd.DataFrame(
            {
                "disease": network._diseases.to_numpy()[source[entry]],
                "gene": network._genes.to_numpy()[seeds.gene[entry]],
                "network": model.view if model.view in ("tissue", "union") else names,
                "contribution": parts[order],
            }
        )

    def significance(
        self,
        disease: Any,
        n_draws: int = 1000,
        candidates: Any = None,
        random_state: Any = None,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Compare a disease's scores with those from random seeds of like degree.

        Hubs score highly whatever the seeds are. Each draw replaces every known gene, of every
        disease, by one that lies in the same networks with about the same degrees.

        Parameters
        ----------
        disease : str
        n_draws : int, default=1000
            The smallest possible p-value is ``1 / (n_draws + 1)``.
        candidates : "all", "novel" or list of genes, optional
            By default, the ranker's own. The false discovery rate is over these.
        random_state : int, RandomState or None
        progress : bool, default=True
            Show a bar once the run has lasted two seconds.

        Returns
        -------
        DataFrame
            ``gene``, ``score`` and ``rank`` as from `rank`; ``null_mean``, ``null_sd`` and ``z``;
            the empirical ``p_value``; and ``fdr``, by Benjamini and Hochberg.
        """
        from scipy.stats import false_discovery_control

        check_number("n_draws", n_draws, 2, 1_000_000, ends="[]", integer=True)
        row = self._find("disease", disease)
        genes, columns = self._shortlist(row, candidates)
        seed = check_random_state(random_state).randint(2**31 - 1)
        weights = self._scores().weights
        null = null_statistics(self._model, weights, self._known, row, n_draws, seed, progress)
        columns |= {name: values[genes] for name, values in null._asdict().items()}
        return pd.DataFrame(columns | {"fdr": false_discovery_control(columns["p_value"])})
