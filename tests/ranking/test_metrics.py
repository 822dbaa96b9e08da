import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcr import CRstarRanker
from skcr.metrics import make_rank_scorer, rank_metric, recall_curve, summarize_ranks
from skcr.model_selection import LeaveOneGeneOut, held_out_ranks

counts = st.integers(0, 80)


def one(above, ties, below):
    return pd.DataFrame(
        {"rank": [above + 1], "n_ties": ties, "n_candidates": above + ties + below + 1}
    )


@given(counts, counts, counts, st.integers(1, 100))
def test_metrics_are_means_over_the_tied_places(above, ties, below, n):
    ranks, ahead = one(above, ties, below), np.arange(above, above + ties + 1)
    capped = max(1, min(n, above + ties + below))
    assert rank_metric(ranks, f"auc{n}") == pytest.approx((1 - ahead / capped).clip(0).mean())
    assert rank_metric(ranks, f"recall{n}") == pytest.approx((ahead < n).mean())
    assert rank_metric(ranks, "MRR") == pytest.approx((1 / (ahead + 1)).mean())
    assert recall_curve(ranks, 100)[n] == pytest.approx((ahead < n).mean())


@given(counts, counts, st.integers(1, 80))
def test_an_uncut_auc_is_the_roc_area(above, ties, below):
    scores = [1] + [2] * above + [1] * ties + [0] * below
    expected = roc_auc_score([1] + [0] * (len(scores) - 1), scores)
    assert rank_metric(one(above, ties, below), "auc1000") == pytest.approx(expected)


def test_a_miss_counts_as_zero_everywhere():
    ranks = pd.DataFrame({"score": [0.5, 0], "rank": [1, 6], "n_ties": 0, "n_candidates": 5})
    summary = summarize_ranks(ranks)
    assert (summary.filter(regex="auc|recall|mrr") == 0.5).all()
    assert summary[["median_rank", "n_pairs", "n_unrankable"]].tolist() == [3.5, 2, 1]
    assert recall_curve(ranks, 10).max() == 0.5


@pytest.mark.parametrize("metric", ["auc", "auc0", "f1", []])
def test_unknown_metrics(metric):
    with pytest.raises(ValueError, match="auc50"):
        make_rank_scorer(metric)


def test_scorers_reach_through_a_pipeline(small):
    ranker = CRstarRanker(small.network)
    upper = FunctionTransformer(lambda pairs: pairs.map(str.upper))
    scoring = make_rank_scorer(["recall10", "mrr"], candidates="novel")
    result = cross_validate(
        make_pipeline(upper, ranker),
        small.pairs.map(str.lower),
        cv=LeaveOneGeneOut(),
        scoring=scoring,
    )
    ranks = held_out_ranks(ranker, small.pairs, candidates="novel")
    for metric in "recall10", "mrr":
        assert result[f"test_{metric}"] == pytest.approx(rank_metric(ranks, metric))
