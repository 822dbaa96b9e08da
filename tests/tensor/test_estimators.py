"""Both estimators in scikit-learn's tools, under threads and processes, and on bad input."""

import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from skcr import BoostedTensorClassifier, BoostedTensorRegressor
from skcr.datasets import make_tensor_regression

DATA = make_tensor_regression(100, (6, 6), rank=1, random_state=0)
X, y, FLAT = DATA.X, DATA.y, DATA.X.reshape(100, -1)
SITES = np.arange(100) % 8


def regressor(**parameters):
    return BoostedTensorRegressor(random_state=0, **parameters)


@parametrize_with_checks(
    [
        BoostedTensorRegressor(),
        BoostedTensorRegressor(background="ridge"),
        BoostedTensorClassifier(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_pipelines_and_searches(routing):
    pipeline = make_pipeline(StandardScaler(), regressor(tensor_shape=(6, 6)))
    with config_context(enable_metadata_routing=routing):
        grid = {"boostedtensorregressor__penalty": [5, 0.1]}
        search = pickle.loads(pickle.dumps(GridSearchCV(pipeline, grid, cv=3).fit(FLAT, y)))
        assert search.best_index_ == 1 and search.score(FLAT, y) > 0.5
        assert cross_val_score(regressor(), X, y, cv=3).min() > 0.2


def test_routing_takes_groups_to_the_inner_folds_unasked():
    outer = GroupKFold(3)
    with config_context(enable_metadata_routing=True):
        options = {"params": {"groups": SITES}, "return_estimator": True}
        routed = cross_validate(regressor(), X, y, cv=outer, **options)["estimator"][0]
    train, _ = next(outer.split(X, y, SITES))
    direct = regressor().fit(X[train], y[train], groups=SITES[train])
    assert_array_equal(routed.rank_curve_["mean_loss"], direct.rank_curve_["mean_loss"])


def test_flat_framed_and_listed_input_give_one_model():
    model, frame = regressor().fit(X, y), pd.DataFrame(FLAT).add_prefix("x")
    flat = regressor(tensor_shape=(6, 6))
    assert_allclose(clone(flat).fit(frame, y).predict(frame), model.predict(X.tolist()))
    assert_allclose(flat.fit(FLAT, y).predict(X), model.predict(FLAT))
    assert SelectFromModel(flat).fit(FLAT, y).get_support()[np.abs(DATA.coef).argmax()]


def test_select_from_model_with_a_threshold_keeps_the_used_columns():
    for penalty, any_used in [(5, False), (0.2, True)]:
        model = regressor(tensor_shape=(6, 6), penalty=penalty).fit(FLAT, y)
        kept = SelectFromModel(model, threshold=1e-300).fit(FLAT, y).get_support()
        assert_array_equal(kept, model.coef_ != 0)
        assert kept.any() == any_used


@pytest.fixture(scope="module")
def large():
    return make_tensor_regression(130, (65, 64), rank=1, dtype=np.float32, random_state=0)


@pytest.mark.parametrize("kind", [BoostedTensorRegressor, BoostedTensorClassifier])
def test_threads_do_not_change_the_model(large, kind):
    def coef(n_jobs):
        return (
            kind(background="ridge", n_jobs=n_jobs, random_state=0).fit(large.X, large.y > 0).coef_
        )

    with ThreadPoolExecutor(2) as pool:
        for other in pool.map(coef, [2, -1]):
            assert_array_equal(other, coef(None))


def test_repeated_fits_agree_to_the_last_bit(large):
    # Threads vary where arrays are allocated, which must not change the order of any sum.
    assert (
        len({regressor(n_jobs=2).fit(large.X, large.y > 0).coef_.tobytes() for _ in range(40)}) == 1
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_worker_processes(large, method):
    model = regressor(n_jobs=2).fit(large.X, large.y)
    with multiprocessing.get_context(method).Pool(1) as pool:
        remote = pool.apply(clone(model).fit, (large.X, large.y))
    assert_allclose(remote.coef_, model.coef_, atol=1e-6)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 2, 1)])
def test_a_mapped_volume_is_copied_once(large, tmp_path, axes):
    regressor().fit(large.X, large.y)  # compiling takes memory too
    volumes = np.random.default_rng(0).random((100, 50, 44, 40), np.float32)
    np.save(tmp_path / "volumes.npy", volumes)
    mapped = np.load(tmp_path / "volumes.npy", mmap_mode="r").transpose(axes)
    tracemalloc.start()
    model = regressor().fit(mapped, mapped[:, 3, 4, 5] + mapped[:, 3, 4, 6])
    model.predict(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * volumes.nbytes
    assert_allclose(model.coef_tensor_[3, 4, 5:7], 1, atol=0.01)


def test_a_fit_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1e8))
    with pytest.raises(MemoryError, match=r"needs about 0\.4 GB"):
        regressor().fit(np.broadcast_to(np.float32(0), (1000, 300, 301)), np.arange(1000))


def spoil(array, index, value):
    array = np.array(array, dtype=object if value is None else float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"tensor_shape": (4, 4)}, {"X": FLAT[:, :20]}, r"\(4, 4\).*\(100, 20\)"),
        ({"tensor_shape": (4, 9)}, {}, r"\(4, 9\).*\(100, 6, 6\)"),
        ({"tensor_shape": 36}, {"X": FLAT}, "tuple of sizes"),
        ({"n_covariates": 1}, {}, "needs a flat X"),
        ({"n_covariates": 36}, {"X": FLAT}, "holds no tensor"),
        ({"n_covariates": 20}, {"X": FLAT[:20], "y": y[:20]}, "fewer covariates"),
        ({"n_covariates": 2}, {"X": spoil(FLAT, (3, -1), np.nan)}, "covariates numbered 1"),
        ({}, {"X": spoil(X, (3, 1, 2), np.nan)}, r"NaN.*\(1, 2\).*Impute"),
        ({}, {"X": spoil(X + X.swapaxes(1, 2), np.s_[:, range(6), range(6)], np.inf)}, "diagonal"),
        ({}, {"y": spoil(y, 3, np.nan)}, "y contains NaN"),
        ({}, {"X": np.ma.masked_greater(X, 2)}, "masked array"),
        ({}, {"y": 1e200 * y}, "Change its units"),
        ({}, {"y": 1e-200 * y}, "Change its units"),
        ({"n_covariates": 1}, {"X": spoil(FLAT, (3, -1), 1e200)}, "Change its units"),
        ({}, {"X": 1e-250 * X, "y": 1e100 * y}, "Change their units"),
        ({}, {"y": y[:-1]}, "inconsistent numbers"),
        ({}, {"X": X[:4], "y": y[:4]}, "n_samples=4.*Lower cv"),
        ({}, {"groups": SITES % 3}, "n_groups=3.*Lower cv"),
        ({}, {"groups": spoil(SITES, 0, None)}, "missing labels"),
        ({}, {"sample_weight": spoil(np.ones(100), 7, -1)}, "rows 7"),
        ({"symmetric": True}, {}, "not finite and symmetric"),
        ({"cv": 1}, {}, "cv must be"),
        ({"penalty": np.nan}, {}, "penalty must be"),
        ({"background": "lasso"}, {}, "background must be"),
        ({"n_jobs": 0}, {}, "n_jobs must be"),
    ],
)
def test_bad_input_is_explained(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        regressor(**parameters).fit(**{"X": X, "y": y} | arguments)


def test_prediction_checks_the_whole_shape_and_every_value():
    model = regressor().fit(X, y)
    for other in (X.reshape(100, 4, 9), X[:, :, :5], FLAT[:, :30]):
        with pytest.raises(ValueError, match=rf"\({other.shape[1]},.*\(6, 6\)"):
            model.predict(other)
    with pytest.raises(ValueError, match="NaN or infinity in samples 2"):
        model.predict(spoil(X, (2, 0, 0), np.inf))
    with pytest.raises(ValueError, match="masked array"):
        model.predict(np.ma.masked_greater(X, 2))
    with pytest.raises(ValueError, match=r"pass X\[None\]"):
        model.predict(X[0])


def test_a_missing_class_label_is_explained():
    with pytest.raises(ValueError, match="missing labels"):
        BoostedTensorClassifier().fit(X, ["ill", "well", "well", None] * 25)


def test_a_failed_fit_does_not_leave_the_old_model_under_new_column_names():
    frame = pd.DataFrame(FLAT).add_prefix("x")
    model, reordered = regressor().fit(frame, y), frame.iloc[:, ::-1]
    with pytest.raises(ValueError, match="Lower cv"):
        model.fit(reordered[:3], y[:3])
    with pytest.raises(NotFittedError):
        model.predict(reordered)
