"""Rankers under scikit-learn's checks and tools, and under joblib's backends."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import validate_data

from skcr import CRstarRanker, CRstarRankerCV, WCRstarRanker
from skcr.datasets import make_disease_genes
from skcr.model_selection import GeneKFold, LeaveOneGeneOut, held_out_ranks, share_network
from skcr.ranking import DegreeRanker, PrinceRanker, PropagationRanker
from skcr.ranking.pairs import Named

TINY = make_disease_genes(3, 40, 1, random_state=0).network
GENES = TINY.networks["tissue0.ppi"].nodes.to_numpy()


class FromNumbers:
    """scikit-learn's checks pass numbers. This replaces only the parser, to make pairs of them."""

    def _read(self, X, fitting=False):
        X = validate_data(self, X, reset=fitting).astype(float)
        disease, gene = (np.abs(X[:, 0]) * 97).astype(int), (np.abs(X).sum(axis=1) * 97).astype(int)
        return Named(
            TINY.diseases.to_numpy()[disease % 3], GENES[gene % len(GENES)], np.ones(len(X))
        )

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = True, False
        return tags


class CRstar(FromNumbers, CRstarRanker): ...


class WCRstar(FromNumbers, WCRstarRanker): ...


class Tuned(FromNumbers, CRstarRankerCV): ...


class Degree(FromNumbers, DegreeRanker): ...


class Own(FromNumbers, PropagationRanker): ...


class Prince(FromNumbers, PrinceRanker): ...


def expected_failures(ranker):
    reason = "a pair that is listed twice is one seed, not a seed of twice the weight"
    return (
        {}
        if isinstance(ranker, Degree)
        else {"check_sample_weight_equivalence_on_dense_data": reason}
    )


@parametrize_with_checks(
    [kind(TINY) for kind in (CRstar, WCRstar, Degree, Own, Prince)]
    + [Tuned(TINY, alphas=(1,), betas=(0.1, 1), cs=(0.8,), cv=2)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_searches_pipelines_and_weights(routing, small):
    weights = np.random.default_rng(0).uniform(0.1, 3, len(small.pairs))
    ranker = CRstarRanker(small.network)
    expected = [
        clone(ranker)
        .fit(small.pairs.iloc[a], None, weights[a])
        .score(small.pairs.iloc[b], None, weights[b] if routing else None)
        for a, b in GeneKFold(3).split(small.pairs)
    ]
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(ranker)
        if routing:
            ranker.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            pipeline.set_score_request(sample_weight=True)  # scikit-learn 1.6 asks for it
        params = {"sample_weight" if routing else "crstarranker__sample_weight": weights}
        assert_allclose(
            cross_val_score(pipeline, small.pairs, cv=GeneKFold(3), params=params), expected
        )
        search = GridSearchCV(pipeline, {"crstarranker__c": [0, 0.85]}, cv=LeaveOneGeneOut())
        assert search.fit(small.pairs).best_params_ == {"crstarranker__c": 0.85}
        nested = CRstarRankerCV(small.network, alphas=[1], cs=[0.8], cv=2)
        assert cross_val_score(nested, small.pairs, cv=GeneKFold(2)).min() > 0.2


@pytest.mark.parametrize("kind", [CRstarRanker, WCRstarRanker, DegreeRanker, PrinceRanker])
def test_pickle_clone_and_repr(kind, small, tmp_path):
    ranker = kind(small.network).fit(small.pairs)
    assert clone(ranker).network is small.network
    assert "NetworkOfNetworks(12 diseases" in ranker._repr_html_()
    joblib.dump(ranker, tmp_path / "ranker")
    for restored in pickle.loads(pickle.dumps(ranker)), joblib.load(tmp_path / "ranker", "r"):
        assert_frame_equal(restored.rank("D01"), ranker.rank("D01"))
        assert_frame_equal(restored.fit(small.pairs).rank("D01"), ranker.rank("D01"))


def test_new_parameters_wait_for_the_next_fit(medium, always_reduce):
    expected = CRstarRanker(medium.network).fit(medium.pairs).predict(medium.pairs)
    ranker = CRstarRanker(medium.network).fit(medium.pairs).set_params(c=0.1, network=None)
    assert_array_equal(ranker.predict(medium.pairs), expected)


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])  # the last forks
def test_workers(backend, small):
    ranker = CRstarRanker(small.network, n_jobs=2)
    expected = cross_val_score(ranker, small.pairs, cv=GeneKFold(4))
    with joblib.parallel_config(backend=backend, max_nbytes=1000):  # maps the network read-only
        assert_array_equal(
            cross_val_score(ranker, small.pairs, cv=GeneKFold(4), n_jobs=2), expected
        )


def count_arrivals():
    """Run on a worker: count the networks that have arrived whole."""
    from skcr.ranking.network import _prepared_in_this_process

    info = _prepared_in_this_process.cache_info()
    return info.hits + info.misses


def test_dask_gives_equal_results_and_gets_the_network_once(small):
    distributed = pytest.importorskip("distributed")
    ranker, cv = CRstarRanker(small.network, n_jobs=-1), LeaveOneGeneOut()
    grid = GridSearchCV(ranker, {"beta": [0.1, 1]}, cv=cv, n_jobs=1)
    ranks, means = (
        held_out_ranks(ranker, small.pairs),
        grid.fit(small.pairs).cv_results_["mean_test_score"],
    )
    nulls = ranker.fit(small.pairs).significance("D00", 600, random_state=0)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.Client(**options) as client, joblib.parallel_config(backend="dask"):
        assert_frame_equal(held_out_ranks(ranker, small.pairs), ranks)
        before = pd.Series(client.run(count_arrivals))
        assert before.max() == 1
        assert_frame_equal(ranker.significance("D00", 600, random_state=0), nulls)
        with share_network(small.network, client):
            grid.set_params(n_jobs=-1).fit(small.pairs)
            result = cross_validate(
                ranker, small.pairs, cv=GeneKFold(2), n_jobs=-1, return_estimator=True
            )
            saved = pickle.dumps(result["estimator"][0])
        assert (pd.Series(client.run(count_arrivals)) - before == 1).all()
    assert_array_equal(grid.cv_results_["mean_test_score"], means)
    assert pickle.loads(saved).network == small.network
