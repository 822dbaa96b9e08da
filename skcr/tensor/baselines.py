"""The models that a study must beat, each fitted and tuned on one fold's training samples.

They all leave the covariates unpenalised, as the tensor estimators do, so that a difference in
accuracy comes from the use of the tensor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import linalg, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

from skcr.tensor.krylov import tuned_ridge

# The l1 and l2 penalties for l1_ratio 0.1 and 0.9, which suit diffuse and sparse signals.
_MIXTURES = [(1, 9), (1, 1 / 9)]
_CPM_P_VALUE = 0.01
_PATIENCE = 5  # smaller penalties to try after the last one that lowered the validation loss
_MOST_COMPONENTS = 1000  # beyond this, iterating is faster than decomposing
_BLOCK = 2**20  # values standardised at a time, which bounds the float64 temporaries


@dataclass(frozen=True)
class Fold:
    """One outer fold, with its training samples first and nothing of its test samples' outcome."""

    # (n_free + n_features, n_samples), float32. First an orthogonal basis of the intercept and the
    # covariates; then the standardised features, less their least-squares fit on that basis.
    rows: np.ndarray
    n_free: int
    spread: np.ndarray  # each feature's standard deviation in its own units
    y: np.ndarray  # the training outcome: numbers, or class codes
    n_classes: int  # 0 for a numeric outcome
    inner: list[np.ndarray]  # validation samples of each inner fold
    grouped: bool

    @property
    def n_train(self) -> int:
        return len(self.y)

    @property
    def basis(self) -> np.ndarray:
        return self.rows[: self.n_free]

    @property
    def features(self) -> np.ndarray:
        return self.rows[self.n_free :]

    @property
    def targets(self) -> np.ndarray:
        """The outcome as a row, or a 0/1 row for each class against the rest (one of two)."""
        if not self.n_classes:
            return self.y[None]
        return (self.y == np.arange(self.n_classes == 2, self.n_classes)[:, None]).astype(float)


def _standardise(columns: np.ndarray, n_train: int) -> tuple[np.ndarray, np.ndarray]:
    # Subtracting a sample makes constant columns exactly zero, which their mean might not.
    first = columns[0].astype(np.result_type(columns, np.float32))
    columns = columns - first
    columns -= columns[:n_train].mean(axis=0)
    if not np.isfinite(columns).all():
        raise ValueError("The baselines need X without NaN or infinity. Or pass baselines=().")
    train = columns[:n_train]
    spread = np.sqrt(np.einsum("ij,ij->j", train, train, dtype=np.float64) / n_train)
    spread[spread < 2 * np.spacing(np.abs(first))] = 0  # such as a correlation matrix's diagonal
    columns *= (1 / np.where(spread > 0, spread, np.inf)).astype(columns.dtype)
    return columns, spread


def standardised_rows(
    flat: np.ndarray, samples: np.ndarray, entries: np.ndarray, covariates: np.ndarray, n_train: int
) -> tuple[np.ndarray, int, np.ndarray]:
    """Return a fold's ``rows``, ``n_free`` and ``spread`` for ``flat[samples][:, entries]``."""
    design = _standardise(covariates.astype(float), n_train)[0]
    design = np.column_stack([np.ones(len(samples)), design])
    _, sizes, directions = linalg.svd(design[:n_train], full_matrices=False)
    kept = sizes > 1e-6 * sizes[0]
    basis = (design @ directions[kept].T * (np.sqrt(n_train) / sizes[kept])).T
    rows = np.empty((len(basis) + len(entries), len(samples)), np.float32)
    rows[: len(basis)] = basis
    basis, features, spread = rows[: len(basis)], rows[len(basis) :], np.empty(len(entries))
    width = max(1, _BLOCK // len(samples))
    for start in range(0, len(entries), width):
        block = slice(start, start + width)
        columns, spread[block] = _standardise(flat[np.ix_(samples, entries[block])], n_train)
        features[block] = columns.T
        features[block] -= features[block, :n_train] @ basis[:, :n_train].T / n_train @ basis
    return rows, len(basis), spread


def _unpenalised(fold: Fold, rows: np.ndarray) -> np.ndarray:
    columns = _standardise(rows.T.astype(float), fold.n_train)[0]
    train, test = columns[: fold.n_train], columns[fold.n_train :]
    if not fold.n_classes:
        return LinearRegression().fit(train, fold.y).predict(test)
    # A trace of penalty keeps the fit finite when a column separates the classes.
    return LogisticRegression(C=100, max_iter=1000).fit(train, fold.y).predict_proba(test)


def predict_mean(fold: Fold) -> np.ndarray:
    """Predict the training mean, or the training share of each class."""
    n_test = fold.rows.shape[1] - fold.n_train
    if not fold.n_classes:
        return np.full(n_test, fold.y.mean())
    return np.tile(np.bincount(fold.y) / fold.n_train, (n_test, 1))


def predict_covariates(fold: Fold) -> np.ndarray:
    """Predict from the covariates alone."""
    return _unpenalised(fold, fold.basis)


def _residual(fold: Fold, targets: np.ndarray) -> np.ndarray:
    basis = fold.basis[:, : fold.n_train].astype(float)
    centred = targets - targets.mean(axis=1, keepdims=True)
    return centred - centred @ basis.T / fold.n_train @ basis


def predict_cpm(fold: Fold) -> np.ndarray:
    """Connectome-based predictive modelling, given the covariates.

    The edges that rise with the outcome at p < 0.01 are summed, as are those that fall with it, and
    the two sums enter a linear model.
    """
    train, residuals = fold.features[:, : fold.n_train], _residual(fold, fold.targets)
    lengths = np.outer(
        np.linalg.norm(residuals, axis=1), np.sqrt(np.einsum("ji,ji->j", train, train))
    )
    correlations = residuals.astype(np.float32) @ train.T / np.where(lengths > 0, lengths, np.inf)
    freedom = max(1, fold.n_train - fold.n_free - 1)
    t = stats.t.isf(_CPM_P_VALUE / 2, freedom)
    least = t / np.sqrt(freedom + t**2)
    networks = np.vstack([correlations > least, correlations < -least])
    strengths = (networks * fold.spread).astype(np.float32) @ fold.features
    return _unpenalised(fold, np.vstack([fold.basis, strengths]))


def _principal_components(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """Return all samples' scores on the training set's components, and their sums of squares."""
    features, train = fold.features, fold.features[:, : fold.n_train]
    wide = len(features) > fold.n_train
    gram = train.T @ train if wide else train @ train.T
    squares, vectors = np.linalg.eigh(gram.astype(float))
    kept = squares > max(1e-6 * squares[-1], 1e-8 * fold.n_train)  # above float32's noise
    squares, vectors = squares[kept], vectors[:, kept]
    if not wide:
        return vectors.T.astype(np.float32) @ features, squares
    test = vectors.T @ (train.T @ features[:, fold.n_train :]) / np.sqrt(squares)[:, None]
    return np.hstack([(vectors * np.sqrt(squares)).T, test]), squares


def _held_out_errors(
    fold: Fold, axes: np.ndarray, shrinks: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The exact cross-validated error of each smoother ``axes.T @ diag(shrink) @ axes``."""
    residuals = y - (axes @ y * shrinks) @ axes
    # A covariate that only the held-out samples have gives 0 / 0, which this turns into 0.
    one = 1 + 1e-6
    if not fold.grouped:
        return np.sum((residuals / (one - shrinks @ axes**2)) ** 2, axis=1)
    errors = np.zeros(len(shrinks))
    for held, k in product(fold.inner, range(len(shrinks))):
        part, own = axes[:, held] * np.sqrt(shrinks[k])[:, None], residuals[k, held]
        if len(held) <= len(axes):
            own = np.linalg.solve(one * np.eye(len(held)) - part.T @ part, own)
        else:  # the same by Woodbury's identity, at the smaller size
            own = own + np.linalg.solve(one * np.eye(len(axes)) - part @ part.T, part @ own) @ part
        errors[k] += own @ own
    return errors


def predict_ridge(fold: Fold) -> np.ndarray:
    """Ridge regression, tuned by leave-one-out or over folds of whole groups; or logistic ridge."""
    if min(len(fold.features), fold.n_train) > _MOST_COMPONENTS:
        if not fold.n_classes:
            return tuned_ridge(fold.features, fold.basis, fold.y, fold.inner)[fold.n_train :]
        typical = max(1, len(fold.features) / fold.n_train)  # a component's variance
        return _tuned_path(fold, fold.rows, typical * 2.0 ** np.arange(6, -12, -1), [(0, 1)], 8)
    scores, squares = _principal_components(fold)
    if not len(squares):
        return predict_covariates(fold)
    # From a model that is all but empty to one that is all but unpenalised.
    largest, smallest = 100 * squares[-1], 0.01 * np.median(squares)
    penalties = largest / 2.0 ** np.arange(np.log2(largest / smallest))
    if fold.n_classes:
        rows = np.vstack([fold.basis, scores]).astype(np.float32)
        strong = int(np.sum(penalties > np.median(squares)))
        # The log loss curves a quarter as much as the squared loss does.
        return _tuned_path(fold, rows, penalties / (4 * fold.n_train), [(0, 1)], strong)
    axes = np.vstack([fold.basis / np.sqrt(fold.n_train), scores / np.sqrt(squares)[:, None]])
    train, test = np.ascontiguousarray(axes[:, : fold.n_train]), axes[:, fold.n_train :]
    y = fold.y - fold.y.mean()
    shrinks = np.array([np.r_[np.ones(fold.n_free), squares / (squares + p)] for p in penalties])
    best = shrinks[_held_out_errors(fold, train, shrinks, y).argmin()]
    return fold.y.mean() + (train @ y * best) @ test


def predict_elastic_net(fold: Fold) -> np.ndarray:
    """The elastic net, with its penalty and the lasso's share of it tuned over the inner folds."""
    residuals = _residual(fold, fold.targets).astype(np.float32) / _unit(fold)
    slopes = fold.features[:, : fold.n_train] @ residuals.T / fold.n_train
    largest = float(np.abs(slopes).max())
    if largest < 1e-6:
        return predict_covariates(fold)
    return _tuned_path(
        fold, fold.rows, largest * np.geomspace(1, 1e-3, 40), _MIXTURES, least_steps=12
    )


def _unit(fold: Fold) -> float:
    """The scale in which the outcome is fitted, so that the penalty does not depend on units."""
    return 1.0 if fold.n_classes else float(fold.y.std()) or 1.0


def _tuned_path(
    fold: Fold,
    rows: np.ndarray,
    penalties: np.ndarray,
    mixtures: Sequence[tuple[float, float]],
    least_steps: int,
) -> np.ndarray:
    """Follow each mixture's path while its validation loss falls, and predict at the best point.

    The first ``least_steps`` are always taken: a diffuse signal's loss can rise before it falls.
    """
    from skcr.tensor.elastic_net import elastic_net_path

    n_train, n_samples = fold.n_train, rows.shape[1]
    centre = 0.0 if fold.n_classes else fold.y.mean()
    targets = (fold.targets - centre) / _unit(fold)
    # A row for each inner fold, and a last one for the whole training set.
    weights = np.zeros((len(fold.inner) + 1, n_samples))
    weights[:, :n_train] = 1
    judge = np.empty(n_train, int)  # the row that leaves each sample out
    for row, held in enumerate(fold.inner):
        weights[row, held], judge[held] = 0, row
    fits = len(mixtures), len(targets), len(weights)
    mixture_of, target_of, weights_of = np.indices(fits).reshape(3, -1)
    running = np.ones(len(mixture_of), bool)
    path = elastic_net_path(
        rows,
        np.pad(targets, [(0, 0), (0, n_samples - n_train)])[target_of],
        (weights / weights.sum(axis=1, keepdims=True))[weights_of],
        penalties,
        mixtures=np.array(mixtures)[mixture_of],
        running=running,
        n_free=fold.n_free,
        logistic=bool(fold.n_classes),
    )
    least, stale = np.full(len(mixtures), np.inf), np.zeros(len(mixtures), int)
    for step, (_, linear) in enumerate(path, 1):
        linear = linear.reshape(*fits, n_samples).astype(float)
        held_out = linear[:, :, judge, np.arange(n_train)]
        if fold.n_classes:
            losses = np.mean(np.logaddexp(0, held_out) - targets * held_out, axis=(1, 2))
        else:
            losses = np.mean((targets - held_out) ** 2, axis=(1, 2))
        if losses.min() < least.min():
            best = linear[losses.argmin(), :, -1, n_train:].T
        stale = np.where(losses < least * (1 - 1e-4), 0, stale + 1)
        least = np.minimum(least, losses)
        running[:] = (stale[mixture_of] < _PATIENCE) | (step < least_steps)
        if not running.any():
            break
    if not fold.n_classes:
        return centre + _unit(fold) * best[:, 0]
    log_odds = np.hstack([-best, best]) if fold.n_classes == 2 else best
    return special.softmax(special.log_expit(log_odds), axis=1)


BASELINES: dict[str, Callable[[Fold], np.ndarray]] = {
    "mean": predict_mean,
    "covariates": predict_covariates,
    "ridge": predict_ridge,
    "elastic net": predict_elastic_net,
    "CPM": predict_cpm,
}
