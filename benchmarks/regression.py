"""The tensor estimators against their peers: speed, accuracy, scale and the kernels' limits.

To include adelie, install it in an environment of its own and set SKCR_ADELIE_PYTHON to that
environment's Python.
"""

import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ElasticNetCV, LogisticRegressionCV, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.harness import N_JOBS, measure, real_data, report
from skcr import BoostedTensorClassifier, BoostedTensorRegressor, surf_path
from skcr.datasets import load_serology, make_tensor_regression

Case = tuple[str, np.ndarray, np.ndarray]
FOLDS = KFold(5, shuffle=True, random_state=0)
regressor = partial(BoostedTensorRegressor, n_jobs=N_JOBS, random_state=0)
classifier = partial(BoostedTensorClassifier, n_jobs=N_JOBS, random_state=0)
elastic_net = partial(ElasticNetCV, l1_ratio=0.5, alphas=30, eps=1e-2, cv=FOLDS, n_jobs=N_JOBS)
sparse_signal = partial(make_tensor_regression, rank=3, n_active=8, dtype="f4", random_state=100)
SIGNALS = {
    "84 x 84": {"shape": (84, 84)},
    "84 x 84, symmetric": {"shape": (84, 84), "symmetric": True},
    "84 x 84 x 4": {"shape": (84, 84, 4)},
}


def signals() -> Iterator[Case]:
    for name, options in SIGNALS.items():
        data = sparse_signal(656, **options)
        yield name, data.X, data.y


def connectomes(*names: str, target: str = "y") -> Iterator[Case]:
    for name in names:
        if path := real_data(f"data/tensors/{name}.npz"):
            data = np.load(path)
            yield name, data["X"], data[target]


def columns(X: np.ndarray) -> np.ndarray:
    """Flatten X for a peer, with each edge once."""
    if X.ndim > 2 and np.array_equal(X, X.swapaxes(1, 2)):
        X = X[:, *np.triu_indices(X.shape[1], 1)]
    return X.reshape(len(X), -1)


def peer_scores(peer: object, X: np.ndarray, y: np.ndarray, **options: object) -> dict:
    # Peers that thread over folds are twice as fast when BLAS does not compete with them.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(StandardScaler(), peer)
        return cross_validate(pipeline, columns(X), y, **{"cv": FOLDS} | options)


def adelie_seconds(X: np.ndarray, y: np.ndarray) -> float | None:
    if not (python := os.environ.get("SKCR_ADELIE_PYTHON")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "data.npz", X=X, y=y)
        script = Path(__file__).with_name("adelie_peer.py")
        return float(subprocess.check_output([python, script, path, str(N_JOBS)]))


def speed() -> None:
    """Time a tuned fit. The peers' time leaves out flattening and standardising; ours does not."""
    for name, X, y in [*signals(), *connectomes("abide_aal", "abide_aal_3way")]:
        flat = StandardScaler().fit_transform(columns(X))
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            peers = {"ElasticNetCV": measure(partial(elastic_net().fit, flat, y)).seconds}
        peers["adelie"] = adelie_seconds(flat, y)
        for label, background in [(name, None), (f"{name}, with background", "ridge")]:
            ours = measure(partial(regressor(background=background).fit, X, y), repeat=4)
            for peer, seconds in peers.items():
                if seconds:
                    report(label, ours, peer, seconds)


def sparse_accuracy() -> None:
    """Print outer five-fold R2, and our distance to the ceiling as a share of the elastic net's."""
    harder = {"84 x 84, neighbours correlated 0.6": {"shape": (84, 84), "correlation": 0.6}}
    for name, options in (SIGNALS | harder).items():
        data = sparse_signal(656, **options)
        ceiling = np.mean([r2_score(data.y[i], data.signal[i]) for _, i in FOLDS.split(data.y)])
        ours, plain = (
            cross_val_score(regressor(relax=relax), data.X, data.y, cv=FOLDS).mean()
            for relax in (True, False)
        )
        net = peer_scores(elastic_net(), data.X, data.y)["test_score"].mean()
        print(
            f"{name:<36} ceiling {ceiling:.3f}  skcr {ours:.3f}  relax=False {plain:.3f}  "
            f"ElasticNetCV {net:.3f}  share {(ceiling - ours) / (ceiling - net):.2f}",
            flush=True,
        )


def real_accuracy() -> None:
    """Print outer five-fold R2 on real tensors."""
    from tensorly.datasets import load_indian_pines, load_kinetic

    serology, kinetic, pines = load_serology(), load_kinetic().tensor, load_indian_pines()
    cover = pines.ticks[0]
    pixels = np.random.default_rng(0).permutation(np.argwhere(cover[1:-1, 1:-1] > 0) + 1)[:300]
    patches = np.array([pines.tensor[i - 1 : i + 2, j - 1 : j + 2] for i, j in pixels], float)
    for name, X, y in [
        ("serology", serology.X, serology.y),
        ("kinetic fluorescence", kinetic[..., :30], kinetic[..., -1].mean(axis=(1, 2))),
        ("hyperspectral patches", patches, 1.0 * np.isin(cover[*pixels.T], [10, 11, 12])),
        *connectomes("development_fmri", "abide_aal", "abide_aal_3way"),
    ]:
        scores = {
            "default": cross_val_score(regressor(), X, y, cv=FOLDS),
            "background": cross_val_score(regressor(background="ridge"), X, y, cv=FOLDS),
            "RidgeCV": peer_scores(RidgeCV(np.logspace(-4, 6, 31)), X.astype(float), y)[
                "test_score"
            ],
            "ElasticNetCV": peer_scores(elastic_net(), X, y)["test_score"],
        }
        print(f"{name:<24}", *(f"{k} {v.mean():.3f} " for k, v in scores.items()), flush=True)


def classification() -> None:
    """Print outer five-fold AUC and log loss, and the time of one tuned fit."""
    data, scoring = sparse_signal(656, (84, 84)), ["roc_auc", "neg_log_loss"]
    for name, X, y in [
        ("84 x 84, sign of y", data.X, data.y > 0),
        *connectomes("abide_aal", target="diagnosis"),
        *connectomes("development_fmri", target="child_adult"),
    ]:
        peer = LogisticRegressionCV(scoring="neg_log_loss", n_jobs=N_JOBS)
        for label, result in {
            "default": cross_validate(classifier(), X, y, cv=FOLDS, scoring=scoring),
            "background": cross_validate(
                classifier(background="ridge"), X, y, cv=FOLDS, scoring=scoring
            ),
            "LogisticRegressionCV": peer_scores(peer, X, y, scoring=scoring),
        }.items():
            print(
                f"{name:<20} {label:<21} AUC {result['test_roc_auc'].mean():.3f}  log loss "
                f"{-result['test_neg_log_loss'].mean():.3f}  {np.median(result['fit_time']):.2f} s",
                flush=True,
            )


def cp_regressor() -> None:
    """Compare with one fit of tensorly's dense rank-3 model, at the penalty that tests best."""
    from tensorly.regression import CPRegressor

    for name, X, y in [*signals(), *connectomes("abide_aal")]:
        train, test = next(FOLDS.split(X))
        Z, target = (X - X[train].mean(axis=0)) / X.std(), (y - y[train].mean()) / y.std()
        tries = []
        for penalty in (30, 100, 300):
            peer = CPRegressor(3, reg_W=penalty, n_iter_max=30, random_state=0, verbose=0)
            with np.errstate(all="ignore"):  # a high penalty shrinks it to zero
                run = measure(partial(peer.fit, Z[train], target[train]))
            tries.append((r2_score(target[test], peer.predict(Z[test])), run.seconds))
        score, seconds = max(tries)
        ours = measure(partial(regressor().fit, X[train], y[train]), repeat=2)
        note = f"R2 {ours.result.score(X[test], y[test]):.2f} against {score:.2f}"
        report(name, ours, "CPRegressor", seconds, note)


def sizes() -> None:
    """Time each way to call the estimators on small, usual and ten-times inputs."""
    toy = make_tensor_regression(50, (6, 6), random_state=100)
    flat = columns(toy.X)
    peer = measure(lambda: ElasticNetCV().fit(flat, toy.y).predict(flat), repeat=5)
    ours = measure(lambda: regressor().fit(toy.X, toy.y).predict(toy.X), repeat=5)
    report("toy fit and prediction", ours, "ElasticNetCV", peer.seconds)
    for n_samples, shape in [(60, (10, 10)), (600, (90, 90)), (6000, (90, 90)), (600, (285, 285))]:
        data = sparse_signal(n_samples, shape)
        X, y, model = data.X, data.y, regressor().fit(data.X, data.y)
        jobs = {
            "fit": partial(clone(model).fit, X, y),
            "predict": partial(model.predict, X),
            "fit, groups": partial(clone(model).fit, X, y, groups=np.arange(n_samples) % 20),
            "fit, acs": partial(regressor(solver="acs").fit, X, y),
            "fit, background": partial(regressor(background="ridge").fit, X, y),
            "classifier": partial(classifier().fit, X, y > 0),
            "surf_path": partial(surf_path, X, y),
            "cross_val_score": partial(cross_val_score, model, X, y),
            "GridSearchCV": partial(GridSearchCV(model, {"penalty": [0.1, 0.2, 0.4]}).fit, X, y),
        }
        for name, job in jobs.items():
            report(f"{n_samples} x {shape}: {name}", measure(job, repeat=1 if X.size > 1e7 else 3))


def diffuse() -> None:
    """Time a signal that is spread over all the entries, with thousands of samples."""
    rng = np.random.default_rng(0)
    X = sparse_signal(7000, (90, 90), correlation=0.7).X
    signal = np.tensordot(X, rng.standard_normal((90, 90), np.float32), 2)
    y = 2 * signal / signal.std() + rng.standard_normal(len(X))
    for background in (None, "ridge"):
        run = measure(partial(regressor(background=background).fit, X[:6000], y[:6000]))
        score = run.result.score(X[6000:], y[6000:])
        report(f"diffuse, background={background}", run, note=f"R2 {score:.3f}")


def shapes() -> None:
    """Time shapes and layouts unlike a connectome study's, beside the peers."""
    for n_samples, shape, dtype, order in [
        (30, (3, 3), "f8", "C"),
        (100_000, (5, 6), "f8", "C"),
        (20_000, (16, 16), "f4", "C"),
        (500, (5000,), "f8", "C"),
        (400, (3, 2000), "f4", "C"),
        (400, (12, 10, 8, 6), "f8", "F"),
        (60, (32, 32, 30), "f4", "C"),
    ]:
        data = make_tensor_regression(n_samples, shape, rank=2, dtype=dtype, random_state=7)
        X, y, name = np.asarray(data.X, order=order), data.y, f"{n_samples} x {shape}"
        flat = StandardScaler().fit_transform(columns(X))
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            net = measure(partial(elastic_net().fit, flat, y)).seconds
            peer = LogisticRegressionCV(scoring="neg_log_loss", n_jobs=N_JOBS)
            logistic = measure(partial(peer.fit, flat, y > 0), repeat=2).seconds
        for label, model, target, *peer in [
            ("fit", regressor(), y, "ElasticNetCV", net),
            ("background", regressor(background="ridge"), y, "ElasticNetCV", net),
            ("classifier", classifier(), y > 0, "LogisticRegressionCV", logistic),
        ]:
            report(f"{name}: {label}", measure(partial(model.fit, X, target), repeat=2), *peer)


def volume() -> None:
    """Fit 100 memory-mapped volumes of 240 x 175 x 176. This writes a temporary file of 3 GB."""
    rng, blob = np.random.default_rng(0), np.s_[100:106, 80:86, 90:96]
    with tempfile.TemporaryDirectory() as folder:
        path, y = Path(folder) / "volumes.npy", rng.random(100)
        X = np.lib.format.open_memmap(path, "w+", np.float32, (100, 240, 175, 176))
        for sample, value in zip(X, y, strict=True):
            sample[:] = rng.random(sample.shape, np.float32)
            sample[blob] += value
        X = np.load(path, mmap_mode="r")
        regressor().fit(np.array(X[:, :20, :20, :20]), y)
        for background in (None, "ridge"):
            tracemalloc.start()
            run = measure(partial(regressor(background=background).fit, X, y))
            ratio = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
            report(f"volumes, background={background}", run, note=f"allocates {ratio:.2f} times X")


def first_call() -> None:
    """Time a first-ever fit in a fresh process, with nothing compiled."""
    for shape in [(50, 6, 6), (200, 40, 40)]:
        code = (
            f"import numpy, skcr; X = numpy.random.rand{shape}; X = X + X.swapaxes(1, 2); "
            "skcr.BoostedTensorRegressor(background='ridge').fit(X, X[:, 0, 1] + X[:, 0, 2])"
        )
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            job = partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            report(f"imports, compilation and a fit of {shape}", measure(job))


def kernel_limits() -> None:
    """Compare the bytes that the kernels read each second with BLAS's on the same bytes."""
    from skcr.tensor.design import correlate, make_tensor
    from skcr.tensor.kernels import Fit
    from skcr.tensor.solvers import Stagewise

    def rate(n_bytes: int, job: object) -> float:
        return n_bytes / min(timeit.repeat(job, number=1, repeat=50)) / 1e9

    data = sparse_signal(656, (84, 84, 4))
    rows, y = np.ascontiguousarray(data.X.reshape(656, -1).T), data.y.astype("f4")
    out = np.empty((1, len(rows)), "f4")
    tensor = make_tensor(rows, np.arange(1, 84 * 84 + 1, dtype=np.uint32), (84, 84))

    def walk() -> None:
        fit = Fit(np.full(656, 1 / 656, "f4"), np.empty((0, 656), "f4"), y.copy())
        solver = Stagewise(tensor, fit, int(np.abs(out[0, 1:7057]).argmax()), 0.01, 0.01, 0)
        solver.advance(fit, 0.0, 500)
        assert solver.steps == 500

    with threadpool_limits(1):
        ours = rate(rows.nbytes, partial(correlate, rows, y[None], out, 0, len(rows)))
        print(f"pass over X: {ours:.1f} GB/s, BLAS {rate(rows.nbytes, lambda: rows @ y):.1f}")
        many, square = np.empty((9, len(rows)), "f4"), rows[:2000]
        ours = rate(18 * rows.size, partial(correlate, rows, rows[:9], many, 0, len(rows)))
        peak = rate(4000 * square.size, lambda: square @ rows[2000:4000].T)
        print(f"pass with nine vectors: {ours:.1f} Gflop/s, BLAS's large product {peak:.1f}")
        # A step reads all 168 rows of Z, then 84 rows of X and the 84 of Z that they change.
        step = rows[:336]
        ours = rate(500 * step.nbytes, walk)
        print(f"stagewise step: {ours:.1f} GB/s, BLAS {rate(step.nbytes, lambda: step @ y):.1f}")


SECTIONS = {
    "regression": speed,
    "regression-sparse": sparse_accuracy,
    "regression-real": real_accuracy,
    "regression-classifier": classification,
    "regression-cp": cp_regressor,
    "regression-sizes": sizes,
    "regression-diffuse": diffuse,
    "regression-shapes": shapes,
    "regression-volume": volume,
    "regression-first-call": first_call,
    "regression-kernels": kernel_limits,
}
