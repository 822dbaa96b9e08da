import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline

from skcr import BoostedTensorClassifier, BoostedTensorRegressor
from skcr.datasets import make_tensor_regression
from skcr.tensor import (
    EdgesToMatrices,
    FisherZ,
    MatricesToEdges,
    TensorFlattener,
    TensorUnflattener,
    edge_table,
    fit_resamples,
    run_study,
)
from skcr.tensor.resampling import permutation

DATA = make_tensor_regression(120, (8, 8), rank=1, n_active=3, symmetric=True, random_state=0)
QUICK = BoostedTensorRegressor(max_rank=1, cv=3, random_state=0)
SITES = np.arange(120) % 6


def score(study, model="skcr", metric="r2", column="value"):
    return study.scores.set_index(["model", "metric"]).loc[(model, metric), column]


def small(n=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X[:, 0] + rng.normal(size=n)


class Spy(RegressorMixin, BaseEstimator):
    def fit(self, X, y, groups=None):
        self.X_, self.y_, self.groups_ = X, y, groups
        return self

    def predict(self, X):
        return np.zeros(len(X))


def test_copies_of_a_sample_are_not_tested_on_their_original():
    noise = make_tensor_regression(60, (10, 10), snr=0, random_state=0)
    X, y = np.tile(noise.X, (2, 1, 1)), np.tile(noise.y, 2)
    study = run_study(QUICK, X, y)
    assert np.array_equal(*np.split(study.predictions["fold"].to_numpy(), 2))
    assert study.scores.query("metric == 'r2'")["value"].max() < 0.1
    with pytest.raises(ValueError, match="exact copies"):
        run_study(QUICK, X, y, cv=KFold(3))


def test_cv_none_in_the_estimator_adapts_to_few_groups():
    model = BoostedTensorRegressor(cv=None)
    study = run_study(model, DATA.X, DATA.y, groups=np.arange(len(DATA.y)) % 4, cv=4, baselines=())
    assert [fitted.cv for fitted in study.fold_models] == [3] * 4


def test_predictions_are_those_of_cross_val_predict():
    cv, y = KFold(3, shuffle=True, random_state=1), pd.Series(DATA.y).rename(index="s{}".format)
    study = run_study(QUICK, DATA.X, y, cv=cv)
    expected = cross_val_predict(QUICK, DATA.X, DATA.y, cv=cv)
    assert_allclose(study.predictions["skcr"], expected)
    assert study.predictions["sample"].tolist() == y.index.tolist()
    assert score(study) == pytest.approx(r2_score(y, expected))
    assert score(study, column="low") < score(study) < score(study, column="high")
    assert score(study, "mean", column="gain_low") > 0.3
    assert_allclose(
        study.model.coef_, BoostedTensorRegressor(**QUICK.get_params()).fit(DATA.X, y).coef_
    )
    assert not hasattr(QUICK, "coef_")
    assert f"{score(study):.2f} [" in repr(pickle.loads(pickle.dumps(study)))


def test_a_test_outcome_reaches_no_model():
    first = run_study(QUICK, DATA.X, DATA.y, covariates=SITES, cv=3, refit=False).predictions
    held = (first["fold"] == 0).to_numpy()
    changed = np.where(held, -50 * DATA.y, DATA.y)
    second = run_study(QUICK, DATA.X, changed, covariates=SITES, cv=3, refit=False).predictions
    assert_frame_equal(first[held].drop(columns="observed"), second[held].drop(columns="observed"))


def test_baselines_get_each_edge_once_after_the_pipeline():
    X, models = np.tanh(DATA.X / 4), ["covariates", "ridge", "elastic net", "CPM"]
    edges = MatricesToEdges("upper").fit_transform(X)
    options = {"covariates": pd.Series(SITES, dtype="category"), "cv": 3}
    pipeline = make_pipeline(EdgesToMatrices("upper"), FisherZ(), QUICK)
    piped = run_study(pipeline, edges, DATA.y, **options)
    direct = run_study(QUICK, FisherZ().fit_transform(X), DATA.y, **options)
    flat = run_study(LinearRegression(), np.arctanh(edges), DATA.y, **options)
    assert_frame_equal(piped.predictions, direct.predictions)
    assert_frame_equal(piped.predictions[models], flat.predictions[models], atol=1e-3)
    assert_frame_equal(edge_table(piped.model), edge_table(direct.model))


def test_covariates_may_be_the_estimators_own():
    ages = DATA.y + np.random.default_rng(0).normal(size=120)
    flat = np.column_stack([DATA.X.reshape(120, -1), ages])
    own = BoostedTensorRegressor(**QUICK.get_params() | {"tensor_shape": (8, 8), "n_covariates": 1})
    given = run_study(QUICK, DATA.X, DATA.y, covariates=ages, cv=3)
    assert_frame_equal(run_study(own, flat, DATA.y, cv=3).scores, given.scores)


def test_sites_alone_give_no_apparent_accuracy():
    rng, sites = np.random.default_rng(0), np.arange(240) % 12
    X = rng.normal(size=(240, 6, 6)) + rng.normal(size=(12, 6, 6))[sites]
    y, names = 2 * rng.normal(size=12)[sites] + rng.normal(size=240), [f"site {s}" for s in sites]
    naive = run_study(QUICK, X, y, cv=3)
    assert score(naive, "ridge") > 0.4
    grouped = run_study(QUICK, X, y, groups=names, cv=4)
    assert (grouped.scores.query("metric == 'r2'")["low"] < 0).all()
    assert score(grouped) < 0.1
    adjusted = run_study(QUICK, X, y, covariates=names, cv=3)
    for model in "skcr", "ridge", "elastic net", "CPM":
        assert score(adjusted, model) < score(adjusted, "covariates") + 0.01
    both = run_study(QUICK, X, y, covariates=names, groups=names, cv=4)
    assert both.scores.query("metric == 'r2'")["value"].between(-1, 0.1).all()


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_every_splitter(routing):
    model = BoostedTensorRegressor(max_rank=1, cv=GroupKFold(2), tensor_shape=(8, 8))
    grid = {"boostedtensorregressor__alpha": [0.01, 0.1]}
    search = GridSearchCV(make_pipeline(TensorFlattener(), model), grid, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=routing):  # GroupKFold raises without groups
        study = run_study(search, DATA.X, DATA.y, groups=SITES, cv=3)
        spied = run_study(Spy(), SITES[:, None], DATA.y, groups=SITES, cv=3)
    assert score(study) > 0.4
    assert (study.predictions.groupby("group")["fold"].nunique() == 1).all()
    assert_array_equal(spied.fold_models[0].groups_.astype(int), spied.fold_models[0].X_[:, 0])


@pytest.mark.parametrize("n", [2, 3])
def test_a_few_sites_are_enough(n):
    assert score(run_study(BoostedTensorRegressor(), DATA.X, DATA.y, groups=SITES % n, cv=n)) > 0.4


def test_a_missing_value_is_imputed_or_located():
    X = np.tanh(DATA.X / 4)
    X[101, 1, 2] = X[101, 2, 1] = np.nan
    imputing = make_pipeline(TensorFlattener(), SimpleImputer(), TensorUnflattener((8, 8)), QUICK)
    assert score(run_study(imputing, X, DATA.y, cv=3), "ridge") > 0.4
    with pytest.raises(ValueError, match="NaN or infinity in samples 101 "):
        run_study(make_pipeline(FisherZ(), QUICK), X, DATA.y)


def test_leave_one_out_shows_r2_beside_the_means_correlation():
    study = run_study(LinearRegression(), *small(12), cv=LeaveOneOut(), baselines="mean")
    assert score(study, "mean", "r") == pytest.approx(-1)
    assert score(study, "mean") == pytest.approx(1 - (12 / 11) ** 2)
    assert study.summary().columns[1] == "R²"


def test_repeated_folds_do_not_narrow_the_intervals():
    once, often = (
        run_study(
            LinearRegression(),
            *small(),
            cv=RepeatedKFold(n_repeats=n, random_state=0),
            baselines=(),
        )
        for n in (1, 6)
    )
    widths = [score(each, column="high") - score(each, column="low") for each in (once, often)]
    assert len(often.predictions) == 360
    assert widths[1] == pytest.approx(widths[0], rel=0.2)


@pytest.mark.parametrize("names", [["control", "patient"], ["AD", "CN", "MCI"]])
def test_classification(names):
    y = pd.qcut(DATA.y, len(names), names)
    study = run_study(BoostedTensorClassifier(max_rank=1, cv=3), DATA.X, y, cv=3)
    proba = study.probabilities["skcr"]
    expected = roc_auc_score(y, proba if len(names) > 2 else proba["patient"], multi_class="ovr")
    assert score(study, metric="roc_auc") == pytest.approx(expected)
    for model in "skcr", "ridge", "elastic net", "CPM":
        assert score(study, model, "roc_auc") > 0.65
        assert (
            study.predictions[model].tolist() == study.probabilities[model].idxmax(axis=1).tolist()
        )


def test_permutations_test_what_the_tensors_add():
    X, y = small()
    options = {"n_permutations": 19, "cv": 3, "baselines": ()}
    real = run_study(LinearRegression(), X, y, **options)
    assert real.scores["p_value"].tolist() == [0.05] * 3
    assert len(real.null_scores) == 19
    p_values = []
    for seed in range(10):  # the model is as accurate, but owes it all to the covariate
        X, y = small(seed=seed)
        adjusted = run_study(LinearRegression(), X[:, 1:], y, covariates=X[:, 0], **options)
        p_values.append(score(adjusted, column="p_value"))
        assert adjusted.null_scores["r2"].median() > 0.1
    assert 0.3 < np.mean(p_values) < 0.75
    assert run_study(Spy(), X, y, **options).scores["p_value"].tolist() == [1] * 3


def test_permutations_within_sites_keep_the_site_effect():
    X, y = small(120)
    X[:, 0], y = SITES, y + 5 * SITES
    study = run_study(LinearRegression(), X, y, groups=SITES, n_permutations=19, cv=3, baselines=())
    assert study.settings["permute"] == "within"
    assert study.null_scores["r2"].min() > 0.9
    assert score(study, column="p_value") > 0.05


def test_repeated_scans_are_permuted_as_subjects():
    X, y = small(40)
    subjects = np.tile(np.arange(40), 2)
    study = run_study(
        LogisticRegression(), X[subjects], y[subjects] > 0, groups=subjects, n_permutations=19, cv=2
    )
    assert study.settings["permute"] == "between"
    assert score(study, metric="roc_auc", column="p_value") == 0.05


@given(st.lists(st.integers(0, 8), min_size=2, max_size=30), st.sampled_from(["within", "between"]))
def test_a_permutation_moves_whole_groups(groups, scheme):
    units = pd.factorize(np.array(groups))[0]
    shuffle = permutation(units, scheme, np.random.RandomState(0))
    assert sorted(shuffle) == list(range(len(units)))
    for unit in set(units):
        (donor,) = set(units[shuffle[units == unit]])
        assert donor == unit if scheme == "within" else (np.diff(shuffle[units == unit]) > 0).all()


def test_resamples_hold_whole_groups_and_every_class():
    rows = np.arange(120)[:, None]
    drawn = [spy.X_[:, 0] for spy in fit_resamples(Spy(), rows, DATA.y, groups=SITES)]
    assert len({tuple(each) for each in drawn}) > 5
    assert all(np.unique(SITES[each], return_counts=True)[1].tolist() == [20] * 4 for each in drawn)
    models = fit_resamples(LogisticRegression(), rows / 120, rows[:, 0] == 7, n_resamples=10)
    assert all(len(model.classes_) == 2 for model in models)


def everything(n_jobs):
    model, options = BoostedTensorRegressor(max_rank=1, cv=2), {"groups": SITES, "n_jobs": n_jobs}
    study = run_study(
        model, DATA.X, DATA.y, covariates=SITES % 2, cv=3, n_permutations=3, **options
    )
    resamples = fit_resamples(model, DATA.X, DATA.y, n_resamples=4, **options)
    edges = edge_table(study.model, resamples=resamples)
    return study.scores, study.predictions, study.null_scores, edges


def test_threads_and_a_dask_cluster_give_the_same_results():
    distributed = pytest.importorskip("distributed")
    from joblib import parallel_config

    expected, threaded = everything(None), everything(2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream(client) as stream,
        parallel_config(backend="dask"),
    ):
        remote = everything(-1)
    assert len(stream.data) >= 3
    for tables in threaded, remote:
        for found, wanted in zip(tables, expected, strict=True):
            assert_frame_equal(found, wanted, rtol=1e-6)


X60, Y60 = small()
IDS = pd.Index([f"sub-{i:02}" for i in range(60)])
AGES = pd.Series(np.arange(60.0), IDS, name="age")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y60[:50]}, "X has 60 samples, but y has 50"),
        ({"y": None}, "y must have a value for each sample"),
        ({"y": X60}, "y must be one column"),
        ({"y": AGES.where(AGES != 7)}, r"y \(age\) is missing.*: sub-07\."),
        ({"y": np.ones(60)}, "nothing to predict"),
        ({"y": ["a", "b"] * 30}, "not numbers: a, b.*classifier"),
        ({"X": X60.astype(str)}, "X must hold numbers"),
        ({"estimator": Spy(), "X": X60 * [1, 1, np.nan]}, "baselines need X without NaN"),
        ({"y": AGES, "covariates": AGES[::-1]}, "another order"),
        ({"covariates": AGES.replace(3, np.inf)}, r"covariates \(age\) is missing.*sub-03"),
        ({"covariates": AGES.astype(str).replace("3.0", "n/a")}, "age is text.*n/a"),
        ({"groups": [None, "a", "b"] * 20}, "groups is missing"),
        ({"groups": "site"}, "groups must have a value for each sample"),
        ({"groups": [0, 1, 2] * 20}, "5 folds need at least 5 groups, but there are 3"),
        ({"cv": 1}, "cv must be"),
        ({"cv": iter([])}, "no folds"),
        ({"cv": [(np.arange(40), np.arange(39, 60))]}, "both trains and tests on the samples 39"),
        ({"cv": list(KFold().split(X60)), "groups": ["a", "b"] * 30}, "on the groups a, b"),
        ({"X": X60[:4], "y": Y60[:4], "cv": 2}, "too few"),
        ({"baselines": ["lasso"]}, "baseline must be one of"),
        ({"baselines": ["covariates"]}, "needs covariates"),
        ({"confidence": 95}, "confidence"),
        ({"n_permutations": 5, "permute": "within"}, "needs groups"),
        (
            {"n_permutations": 5, "permute": "within", "y": AGES // 6, "groups": AGES // 6},
            "constant within each group",
        ),
        (
            {"n_permutations": 5, "permute": "between", "cv": 2}
            | {"groups": np.repeat([0, 1, 2], [10, 20, 30])},
            "equal size",
        ),
        ({"estimator": RidgeClassifier(), "y": Y60 > 0}, "predict_proba"),
        ({"estimator": LogisticRegression(), "y": AGES < 12, "cv": KFold()}, "of class True"),
        ({"estimator": BoostedTensorRegressor(n_covariates=2), "covariates": AGES}, "set for you"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        run_study(**{"estimator": LinearRegression(), "X": X60, "y": Y60} | changes)


def test_real_connectomes(shared):
    data = np.load(shared / "data/tensors/development_fmri.npz")
    study = run_study(make_pipeline(TensorFlattener(), Spy()), data["X"], data["y"])
    assert min(score(study, "ridge"), score(study, "elastic net")) > 0.48
    assert score(study, "CPM") > 0.3


def test_a_frame_of_edges_in_another_order_than_the_outcome_is_refused():
    X = pd.DataFrame(np.eye(8), list("abcdefgh"))
    with pytest.raises(ValueError, match="X lists the same samples"):
        run_study(LinearRegression(), X[::-1], pd.Series(range(8), X.index))
