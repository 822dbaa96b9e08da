import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from skcr.tensor.scores import score_table, weighted_metrics


@given(st.integers(0, 1000))
def test_regression_metrics_equal_those_of_the_repeated_samples(seed):
    rng = np.random.default_rng(seed)
    y, predicted, counts = rng.normal(1e6, 1, 30), rng.normal(1e6, 1, 30), rng.integers(0, 4, 30)
    found = weighted_metrics(y, predicted, counts[None] * 1.0)
    y, predicted = y.repeat(counts), predicted.repeat(counts)
    assert found["r2"][0] == pytest.approx(peer.r2_score(y, predicted))
    assert found["mae"][0] == pytest.approx(peer.mean_absolute_error(y, predicted))
    assert found["r"][0] == pytest.approx(np.corrcoef(y, predicted)[0, 1])


@given(st.integers(0, 1000), st.integers(2, 4))
def test_classification_metrics_equal_those_of_the_repeated_samples(seed, n_classes):
    rng = np.random.default_rng(seed)
    y, counts = np.arange(60) % n_classes, rng.integers(0, 4, 60)
    proba = rng.integers(1, 4, (60, n_classes)) * 1.0  # many ties
    proba /= proba.sum(axis=1, keepdims=True)
    found = weighted_metrics(y, proba, counts[None] * 1.0)
    y, proba = y.repeat(counts), proba.repeat(counts, axis=0)
    expected = {
        "roc_auc": peer.roc_auc_score(
            y, proba if n_classes > 2 else proba[:, 1], multi_class="ovr"
        ),
        "balanced_accuracy": peer.balanced_accuracy_score(y, proba.argmax(axis=1)),
        "accuracy": peer.accuracy_score(y, proba.argmax(axis=1)),
        "log_loss": peer.log_loss(y, proba),
    }
    assert {name: value[0] for name, value in found.items()} == pytest.approx(expected)


def test_copies_within_a_group_do_not_narrow_the_interval():
    y, error = np.random.default_rng(0).normal(size=(2, 40))
    once = score_table(y, {"a": y + error}, np.arange(40), 0.95, 0)
    copies = score_table(
        y.repeat(9), {"a": (y + error).repeat(9)}, np.arange(40).repeat(9), 0.95, 0
    )
    np.testing.assert_allclose(copies[["low", "high"]], once[["low", "high"]])


def test_intervals_cover_the_truth_with_few_sites():
    rng, sites, covered = np.random.default_rng(0), np.arange(8).repeat(5), 0
    for seed in range(100):
        y, error = rng.normal(size=40), 10 + rng.normal(size=8)[sites]
        mae = score_table(y, {"a": y + error}, sites, 0.9, seed).iloc[1]
        covered += mae["low"] < 10 < mae["high"]
    assert 85 <= covered <= 97


def test_gains_are_paired_and_positive_when_the_first_model_is_better():
    y, error = np.random.default_rng(0).normal(size=(2, 100))
    table = score_table(y, {"a": y + error, "b": y + 1.05 * error}, np.arange(100), 0.95, 0)
    a, b = table.iloc[:2], table.iloc[3:5]
    assert (b["gain_low"] > 0).all()
    assert (a["low"].to_numpy() < b["high"]).all() and (b["low"] < a["high"].to_numpy()).all()
    assert a["gain"].isna().all()
