import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from skcr import BoostedTensorClassifier, BoostedTensorRegressor
from skcr.datasets import make_tensor_regression
from skcr.tensor import edge_table, fit_resamples, pathway_table, region_table

REGIONS = ["V1", "NA", "007", "M1", "PCC"]


def data(shape, symmetric=None, diagonal=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, *shape)) * rng.uniform(0.5, 2, shape)
    if symmetric:
        X = X + X.swapaxes(symmetric[0] + 1, symmetric[1] + 1)
        if diagonal is not None:
            np.moveaxis(X, np.add(symmetric, 1), (0, 1))[range(5), range(5)] = diagonal
    flat = X.reshape(150, -1)
    return X, flat[:, 1] - flat[:, -2] + flat[:, 0] + 0.2 * flat.sum(axis=1) + rng.normal(size=150)


@pytest.mark.parametrize("background", [None, "ridge"])
@pytest.mark.parametrize(
    ("shape", "symmetric", "diagonal"),
    [
        ((6,), None, None),
        ((5, 4), None, None),
        ((5, 5), None, None),
        ((5, 5), (0, 1), 1.0),
        ((5, 5, 2), (0, 1), None),
        ((2, 5, 5), (1, 2), 0.0),
    ],
)
def test_edges_and_intercept_reproduce_predict(shape, symmetric, diagonal, background):
    X, y = data(shape, symmetric, diagonal)
    model = BoostedTensorRegressor(background=background, max_rank=3, random_state=0).fit(X, y)
    table = edge_table(model)
    entries = tuple(table.iloc[:, : len(shape)].to_numpy().T)
    values = X[(slice(None), *entries)]
    assert_allclose(values @ table["effect"] + model.intercept_, model.predict(X), atol=1e-4)
    assert_allclose(table["scaled_effect"], table["effect"] * values.std(axis=0), rtol=1e-2)
    assert table["scaled_effect"].abs().is_monotonic_decreasing
    if background:
        assert_allclose(table["sparse"] + table["background"], table["effect"], atol=1e-6)
    if symmetric:
        gaps = table["region_b"] - table["region_a"]
        assert gaps.min() == (0 if diagonal is None else 1)


@pytest.fixture(scope="module")
def fitted():
    X, y = data((5, 5, 2), (0, 1))
    y = y + 2 * X[:, 1, 2, 1]
    model = BoostedTensorRegressor(final_model="single", max_rank=2, random_state=0)
    return model.fit(X, y), fit_resamples(model, X, y, n_resamples=6)


def test_frequency_counts_resamples(fitted):
    model, resamples = fitted
    labels = [REGIONS, REGIONS, ["DTI", "fMRI"]]
    table = edge_table(model, labels, resamples=resamples).set_index(
        ["region_a", "region_b", "mode_3"]
    )
    assert table.index[0] == ("NA", "007", "fMRI") and table["frequency"].iloc[0] == 1
    seen = pd.concat([edge_table(each, labels) for each in resamples])
    shares = seen.groupby(table.index.names).size() / 6
    assert_allclose(table["frequency"], shares.reindex(table.index, fill_value=0))
    assert shares[shares >= 0.5].index.isin(table.index).all()


def test_frequency_separates_true_edges_from_noise():
    sample = make_tensor_regression(
        200, (20, 20), rank=1, n_active=3, symmetric=True, random_state=0
    )
    model = BoostedTensorRegressor(random_state=0)
    resamples = fit_resamples(model, sample.X, sample.y, n_resamples=10)
    assert {each.final_model for each in resamples} == {"single"} and model.final_model == "average"
    table = edge_table(model.fit(sample.X, sample.y), resamples=resamples)
    truth = np.abs(sample.coef[table["region_a"], table["region_b"]])
    assert (table["frequency"][truth > 0.3 * truth.max()] == 1).all()
    assert np.mean([each.coef_tensor_[sample.coef == 0] != 0 for each in resamples]) < 0.1


def test_regions_sum_their_edges(fitted):
    model, resamples = fitted
    edges, table = edge_table(model, REGIONS), region_table(model, REGIONS, resamples=resamples)
    assert table["mode"].tolist() == ["region"] * 5 + ["mode_3"] * 2

    def of(edges, row):
        columns = ["region_a", "region_b"] if row.mode == "region" else ["mode_3"]
        return edges.loc[(edges[columns] == row.label).any(axis=1), "scaled_effect"]

    for row in table.itertuples():
        own = of(edges, row)
        assert_allclose(
            [row.n_selected, row.strength, row.net_effect], [len(own), own.abs().sum(), own.sum()]
        )
        assert row.frequency == np.mean(
            [len(of(edge_table(m, REGIONS), row)) > 0 for m in resamples]
        )


def test_pathways_rebuild_the_sparse_part(fitted):
    model, resamples = fitted
    table, total = pathway_table(model, resamples=resamples), np.zeros((5, 5, 2))
    for _, rows in table.groupby("pathway"):
        modes = [members for _, members in rows.groupby("mode", sort=False)]
        block = np.einsum("i,j,k", *(members["loading"] for members in modes))
        total[np.ix_(*(members["label"] for members in modes))] += rows["weight"].iloc[0] * block
    edges = edge_table(model)
    rebuilt = (total + total.swapaxes(0, 1))[tuple(edges.iloc[:, :3].to_numpy().T)]
    assert_allclose(rebuilt, edges["scaled_effect"], rtol=1e-4)
    assert table["frequency"].iloc[0] == 1 and table["frequency"].between(0, 1).all()


def test_each_class_has_its_rows():
    X, _ = data((5, 4))
    y = np.array(["a", "b", "c"])[X[:, [0, 1, 2], [0, 1, 2]].argmax(axis=1)]
    model = BoostedTensorClassifier(max_rank=2, cv=3, random_state=0).fit(X, y)
    table = edge_table(model, resamples=[model])
    for k, (_, rows) in enumerate(table.groupby("class")):
        found = X[:, rows["mode_1"], rows["mode_2"]] @ rows["effect"] + model.intercept_[k]
        assert_allclose(found, model.decision_function(X)[:, k], atol=1e-4)
    for make in edge_table, region_table, pathway_table:
        assert make(model)["class"].unique().tolist() == ["a", "b", "c"]


def test_an_empty_model_gives_empty_tables():
    model = BoostedTensorRegressor().fit(data((5, 5))[0], np.ones(150))
    assert edge_table(model, REGIONS, resamples=[model]).shape == (0, 5)
    assert pathway_table(model, REGIONS, resamples=[model]).shape == (0, 7)
    assert not region_table(model, REGIONS)["strength"].any()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (REGIONS[:4], r"4 labels fit no mode of a tensor of shape \(5, 5, 2\)"),
        ([REGIONS, REGIONS], "2 lists"),
        ([REGIONS, REGIONS, REGIONS], "size 2 was given 5"),
        ([REGIONS, REGIONS[::-1], None], "same labels"),
        (["a", "b", "c", "d", "a"], "repeated: a"),
        ({"a": REGIONS, "b": REGIONS, "effect": None}, "effect"),
    ],
)
def test_bad_labels(fitted, labels, message):
    with pytest.raises(ValueError, match=message):
        edge_table(fitted[0], labels)


def test_bad_models(fitted):
    with pytest.raises(NotFittedError):
        edge_table(BoostedTensorRegressor())
    with pytest.raises(TypeError, match="not Ridge"):
        edge_table(Ridge())
    with pytest.raises(ValueError, match="tensor shape"):
        edge_table(fitted[0], resamples=[BoostedTensorRegressor(penalty=0.1).fit(*data((5, 5)))])
