"""What the tensor regressor and classifier share: parameters, checks and fitted attributes."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skcr._checks import check_choice, check_number
from skcr._parallel import serial_blas, thread_count, thread_map
from skcr.tensor import inputs
from skcr.tensor.losses import Loss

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

    def _cv(self) -> Any:
        return 5 if self.cv is None else self.cv  # scikit-learn's own default would ignore groups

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
        from skcr.tensor.model import fit_model
        from skcr.tensor.units import Units, attributes

        shape = inputs.tensor_shape(X, self.tensor_shape, self.n_covariates)
        weights = inputs.sample_weights(sample_weight, len(X))
        twins = inputs.find_twins(X, y)
        shuffled = groups is None and inputs.is_count(self._cv())
        if shuffled:  # a copy must not be held out from its original, so it becomes its weight
            weights = np.bincount(twins, weights, len(X))
        covariates, centres, spreads = inputs.covariates(X, self.n_covariates, weights)
        basis, mixing = whiten(covariates, weights)
        folds = self._folds(X, y, weights, groups, len(basis))
        settings = Settings(*(getattr(self, name) for name in Settings._fields))

        fits, threads = [], thread_count(self.n_jobs)
        with serial_blas(), thread_map(threads if X.size >= _THREADED else 1) as map:
            entrywise = self.scaling == "entry"
            design = make_design(
                X, shape, weights, basis, self.symmetric, entrywise, len(folds[0]), map
            )
            basis[:, weights == 0] = 0  # it may hold a fill value, as may the target
            x_scale = 1.0 if self.scaling else design.scales[design.tensor.rows.max()]
            for target in targets:
                mean, scale, loss_unit = 0.0, 1.0, 0.5  # the log loss is half the deviance
                if loss.is_quadratic:
                    target, mean, scale = inputs.standardise(target, weights)
                    target, loss_unit = target * (weights > 0), scale**2
                else:  # the loss is renewed at every penalty, which is far faster in float32
                    target = target.astype(design.tensor.data.dtype)
                unit = 1.0 if self.scaling else scale * x_scale
                penalty = None if self.penalty is None else self.penalty / unit
                problem = Problem(design, target, loss, basis, weights, twins, *folds, shuffled)
                model = fit_model(problem, settings, penalty, bool(self.background))
                units = Units(mean, scale, x_scale, unit, loss_unit, centres, mixing / spreads)
                fits.append((model, units))
        if not all(model.record.finished for model, _ in fits):
            message = f"A path was cut short at max_steps={self.max_steps}. Raise it, or step_size."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        del problem  # so that the working copy is gone before the dense attributes are made
        design = design.without_data()
        self.tensor_shape_, self.symmetric_modes_ = shape, design.symmetric_modes
        self.n_features_in_ = math.prod(shape) + self.n_covariates
        scales = design.scales[design.tensor.rows] if self.scaling else np.ones(shape)
        self.scale_ = scales.reshape(shape)
        return [attributes(model, design, units) for model, units in fits]

    def _folds(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        groups: ArrayLike | None,
        n_covariates: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the folds' training and held-out weights."""
        if self.penalty is None or self.background:  # a fixed penalty leaves the ridge to tune
            splitting = self._cv(), is_classifier(self), self.random_state
            train, test = inputs.fold_weights(X, y, weights, groups, *splitting)
        else:
            train = test = weights[None]
        fewest = np.count_nonzero(train, axis=1).min()
        if n_covariates and fewest <= n_covariates + 1:
            raise ValueError(
                f"{n_covariates} covariates leave nothing to learn from {fewest} training samples. "
                "Use fewer covariates."
            )
        return train, test

    def _check_samples(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return inputs.samples_like_training(self, X)

    def _later(self, X: np.ndarray, pieces: list, rank: int) -> np.ndarray:
        """Return what the components that entered after ``rank`` add to the predictions."""
        coef = np.zeros(self.n_features_in_ + 1)
        for stage, piece in pieces:
            if stage > rank:
                np.add.at(coef, *piece)
        return inputs.linear(X, coef[:-1]) + coef[-1]
