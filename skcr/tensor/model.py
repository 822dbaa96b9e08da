"""From arrays to one linear model: boosting, the background, and the unpenalised columns."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from skcr.tensor.background import Background, Member, credence, stack
from skcr.tensor.boosting import Boosted, Record, Settings, boost, boost_fixed
from skcr.tensor.condensing import condense
from skcr.tensor.folds import Fold, Problem, evaluate
from skcr.tensor.kernels import support
from skcr.tensor.relaxation import likelihood
from skcr.tensor.ridge import ridges
from skcr.tensor.solvers import split_factors


class Term(NamedTuple):
    """Coefficients on some of the stored rows. A row may be listed more than once."""

    rows: np.ndarray
    values: np.ndarray


class Model(NamedTuple):
    """A fitted model in the units of the design. It holds no reference to the data."""

    record: Record
    weights: np.ndarray  # of the components
    factors: list[np.ndarray]  # (components, size) for each mode
    stages: np.ndarray  # at which the components entered
    terms: list[Term]  # the components, entry by entry
    background: np.ndarray | None  # a coefficient for each stored row
    unpenalised: np.ndarray  # the intercept, then the whitened covariates' coefficients


def fit_model(
    problem: Problem, settings: Settings, penalty: float | None, background: bool
) -> Model:
    """Fit the sparse part, and blend it with a dense one if asked."""
    problem = condense(problem)
    tensor = problem.design.tensor
    diffuse = Background(problem) if background else None
    if penalty is None:
        boosted = boost(problem, settings, diffuse.likelihood if diffuse else None)
    else:
        boosted = boost_fixed(problem, settings, penalty)
    components, folds, record, _ = boosted
    predictions, share, dense = np.array([fold.prediction for fold in folds]), 1.0, None
    if penalty is None:
        predictions, share, dense = _blend(problem, boosted, predictions, diffuse)
    elif background:
        (ridge,) = ridges(folds[0])
        kept = credence(folds[0], ridge.held_out)
        predictions, dense = predictions + kept * (ridge.held_out - predictions), kept * ridge.coef
    if components and not share:
        record.discard("The sparse part added nothing to the blend.")
    components = [(share * weight, component) for weight, component in components if share]

    terms = []
    for weight, component in components:
        positions, values = support(tensor, component.factors, -1, -1)
        rows = tensor.rows[positions]
        terms.append(Term(rows[rows > 0], weight * values[rows > 0]))
    joined = np.reshape([c.factors for _, c in components], (len(components), tensor.bounds[-1]))
    norms, factors = split_factors(tensor, joined)
    weights = norms * [weight for weight, _ in components]
    stages = np.array([component.stage for _, component in components], int)
    return Model(record, weights, factors, stages, terms, dense, _unpenalised(problem, predictions))


def _blend(
    problem: Problem, boosted: Boosted, predictions: np.ndarray, background: Background | None
) -> tuple[np.ndarray, float, np.ndarray | None]:
    """Return the blend's held-out predictions, the sparse part's share, and the dense part.

    Without a background this only calibrates log-odds, which shrinkage makes too timid.
    """
    if not background and (problem.loss.is_quadratic or not boosted.components):
        return predictions, 1.0, None
    others = background.members(predictions) if background else []
    members = [member for member, _ in others]
    # The folds cannot speak for components that they lack, so there the evidence does.
    losses = [problem.held_out_loss(member.held_out)[0] for member in members]
    if boosted.evidence > likelihood(problem, min(losses, default=np.inf)):
        tensor = problem.design.tensor
        fitted = sum(share * evaluate(tensor, c.factors) for share, c in boosted.components)
        return np.broadcast_to(fitted, predictions.shape), 1.0, None
    if boosted.components:
        members.append(Member(predictions, optimism=1 + len(boosted.record.penalties)))
    shares, predictions = stack(problem, members, doubt=bool(background))
    parts = (share * coef for share, (_, coef) in zip(shares, others, strict=False))
    return predictions, shares[-1], reduce(np.add, parts) if others else None


def _unpenalised(problem: Problem, predictions: np.ndarray) -> np.ndarray:
    """Fit the intercept and covariates on all the samples.

    The data are orthogonal to them, so under squared loss the tensor's part does not matter. Under
    another it does, and held-out predictions show how large it will be on new samples.
    """
    basis = np.vstack([np.ones_like(problem.y), problem.covariates])
    if problem.loss.is_quadratic:
        return basis @ (problem.weights * problem.y)
    counts = (problem.test > 0) + 1e-9
    pooled = (counts * predictions).sum(axis=0) / counts.sum(axis=0)
    fold = Fold(problem, problem.weights, pooled - basis @ (problem.weights * pooled) @ basis)
    return basis @ (problem.weights * fold.prediction)
