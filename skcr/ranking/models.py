"""How each kind of ranker turns known pairs into scores. Rankers add names and checks to these."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from skcr.ranking.folds import Pairs
from skcr.ranking.network import NetworkOfNetworks
from skcr.ranking.solver import Solution, Solver
from skcr.ranking.stars import Stars
from skcr.ranking.system import Seeds, System
from skcr.ranking.topology import Part

# Past these, the rounding of float32 would show in the scores.
TIGHT_TOL = 1e-6
_FLOAT32_CONDITION = 500
# Below this work per iteration, a full solve takes no longer than reducing the system.
_SMALL_SYSTEM = 4e7


class Scores(Protocol):
    """The scores of all diseases. A gene outside a disease's center network has 0."""

    @property
    def n_iter(self) -> int: ...

    def at(self, disease: np.ndarray, gene: np.ndarray) -> np.ndarray: ...

    def of(self, disease: int) -> np.ndarray: ...


@dataclass(frozen=True, kw_only=True)
class Model:
    network: NetworkOfNetworks
    view: str = "stars"

    @property
    def blur(self) -> float:
        """The relative difference below which two scores are a tie."""
        return 1e-12

    def stars(self, dtype: Any = np.float32) -> Stars:
        return self.network._stars(self.view, dtype)

    def scores(self, known: Pairs) -> Scores:
        raise NotImplementedError

    def reduces(self) -> bool:
        """Tell whether a fold may be placed without scoring all diseases."""
        return False

    def is_narrow(self) -> bool:
        """Tell whether few diseases share their networks."""
        return False

    def unreduced(self) -> "Model":
        """Return the model that places a fold by scoring all diseases."""
        return self


class Degrees(NamedTuple):
    stars: Stars
    n_iter: int = 0

    def at(self, disease: Any, gene: np.ndarray) -> np.ndarray:
        topology, center = self.stars.topology, self.stars.graphs[self.stars.group[disease], 0]
        row = topology.first_row[center] + topology.row_of[center, gene]
        return np.where(topology.holds(center, gene), self.stars.degree.take(row, mode="clip"), 0)

    def of(self, disease: int) -> np.ndarray:
        return self.at(disease, np.arange(self.stars.topology.n_genes))


class Degree(Model):
    def scores(self, known: Pairs) -> Scores:
        return Degrees(self.stars())


@dataclass(frozen=True)
class Solved:
    """A solved system. It pickles without its graphs, which the network can prepare again."""

    model: "Propagation"
    solution: Solution
    weights: Any

    @property
    def n_iter(self) -> int:
        return self.solution.n_iter

    def at(self, disease: np.ndarray, gene: np.ndarray) -> np.ndarray:
        topology = self.model.stars(self.solution.x.dtype.type).topology
        return np.abs(self.solution.at(topology, disease, gene), dtype=np.float64)

    def of(self, disease: int) -> np.ndarray:
        return self.solution.column(self.model.stars(self.solution.x.dtype.type).topology, disease)


@dataclass(frozen=True, kw_only=True)
class Propagation(Model):
    """CRstar, and the baselines that are special cases of it."""

    weights: Any = 0.0  # of the auxiliary networks: a number, or diseases by slots
    beta: float = 0.0
    c: float
    borrowed: float = 0.0  # the weight of similar diseases' genes as seeds
    reduce: bool = True
    given_tol: float | None
    max_iter: int
    n_jobs: int | None
    is_linear = True  # in the seeds, which lets folds share work

    @cached_property
    def is_small(self) -> bool:
        stars = self.stars()
        return stars.topology.cost(stars.graphs[stars.group]).sum() <= _SMALL_SYSTEM

    @property
    def tol(self) -> float:
        # A small network is often symmetric, and its ties need the last digits of float32.
        return self.given_tol or (TIGHT_TOL if self.is_small else self._usual_tol())

    def _usual_tol(self) -> float:
        # Scores are good to 0.1% at the first. To place a gene among close rivals takes the second.
        return 1e-4 if self.reduce else 1e-5

    def unreduced(self) -> "Propagation":
        return replace(self, reduce=False)

    @property
    def blur(self) -> float:
        return min(1e-5, 10 * self.tol + 1e-13)

    @cached_property
    def dtype(self) -> Any:
        condition = 2 * (1 + np.max(self.weights, initial=0) + 2 * self.beta) / (1 - self.c)
        return np.float64 if self.tol < TIGHT_TOL or condition > _FLOAT32_CONDITION else np.float32

    def is_narrow(self) -> bool:
        return self.system().is_narrow

    def system(self, weights: Any = None) -> System:
        stars, weights = self.stars(self.dtype), self.weights if weights is None else weights
        if not np.any(self.weights):
            stars, weights = stars.centers(), 0
        similarity = self.network._similarity_matrix(Part.normalized)
        return stars.system(similarity, weights, self.beta, self.c)

    def seeds(
        self, system: System, known: Pairs, diseases: np.ndarray | None = None
    ) -> tuple[Seeds, np.ndarray]:
        """Return the right-hand side, and for each entry the disease whose known gene it is.

        ``diseases`` are those of the system's columns, in order, if it has only some.
        """
        disease, gene, weight = known.located()
        weight = weight / (weight.max(initial=0) or 1)  # so that no sum overflows
        source = disease
        if self.borrowed:
            similarity = self.network._similarity_matrix(Part.scaled)
            mixing = sparse.eye_array(similarity.shape[0], format="csr")
            if diseases is not None:
                mixing, similarity = mixing[diseases], similarity[diseases]
            mixing = (mixing + self.borrowed * similarity).T.tocsr()
            source = np.repeat(disease, np.diff(mixing.indptr)[disease])
            disease, gene, weight = Seeds(disease, gene, weight[:, None]).mixed(mixing)
        elif diseases is not None:
            source, gene, weight = Pairs(disease, gene, weight).take(np.isin(disease, diseases))
            disease = diseases.searchsorted(source)
        values = system.holds(disease, gene) * weight.reshape(-1, 1)
        totals = np.zeros(system.diagonal.shape)
        np.add.at(totals, disease, values)
        totals[totals == 0] = 1
        return Seeds(disease, gene, (1 - self.c) * (values / totals[disease])), source

    def scores(self, known: Pairs, **options: Any) -> Solved:
        system = self.system()
        seeds, _ = self.seeds(system, known)
        return Solved(self, self.solve(system, seeds, **options), self.weights)

    def solve(self, system: System, seeds: Seeds, **options: Any) -> Solution:
        """Solve the full system, in float64 if the smallest scores prove to need it."""
        options = {"score_tol": self.tol} | options
        for dtype in dict.fromkeys([self.dtype, np.float64]):
            solver = Solver(system._replace(topology=self.stars(dtype).topology))
            solution = solver.solve(seeds, self.tol, self.max_iter, n_jobs=self.n_jobs, **options)
            if not solution.underflowed.any():
                break
        if not solution.converged.all():
            self.warn_unconverged("scores")
        return solution

    def warn_unconverged(self, what: str) -> None:
        warnings.warn(
            f"The {what} did not reach tol={self.tol:g} in max_iter={self.max_iter} iterations. "
            "Raise max_iter. Large alpha or beta, and c near 1, need more iterations.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def reduces(self) -> bool:
        return self.reduce and self.tol >= TIGHT_TOL and not self.is_small
