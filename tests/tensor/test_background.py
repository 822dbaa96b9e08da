"""The dense part against scikit-learn's ridge and elastic net."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import ElasticNet, ElasticNetCV, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcr import BoostedTensorClassifier, BoostedTensorRegressor
from skcr.datasets import load_serology, make_tensor_regression
from skcr.tensor import krylov, relaxation, ridge
from skcr.tensor.design import make_design
from skcr.tensor.elastic_net import Effort, elastic_net
from skcr.tensor.folds import Fold, Problem, whiten
from skcr.tensor.inputs import fold_weights
from skcr.tensor.losses import LogisticLoss, SquaredLoss
from skcr.tensor.whitening import whitening_metric

EXACT = Effort(rough=False, tol=1e-13, least_gain=0, patience=99)


def make_problem(data, weights=None, n_folds=3, shuffled=False, classify=False):
    X, y = data.X, 1.0 * (data.y > 0) if classify else data.y
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights
    basis, _ = whiten(data.covariates.T.copy(), weights)
    design = make_design(X, X.shape[1:], weights, basis, "auto", True, 3, lambda f, x: [*map(f, x)])
    folds = fold_weights(X, y, weights, None, KFold(n_folds), False, None)
    loss = LogisticLoss() if classify else SquaredLoss()
    return Problem(design, y, loss, basis, weights, np.arange(len(y)), *folds, shuffled)


@pytest.mark.parametrize(
    ("shuffled", "decomposed"), [(True, 256), (False, 256), (True, 0), (False, 0)]
)
@pytest.mark.parametrize("shape", [(3, 3), (8, 8)])
def test_ridges_and_their_held_out_predictions_match_dense_solves(
    monkeypatch, shape, shuffled, decomposed
):
    monkeypatch.setattr(ridge, "_GRID", np.array([0.3]))
    monkeypatch.setattr(ridge, "_DECOMPOSED", decomposed)
    monkeypatch.setattr(krylov, "_TOLERANCE", 1e-11)
    data = make_tensor_regression(30, shape, n_covariates=2, random_state=0)
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(30, 5))
    problem = make_problem(data, weights, 30 if shuffled else 3, shuffled)
    Z = problem.design.tensor.data.T
    roots = np.eye(Z.shape[1]), rng.normal(size=(Z.shape[1], Z.shape[1]))
    offset = rng.normal(size=30)  # as from a sparse part with a fixed penalty
    fits = ridge.ridges(
        Fold(problem, weights, offset), [None, lambda coef: coef @ roots[1] @ roots[1].T]
    )

    for fit, root in zip(fits, roots, strict=True):
        F = Z @ root
        A = np.column_stack([F, data.covariates, np.ones(30)])
        penalty = (
            0.3 * np.linalg.eigvalsh(F.T * weights @ F)[-1] * np.diag([1] * len(root) + [0] * 3)
        )
        whole, *parts = (
            np.linalg.solve(A.T * w @ A + penalty, A.T * w @ (data.y - offset))
            for w in [weights, *problem.train]
        )
        assert_allclose(fit.coef, root @ whole[:-3], atol=1e-7)
        for part, test, predicted in zip(parts, problem.test, fit.held_out, strict=True):
            assert_allclose(predicted[test > 0], (offset + A @ part)[test > 0], atol=1e-7)


@pytest.mark.parametrize(("shape", "symmetric"), [((5, 4, 3), False), ((6, 6), True)])
def test_the_whitening_prior_is_a_kronecker_product(shape, symmetric):
    data = make_tensor_regression(200, shape, correlation=0.8, symmetric=symmetric, random_state=0)
    problem = make_problem(data)
    design = problem.design
    copies = np.eye(len(design.entries))[design.tensor.rows] * (design.tensor.rows > 0)[:, None]
    dense, powers = (copies @ design.tensor.data).reshape(*shape, 200), []
    for mode, size in enumerate(shape):
        rows = np.moveaxis(dense, mode, 0).reshape(size, -1)
        values, vectors = np.linalg.eigh(rows @ rows.T)
        powers.append(vectors * (values / values.mean() + 0.1) ** -0.7 @ vectors.T)
    metric = whitening_metric(problem)
    expected = copies.T @ reduce(np.kron, powers) @ copies
    assert_allclose(metric(np.eye(len(expected))), expected, atol=1e-9)


def test_independent_rows_are_not_whitened():
    problem = make_problem(make_tensor_regression(100, (12, 9), random_state=0))
    assert whitening_metric(problem) is None


@given(st.integers(0, 100), st.sampled_from([3, 60]), st.sampled_from([0.1, 0.9]))
def test_the_elastic_net_matches_scikit_learn_in_every_fold(seed, size, ratio):
    data = make_tensor_regression(40, (size,), correlation=0.5, snr=50, random_state=seed)
    problem = make_problem(data)
    fit, mean = elastic_net(problem, 0.1 * np.array([[2 * ratio, 1 - ratio]]), EXACT)
    Z = problem.design.tensor.data.T
    whole, *parts = (
        ElasticNet(alpha=0.1, l1_ratio=ratio, tol=1e-12, max_iter=10**5).fit(Z, data.y, weights)
        for weights in [problem.weights, *problem.train]
    )
    if problem.held_out_loss([p.predict(Z) for p in parts])[0] > data.y.var():
        return  # the empty model is as good
    assert_allclose(fit.coef, whole.coef_, atol=1e-4)
    assert_allclose(mean, np.mean([part.coef_ for part in parts], axis=0), atol=1e-4)
    assert_allclose(fit.held_out, [part.predict(Z) for part in parts], atol=1e-4)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.3), (0.08, 0.01)])
def test_the_logistic_net_meets_the_optimality_conditions(l1, l2):
    data = make_tensor_regression(120, (80,), n_active=3, snr=50, random_state=0)
    problem = make_problem(data, classify=True)
    w, Z = elastic_net(problem, np.array([[l1, l2]]), EXACT)[0].coef, problem.design.tensor.data
    chance = expit(Fold(problem, problem.weights, w @ Z).prediction)
    pull = 2 * Z @ (problem.y - chance) / 120 - 2 * l2 * w
    assert w.any() and (np.abs(pull) <= l1 + 1e-4).all()
    assert_allclose(pull[w != 0], l1 * np.sign(w[w != 0]), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "n_samples", "options"),
    [
        (BoostedTensorRegressor, 40, {}),
        (BoostedTensorRegressor, 300, {}),
        (BoostedTensorRegressor, 40, {"penalty": 5}),
        (BoostedTensorRegressor, 40, {"penalty": 5, "cv": KFold(4)}),
        (BoostedTensorRegressor, 60, {"n_covariates": 10}),
        (BoostedTensorClassifier, 60, {}),
    ],
)
def test_noise_mostly_leaves_the_background_empty(kind, n_samples, options):
    empty = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_samples, 300 + options.get("n_covariates", 0)))
        model = kind(tensor_shape=(20, 15), background="ridge", random_state=0, **options)
        empty.append(not model.fit(X, rng.random(n_samples) < 0.5).coef_tensor_.any())
    assert np.mean(empty) >= 0.6  # what is left is small: chance gains are mostly taken off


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


@pytest.mark.parametrize("groups", [None, np.arange(400) % 8])
def test_a_ridge_takes_up_what_a_fixed_penalty_leaves(groups):
    X = make_tensor_regression(700, (18, 18), correlation=0.7, random_state=0).X
    rng = np.random.default_rng(0)
    signal = np.tensordot(X, rng.standard_normal((18, 18)), 2)
    y = signal / signal.std() + 0.5 * rng.standard_normal(700)
    model = BoostedTensorRegressor(penalty=0.2, background="ridge", random_state=0)
    assert model.fit(X[:400], y[:400], groups=groups).score(X[400:], y[400:]) > 0.65
    assert model.rank_ > 0


def test_it_leads_on_a_real_connectome(shared):
    data = np.load(shared / "data" / "tensors" / "development_fmri.npz")
    assert lead_over_peers(data["X"], data["y"]) > 0.05


def test_a_sparse_signal_stays_in_the_sparse_part():
    data = make_tensor_regression(250, (30, 30), random_state=0)
    model = BoostedTensorRegressor(background="ridge", random_state=0).fit(data.X, data.y)
    assert np.linalg.norm(model.background_tensor_) < 0.15 * np.linalg.norm(model.sparse_tensor_)


@pytest.mark.parametrize("groups", [None, np.arange(400) % 8])
@pytest.mark.parametrize("decay", [2, 2.6])
def test_a_large_ridge_finds_signal_in_the_faint_components_of_spectra(decay, groups):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(900, 300))
    X = scores * np.arange(1.0, 301) ** -decay @ np.linalg.qr(rng.normal(size=(300, 300)))[0]
    y = scores[:, :60].sum(axis=1) / 60**0.5 + 0.05 * rng.normal(size=900)
    peer = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-7, 3, 21))).fit(X[:400], y[:400])
    model = BoostedTensorRegressor(background="ridge", max_rank=1, random_state=0)
    model.fit(X[:400], y[:400], groups=groups)
    assert model.score(X[400:], y[400:]) > peer.score(X[400:], y[400:]) - 0.001


@pytest.mark.parametrize(("diffuse", "size"), [(False, 2), (False, 1000), (True, 2)])
def test_dense_components_stop_only_where_the_ridge_has_their_signal(monkeypatch, diffuse, size):
    rng = np.random.default_rng(0)
    X, rank = rng.normal(size=(2000, 20, 20)), 20 if diffuse else 3
    U, V = np.linalg.qr(rng.normal(size=(2, 20, rank)))[0]
    signal = np.tensordot(X, U @ V.T, 2)
    y = size * signal / signal.std() + rng.normal(size=2000)
    model, results = BoostedTensorRegressor(background="ridge", max_rank=5, random_state=0), []
    for costly in (np.inf, 0):
        monkeypatch.setattr(relaxation, "_COSTLY", costly)
        model.fit(X[:1500], y[:1500])
        results.append((model.score(X[1500:], y[1500:]), len(model.rank_curve_["rank"])))
    (score, tried), (short_score, short_tried) = results
    assert short_score > score - 0.005
    assert short_tried < tried if diffuse else short_tried >= 4


def test_an_iterated_ridge_asks_for_memory_by_the_steps_that_it_takes(monkeypatch):
    asked = []
    monkeypatch.setattr(krylov, "require_memory", lambda size, *_: asked.append(size))
    problem = make_problem(make_tensor_regression(3000, (18, 18), random_state=0), n_folds=5)
    ridge.ridges(Fold(problem, problem.weights))
    assert 0 < max(asked) < problem.design.tensor.data.nbytes
