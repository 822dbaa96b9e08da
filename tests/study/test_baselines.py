import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import ElasticNet, ElasticNetCV, LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.preprocessing import StandardScaler

from skcr.tensor import baselines
from skcr.tensor.baselines import BASELINES, Fold, standardised_rows
from skcr.tensor.elastic_net import elastic_net_path


def problem(n=90, p=40, q=2, seed=0):
    rng = np.random.default_rng(seed)
    C = rng.normal(size=(n, q))
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p) + C.sum(axis=1)[:, None]
    return X, C, X[:, :3] @ [1, -1, 0.5] + 2 * C.sum(axis=1) + rng.normal(size=n)


def make_fold(X, C, y, n_train, n_classes=0, grouped=False):
    rows = standardised_rows(X, np.arange(len(X)), np.arange(X.shape[1]), C, n_train)
    return Fold(*rows, y[:n_train], n_classes, np.array_split(np.arange(n_train), 5), grouped)


def path_options(l1_ratio, n_fits):
    mixtures = np.tile([l1_ratio, 1 - l1_ratio], (n_fits, 1))
    return {"mixtures": mixtures, "running": np.ones(n_fits, bool), "n_free": 1, "tol": 1e-12}


def dense_ridge(Z, C, y, train, penalty):
    design = np.column_stack([np.ones(len(Z)), C, Z])
    penalties = np.r_[np.zeros(1 + C.shape[1]), np.full(Z.shape[1], penalty)]
    normal = design[train].T @ design[train] + np.diag(penalties)
    return design @ np.linalg.solve(normal, design[train].T @ y[train])


@given(st.integers(0, 100), st.sampled_from([3, 60]), st.sampled_from([0.1, 0.9]))
def test_path_matches_scikit_learn_in_every_fold(seed, p, ratio):
    X, _, y = problem(40, p, 0, seed)
    features = np.vstack([np.ones(40), X.T]).astype(np.float32)
    weights = np.array([np.ones(40) / 40, np.r_[np.zeros(10), np.ones(30) / 30]])
    penalties = np.geomspace(2, 0.1, 6)
    options = path_options(ratio, 2) | {"logistic": False}
    *_, (coef, linear) = elastic_net_path(features, np.array([y, y]), weights, penalties, **options)
    for fit, rows in enumerate([slice(None), slice(10, None)]):
        peer = ElasticNet(alpha=0.1, l1_ratio=ratio, tol=1e-10, max_iter=10**5).fit(
            X[rows], y[rows]
        )
        assert_allclose(coef[fit, 1:], peer.coef_, atol=1e-3)
        assert_allclose(linear[fit], peer.predict(X), atol=3e-3)


@pytest.mark.parametrize("ratio", [0, 0.9])
def test_logistic_path_meets_the_optimality_conditions(ratio):
    X, _, y = problem(60, 80)
    features, target = np.vstack([np.ones(60), X.T]).astype(np.float32), 1.0 * (y > 1)
    penalties = np.geomspace(1, 0.01, 12)
    options = path_options(ratio, 1) | {"logistic": True}
    path = elastic_net_path(features, target[None], np.full((1, 60), 1 / 60), penalties, **options)
    for penalty, (coef, _) in zip(penalties, path, strict=True):
        slopes, w = features @ (target - expit(coef[0] @ features)) / 60, coef[0, 1:]
        pull = slopes[1:] - penalty * (1 - ratio) * w
        assert abs(slopes[0]) < 1e-4
        assert_allclose(pull[w != 0], penalty * ratio * np.sign(w[w != 0]), atol=1e-4)
        assert (np.abs(pull) <= penalty * ratio + 1e-4).all()


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("p", [5, 100])
def test_ridge_is_tuned_by_exact_cross_validation(grouped, p):
    X, C, y = problem(70, p)
    Z, train = StandardScaler().fit(X[:50]).transform(X), np.arange(50)
    fold = make_fold(X, C, y, 50, grouped=grouped)
    squares = baselines._principal_components(fold)[1]
    largest, smallest = 100 * squares[-1], 0.01 * np.median(squares)

    def error(penalty):
        return sum(
            np.sum((y - dense_ridge(Z, C, y, np.setdiff1d(train, held), penalty))[held] ** 2)
            for held in (fold.inner if grouped else train[:, None])
        )

    best = min(largest / 2.0 ** np.arange(np.log2(largest / smallest)), key=error)
    assert_allclose(BASELINES["ridge"](fold), dense_ridge(Z, C, y, train, best)[50:], atol=1e-3)


@pytest.mark.parametrize("p", [4, 60, 200])
def test_iterative_ridge_matches_the_dense_solution(p, monkeypatch):
    X, C, y = problem(100, p)
    Z, train = StandardScaler().fit(X[:80]).transform(X), np.arange(80)
    fold = make_fold(X, C, y, 80)
    penalties = np.sum(fold.features**2) / min(p, 100) * 2.0 ** np.arange(14, -8, -1)

    def error(penalty):
        fits = [dense_ridge(Z, C, y, np.setdiff1d(train, held), penalty) for held in fold.inner]
        return sum(np.sum((y - fit)[held] ** 2) for fit, held in zip(fits, fold.inner, strict=True))

    monkeypatch.setattr(baselines, "_MOST_COMPONENTS", 0)
    expected = dense_ridge(Z, C, y, train, min(penalties, key=error))[80:]
    assert_allclose(BASELINES["ridge"](fold), expected, atol=0.01)
    assert_allclose(
        BASELINES["ridge"](make_fold(0 * X, C, y, 80)), BASELINES["covariates"](fold), atol=1e-4
    )


def test_cpm_matches_the_protocol():
    X, C, y = problem(120, 60)
    train, design = slice(100), np.column_stack([np.ones(120), C])
    signs = np.zeros(60)
    for j in range(60):
        A = np.column_stack([design, X[:, j]])[train]
        coef, squares, *_ = np.linalg.lstsq(A, y[train], rcond=None)
        t = coef[-1] / np.sqrt(squares[0] / 96 * np.linalg.inv(A.T @ A)[-1, -1])
        signs[j] = np.sign(t) * (2 * stats.t.sf(abs(t), 96) < 0.01)
    assert {-1, 1} < set(signs)
    A = np.column_stack([design, X @ (signs > 0), X @ (signs < 0)])
    expected = A[100:] @ np.linalg.lstsq(A[train], y[train], rcond=None)[0]
    assert_allclose(BASELINES["CPM"](make_fold(X, C, y, 100)), expected, atol=1e-4)


def test_elastic_net_is_as_accurate_as_scikit_learn():
    X, C, y = problem(600, 200, 0)
    Z = StandardScaler().fit(X[:100]).transform(X)
    peer = ElasticNetCV(l1_ratio=0.5, eps=1e-2).fit(Z[:100], y[:100]).score(Z[100:], y[100:])
    assert r2_score(y[100:], BASELINES["elastic net"](make_fold(X, C, y, 100))) > peer - 0.02


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_baselines_are_near_the_best_fixed_penalty(n_classes, monkeypatch):
    X, C, _ = problem(700, 30, 0)
    y = np.argmax(X[:, :n_classes] + np.random.default_rng(1).gumbel(size=(700, n_classes)), axis=1)
    Z, fold = StandardScaler().fit(X[:200]).transform(X), make_fold(X, C, y, 200, n_classes)
    peers = [LogisticRegression(C=c).fit(Z[:200], y[:200]) for c in np.geomspace(0.01, 10, 7)]
    best = min(log_loss(y[200:], peer.predict_proba(Z[200:])) for peer in peers)
    for name in "ridge", "elastic net", "CPM":
        assert log_loss(y[200:], BASELINES[name](fold)) < best + 0.04, name
    monkeypatch.setattr(baselines, "_MOST_COMPONENTS", 0)
    assert log_loss(y[200:], BASELINES["ridge"](fold)) < best + 0.04


@pytest.mark.parametrize(("name", "n_classes"), [("elastic net", 0), ("ridge", 2)])
def test_stopping_early_loses_nothing_under_a_global_signal(name, n_classes, monkeypatch):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(220, 300))
        y = X @ rng.choice([-1, 1], 300) + 5 * rng.normal(size=220)
        X += 3 * rng.normal(size=(220, 1))
        fold = make_fold(X, X[:, :0], 1 * (y > 0) if n_classes else y, 200, n_classes)
        early = BASELINES[name](fold)
        with monkeypatch.context() as patch:
            patch.setattr(baselines, "_PATIENCE", 99)
            assert_allclose(early, BASELINES[name](fold), atol=1e-3)


@pytest.mark.parametrize("name", BASELINES)
def test_units_and_other_test_samples_change_nothing(name):
    X, C, y = problem()
    expected = BASELINES[name](make_fold(X, C, y, 70))
    X[80:], C[80:] = 100, -100
    moved = BASELINES[name](make_fold(X * 1e-3 + 500, C * 50 + 7, y * 1000 + 26, 70))
    assert_allclose((moved[:10] - 26) / 1000, expected[:10], atol=0.02)


@pytest.mark.parametrize("name", ["ridge", "elastic net", "CPM"])
def test_constant_features_and_collinear_covariates_leave_least_squares(name):
    X, C, y = problem()
    fold = make_fold(0 * X + 0.1, np.hstack([C, C, 0 * C]), y, 70)
    expected = Ridge(alpha=1e-9).fit(C[:70], y[:70]).predict(C[70:])
    assert_allclose(BASELINES[name](fold), expected, atol=1e-4)
