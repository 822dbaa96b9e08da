"""Sparse low-rank logistic regression on tensors."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from skcr.tensor import inputs
from skcr.tensor.base import BoostedTensorModel
from skcr.tensor.losses import LogisticLoss, probabilities

_STACKED = {"coef_tensor_", "sparse_tensor_", "background_tensor_", "covariate_coef_"}


class BoostedTensorClassifier(ClassifierMixin, BoostedTensorModel):
    """Classification of tensors, with a sum of sparse unit-rank tensors as the log-odds.

    It takes the parameters of `BoostedTensorRegressor`, and puts the binomial deviance in place of
    the squared error. The inner folds are stratified. With more than two classes, each is fitted
    against the rest and the probabilities are normalised.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features_in_) or (n_classes, n_features_in_)
    intercept_ : ndarray of shape (1,) or (n_classes,)

    Notes
    -----
    The regressor's other attributes are here too, with the log loss in the curves. For two classes
    they describe the log-odds of ``classes_[1]``. For more, `coef_tensor_`, its two parts and
    `covariate_coef_` gain a leading axis, and the attributes of the search become lists by class.

    Examples
    --------
    >>> from skcr import BoostedTensorClassifier
    >>> from skcr.datasets import make_tensor_regression
    >>> data = make_tensor_regression(400, (12, 10), rank=1, snr=20, random_state=0)
    >>> ill = data.y > 0
    >>> model = BoostedTensorClassifier(random_state=0).fit(data.X[:300], ill[:300])
    >>> model.predict_proba(data.X[300:]).shape, model.score(data.X[300:], ill[300:]) > 0.8
    ((100, 2), True)
    """

    rank_: Any
    _pieces: list

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model to class labels. The arguments are those of the regressor's `fit`."""
        self._check_parameters()
        X, y = inputs.training_samples(self, X, y)
        if y.dtype == object and any(label is None for label in y):
            raise ValueError("y has missing labels (None). Drop those samples.")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(np.unique(codes[inputs.sample_weights(sample_weight, len(X)) > 0])) < 2:
            raise ValueError("y has only one class with any weight, and at least two are needed.")
        targets = [1.0 * (codes == k) for k in range(len(classes) == 2, len(classes))]
        models = self._fit(X, codes, targets, LogisticLoss(), sample_weight, groups)
        self.classes_ = classes
        self.coef_ = np.array([model.pop("coef_") for model in models])
        self.intercept_ = np.array([model.pop("intercept_") for model in models])
        for name in models[0]:
            values = [model[name] for model in models]
            several = np.array(values) if name in _STACKED and len(models) > 1 else values
            setattr(self, name, values[0] if len(models) == 1 else several)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the log-odds of the second of two classes, or of each class against the rest."""
        odds = self._log_odds(X)
        return odds[:, 0] if odds.shape[1] == 1 else odds

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, in the order of `classes_`."""
        return probabilities(self._log_odds(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class."""
        odds = self.decision_function(X)
        return self.classes_[(odds > 0).astype(int) if odds.ndim == 1 else odds.argmax(axis=1)]

    def staged_predict_proba(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Yield the probabilities from the components up to each rank, from 1."""
        full, X = self._log_odds(X), self._check_samples(X)
        models = self._pieces if len(self.classes_) > 2 else [self._pieces]
        for rank in range(1, max(np.max(self.rank_), 1) + 1):
            yield probabilities(full - np.transpose([self._later(X, m, rank) for m in models]))

    def _log_odds(self, X: ArrayLike) -> np.ndarray:
        return inputs.linear(self._check_samples(X), self.coef_.T) + self.intercept_
