"""The unit-rank paths against a dense oracle, the authors' outputs and the paper's lemmas."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

from skcr import surf_path
from skcr.datasets import make_tensor_regression
from skcr.tensor.path import acs_path

STEP, ALPHA, TOL = 0.05, 0.1, 1e-4
shapes = st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple)
seeds = st.integers(0, 10**6)


def problem(shape, seed, n_samples=40):
    data = make_tensor_regression(n_samples, shape, rank=1, n_active=3, random_state=seed)
    return data.X, data.y


def loss(X, y, W):
    return np.mean((y - X.reshape(len(X), -1) @ W.ravel()) ** 2) + ALPHA * np.sum(W**2)


def moves(path, step):
    """Yield every tensor that is one move from a point of the path."""
    factors = [f[step] for f in path.factors]
    for mode, factor in enumerate(factors):
        for i in range(len(factor)):
            for change in (STEP, -STEP):
                moved = path.sigmas[step] * factor
                crosses = moved[i] * (moved[i] + change) < 0
                moved[i] = 0 if crosses else moved[i] + change
                yield reduce(np.multiply.outer, [*factors[:mode], moved, *factors[mode + 1 :]])


@pytest.mark.parametrize("name", ["matrix_a", "matrix_b", "three_way"])
def test_every_step_matches_the_authors_program(shared, name):
    data = np.load(shared / "reference" / "surf" / f"{name}.npz")
    settings = {key: float(data[key]) for key in ("step_size", "alpha", "tol")}
    path = surf_path(data["X"], data["y"], max_steps=len(data["lambdas"]), **settings)
    assert_allclose(path.lambdas, data["lambdas"], rtol=0, atol=1e-8)
    assert_allclose(path.sigmas, data["sigmas"], rtol=0, atol=1e-8)
    for mode, factor in enumerate(path.factors):
        assert_allclose(factor, data[f"factor_{mode}"], rtol=0, atol=1e-8)


@given(shapes, seeds)
def test_each_step_is_the_best_move_by_brute_force(shape, seed):
    X, y = problem(shape, seed)
    path = surf_path(X, y, STEP, ALPHA, TOL, max_steps=40)
    for step in range(len(path.lambdas) - 1):
        penalty, sigma, now = path.lambdas[step], path.sigmas[step], loss(X, y, path.coef(step))
        options = [(loss(X, y, W) - now, np.abs(W).sum() - sigma, W) for W in moves(path, step)]
        shrinking = [option for option in options if option[1] < 0]
        rise, change, W = min(shrinking, key=lambda option: option[0] + penalty * option[1])
        if rise + penalty * change > -TOL:
            rise, change, W = min(options, key=lambda option: option[0])
            penalty = min(penalty, (-rise - TOL) / abs(change))
        assert_allclose(path.coef(step + 1), W, atol=1e-10)
        assert path.lambdas[step + 1] == pytest.approx(penalty, abs=1e-10)


@given(shapes, seeds)
def test_lemmas_1_and_2_the_path_starts_at_the_best_single_entry(shape, seed):
    X, y = problem(shape, seed)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    pulls = np.tensordot(y, X, 1) / len(y)
    path = surf_path(X, y, 1e-6, ALPHA, 0, max_steps=1)
    assert path.lambdas[0] == pytest.approx(2 * np.abs(pulls).max(), abs=1e-5)
    best = np.abs(pulls) == np.abs(pulls).max()
    assert_allclose(path.coef(0), 1e-6 * np.sign(pulls) * best)
    assert all(factor.min() >= 0 for factor in path.factors[1:])
    gain = loss(X, y, np.zeros(shape)) - loss(X, y, path.coef(0))
    assert path.lambdas[0] == pytest.approx(gain / 1e-6, abs=1e-7)


@given(shapes, seeds)
def test_lemmas_3_and_4_the_penalty_falls_only_when_no_move_gains(shape, seed):
    X, y = problem(shape, seed)
    path = surf_path(X, y, STEP, ALPHA, TOL, max_steps=60)
    for step in range(len(path.lambdas) - 1):
        penalty = path.lambdas[step]

        def objective(W, penalty=penalty):
            return loss(X, y, W) + penalty * np.abs(W).sum()

        bar = objective(path.coef(step)) - TOL
        if path.lambdas[step + 1] == penalty:
            assert objective(path.coef(step + 1)) <= bar + 1e-12
        else:
            assert path.lambdas[step + 1] < penalty
            assert min(map(objective, moves(path, step))) > bar - 1e-12


def test_theorem_1_the_path_approaches_the_exact_one():
    X, y = problem((6, 5, 3), 1, n_samples=150)
    errors = []
    for step in (0.1, 0.01, 0.001):
        path = surf_path(X, y, step, ALPHA, step**2 / 100, max_steps=10**5, min_penalty=0.1)
        drops = np.flatnonzero(np.diff(path.lambdas) < 0)
        drops = drops[np.linspace(0, len(drops) - 1, 12).astype(int)]
        exact = acs_path(X, y, path.lambdas[drops], ALPHA)
        errors.append(max(np.abs(path.coef(s) - exact.coef(k)).max() for k, s in enumerate(drops)))
    assert errors[0] > 3 * errors[1] > 9 * errors[2]
    assert errors[2] < 2e-3


def test_alternating_search_solves_the_elastic_net_in_each_mode():
    X, y = problem((6, 5), 2, n_samples=100)
    path = acs_path(X, y, [0.5, 0.2, 0.05], ALPHA)
    rows, columns = (factor[-1] for factor in path.factors)
    for Z, own, other in [(X @ columns, rows, columns), (rows @ X, columns, rows)]:
        l1, l2 = 0.05 / 2, ALPHA * other @ other
        peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), fit_intercept=False, tol=1e-12)
        assert_allclose(path.sigmas[-1] * own, peer.fit(Z, y).coef_, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zero_tolerance_neither_stops_nor_cycles(dtype):
    X, y = problem((4, 4), 3)
    assert surf_path(X.astype(dtype), y, tol=0, max_steps=500).lambdas[-1] < 0.05


def test_constant_entries_are_never_chosen():
    X, y = problem((4, 4), 3)
    X[:, 0, 0] = 1
    assert surf_path(X, y + 10).coef(0)[0, 0] == 0


@pytest.mark.parametrize("factor", [(0, 1), (1, 0)])
def test_a_path_with_nothing_to_gain_is_empty(factor):
    X, y = problem((4, 3), 4)
    path = surf_path(factor[0] * X, factor[1] * y)
    assert [f.shape for f in path.factors] == [(0, 4), (0, 3)]


@pytest.mark.parametrize(
    "bad", [{"step_size": 0}, {"alpha": np.nan}, {"max_steps": 0}, {"tol": -1}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        surf_path(*problem((3, 3), 0), **bad)


def test_constant_data_give_an_empty_path_that_ends_at_zero():
    path = surf_path(np.ones((10, 3, 2)), np.arange(10.0), alpha=0)
    assert path.lambdas.size == 0 and path.coef().shape == (3, 2) and not path.coef().any()


def test_unusable_values_are_refused_rather_than_giving_an_empty_path():
    X = np.random.default_rng(0).standard_normal((10, 3, 2))
    for samples, y, message in [
        (X, [*range(9), None], "y contains NaN"),
        (1e200 * X, range(10), "too large"),
        (np.ma.masked_greater(X, 1), range(10), "masked"),
    ]:
        with pytest.raises(ValueError, match=message):
            surf_path(samples, y)


@pytest.mark.filterwarnings("error")
def test_a_short_path_warns_only_if_it_misses_the_penalty_asked_for():
    data = make_tensor_regression(100, (6, 5), random_state=0)
    count = len(surf_path(data.X, data.y, min_penalty=0.2).lambdas)
    assert len(surf_path(data.X, data.y, max_steps=count, min_penalty=0.2).lambdas) == count
    assert len(surf_path(data.X, data.y, max_steps=3).lambdas) == 3
    with pytest.warns(ConvergenceWarning, match="above min_penalty=0.2"):
        surf_path(data.X, data.y, max_steps=count - 1, min_penalty=0.2)
