"""What the regressor promises about its model, whatever the options."""

from functools import cache

import numpy as np
import pytest
import tensorly
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_predict

from skcr import BoostedTensorRegressor, surf_path
from skcr.datasets import make_tensor_regression
from skcr.tensor import condensing

make = cache(make_tensor_regression)
DATA = make(160, (9, 7), n_active=3, random_state=0)
X, y = DATA.X, DATA.y


def fit(X=X, y=y, sample_weight=None, groups=None, **parameters):
    return BoostedTensorRegressor(random_state=0, **parameters).fit(X, y, sample_weight, groups)


def flat(X, *covariates):
    return np.column_stack([X.reshape(len(X), -1), *covariates])


@given(
    shape=st.sampled_from([(1,), (5,), (5, 4), (5, 1), (4, 4), (3, 3, 2), (3, 4, 2), (3, 2, 2, 3)]),
    seed=st.integers(0, 1000),
    n_covariates=st.integers(0, 2),
    damage=st.sampled_from([None, "constant", "copies", "scales", "offset", "binary"]),
    options=st.fixed_dictionaries(
        {
            "scaling": st.sampled_from(["entry", "global", None]),
            "background": st.sampled_from([None, "ridge"]),
            "penalty": st.sampled_from([None, None, 0.1]),
            "solver": st.sampled_from(["stagewise", "acs"]),
            "relax": st.booleans(),
            "selection": st.sampled_from(["min", "1se"]),
            "final_model": st.sampled_from(["average", "single"]),
            "cv": st.sampled_from([3, KFold(3), TimeSeriesSplit(2)]),
        }
    ),
)
@pytest.mark.parametrize("symmetric", [False, True])
def test_attributes_describe_one_linear_model(
    symmetric, shape, seed, n_covariates, damage, options
):
    shape = (3, 3, *shape[2:]) if symmetric else shape
    data = make(30, shape, symmetric=symmetric, n_covariates=n_covariates, random_state=seed)
    X = {
        "constant": lambda X: X * (X[0] > 0),
        "copies": lambda X: np.repeat(X[:15], 2, axis=0),
        "scales": lambda X: X * 10 ** (3 * X[0]),
        "offset": lambda X: X + 1e4,
        "binary": lambda X: 1.0 * (X > 1),
        None: lambda X: X,
    }[damage](data.X)
    columns = flat(X, data.covariates)
    columns.flags.writeable = False
    model = fit(columns, data.y, tensor_shape=shape, n_covariates=n_covariates, **options)

    predicted = model.predict(columns)
    assert_allclose(predicted, columns @ model.coef_ + model.intercept_, atol=1e-8)
    assert_allclose(model.coef_, np.append(model.coef_tensor_, model.covariate_coef_))
    assert_allclose(model.coef_tensor_, model.sparse_tensor_ + model.background_tensor_)
    W = tensorly.cp_to_tensor(model.cp_).reshape(shape) / model.scale_ * (np.ptp(X, axis=0) > 0)
    W = (W + W.swapaxes(*model.symmetric_modes_)) / 2 if model.symmetric_modes_ else W
    assert_allclose(model.sparse_tensor_, W, atol=1e-9 * np.abs(W).max())
    # Unpenalised columns leave a residual that is orthogonal to them.
    assert_allclose((data.y - predicted) @ flat(np.ones(30), data.covariates), 0, atol=1e-6)
    stages = list(model.staged_predict(columns))
    assert len(stages) == max(model.rank_, 1) and len(model.penalties_) == model.rank_
    assert_allclose(stages[-1], predicted)
    assert r2_score(data.y, predicted) > -1e-9


@pytest.mark.parametrize("options", [{}, {"solver": "acs"}, {"final_model": "single"}])
@pytest.mark.parametrize("symmetric", [False, True])
def test_it_nearly_reaches_the_ceiling(symmetric, options):
    data = make(900, (30, 30, 2), rank=2, n_active=4, symmetric=symmetric, random_state=1)
    model = fit(data.X[:300], data.y[:300], **options)
    assert (
        model.score(data.X[300:], data.y[300:]) > r2_score(data.y[300:], data.signal[300:]) - 0.07
    )
    assert model.relaxed_ and model.symmetric_modes_ == ((0, 1) if symmetric else None)
    if "final_model" in options:
        assert model.cp_.rank == 2


@pytest.mark.parametrize("background", [None, "ridge"])
def test_a_block_with_no_outstanding_entry_is_found(background):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 40, 40))
    signs = rng.choice([-1, 1], (2, 10))
    y = X[:, :10, :10] @ signs[0] @ signs[1] / 10 + 0.7 * rng.standard_normal(500)
    assert fit(X[:200], y[:200], background=background).score(X[200:], y[200:]) > 0.55


@pytest.mark.parametrize("background", [None, "ridge"])
@pytest.mark.parametrize(
    ("a", "b", "c", "d"),
    [(1, 5, 1, 26), (1e-3, 0, 1e3, 0), (1e200, 0, 1e-30, 0), (1e-200, 0, 1, 0)],
)
def test_units_do_not_matter(a, b, c, d, background):
    moved = fit(a * X + b, c * y + d, background=background).predict(a * X + b)
    assert_allclose((moved - d) / c, fit(background=background).predict(X), atol=1e-6)


def test_tiny_units_do_not_matter_under_one_scale():
    tiny = fit(1e-200 * X, scaling="global").predict(1e-200 * X)
    assert_allclose(tiny, fit(scaling="global").predict(X), atol=1e-6)


@pytest.mark.parametrize("groups", [None, np.arange(160) % 8])
def test_cv_none_is_the_default(groups):
    assert_array_equal(fit(cv=None, groups=groups).coef_, fit(groups=groups).coef_)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": 0.1},
        {"cv": TimeSeriesSplit(2)},
        {"groups": np.arange(1500) // 300, "background": "ridge"},
        {"cv": KFold(3), "penalty": 0.3, "background": "ridge"},
    ],
)
def test_condensing_many_samples_changes_no_model(options, monkeypatch):
    data = make(1500, (4, 5), snr=0.3, n_covariates=1, random_state=0)
    columns = flat(data.X, data.covariates, np.arange(1500) < 300)
    columns[:, 3], columns[:, 4] = 7, columns[:, 5]
    weights = np.random.default_rng(0).integers(0, 4, 1500)
    given = {"tensor_shape": (4, 5), "n_covariates": 2} | options
    sizes, condense = [], condensing.condense

    def spy(problem):
        sizes.append(len((condensed := condense(problem)).y))
        return condensed

    monkeypatch.setattr("skcr.tensor.model.condense", spy)
    short = fit(columns, data.y, weights, **given)
    monkeypatch.setattr(condensing, "_MOST_VARIABLES", 0)
    full = fit(columns, data.y, weights, **given)
    assert sizes[0] <= 125 and sizes[1] == 1500 and short.rank_ > 0 and short.coef_[3] == 0
    assert_allclose(short.predict(columns), full.predict(columns), atol=1e-5)
    assert_allclose(short.rank_curve_["mean_loss"], full.rank_curve_["mean_loss"], rtol=1e-6)


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (1, 0, 2), (0, 2, 1)])
def test_the_order_of_x_in_memory_changes_nothing(axes):
    moved = np.ascontiguousarray(X.transpose(axes)).transpose(np.argsort(axes))
    assert_allclose(fit(moved).predict(moved), fit().predict(X))
    assert_allclose(surf_path(moved, y).coef(), surf_path(X, y).coef())


def test_a_fixed_penalty_gives_that_point_of_the_path():
    Z, target = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    path = surf_path(Z, target, 0.01, 0.01, 0.01**2 / 2, min_penalty=0.2)
    model = fit(penalty=0.2, max_rank=1, step_size=0.01)
    assert_allclose(tensorly.cp_to_tensor(model.cp_), y.std() * path.coef(), atol=1e-10)
    assert model.cv_curves_["rank"].size == 0 and "max_rank" in model.stop_reason_
    assert fit(penalty=5).rank_ == 0


def test_without_scaling_the_penalty_is_in_the_units_of_the_data():
    highest = 2 * np.abs((y - y.mean()) @ flat(7 * X)).max() / len(y)
    ranks = [
        fit(7 * X, penalty=k * highest, scaling=None, solver="acs").rank_ for k in (1.01, 0.99)
    ]
    assert ranks[0] == 0 < ranks[1]


def test_held_out_losses_are_those_of_models_that_never_saw_the_samples():
    data = make(120, (6, 5), n_covariates=2, random_state=2)
    columns, folds = flat(data.X, data.covariates), KFold(4)
    model = fit(columns, data.y, tensor_shape=(6, 5), n_covariates=2, cv=folds)
    expected = cross_val_predict(LinearRegression(), data.covariates, data.y, cv=folds)
    assert model.rank_curve_["mean_loss"][0] == pytest.approx(np.mean((data.y - expected) ** 2))

    # However far it searches on noise, an honest curve shows no real gain.
    noise = make(100, (20, 20), snr=0, random_state=3)
    curves = fit(noise.X, noise.y).cv_curves_
    assert curves["mean_loss"].min() > 0.93 * noise.y.var()


def test_curves_mark_the_chosen_penalties():
    model = fit(relax=False)
    curves = model.cv_curves_
    assert_array_equal(curves["penalty"][curves["chosen"]], model.penalties_)
    for rank in range(1, model.rank_ + 1):
        best = curves["mean_loss"][curves["rank"] == rank].min()
        assert model.rank_curve_["mean_loss"][rank] == pytest.approx(best)


def test_the_one_standard_error_rule_gives_a_sparser_model():
    best, cautious = (fit(relax=False, final_model="single", selection=s) for s in ("min", "1se"))
    assert cautious.penalties_[0] > best.penalties_[0]
    assert 0 < np.count_nonzero(cautious.coef_) < np.count_nonzero(best.coef_)


def test_stages_add_the_components_in_order():
    model = fit(final_model="single")
    first = model.cp_.weights[0] * np.outer(*(f[:, 0] for f in model.cp_.factors)) / model.scale_
    stages = list(model.staged_predict(X))
    assert_allclose(stages[0], y.mean() + np.tensordot(X - X.mean(axis=0), first, 2))
    assert r2_score(y, stages[0]) < r2_score(y, stages[-1])


@pytest.mark.parametrize("background", [None, "ridge"])
def test_weights_count_by_their_ratios_and_zero_drops_a_sample(background):
    weights = np.r_[np.random.default_rng(0).uniform(1, 3, 120), np.zeros(40)]
    spoiled = np.where(weights > 0, y, 100)
    weighted = fit(X, spoiled, 1e-4 * weights, background=background)
    dropped = fit(X[:120], y[:120], weights[:120], background=background)
    assert_allclose(weighted.predict(X), dropped.predict(X), atol=1e-6)


@pytest.mark.parametrize(
    "options", [{}, {"background": "ridge"}, {"background": "ridge", "penalty": 5}]
)
def test_copies_of_a_sample_are_not_held_out_from_it(options):
    noise = make(400, (15, 15), snr=0, random_state=0)
    counts = np.random.default_rng(0).integers(1, 4, 100)
    rows = np.repeat(np.arange(100), counts)
    model = fit(noise.X[rows], noise.y[rows], **options)
    assert model.score(noise.X[100:], noise.y[100:]) > -0.1
    weighted = fit(noise.X[:100], noise.y[:100], counts, **options)
    assert_allclose(model.predict(noise.X), weighted.predict(noise.X), atol=1e-6)


def test_groups_reach_the_ridge_beside_a_fixed_penalty():
    rng, sites = np.random.default_rng(0), np.arange(200) % 10
    X = rng.standard_normal((200, 10, 10)) + rng.standard_normal((10, 10, 10))[sites]
    y = rng.standard_normal(10)[sites]
    options = {"penalty": 5, "background": "ridge"}
    assert fit(X, y, **options).score(X, y) > 0.8  # the trap
    assert fit(X, y, groups=sites, **options).score(X, y) < 0.3


@pytest.mark.parametrize("modes", [(0, 1), (1, 2)])
def test_a_constant_diagonal_is_ignored_and_each_edge_has_its_whole_effect(modes):
    data = make(150, (6, 6, 2), symmetric=True, random_state=4)
    jitter = 1e-7 * np.random.default_rng(0).standard_normal(data.X.shape)
    X = data.X + np.eye(6)[:, :, None] + jitter
    model = fit(np.moveaxis(X, (1, 2), np.add(modes, 1)), data.y)
    W = np.moveaxis(model.coef_tensor_, modes, (0, 1))
    assert model.symmetric_modes_ == modes and not np.diagonal(W).any()
    i, j = np.triu_indices(6, 1)
    by_edge = np.tensordot(X[:, i, j], W[i, j] + W[j, i], 2) + model.intercept_
    assert_allclose(by_edge, model.predict(np.moveaxis(X, (1, 2), np.add(modes, 1))), atol=1e-6)


def test_a_varying_diagonal_is_used():
    X = make(100, (5, 5), random_state=5).X
    X = X + X.swapaxes(1, 2)
    assert fit(X, X[:, 2, 2]).coef_tensor_[2, 2] == pytest.approx(1, abs=0.01)


def test_one_small_asymmetric_entry_is_not_averaged_away():
    X = 1e6 * make(100, (8, 8), symmetric=True, random_state=6).X
    X[:, 1, 2], X[:, 2, 1] = np.random.default_rng(0).standard_normal((2, 100))
    model = fit(X, X[:, 2, 1])
    assert model.symmetric_modes_ is None and model.score(X, X[:, 2, 1]) > 0.99


@pytest.mark.parametrize("background", [None, "ridge"])
def test_sites_give_no_accuracy_as_covariates_or_groups(background):
    data = make(360, (8, 8), snr=0, n_sites=6, random_state=7)
    assert fit(data.X, data.y, background=background).score(data.X, data.y) > 0.2  # the trap

    dummies = np.eye(6)[data.sites]
    columns, options = flat(data.X, dummies), {"tensor_shape": (8, 8), "n_covariates": 6}
    for groups in (None, data.sites):
        model = fit(columns, data.y, groups=groups, background=background, **options)
        assert np.tensordot(data.X, model.coef_tensor_, 2).var() < 0.03 * data.y.var()

    grouped = fit(data.X, data.y, groups=data.sites, background=background)
    explicit = fit(data.X, data.y, groups=data.sites, background=background, cv=GroupKFold(5))
    assert_array_equal(grouped.coef_, explicit.coef_)
    assert grouped.rank_curve_["mean_loss"].min() > 0.9 * data.y.var()


def test_the_offsets_of_held_out_sites_do_not_hide_a_signal():
    data = make(200, (8, 8), n_sites=5, random_state=8)
    columns, options = (
        flat(data.X, np.eye(5)[data.sites]),
        {"tensor_shape": (8, 8), "n_covariates": 5},
    )
    near, far = (
        fit(columns, data.y + k * data.sites, groups=data.sites, selection="1se", **options)
        for k in (0, 30)
    )
    assert near.rank_ > 0
    assert_allclose(far.coef_tensor_, near.coef_tensor_, atol=1e-6)


@pytest.mark.parametrize("n_samples", [23, 200])
def test_noise_gives_a_nearly_empty_model(n_samples):
    spreads = []
    for seed in range(20):
        data = make(n_samples + 50, (15, 15), snr=0, random_state=seed)
        model = fit(data.X[:n_samples], data.y[:n_samples])
        spreads.append(model.predict(data.X[n_samples:]).var())
    assert np.mean(np.array(spreads) < 1e-20) >= 0.85  # now and then noise does cross-validate


@pytest.mark.parametrize("background", [None, "ridge"])
@pytest.mark.parametrize(("X", "y"), [(X, np.full(160, 0.1)), (np.ones_like(X), y)])
def test_constant_input_gives_the_mean(X, y, background):
    model = fit(X, y, background=background)
    assert model.rank_ == 0 and "constant" in model.stop_reason_
    assert_allclose(model.predict(DATA.X), y.mean())
    assert not tensorly.cp_to_tensor(model.cp_).any()


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="max_steps=3"):
        fit(max_steps=3, relax=False)


@pytest.mark.parametrize("name", ["development_fmri", "abide_aal", "abide_aal_3way"])
def test_real_connectomes(shared, name):
    data = np.load(shared / "data" / "tensors" / f"{name}.npz")
    X, y = data["X"], data["y"]
    train, test = next(KFold(4, shuffle=True, random_state=0).split(X))
    model = fit(X[train], y[train])
    assert model.symmetric_modes_ == (0, 1) and model.score(X[test], y[test]) > 0.25


@pytest.mark.parametrize("background", [None, "ridge"])
@pytest.mark.parametrize("fill", [-99999, 1e30])
def test_fill_values_in_a_sample_with_no_weight_change_nothing(fill, background):
    data = make_tensor_regression(300, (16, 16), n_covariates=1, random_state=0)
    X, y = np.column_stack([data.X.reshape(300, -1), data.covariates]), data.y.copy()
    model = BoostedTensorRegressor(
        tensor_shape=(16, 16), n_covariates=1, background=background, random_state=0
    )
    expected = model.fit(X[:-1], y[:-1]).coef_
    X[-1] = y[-1] = fill
    model.fit(X, y, sample_weight=np.arange(300) < 299)
    assert model.symmetric_modes_ is None
    assert_allclose(model.coef_, expected, atol=1e-3)


def test_a_path_of_one_mode_misses_no_entry_that_was_weak_at_first():
    # Each even column is useless alone, and cancels the noise in its neighbour.
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 300))
    y = X[:, 1:7:2].sum(axis=1)
    X[:, 1:7:2] += X[:, 0:6:2]
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    model = BoostedTensorRegressor(penalty=0.1, max_rank=1, alpha=0, step_size=0.002).fit(X, y)
    assert_allclose(model.coef_, Lasso(alpha=0.05, tol=1e-10).fit(X, y).coef_, atol=0.01)
    assert model.coef_[:6].all()
