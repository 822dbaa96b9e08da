"""The dense part against scikit-learn's ridge and elastic net."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNetCV, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcr import BoostedTensorRegressor
from skcr.datasets import load_serology, make_tensor_regression
from skcr.tensor import background
from skcr.tensor.design import make_design
from skcr.tensor.folds import Fold, Problem, whiten
from skcr.tensor.inputs import fold_weights
from skcr.tensor.losses import SquaredLoss


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize("shape", [(3, 3), (8, 8)])
def test_ridge_and_its_held_out_predictions_match_dense_solves(monkeypatch, shape, shuffled):
    monkeypatch.setattr(background, "_RIDGE_GRID", np.array([0.3]))
    data = make_tensor_regression(30, shape, n_covariates=2, random_state=0)
    weights = np.random.default_rng(0).dirichlet(np.full(30, 5))
    basis, _ = whiten(data.covariates.T.copy(), weights)
    design = make_design(data.X, shape, weights, basis, False, True, 3, lambda f, xs: [*map(f, xs)])
    folds = fold_weights(data.X, data.y, weights, None, KFold(30 if shuffled else 3), False, None)
    problem = Problem(
        design, data.y, SquaredLoss(), basis, weights, np.arange(30), *folds, shuffled
    )
    member, coef = background.ridge(Fold(problem, weights), design.tensor.data)

    Z = design.tensor.data.T
    A = np.column_stack([Z, data.covariates, np.ones(30)])
    penalty = 0.3 * np.linalg.eigvalsh(Z.T * weights @ Z)[-1] * np.diag([1] * len(coef) + [0] * 3)

    def solve(w):
        return np.linalg.solve(A.T * w @ A + penalty, A.T * w @ data.y)

    assert_allclose(coef, solve(weights)[:-3], atol=1e-9)
    for train, test, predicted in zip(*folds, member.held_out, strict=True):
        assert_allclose(predicted[test > 0], (A @ solve(train))[test > 0], atol=1e-9)


def signals(kind):
    if kind == "serology":
        data = load_serology()
        return data.X, data.y
    rng = np.random.default_rng(0)
    X = make_tensor_regression(
        250, (14, 14), correlation=0.7 * (kind == "smooth"), random_state=0
    ).X
    W = rng.standard_normal((14, 14))
    if kind == "scattered":
        W *= np.eye(14)[rng.permutation(14)]
    signal = np.tensordot(X, W, 2)
    return X, 2 * signal / signal.std() + rng.standard_normal(len(X))


def lead_over_peers(X, y):
    columns, folds = X.reshape(len(X), -1), KFold(5, shuffle=True, random_state=0)
    count = "n_alphas" if ElasticNetCV().alphas is None else "alphas"  # before scikit-learn 1.7
    peers = RidgeCV(np.logspace(-2, 6, 25)), ElasticNetCV(**{count: 15}, eps=1e-2, cv=3, tol=1e-2)
    ours = BoostedTensorRegressor(background="ridge", random_state=0)
    return cross_val_score(ours, X, y, cv=folds).mean() - max(
        cross_val_score(make_pipeline(StandardScaler(), peer), columns, y, cv=folds).mean()
        for peer in peers
    )


@pytest.mark.parametrize("kind", ["diffuse", "smooth", "scattered", "serology"])
def test_it_keeps_up_with_the_better_of_ridge_and_elastic_net(kind):
    assert lead_over_peers(*signals(kind)) > -0.01


def test_it_leads_on_a_real_connectome(shared):
    data = np.load(shared / "data" / "tensors" / "development_fmri.npz")
    assert lead_over_peers(data["X"], data["y"]) > 0.05


def test_a_sparse_signal_stays_in_the_sparse_part():
    data = make_tensor_regression(250, (30, 30), random_state=0)
    model = BoostedTensorRegressor(background="ridge", random_state=0).fit(data.X, data.y)
    assert np.linalg.norm(model.background_tensor_) < 0.15 * np.linalg.norm(model.sparse_tensor_)
