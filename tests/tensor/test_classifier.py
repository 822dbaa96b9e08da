import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from skcr import BoostedTensorClassifier
from skcr.datasets import make_tensor_regression

DATA = make_tensor_regression(1400, (12, 10), rank=1, n_covariates=1, random_state=0)
TRAIN, TEST = slice(400), slice(400, None)


def fit(X, y, **parameters):
    return BoostedTensorClassifier(random_state=0, **parameters).fit(X, y)


@pytest.mark.parametrize("background", [None, "ridge"])
@pytest.mark.parametrize("offset", [0, -2.5])
def test_probabilities_approach_the_true_ones(offset, background):
    chance = expit(3 * DATA.signal + offset)
    y = np.random.default_rng(0).random(len(chance)) < chance
    model = fit(DATA.X[TRAIN], y[TRAIN], background=background)
    predicted = model.predict_proba(DATA.X[TEST])[:, 1]
    assert log_loss(y[TEST], predicted) < log_loss(y[TEST], chance[TEST]) + 0.04
    assert predicted.mean() == pytest.approx(chance[TEST].mean(), abs=0.04)


def test_with_one_mode_it_is_l1_logistic_regression():
    X = DATA.X[TRAIN].reshape(400, -1)[:, np.argsort(-np.abs(DATA.coef).ravel())[:25]]
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), DATA.y[TRAIN] > 0
    model = fit(X, y, penalty=0.05, alpha=0, solver="acs", max_rank=1, step_size=1e-3)
    # At the optimum the deviance's gradient equals the penalty wherever a coefficient is non-zero.
    gradient = 2 * (y - model.predict_proba(X)[:, 1]) @ X / len(y)
    active = model.coef_[0] != 0
    assert_allclose(gradient[active], 0.05 * np.sign(model.coef_[0, active]), atol=3e-3)
    assert active.any() and np.abs(gradient[~active]).max() < 0.053


def test_an_empty_model_is_logistic_regression_on_the_covariates():
    X, y = np.column_stack([np.ones(1400), 3 * DATA.covariates + 40]), DATA.y > 0.5
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(X[:, 1:], y)
    assert_allclose(
        fit(X, y, n_covariates=1).predict_proba(X), peer.predict_proba(X[:, 1:]), atol=1e-3
    )


def test_several_classes_with_text_labels():
    X = DATA.X
    codes = np.argmax([X[:, k, k] + X[:, k, k + 1] for k in range(3)], axis=0)
    y = np.array(["control", "mild", "severe"])[codes]
    model = fit(X[TRAIN], y[TRAIN])
    assert model.score(X[TEST], y[TEST]) > 0.9
    assert model.coef_tensor_.shape == (3, 12, 10) and len(model.cp_) == len(model.rank_) == 3
    assert_allclose(
        model.decision_function(X), X.reshape(1400, -1) @ model.coef_.T + model.intercept_
    )
    assert_allclose(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))


def test_separable_and_tiny_classes_stay_finite():
    X = DATA.X[:40]
    for y in (X[:, 0, 0] > 0, np.arange(40) == 3):
        model = fit(X, y, background="ridge")
        assert np.isfinite(model.coef_).all() and model.score(X, y) > 0.9


@pytest.mark.parametrize("kind", ["masked", "lesions", "empty maps", "few binary entries"])
def test_samples_that_look_alike_still_count_apart(kind):
    rng = np.random.default_rng(0)
    X = np.zeros((1200, 2, 3) if kind == "few binary entries" else (1200, 40, 40))
    X += rng.random(X.shape) < 0.002 * (kind == "lesions")
    block = X[:, 20:22, 20:23] if X[0].size > 6 else X
    block[:] = (
        rng.standard_normal(block.shape) if kind == "masked" else rng.random(block.shape) < 0.5
    )
    if kind == "empty maps":
        X[:, :10] = rng.random((1200, 10, 40)) < 0.2
        X[::2] = 0
    chance = expit(2 * block[:, 0, 0] - 1)
    y = rng.random(1200) < chance
    predicted = fit(X[:600], y[:600]).predict_proba(X[600:])[:, 1]
    assert log_loss(y[600:], predicted) < log_loss(y[600:], chance[600:]) + 0.03


def test_a_rare_class_keeps_its_rate_and_its_covariates_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 5))
    y = rng.random(len(X)) < expit(X[:, -1] - 6)
    model = fit(X, y, n_covariates=1)
    exact = LogisticRegression(C=1e9, tol=1e-10).fit(X[:, -1:], y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.01)
    assert_allclose(model.covariate_coef_, exact.coef_[0], rtol=0.01)


def test_a_site_with_one_class_is_not_called_certain():
    rng = np.random.default_rng(0)
    site = np.arange(200) < 20
    X = np.column_stack([rng.normal(size=(200, 4)), site])
    chance = fit(X, (rng.random(200) < 0.5) & ~site, n_covariates=1).predict_proba(X)[site, 1]
    assert (chance > 0.001).all() and (chance < 0.02).all()
