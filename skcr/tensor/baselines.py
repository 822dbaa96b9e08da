"""The models that a study must beat, each fitted and tuned on one fold's training samples.

They all leave the covariates unpenalised, as the tensor estimators do, so that a difference in
accuracy comes from the use of the tensor.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression

from skcr._parallel import thread_map
from skcr.tensor.design import make_design
from skcr.tensor.elastic_net import Effort, elastic_net, highest_penalty
from skcr.tensor.folds import Fold, Problem, unpenalised, whiten
from skcr.tensor.inputs import DTYPES, standardise
from skcr.tensor.losses import LogisticLoss, SquaredLoss, probabilities
from skcr.tensor.ridge import principal_components, ridges

# The l1 and l2 penalties for l1_ratio 0.1 and 0.9, which suit diffuse and sparse signals.
_MIXTURES = [(1, 9 / 2), (1, 1 / 18)]
_EFFORT = Effort(rough=False, tol=1e-4, least_gain=1e-4, patience=5, least_steps=12)
_CPM_P_VALUE = 0.01
_MOST_COMPONENTS = 1000  # beyond this, a logistic ridge is faster without its decomposition


@dataclass(frozen=True)
class Task:
    """One outer fold. Its test samples have no weight in the problems, and no outcome."""

    problems: list[Problem]  # the standardised outcome, or each class against the rest (one of two)
    train: np.ndarray
    test: np.ndarray
    y: np.ndarray  # the training outcome: numbers, or class codes

    @property
    def classify(self) -> bool:
        return not self.problems[0].loss.is_quadratic


def make_task(
    X: np.ndarray,
    shape: tuple[int, ...],
    symmetric: bool | str,
    covariates: np.ndarray,
    y: np.ndarray,
    classify: bool,
    split: tuple[np.ndarray, np.ndarray],
    inner: list[np.ndarray],
    grouped: bool,
) -> Task:
    """Standardise X on the training samples, whose outcome is ``y``.

    ``inner`` lists the positions among them that each inner fold holds out.
    """
    train, test = split
    X = X if X.dtype in DTYPES else X.astype(float)
    weights = np.bincount(train, minlength=len(X)) / len(train)
    rows = np.ascontiguousarray(covariates.T, float)
    if not np.isfinite(rows).all():
        raise ValueError("The covariates contain NaN or infinity.")
    basis = whiten(standardise(rows, weights)[0], weights)[0]
    with thread_map(1) as map:  # the study runs its folds side by side
        design = make_design(X, shape, weights, basis, symmetric, True, 0, map)
    held = np.array([weights * np.isin(np.arange(len(X)), train[each]) for each in inner])
    shared = basis, weights, np.arange(len(X)), weights - held, held, not grouped
    if classify:
        outcomes = [1.0 * (y == k) for k in range(int(y.max() == 1), y.max() + 1)]
    else:
        outcomes = [standardise(y, np.full(len(y), 1 / len(y)))[0]]
    targets = np.zeros((len(outcomes), len(X)), design.tensor.data.dtype if classify else float)
    targets[:, train] = outcomes
    loss = LogisticLoss() if classify else SquaredLoss()
    return Task([Problem(design, target, loss, *shared) for target in targets], train, test, y)


def predict_mean(task: Task) -> np.ndarray:
    """Predict the training mean, or the training share of each class."""
    if task.classify:
        return np.tile(np.bincount(task.y) / len(task.y), (len(task.test), 1))
    return np.full(len(task.test), task.y.mean())


def predict_covariates(task: Task, *more: np.ndarray) -> np.ndarray:
    """Predict from the covariates alone, or with a few more rows of values."""
    problem = task.problems[0]
    columns = standardise(np.vstack([problem.covariates, *more]), problem.weights)[0].T
    train, test = columns[task.train], columns[task.test]
    if not train.any():
        return predict_mean(task)
    if not task.classify:
        return LinearRegression().fit(train, task.y).predict(test)
    # A trace of penalty keeps the fit finite when a column separates the classes.
    return LogisticRegression(C=100, max_iter=1000).fit(train, task.y).predict_proba(test)


def predict_cpm(task: Task) -> np.ndarray:
    """Connectome-based predictive modelling, given the covariates.

    The edges that rise with the outcome at p < 0.01 are summed, as are those that fall with it, and
    the two sums enter a linear model.
    """
    design, weights = task.problems[0].design, task.problems[0].weights
    basis = unpenalised(task.problems[0].covariates, weights)
    targets = np.array([problem.y for problem in task.problems])
    residuals = targets - targets * weights @ basis.T @ basis
    # The share of each standardised row's variance that the covariates leave.
    left = 1 - ((design.loadings / design.scales[:, None]) ** 2).sum(axis=1)
    lengths = np.sqrt(np.outer(residuals**2 @ weights, left * (left > 1e-10)))
    covariances = design.gradients((residuals * weights).astype(design.tensor.data.dtype))
    correlations = covariances / np.where(lengths > 0, lengths, np.inf)
    freedom = max(1, len(task.y) - len(basis) - 1)
    t = stats.t.isf(_CPM_P_VALUE / 2, freedom)
    least = t / np.sqrt(freedom + t**2)
    networks = np.vstack([correlations > least, correlations < -least]) * design.scales
    sizes = networks.max(axis=1, keepdims=True)  # the units of X may be beyond float32
    return predict_covariates(task, design.predict(networks / np.where(sizes > 0, sizes, 1)))


def predict_ridge(task: Task) -> np.ndarray:
    """Ridge regression, or logistic ridge."""
    first = task.problems[0]
    if not task.classify:
        return _predict(task, [_linear(first, ridges(Fold(first, first.weights))[0].coef)])
    design, data = first.design, first.design.tensor.data
    typical = max(1, len(data) / len(task.y))  # a component's variance
    largest, smallest = 64 * typical, typical / 2048
    if min(len(data), len(task.y)) <= _MOST_COMPONENTS:  # a rotation changes no ridge
        basis = unpenalised(first.covariates, first.weights)
        scores, variances = principal_components(data, basis, first.weights)
        if not len(variances):
            return predict_covariates(task)
        tensor = design.tensor._replace(data=np.ascontiguousarray(scores, data.dtype))
        design, typical = replace(design, tensor=tensor), float(np.median(variances))
        largest, smallest = 25 * variances[-1], typical / 400
    # From a model that is all but empty to one that is all but unpenalised.
    l2 = largest / 2.0 ** np.arange(np.log2(largest / smallest))
    penalties = np.outer(l2, [0, 1])
    effort = _EFFORT._replace(least_steps=int(np.sum(l2 > typical / 4)))
    rotated = [replace(problem, design=design) for problem in task.problems]
    return _predict(task, [_linear(p, elastic_net(p, penalties, effort)[0].coef) for p in rotated])


def predict_elastic_net(task: Task) -> np.ndarray:
    """The elastic net, with its penalty and the lasso's share of it tuned over the inner folds."""

    def tuned(problem: Problem) -> np.ndarray:
        highest = max(highest_penalty(Fold(problem, problem.weights)), 1e-6)
        l1 = highest * np.geomspace(1, 1e-3, 40)
        fits = [elastic_net(problem, np.outer(l1, mix), _EFFORT)[0] for mix in _MIXTURES]
        best = min(fits, key=lambda fit: problem.held_out_loss(fit.held_out)[0])
        return _linear(problem, best.coef)

    return _predict(task, [tuned(problem) for problem in task.problems])


def _linear(problem: Problem, coef: np.ndarray) -> np.ndarray:
    """Return every sample's prediction, with the intercept and the covariates fitted beside."""
    return Fold(problem, problem.weights, problem.design.predict(coef)).prediction


def _predict(task: Task, linear: list[np.ndarray]) -> np.ndarray:
    test = np.transpose(linear)[task.test]
    return probabilities(test) if task.classify else task.y.mean() + task.y.std() * test[:, 0]


BASELINES: dict[str, Callable[[Task], np.ndarray]] = {
    "mean": predict_mean,
    "covariates": predict_covariates,
    "ridge": predict_ridge,
    "elastic net": predict_elastic_net,
    "CPM": predict_cpm,
}
