"""From a model of standardised data to fitted attributes in the user's units."""

from typing import Any, NamedTuple

import numpy as np
from tensorly.cp_tensor import CPTensor

from skcr.tensor.design import Design
from skcr.tensor.model import Model


class Units(NamedTuple):
    """What was done to the response and the covariates."""

    y_mean: float
    y_scale: float
    x_scale: float  # what `cp_` must be divided by, beyond `scale_`
    penalty: float
    loss: float
    covariate_means: np.ndarray
    whitening: np.ndarray  # maps centred covariates to the whitened ones


@np.errstate(over="ignore", invalid="ignore")  # the error below says more
def attributes(model: Model, design: Design, units: Units) -> dict[str, Any]:
    """Return the fitted attributes of one model."""

    def unwhiten(coef: np.ndarray) -> np.ndarray:
        """Turn an intercept and whitened coefficients into the covariates', then the intercept."""
        slopes = units.y_scale * coef[1:] @ units.whitening
        return np.append(slopes, units.y_scale * coef[0] - slopes @ units.covariate_means)

    def correction(rows: np.ndarray | slice, values: np.ndarray) -> np.ndarray:
        """Return what undoes the centring of some rows and the removal of the covariates."""
        raw = values / design.scales[rows]
        return -unwhiten(np.append(raw @ design.means[rows], raw @ design.loadings[rows]))

    size = design.tensor.rows.size
    total = np.zeros(len(design.entries))
    for term in model.terms:
        np.add.at(total, *term)
    sparse, background = design.spread(units.y_scale * total), np.zeros(design.shape)
    if model.background is not None:
        total += model.background
        background = design.spread(units.y_scale * model.background)
    trailing = unwhiten(model.unpenalised) + correction(slice(None), total)
    coef = np.append(sparse + background, trailing[:-1])
    if not np.isfinite(coef).all():
        raise ValueError("The coefficients overflow: X is too small beside y. Change their units.")

    # Each component as a sparse linear function of the flat columns and, last, a constant.
    pieces = [
        (
            np.append(design.entries[rows], size + np.arange(len(trailing))),
            np.append(units.y_scale * values / design.scales[rows], correction(rows, values)),
        )
        for rows, values in model.terms
    ]
    empty = not pieces  # tensorly has no tensor of rank 0
    weights = np.zeros(1) if empty else model.weights * units.y_scale / units.x_scale
    factors = [np.zeros((f.shape[1], 1)) if empty else f.T.copy() for f in model.factors]
    return {
        "coef_": coef,
        "intercept_": float(trailing[-1] + units.y_mean),
        "coef_tensor_": coef[:size].reshape(design.shape),
        "sparse_tensor_": sparse,
        "background_tensor_": background,
        "covariate_coef_": trailing[:-1],
        "cp_": _cp_tensor(weights, factors),
        "component_ranks_": np.zeros(1, int) if empty else model.stages,
        "_pieces": list(zip(model.stages, pieces, strict=True)),
        **_search(model, units),
    }


def _cp_tensor(weights: np.ndarray, factors: list[np.ndarray]) -> CPTensor:
    # The constructor checks its arrays with the user's tensorly backend, which may not be NumPy.
    cp = object.__new__(CPTensor)
    cp.weights, cp.factors = weights, factors
    cp.shape, cp.rank = tuple(len(factor) for factor in factors), len(weights)
    return cp


def _search(model: Model, units: Units) -> dict[str, Any]:
    record = model.record
    scales = {"penalty": units.penalty, "mean_loss": units.loss, "std_error": units.loss}

    def table(rows: list[tuple], **columns: type) -> dict[str, np.ndarray]:
        values = np.reshape(rows, (len(rows), len(columns))).T
        return {
            name: (scales.get(name, 1) * column).astype(kind)
            for (name, kind), column in zip(columns.items(), values, strict=True)
        }

    losses = {"mean_loss": float, "std_error": float}
    return {
        "rank_": len(record.penalties),
        "penalties_": units.penalty * np.array(record.penalties),
        "relaxed_": record.relaxed,
        "stop_reason_": record.stop_reason,
        "cv_curves_": table(record.curves, rank=int, penalty=float, **losses, chosen=bool),
        "rank_curve_": table(record.rank_curve, rank=int, **losses),
    }
