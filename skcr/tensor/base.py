"""What the tensor regressor and classifier share: parameters, checks and fitted attributes."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skcr._checks import check_choice, check_number
from skcr._parallel import serial_blas, thread_map
from skcr.tensor import inputs
from skcr.tensor.losses import Loss

if TYPE_CHECKING:
    from skcr.tensor.design import Design
    from skcr.tensor.folds import Problem
    from skcr.tensor.model import Model

# Below this many numbers, handing work to threads takes longer than doing it.
_THREADED = 2**19


class BoostedTensorModel(BaseEstimator):
    """The base of the boosted tensor estimators. See `BoostedTensorRegressor`."""

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        tensor_shape: Sequence[int] | None = None,
        n_covariates: int = 0,
        symmetric: bool | str = "auto",
        scaling: str | None = "entry",
        background: str | None = None,
        max_rank: int = 10,
        penalty: float | None = None,
        alpha: float = 0.01,
        step_size: float = 0.05,
        max_steps: int = 2000,
        solver: str = "stagewise",
        relax: bool = True,
        cv: Any = 5,
        selection: str = "min",
        final_model: str = "average",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.tensor_shape = tensor_shape
        self.n_covariates = n_covariates
        self.symmetric = symmetric
        self.scaling = scaling
        self.background = background
        self.max_rank = max_rank
        self.penalty = penalty
        self.alpha = alpha
        self.step_size = step_size
        self.max_steps = max_steps
        self.solver = solver
        self.relax = relax
        self.cv = cv
        self.selection = selection
        self.final_model = final_model
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _check_parameters(self) -> None:
        check_number("n_covariates", self.n_covariates, 0, integer=True)
        check_number("max_rank", self.max_rank, 1, integer=True)
        check_number("max_steps", self.max_steps, 1, integer=True)
        check_number("alpha", self.alpha, 0)
        check_number("step_size", self.step_size, 0, 1, ends="(]")
        if self.penalty is not None:
            check_number("penalty", self.penalty, 0)
        check_choice("symmetric", self.symmetric, ["auto", True, False])
        check_choice("scaling", self.scaling, ["entry", "global", None])
        check_choice("background", self.background, [None, "ridge"])
        check_choice("solver", self.solver, ["stagewise", "acs"])
        check_choice("relax", self.relax, [True, False])
        check_choice("selection", self.selection, ["min", "1se"])
        check_choice("final_model", self.final_model, ["average", "single"])

    def _fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        targets: Sequence[np.ndarray],
        loss: Loss,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> list[dict[str, Any]]:
        """Fit a model to each target on one copy of X, and return each one's attributes."""
        from skcr.tensor.boosting import Settings
        from skcr.tensor.design import make_design
        from skcr.tensor.folds import Problem, whiten
        from skcr.tensor.model import find_twins, fit_model

        shape = inputs.tensor_shape(X, self.tensor_shape, self.n_covariates)
        weights = inputs.sample_weights(sample_weight, len(X))
        train = test = weights[None]
        if self.penalty is None:
            splitting = self.cv, is_classifier(self), self.random_state
            train, test = inputs.fold_weights(X, y, weights, groups, *splitting)
        covariates, centres, spreads = inputs.covariates(X, self.n_covariates, weights)
        basis, mixing = whiten(covariates, weights)
        if np.count_nonzero(train, axis=1).min() <= len(basis) + 1 and len(basis):
            raise ValueError(
                f"{len(basis)} covariates leave nothing to learn from {len(X)} samples. "
                "Use fewer covariates."
            )
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        leave_one_out = groups is None and inputs.is_count(self.cv)

        results = []
        n_jobs = self.n_jobs if X.size >= _THREADED or not inputs.is_count(self.n_jobs) else None
        with thread_map(n_jobs) as map, serial_blas:
            entrywise = self.scaling == "entry"
            design = make_design(X, shape, weights, basis, self.symmetric, entrywise, map)
            twins = find_twins(X, np.unique(y, return_inverse=True)[1], design)
            # Without scaling, penalties and factors are given in the data's own units.
            x_unit = 1.0 if self.scaling else float(design.scales[design.tensor.rows.max()])
            for target in targets:
                standard, centre, unit = target, 0.0, 1.0
                if loss.is_quadratic:
                    standard, centre, unit = inputs.standardise(target, weights)
                penalty_unit = 1.0 if self.scaling else float(unit) * x_unit
                penalty = None if self.penalty is None else self.penalty / penalty_unit
                problem = Problem(design, standard, loss, basis, weights, twins, train, test)
                model = fit_model(problem, settings, penalty, bool(self.background), leave_one_out)
                result = _coefficients(model, design, unit, x_unit)
                result |= _record(
                    model, problem, unit**2 if loss.is_quadratic else 0.5, penalty_unit
                )
                slopes = result["covariate_coef_"] @ mixing / spreads
                result["covariate_coef_"] = slopes
                result["intercept_"] = float(result["intercept_"] + centre - slopes @ centres)
                result["coef_"] = np.append(result["coef_tensor_"], slopes)
                result["coef_tensor_"] = result["coef_"][: math.prod(shape)].reshape(shape)
                results.append(result)
                if not all(stage.finished for stage in model.boosted.stages):
                    message = (
                        f"A path was cut at max_steps={self.max_steps}. Raise it or step_size."
                    )
                    warnings.warn(message, ConvergenceWarning, stacklevel=3)

        self.tensor_shape_, self.symmetric_modes_ = shape, design.symmetric_modes
        self.n_features_in_ = math.prod(shape) + self.n_covariates
        rows = design.tensor.rows.reshape(shape)
        self.scale_ = design.scales[rows] if self.scaling else np.ones(shape)
        self._varies = rows > 0
        self._means = design.means[rows]
        return results

    def _check_samples(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return inputs.samples_like_training(self, X)

    def _stages(
        self, X: np.ndarray, cp: Any, stages: np.ndarray, rank: int
    ) -> Iterator[np.ndarray]:
        """Yield, for each rank from 1, what the later components add to a prediction."""
        for reached in range(1, max(rank, 1) + 1):
            later = inputs.dense_cp(cp, stages > reached) * self._varies / self.scale_
            yield inputs.linear(X, later.ravel()) - np.vdot(later, self._means)


def _coefficients(model: "Model", design: "Design", unit: float, x_unit: float) -> dict[str, Any]:
    """Return the model in the units of X and y, but with its covariates still whitened."""
    sparse = design.spread(unit * model.sparse)
    total, background, both = model.sparse, np.zeros(design.shape), sparse
    if model.background is not None:
        total, background = total + model.background, design.spread(unit * model.background)
        both = sparse + background
    total = total / design.scales
    total[0] = 0
    empty = not model.weights.size  # tensorly has no tensor of rank 0
    weights = np.zeros(1) if empty else model.weights * unit / x_unit
    factors = [np.zeros((f.shape[1], 1)) if empty else f.T.copy() for f in model.factors]
    return {
        "sparse_tensor_": sparse,
        "background_tensor_": background,
        "coef_tensor_": both,
        "covariate_coef_": unit * (model.covariate_coef - total @ design.loadings),
        "intercept_": unit * (model.intercept - total @ design.means),
        "cp_": _cp_tensor(weights, factors),
        "component_ranks_": np.zeros(1, int) if empty else model.stages,
    }


def _cp_tensor(weights: np.ndarray, factors: list[np.ndarray]) -> Any:
    from tensorly.cp_tensor import CPTensor

    return CPTensor((weights, factors))


def _record(
    model: "Model", problem: "Problem", loss_unit: float, penalty_unit: float
) -> dict[str, Any]:
    """Return the attributes that describe the search."""
    from skcr.tensor.boosting import standard_error

    def summary(losses: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        table = loss_unit * np.reshape(losses, (len(losses), len(problem.test)))
        return {"mean_loss": problem.mean_loss(table), "std_error": standard_error(table)}

    boosted = model.boosted
    kept = boosted.stages[1:]
    tried = [
        (rank, penalty, losses, penalty == chosen and rank <= len(kept))
        for rank, (penalties, table, chosen) in enumerate(boosted.curves, 1)
        for penalty, losses in zip(penalties, table, strict=True)
    ]
    return {
        "rank_": len(kept),
        "penalties_": penalty_unit * np.array([stage.penalty for stage in kept]),
        "relaxed_": any(stage.relaxed for stage in kept),
        "stop_reason_": boosted.stop_reason,
        "cv_curves_": {
            "rank": np.array([row[0] for row in tried], int),
            "penalty": penalty_unit * np.array([row[1] for row in tried]),
            **summary([row[2] for row in tried]),
            "chosen": np.array([row[3] for row in tried], bool),
        },
        "rank_curve_": {
            "rank": np.arange(len(boosted.rank_losses)),
            **summary(boosted.rank_losses),
        },
    }
