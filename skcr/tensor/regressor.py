"""Sparse low-rank tensor regression as a scikit-learn estimator."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array

from skcr.tensor import inputs
from skcr.tensor.base import BoostedTensorModel
from skcr.tensor.losses import SquaredLoss


class BoostedTensorRegressor(RegressorMixin, BoostedTensorModel):
    """Regression on tensors, with a sum of sparse unit-rank tensors as the coefficient.

    Components are added one at a time. Each follows the stagewise SURF path of::

        |residual - <X, W>|^2 / n_samples + alpha |W|_F^2 + penalty |W|_1

    over unit-rank ``W``, and inner cross-validation chooses its penalty, whether to refit all
    components without that penalty's shrinkage, and when to stop.

    Parameters
    ----------
    tensor_shape : tuple of int, default=None
        The shape of one sample when X is flat: its columns are the tensor in C order, then the
        covariates. Without it, a flat X is a tensor of one mode.
    n_covariates : int, default=0
        The number of trailing columns of a flat X that are fitted without a penalty, in every fold.
    symmetric : {"auto", True, False}, default="auto"
        Whether the samples are symmetric in two modes, so that each edge is used once. "auto"
        looks, and True raises an error if they are not.
    scaling : {"entry", "global", None}, default="entry"
        Divide each entry by its own standard deviation, or all by one, which suits entries in one
        unit whose variance matters. None fits like "global", but `penalty`, `penalties_` and `cp_`
        are in the units of X and y.
    background : {None, "ridge"}, default=None
        Add a dense part for diffuse signal, as in most real connectomes and spectra. Ridge fits and
        an elastic net are blended with the sparse part on held-out predictions, and the blend is
        dropped if it does no better than chance.
    max_rank : int, default=10
        The most components in a model.
    penalty : float, default=None
        A fixed l1 penalty for standardised X and y, usually between 0.02 and 0.5. It gives one
        model with no inner search and no relaxed refit, and the background is then a ridge on its
        residual. None chooses a penalty for each component.
    alpha : float, default=0.01
        The ridge penalty of the paths, for standardised X.
    step_size : float, default=0.05
        The length of a stagewise move, as a share of the residual's standard deviation.
    max_steps : int, default=2000
        The most moves on one path, or rounds of the alternating search at one penalty.
    solver : {"stagewise", "acs"}, default="stagewise"
        SURF, or alternating convex search.
    relax : bool, default=True
        At each rank, also try refitting all components under a sparsity prior that is learned
        from the data, and keep the result if it predicts held-out samples better.
    cv : int, splitter or iterable of splits, default=5
        The inner folds. A number gives shuffled folds, or whole groups if `fit` is given groups.
        None means 5.
    selection : {"min", "1se"}, default="min"
        Take the lowest held-out loss, or the highest penalty and lowest rank within one standard
        error of it.
    final_model : {"average", "single"}, default="average"
        Average the folds' models, which predicts best, or refit one, which has few components.
    n_jobs : int, default=None
        The number of threads; -1 uses all cores. It does not change the model.
    random_state : int, RandomState or None, default=None
        Shuffles the inner folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features_in_,)
        In the units of X and y: predictions are ``X_flat @ coef_ + intercept_``.
    intercept_ : float
    coef_tensor_ : ndarray of shape tensor_shape_
        The tensor's part of `coef_`. If symmetric, an edge's effect is ``W[i, j] + W[j, i]``.
    sparse_tensor_, background_tensor_ : ndarray of shape tensor_shape_
        The two parts of `coef_tensor_`.
    covariate_coef_ : ndarray of shape (n_covariates,)
    cp_ : tensorly.cp_tensor.CPTensor
        The sparse part, in units of y for each entry divided by `scale_`. Its factors' columns have
        unit l1 norm. An average holds each fold's components, and an empty model one of weight 0.
    component_ranks_ : ndarray of shape (cp_.rank,)
        The rank at which each component entered.
    scale_ : ndarray of shape tensor_shape_
    rank_ : int
    penalties_ : ndarray of shape (rank_,)
    relaxed_ : bool
        Whether a relaxed refit was kept.
    stop_reason_ : str
    cv_curves_ : dict of ndarray
        A table of every path: "rank", "penalty", "mean_loss", "std_error" and "chosen".
    rank_curve_ : dict of ndarray
        The held-out squared error from rank 0 on: "rank", "mean_loss" and "std_error".
    tensor_shape_ : tuple of int
    symmetric_modes_ : tuple of two int, or None
    n_features_in_ : int
        The number of columns when X is flat.
    feature_names_in_ : ndarray of str
        Only if X had column names.

    References
    ----------
    He, Chen, Xu, Zhou and Wang. Boosted Sparse and Low-Rank Tensor Regression. NeurIPS 2018.

    Examples
    --------
    >>> from skcr import BoostedTensorRegressor
    >>> from skcr.datasets import make_tensor_regression
    >>> data = make_tensor_regression(300, (12, 10), rank=2, random_state=0)
    >>> model = BoostedTensorRegressor(random_state=0).fit(data.X[:200], data.y[:200])
    >>> model.coef_tensor_.shape, model.score(data.X[200:], data.y[200:]) > 0.7
    ((12, 10), True)
    """

    coef_: np.ndarray
    intercept_: float
    rank_: int
    _pieces: list

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, I_1, ..., I_N) or (n_samples, n_features)
            It is only read, and may be memory-mapped.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.
        groups : array-like of shape (n_samples,), default=None
            Sites, families or subjects, which the inner folds keep whole.

        Returns
        -------
        self : BoostedTensorRegressor
        """
        self._check_parameters()
        X, y = inputs.training_samples(self, X, y)
        response = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        (fitted,) = self._fit(X, response, [response], SquaredLoss(), sample_weight, groups)
        for name, value in fitted.items():
            setattr(self, name, value)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the response of each sample, given as a tensor or flat."""
        return inputs.linear(self._check_samples(X), self.coef_) + self.intercept_

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield the predictions of the components up to each rank, from 1.

        The covariates and the background are in every stage, and the last stage is `predict`.
        """
        full, X = self.predict(X), self._check_samples(X)
        for rank in range(1, max(self.rank_, 1) + 1):
            yield full - self._later(X, self._pieces, rank)
