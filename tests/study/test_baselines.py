import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import ElasticNetCV, LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss, r2_score
from sklearn.preprocessing import StandardScaler

from skcr.tensor import baselines, ridge
from skcr.tensor.baselines import BASELINES, make_task


def problem(n=90, p=40, q=2, seed=0):
    rng = np.random.default_rng(seed)
    C = rng.normal(size=(n, q))
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 2, p) + C.sum(axis=1)[:, None]
    return X, C, X[:, :3] @ [1, -1, 0.5] + 2 * C.sum(axis=1) + rng.normal(size=n)


def make_fold(X, C, y, n_train, n_classes=0, grouped=False):
    split = np.split(np.arange(len(X)), [n_train])
    inner = np.array_split(split[0], 5)
    return make_task(X, X.shape[1:], False, C, y[:n_train], n_classes > 0, split, inner, grouped)


def dense_ridge(Z, C, y, train, penalty):
    design = np.column_stack([np.ones(len(Z)), C, Z])
    penalties = np.r_[np.zeros(1 + C.shape[1]), np.full(Z.shape[1], penalty)]
    normal = design[train].T @ design[train] + np.diag(penalties)
    return design @ np.linalg.solve(normal, design[train].T @ y[train])


@pytest.mark.parametrize(("grouped", "decomposed"), [(False, 256), (True, 256), (True, 0)])
@pytest.mark.parametrize("p", [4, 60, 200])
def test_ridge_is_tuned_by_cross_validation(grouped, decomposed, p, monkeypatch):
    monkeypatch.setattr(ridge, "_DECOMPOSED", decomposed)
    monkeypatch.setattr(ridge, "_GRID", grid := np.logspace(-3, 1, 5))
    monkeypatch.setattr(ridge, "discounted", lambda errors, _: errors)
    X, C, y = problem(100, p)
    Z, train = StandardScaler().fit(X[:80]).transform(X), np.arange(80)
    free = np.column_stack([np.ones(80), C[:80]])
    largest = np.linalg.norm(Z[:80] - free @ np.linalg.lstsq(free, Z[:80], rcond=None)[0], 2) ** 2

    def error(penalty):
        return sum(
            np.sum((y - dense_ridge(Z, C, y, np.setdiff1d(train, held), penalty))[held] ** 2)
            for held in (np.split(train, 5) if grouped else train[:, None])
        )

    expected = dense_ridge(Z, C, y, train, min(largest * grid, key=error))[80:]
    predicted = BASELINES["ridge"](make_fold(X, C, y, 80, grouped=grouped))
    assert_allclose(predicted, expected, atol=1e-6 if decomposed else 0.05)


@pytest.mark.parametrize("p", [280, 900])
@pytest.mark.parametrize("decay", [0, 1.5])
def test_an_iterated_ridge_is_as_accurate_as_leave_one_out(p, decay):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, p)) / np.arange(1, p + 1) ** decay @ rng.normal(size=(p, p))
    y = X @ rng.normal(size=p)
    y = y / y.std() + rng.normal(size=900) * (0.01 if decay else 0.5)
    Z = StandardScaler().fit(X[:300]).transform(X)
    peer = RidgeCV(np.logspace(-4, 6, 31)).fit(Z[:300], y[:300]).predict(Z[300:])
    ours = BASELINES["ridge"](make_fold(X.astype("f4"), X[:, :0], y, 300))
    assert np.mean((ours - y[300:]) ** 2) < 1.04 * np.mean((peer - y[300:]) ** 2)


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
            patch.setattr(baselines, "_EFFORT", baselines._EFFORT._replace(patience=99))
            assert_allclose(early, BASELINES[name](fold), atol=1e-3)


@pytest.mark.parametrize("name", BASELINES)
def test_units_and_other_test_samples_change_nothing(name):
    X, C, y = problem()
    expected = BASELINES[name](make_fold(X, C, y, 70))
    X[80:], C[80:] = 100, -100
    moved = BASELINES[name](make_fold(X * 1e-3 + 500, C * 50 + 7, y * 1000 + 26, 70))
    assert_allclose((moved[:10] - 26) / 1000, expected[:10], atol=0.02)


@pytest.mark.parametrize("name", ["ridge", "elastic net", "CPM"])
@pytest.mark.parametrize("decomposed", [256, 0])
def test_constant_features_and_collinear_covariates_leave_least_squares(
    name, decomposed, monkeypatch
):
    monkeypatch.setattr(ridge, "_DECOMPOSED", decomposed)
    X, C, y = problem()
    fold = make_fold(0 * X + 0.1, np.hstack([C, C, 0 * C]), y, 70)
    expected = Ridge(alpha=1e-9).fit(C[:70], y[:70]).predict(C[70:])
    assert_allclose(BASELINES[name](fold), expected, atol=1e-4)
