"""Metrics of out-of-fold predictions, for many weightings of the samples at once."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

LOWER_IS_BETTER = {"mae", "log_loss"}
_N_DRAWS = 2000
_BLOCK = 2**20  # weights held at a time


def weighted_metrics(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Score predictions once for each row of weights. An undefined score is NaN.

    Two-dimensional predictions are class probabilities, and y then holds class codes.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return (_regression if predicted.ndim == 1 else _classification)(y, predicted, weights)


def _regression(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    error, u, v = y - predicted, y - y.mean(), predicted - predicted.mean()
    moments = np.array([error**2, np.abs(error), u, v, u * u, v * v, u * v]) @ weights.T
    squared, absolute, u, v, uu, vv, uv = moments / weights.sum(axis=1)
    spread_y = np.where(uu - u * u > 1e-12 * uu, uu - u * u, np.nan)
    spread_predicted = np.where(vv - v * v > 1e-12 * vv, vv - v * v, np.nan)
    r = (uv - u * v) / np.sqrt(spread_y * spread_predicted)
    return {"r2": 1 - squared / spread_y, "mae": absolute, "r": r.clip(-1, 1)}


def _auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.zeros((len(weights), len(negatives) + 1))
    np.cumsum(weights.take(negatives, axis=1), axis=1, out=below[:, 1:])
    # Each positive beats the negatives below it, and half of those that tie with it.
    left = np.searchsorted(scores[negatives], scores[positive], "left")
    right = np.searchsorted(scores[negatives], scores[positive], "right")
    own = weights.compress(positive, axis=1)
    wins = np.einsum("di,di->d", own, below.take(left, axis=1) + below.take(right, axis=1)) / 2
    return wins / (own.sum(axis=1) * below[:, -1])


def _classification(y: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    n_classes, total = proba.shape[1], weights.sum(axis=1)
    member, correct = y[:, None] == np.arange(n_classes), proba.argmax(axis=1) == y
    hits = weights @ (member & correct[:, None])
    aucs = [_auc(member[:, k], proba[:, k], weights) for k in range(n_classes == 2, n_classes)]
    return {
        "roc_auc": np.mean(aucs, axis=0),
        "balanced_accuracy": np.mean(hits / (weights @ member), axis=1),
        "accuracy": hits.sum(axis=1) / total,
        "log_loss": weights @ -np.log(proba[member].clip(1e-15)) / total,
    }


def metrics(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Score predictions, with equal weight on each."""
    scores = weighted_metrics(y, predicted, np.ones((1, len(y))))
    return {name: float(values[0]) for name, values in scores.items()}


def score_table(
    y: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    units: np.ndarray,
    confidence: float,
    seed: int,
) -> pd.DataFrame:
    """Tabulate each model's metrics, and the first model's gain over it, with intervals.

    The bootstrap draws whole units, and uses the same draws for all models.
    """
    units = pd.factorize(units)[0]
    n_units, rng = units.max() + 1, np.random.default_rng(seed)
    blocks: dict[tuple[str, str], list[np.ndarray]] = {}
    step = max(1, _BLOCK // len(y))
    for start in range(0, _N_DRAWS, step):
        size = min(step, _N_DRAWS - start)
        drawn = rng.integers(n_units, size=(size, n_units)) + n_units * np.arange(size)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        weights = counts.astype(float).take(units, axis=1)
        for model, predicted in predictions.items():
            for metric, values in weighted_metrics(y, predicted, weights).items():
                blocks.setdefault((model, metric), []).append(values)
    draws = {key: np.concatenate(values) for key, values in blocks.items()}

    # Plain percentiles are too narrow for a handful of sites, so widen them as Student's t does.
    width = stats.t.isf((1 - confidence) / 2, n_units - 1) * np.sqrt(n_units / max(1, n_units - 1))
    tail = stats.norm.sf(width)

    def interval(values: np.ndarray) -> list[float]:
        values = values[np.isfinite(values)]
        if n_units < 2 or not len(values):
            return [np.nan, np.nan]
        return list(np.quantile(values, [tail, 1 - tail]))

    point = {model: metrics(y, predicted) for model, predicted in predictions.items()}
    first, rows = next(iter(predictions)), []
    for (model, metric), own in draws.items():
        sign = -1 if metric in LOWER_IS_BETTER else 1
        gain = [sign * (point[first][metric] - point[model][metric])]
        gain += interval(sign * (draws[first, metric] - own))
        row = [model, metric, point[model][metric], *interval(own)]
        rows.append(row + ([np.nan] * 3 if model == first else gain))
    columns = ["model", "metric", "value", "low", "high", "gain", "gain_low", "gain_high"]
    return pd.DataFrame(rows, columns=columns)
