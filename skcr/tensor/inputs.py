"""Checks of what users pass to the tensor estimators, and its conversion to arrays."""

import math
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import model_selection
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import validate_data

from skcr._checks import check_number, examples

# The kernels read these as they are, so that a memory-mapped volume is never converted whole.
DTYPES = [np.float64, np.float32, np.int16, np.uint16, np.uint8]
# Finding a missing value is left to the pass that reads X anyway.
_AS_GIVEN = {"allow_nd": True, "dtype": DTYPES, "ensure_all_finite": False}
# Samples that share this many unusual values do not agree by chance.
_DETAIL = 12


def is_count(value: Any) -> bool:
    return isinstance(value, Integral)


def training_samples(estimator: Any, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Check X and y, and record the names of the columns."""
    vars(estimator).pop("coef_", None)  # if this fit fails, the old model must not take new names
    refuse_masked(X, y)
    return validate_data(estimator, X, y, ensure_min_samples=2, **_AS_GIVEN)


def refuse_masked(*arrays: Any) -> None:
    """Refuse masked values, since converting them would bring back what the mask hides."""
    if any(isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array) for array in arrays):
        raise ValueError(
            "X or y is a masked array with missing values. Impute them or drop the samples; "
            "for entries that are masked in every sample, pass X.filled(0)."
        )


def samples_like_training(estimator: Any, X: Any) -> np.ndarray:
    """Check samples to predict for, which may be flat or not however the training ones were."""
    refuse_masked(X)
    if getattr(X, "ndim", None) is None:
        X = check_array(X, **_AS_GIVEN)
    fitted, n_features = estimator.tensor_shape_, estimator.n_features_in_
    if X.ndim <= 2 and (X.ndim < 2 or len(fitted) == 1 or X.shape[1] == n_features):
        return validate_data(estimator, X, reset=False, **_AS_GIVEN)
    n_covariates = n_features - math.prod(fitted)
    if X.shape[1:] != fitted or n_covariates:
        wanted = f" and {n_covariates} covariates" if n_covariates else ""
        hint = " For one sample, pass X[None]." if X.shape == fitted else ""
        raise ValueError(
            f"X has samples of shape {X.shape[1:]}, but {type(estimator).__name__} was fitted on "
            f"shape {fitted}{wanted}, which is {n_features} features when flat.{hint}"
        )
    return check_array(X, **_AS_GIVEN)


def tensor_shape(X: np.ndarray, declared: Any, n_covariates: int) -> tuple[int, ...]:
    """Return the shape of one sample's tensor."""
    if X.ndim > 2 and n_covariates:
        raise ValueError(
            f"n_covariates={n_covariates} needs a flat X, not one of shape {X.shape}. Pass "
            f"np.hstack([X.reshape(len(X), -1), covariates]) with tensor_shape={X.shape[1:]}."
        )
    found = X.shape[1:] if X.ndim > 2 else (X.shape[1] - n_covariates,)
    if min(found) < 1:
        raise ValueError(f"X of shape {X.shape} with {n_covariates} covariates holds no tensor.")
    if declared is None:
        return found
    if not np.iterable(declared) or not list(declared):
        raise ValueError(f"tensor_shape must be a tuple of sizes, not {declared!r}.")
    for size in declared:
        check_number("each size in tensor_shape", size, 1, integer=True)
    shape = tuple(int(size) for size in declared)
    if found not in (shape, (math.prod(shape),)):
        raise ValueError(
            f"tensor_shape={shape} and n_covariates={n_covariates} make "
            f"{math.prod(shape) + n_covariates} columns, but X has shape {X.shape}."
        )
    return shape


def sample_weights(sample_weight: ArrayLike | None, n_samples: int) -> np.ndarray:
    """Return weights that sum to 1."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, 1.0 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_samples} samples.")
    if (weights < 0).any():
        rows = examples(np.flatnonzero(weights < 0))
        raise ValueError(f"Negative values in sample_weight are not allowed: see rows {rows}.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    weights = weights / weights.max()
    return weights / weights.sum()


def find_twins(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return for each sample the first one that it is a copy of, or else itself.

    Samples with little detail, such as empty lesion maps, agree by coincidence and are no copies.
    """
    twins = np.arange(len(X))
    if len(np.unique(y)) == len(y):
        return twins
    # A glance at some entries tells most samples apart, and only the rest are read whole.
    places = np.linspace(0, X[0].size - 1, min(50, 1 + X[0].size // 4)).astype(int)
    spread: tuple = np.unravel_index(places, X.shape[1:])
    with np.errstate(all="ignore"):
        glances = (X[:, *spread] * np.sqrt(2 + np.arange(len(places)))).sum(axis=1)
    _, alike, counts = np.unique(glances, return_inverse=True, return_counts=True)
    seen: dict[tuple, int] = {}
    for i in np.flatnonzero(counts[alike] > 1).tolist():
        twins[i] = seen.setdefault((y[i], alike[i], hash(X[i].tobytes())), i)

    distinct, repeats = np.unique(twins, return_counts=True)
    if len(distinct) < len(X):
        some = X[distinct[:: 1 + len(distinct) // 9]]
        some.sort(axis=0)
        typical = some[len(some) // 2]
        detail = np.zeros(len(X))
        for i in distinct[repeats > 1]:
            detail[i] = np.count_nonzero((X[i] != typical) & (X[i] != 0))
        twins = np.where(detail[twins] < _DETAIL, np.arange(len(X)), twins)
    return twins


def fold_weights(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: ArrayLike | None,
    cv: Any,
    stratify: bool,
    random_state: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each fold's training and held-out weights, as two (folds, samples) matrices."""
    if groups is not None:
        check_consistent_length(X, groups)
        groups = _number_groups(groups)
    if is_count(cv):
        used = np.flatnonzero(weights)
        grouping = None if groups is None else np.asarray(groups)[used]
        splitter = _default_splitter(cv, y[used], grouping, stratify, random_state)
        splits = [(used[a], used[b]) for a, b in splitter.split(used, y[used], grouping)]
    else:
        splits = list(model_selection.check_cv(cv, y, classifier=stratify).split(X, y, groups))
    train, test = np.zeros((2, len(splits), len(X)))
    for k, (fitted, held_out) in enumerate(splits):
        train[k, fitted], test[k, held_out] = weights[fitted], weights[held_out]
    usable = train.any(axis=1) & test.any(axis=1)
    if not usable.any():
        raise ValueError("cv gave no split with weighted samples on both sides.")
    return train[usable], test[usable]


def _number_groups(groups: Any) -> np.ndarray:
    labels = np.asarray(groups, dtype=object)
    if labels.size != len(labels):
        raise ValueError(f"groups must hold one label for each sample, not shape {labels.shape}.")
    try:
        if all(label is not None and label == label for label in labels.ravel()):
            return np.unique(labels.ravel(), return_inverse=True)[1]
    except TypeError:  # pandas' NA, or text mixed with numbers
        pass
    raise ValueError("groups has missing labels, or labels of mixed types. Give each sample one.")


def _default_splitter(
    count: int, y: np.ndarray, groups: np.ndarray | None, stratify: bool, random_state: Any
) -> Any:
    check_number("cv", count, 2, integer=True)
    units, name = (len(y), "n_samples") if groups is None else (len(set(groups)), "n_groups")
    if units < count:
        raise ValueError(
            f"The inner cross-validation has cv={count} folds but only {name}={units}, not "
            "counting copies. Lower cv, or give a fixed penalty and no background."
        )
    stratify = stratify and np.unique(y, return_counts=True)[1].min() >= count
    if groups is not None:
        return (model_selection.StratifiedGroupKFold if stratify else model_selection.GroupKFold)(
            count
        )
    kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
    return kind(count, shuffle=True, random_state=check_random_state(random_state))


def standardise(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, Any, Any]:
    """Return the values standardised along their last axis, their means and their spreads."""
    sizes = np.abs(values).max(axis=-1)
    if ((sizes > 1e150) | ((sizes > 0) & (sizes < 1e-140))).any():
        raise ValueError("y or a covariate is too large or too small to square. Change its units.")
    centres = values @ weights
    centred = values - centres[..., None]
    spreads = np.sqrt(centred**2 @ weights)
    varies = spreads > 1e-13 * np.abs(centres)
    spreads = np.where(varies, spreads, 1.0)[()]
    return centred * (varies / spreads)[..., None], centres, spreads


def covariates(X: np.ndarray, count: int, weights: np.ndarray) -> tuple[np.ndarray, Any, Any]:
    """Return the trailing columns of X as standardised rows, with their means and spreads."""
    values = np.array(X[:, -count:].T, float, order="C") if count else np.empty((0, len(X)))
    if not np.isfinite(values).all():
        columns = examples(np.flatnonzero(~np.isfinite(values).all(axis=1)))
        raise ValueError(
            f"X contains NaN or infinity in the covariates numbered {columns} (from 0). "
            "Impute them inside a Pipeline, or drop the samples."
        )
    return standardise(values, weights)


def linear(X: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Multiply the flattened samples by ``coef``, converting a block at a time in X's own order."""
    order = np.argsort(np.negative(X.strides[1:]), kind="stable")
    outputs = coef.shape[1:]
    coef = coef.reshape(*X.shape[1:], -1).transpose(*order, -1).reshape(X[0].size, *outputs)
    X = X.transpose(0, *(order + 1))
    with np.errstate(invalid="ignore"):
        if X.strides[0] < X.strides[-1] and np.moveaxis(X, 0, -1).flags.c_contiguous:
            flat, step = X.reshape(len(X), -1), max(1, 2**18 // len(X))  # as in Fortran order
            starts = range(0, len(coef), step)
            out = reduce(np.add, (flat[:, k : k + step] @ coef[k : k + step] for k in starts))
        else:
            step = max(1, 2**18 // len(coef))
            runs = (X[start : start + step] for start in range(0, len(X), step))
            out = np.concatenate([run.reshape(len(run), -1) @ coef for run in runs])
    if not np.isfinite(out).all():
        rows = examples(np.unique(np.nonzero(~np.isfinite(out))[0]))
        raise ValueError(
            f"X contains NaN or infinity in samples {rows}. Impute missing values, and set an "
            "infinite diagonal to 0."
        )
    return out
