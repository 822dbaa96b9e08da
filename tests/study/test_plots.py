import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression

from skcr import (
    BoostedTensorClassifier,
    BoostedTensorRegressor,
    CRstarRanker,
    NetworkOfNetworks,
    WCRstarRanker,
    plotting,
    surf_path,
)
from skcr.datasets import make_disease_genes, make_tensor_regression
from skcr.model_selection import held_out_ranks
from skcr.tensor import edge_table, pathway_table, run_study
from tests.study.text import AWKWARD, svg_texts

Figure = pytest.importorskip("matplotlib.figure").Figure
DATA = make_tensor_regression(120, (6, 6), n_active=2, symmetric=True, random_state=0)


@pytest.fixture(scope="module")
def model():
    return BoostedTensorRegressor(max_rank=2, cv=3, random_state=0).fit(DATA.X, DATA.y)


def test_the_matrix_shows_whole_effects_on_both_sides(model):
    display = plotting.CoefficientDisplay.from_estimator(model, AWKWARD, ax=Figure())
    edges, expected = edge_table(model), np.zeros((6, 6))
    expected[edges["region_a"], edges["region_b"]] = edges["scaled_effect"]
    (image,) = display.images_
    assert_allclose(image.get_array(), expected + expected.T)
    assert image.norm(0) == 0.5
    assert set(AWKWARD) <= svg_texts(display.figure_)
    top = plotting.CoefficientDisplay.from_estimator(model, top=2, ax=Figure()).panels[""]
    assert top.index.tolist() == edges.iloc[0, :2].tolist()


@pytest.mark.parametrize(
    ("shape", "panels"),
    [((5,), [(1, 5)]), ((3, 4, 5), [(3, 4)] * 5), ((3, 4, 7), [(3, 4), (3, 7), (4, 7)])],
)
def test_any_order_of_tensor_shows_its_largest_effect(shape, panels):
    X = np.random.default_rng(0).normal(size=(60, *shape))
    fitted = BoostedTensorRegressor(penalty=0.1, max_rank=1).fit(X, -X.reshape(60, -1)[:, 2])
    display = plotting.CoefficientDisplay.from_estimator(fitted, scaled=False, ax=Figure())
    assert [image.get_array().shape for image in display.images_] == panels
    assert min(image.get_array().min() for image in display.images_) == fitted.coef_.min()


def test_pathways_show_their_loadings(model):
    display = plotting.PathwayDisplay.from_estimator(model, AWKWARD, ax=Figure())
    first = pathway_table(model, AWKWARD).query("pathway == 1 and mode == 'region_a'")
    assert_allclose([bar.get_width() for bar in display.ax_.flat[0].patches], first["loading"])
    assert set(first["label"]) <= svg_texts(display.figure_)


def test_the_cross_validation_curve_marks_the_choices(model):
    left, right = plotting.CrossValidationDisplay.from_estimator(model, ax=Figure()).ax_
    assert left.lines[1].get_xdata() == pytest.approx([model.penalties_[0]])
    assert right.lines[-1].get_xdata() == [model.rank_]
    fixed = BoostedTensorRegressor(penalty=0.1).fit(DATA.X, DATA.y)
    with pytest.raises(ValueError, match="fixed penalty"):
        plotting.CrossValidationDisplay.from_estimator(fixed)


def test_the_path_ends_on_its_last_coefficients():
    path = surf_path(DATA.X, DATA.y)
    display = plotting.PathDisplay.from_path(path, exact=path, ax=Figure())
    last = path.coef(np.flatnonzero(path.lambdas > 0)[-1])
    for name, line in zip(display.coefficients, display.lines_, strict=True):
        assert line.get_ydata()[-1] == pytest.approx(last[tuple(map(int, name.split(", ")))])
    assert len(display.lines_) >= np.count_nonzero(last)
    named = plotting.PathDisplay.from_path(path, [f"_${x}" for x in "abcdef"], ax=Figure())
    assert set(named.coefficients.columns[:6]) <= svg_texts(named.figure_)


def test_empty_models_say_so():
    empty = BoostedTensorRegressor().fit(DATA.X, np.ones(120))
    for kind, text in [
        (plotting.CoefficientDisplay, "No entry is selected"),
        (plotting.PathwayDisplay, "The model has no pathway"),
    ]:
        assert text in svg_texts(kind.from_estimator(empty, ax=Figure()).figure_)


def test_a_class_is_named_when_there_are_several():
    y = np.array(["a", "b", "c"])[DATA.X[:, 0, 1:4].argmax(axis=1)]
    fitted = BoostedTensorClassifier(max_rank=1, cv=2, random_state=0).fit(DATA.X, y)
    display = plotting.CoefficientDisplay.from_estimator(fitted, target="c", ax=Figure())
    assert display.panels[""].loc[0].idxmax() == 3
    with pytest.raises(ValueError, match="one of the classes a, b, c"):
        plotting.PathwayDisplay.from_estimator(fitted)


def test_predictions_and_scores_of_a_study():
    X, y = DATA.signal[:, None], pd.Series(DATA.y, name="$cost$")
    study = run_study(LinearRegression(), X, y, groups=AWKWARD * 20, baselines=["mean"])
    display = plotting.PredictionDisplay.from_study(study, ax=Figure())
    points = np.vstack([dots.get_offsets() for dots in display.ax_.collections])
    assert set(map(tuple, points)) == set(
        map(tuple, study.predictions[["observed", "skcr"]].values)
    )
    assert {*AWKWARD, "Predicted $cost$"} <= svg_texts(display.figure_)
    assert display.ax_.get_title().startswith(f"R² = {study.scores['value'][0]:.2f}")
    bars = plotting.ScoreDisplay.from_study(study, "mae", ax=Figure()).ax_.collections[0]
    assert_allclose(bars.get_segments()[0][:, 0], study.scores[["low", "high"]].iloc[1])

    study = run_study(LogisticRegression(), X, np.where(y > 0, "$a$", "$b$"), baselines=())
    display = plotting.PredictionDisplay.from_study(study, ax=Figure())
    assert_allclose(
        display.ax_.collections[-1].get_offsets()[:, 1], study.probabilities["skcr"]["$b$"]
    )
    assert "Predicted probability of $b$" in svg_texts(display.figure_)


def test_given_axes_are_used_and_counted(model):
    figure = Figure(figsize=(9, 2))
    axes = figure.subplots(1, 3)
    assert plotting.CoefficientDisplay.from_estimator(model, ax=axes[0]).ax_ is axes[0]
    assert plotting.CrossValidationDisplay.from_estimator(model, ax=axes[1:]).figure_ is figure
    assert figure.get_size_inches().tolist() == [9, 2]
    with pytest.raises(ValueError, match="2 panels, but ax has 1"):
        plotting.CrossValidationDisplay.from_estimator(model, ax=axes[0])


def test_recall_curves_and_weights():
    data = make_disease_genes(8, 150, random_state=0)
    ranks = held_out_ranks(CRstarRanker(data.network), data.pairs)
    display = plotting.RecallCurveDisplay.from_ranks(dict.fromkeys(AWKWARD, ranks), ax=Figure())
    assert display.lines_[0].get_ydata()[9] == pytest.approx(100 * (ranks["rank"] <= 10).mean())
    assert set(AWKWARD) <= svg_texts(display.figure_)

    ranker = WCRstarRanker(data.network).fit(data.pairs)
    display = plotting.NetworkWeightsDisplay.from_estimator(ranker, ax=Figure())
    names = [label.get_text() for label in display.ax_.get_yticklabels()]
    means = ranker.weights_.groupby("network")["weight"].mean()
    assert_allclose(display.ax_.collections[1].get_offsets()[:, 0], means[names])
    with pytest.raises(ValueError, match="no weights: flu"):
        plotting.NetworkWeightsDisplay.from_estimator(ranker, diseases=["flu"])


def test_support_follows_the_strongest_route():
    edges = [("S", "$a$", 5), ("$a$", "G", 5), ("S", "B", 0.1), ("B", "G", 0.1), ("T", "G", 1)]
    networks = {"_net": [*edges, ("far", "away", 1)]}
    network = NetworkOfNetworks([("d", "e", 1)], networks, {"d": ["_net"], "e": ["_net"]})
    pairs = pd.DataFrame([("d", "S"), ("e", "T"), ("e", "G")], columns=["disease", "gene"])
    ranker = CRstarRanker(network).fit(pairs)
    display = plotting.SupportDisplay.from_estimator(ranker, "d", "G", ax=Figure())
    assert set(display.seeds["route"]) == {("S", "$a$", "G"), ("T", "G"), ("G",)}
    assert display.seeds["share"].sum() == pytest.approx(1)
    assert {"$a$", "_net", "the same gene"} <= svg_texts(display.figure_)
    lonely = plotting.SupportDisplay.from_estimator(ranker, "d", "far", ax=Figure())
    assert "No known gene reaches this gene" in svg_texts(lonely.figure_)


def test_without_matplotlib_the_error_says_what_to_install():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "import skcr.report; from skcr.plotting import *\n"
        "PredictionDisplay.from_predictions([1, 2], [1, 2])"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith("Install it with: pip install matplotlib\n")


def test_each_entry_of_a_large_matrix_gets_a_pixel():
    matrix = pd.DataFrame(np.eye(600)).rename_axis(index="region_a", columns="region_b")
    display = plotting.CoefficientDisplay({"": matrix}).plot(Figure())
    display.figure_.draw_without_rendering()
    assert min(display.ax_.get_window_extent().size) >= 600
