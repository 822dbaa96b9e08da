"""The study, its baselines, transformers, tables, figures and reports."""

import io
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import ElasticNetCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skcr
from benchmarks.harness import N_JOBS, measure, real_data, report
from skcr import plotting, tensor
from skcr._parallel import serial_blas
from skcr.datasets import make_disease_genes, make_tensor_regression
from skcr.report import write_ranking_report, write_study_report

SIZES = {
    "small": (100, 16),
    "usual": (656, 84),
    "10x edges": (656, 266),
    "10x samples": (6560, 84),
}
QUIET = {"n_jobs": N_JOBS, "progress": False}


def cohorts(*names: str) -> Iterator[tuple[str, Any]]:
    for name in names:
        n_samples, n_regions = SIZES[name]
        shape, options = (n_regions, n_regions), {"symmetric": True, "dtype": np.float32}
        yield name, make_tensor_regression(n_samples, shape, rank=3, random_state=1, **options)


def warm_up() -> None:
    """Keep compiling and imports out of the timings."""
    data = make_tensor_regression(300, (16, 16), symmetric=True, dtype=np.float32, random_state=0)
    for X in data.X, data.X[:, :8, :8]:
        tensor.run_study(skcr.BoostedTensorRegressor(), X, data.y, **QUIET)
        tensor.run_study(skcr.BoostedTensorClassifier(), X, data.y > 0, **QUIET)


def whole_study() -> None:
    """Five folds and the final fit, with and without the baselines."""
    warm_up()
    for name, data in cohorts(*SIZES):
        jobs = {"regression": (skcr.BoostedTensorRegressor(), data.y)}
        if name != "10x samples":
            jobs["classification"] = (skcr.BoostedTensorClassifier(), data.y > 0)
        for kind, (model, y) in jobs.items():
            run = partial(tensor.run_study, model, data.X, y, **QUIET)
            report(f"{kind} study, {name}", measure(run))
            report("  without baselines", measure(partial(run, baselines=())))


def resampling() -> None:
    warm_up()
    for name, data in cohorts("small", "usual", "10x edges"):
        inputs = skcr.BoostedTensorRegressor(), data.X, data.y
        run = partial(tensor.run_study, *inputs, baselines=(), refit=False, n_permutations=9)
        report(f"9 permutations, {name}", measure(partial(run, **QUIET)))
        run = partial(tensor.fit_resamples, *inputs, n_resamples=10)
        report(f"10 resamples, {name}", measure(partial(run, **QUIET)))


def baselines() -> None:
    """Each tuned baseline against scikit-learn's, on the same outer folds and threads."""
    warm_up()
    sets = dict(cohorts("usual"))
    for name in "development_fmri", "abide_aal":
        if path := real_data(f"data/tensors/{name}.npz"):
            sets[name] = np.load(path)
    cv = KFold(5, shuffle=True, random_state=0)
    peers = {
        "ridge": RidgeCV(np.logspace(0, 6, 25)),
        "elastic net": ElasticNetCV(l1_ratio=0.5, alphas=30, eps=1e-2, cv=cv),
    }
    for name, data in sets.items():
        X, y = tensor.MatricesToEdges("upper").fit_transform(data["X"]), data["y"]
        for model, peer in peers.items():
            options = {"cv": cv, "baselines": [model], "refit": False}
            ours = measure(partial(tensor.run_study, DummyRegressor(), X, y, **options, **QUIET))
            pipeline = make_pipeline(StandardScaler(), peer)
            with parallel_config(backend="threading"), serial_blas():
                theirs = measure(partial(cross_val_predict, pipeline, X, y, cv=cv, n_jobs=N_JOBS))
            scores = [r2_score(y, each) for each in (ours.result.predictions[model], theirs.result)]
            note = "R2 {:.3f} against {:.3f}".format(*scores)
            report(f"{model}, {name}", ours, type(peer).__name__, theirs.seconds, note)


def transformers() -> None:
    for name, data in cohorts("small", "usual", "10x samples"):
        X = np.abs(np.tanh(data.X / 3))
        edges = tensor.MatricesToEdges("upper").fit_transform(X)
        for step, given in [
            (tensor.TensorFlattener(), X),
            (tensor.MatricesToEdges("upper"), X),
            (tensor.EdgesToMatrices("upper"), edges),
            (tensor.FisherZ(), X),
            (tensor.LogTransform(), X),
            (tensor.MaxNormalizer(), X),
        ]:
            run = measure(partial(step.fit_transform, given), 3)
            report(f"{type(step).__name__}, {name}", run, note=f"X is {X.nbytes / 1e9:.3f} GB")


def rendered(draw: Any, *arguments: Any) -> None:
    from matplotlib.figure import Figure

    draw(*arguments, ax=Figure()).figure_.savefig(io.BytesIO(), format="png")


def outputs() -> None:
    """Tables, figures saved as PNG, and the two reports."""
    rendered(plotting.PredictionDisplay.from_predictions, [0, 1], [0, 1])
    with tempfile.TemporaryDirectory() as folder:
        for name, data in cohorts("small", "usual", "10x edges"):
            model = skcr.BoostedTensorRegressor(background="ridge")
            study = tensor.run_study(model, data.X, data.y, cv=2, baselines=["mean"], **QUIET)
            fitted = study.model, [f"region {i}" for i in range(data.X.shape[1])]
            resamples, path = study.fold_models * 25, skcr.surf_path(data.X, data.y)
            for table in tensor.edge_table, tensor.region_table, tensor.pathway_table:
                run = measure(partial(table, *fitted, resamples=resamples))
                report(f"{table.__name__} with 50 resamples, {name}", run)
            for draw, *arguments in [
                (plotting.CoefficientDisplay.from_estimator, *fitted),
                (plotting.PathwayDisplay.from_estimator, *fitted),
                (plotting.CrossValidationDisplay.from_estimator, study.model),
                (plotting.PathDisplay.from_path, path),
                (plotting.PredictionDisplay.from_study, study),
                (plotting.ScoreDisplay.from_study, study),
            ]:
                run = measure(partial(rendered, draw, *arguments))
                report(f"{draw.__self__.__name__}, {name}", run)
            write = partial(write_study_report, f"{folder}/a.html", study, labels=fitted[1])
            report(f"study report, {name}", measure(write))

        for n_genes in 300, 3000, 30_000:
            data = make_disease_genes(20, n_genes, random_state=1)
            ranker = skcr.WCRstarRanker(data.network).fit(data.pairs.iloc[::2])
            ranks, disease = ranker.rank_pairs(data.pairs.iloc[1::2]), data.pairs["disease"].iloc[0]
            gene = ranker.rank(disease)["gene"].iloc[0]
            for draw, *arguments in [
                (plotting.RecallCurveDisplay.from_ranks, ranks),
                (plotting.NetworkWeightsDisplay.from_estimator, ranker),
                (plotting.SupportDisplay.from_estimator, ranker, disease, gene),
            ]:
                run = measure(partial(rendered, draw, *arguments))
                report(f"{draw.__self__.__name__}, {n_genes:,} genes", run)
            write = partial(write_ranking_report, f"{folder}/a.html", ranks)
            report(f"ranking report, {n_genes:,} genes", measure(write))


SECTIONS = {
    "study": whole_study,
    "study-baselines": baselines,
    "study-resampling": resampling,
    "transformers": transformers,
    "outputs": outputs,
}
