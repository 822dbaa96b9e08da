"""What a new process pays: imports, and the first-ever compilation."""

import os
import subprocess
import sys
import tempfile

_RANK = "d = D.make_disease_genes(); job = lambda: S.CRstarRanker(d.network).fit(d.pairs)"
_REGRESS = (
    "import numpy as np; X = np.random.default_rng(0).normal(size=(60, 6, 6)); "
    "job = lambda: S.BoostedTensorRegressor().fit(X, X[:, 0, 1])"
)


def _seconds(setup: str, timed: str, **env: str) -> float:
    code = f"import time; {setup}; t = time.perf_counter(); {timed}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code], env=os.environ | env))


def startup() -> None:
    for timed in (
        "import skcr",
        *(f"from skcr import {n}" for n in ("CRstarRanker", "BoostedTensorRegressor")),
    ):
        seconds = min(_seconds("import sklearn.linear_model", timed) for _ in range(3))
        print(f"{timed:<45} adds {seconds:.3f} s to sklearn.linear_model")
    for name, setup in {"ranking": _RANK, "regression": _REGRESS}.items():
        setup = f"import skcr as S, skcr.datasets as D; {setup}"
        with tempfile.TemporaryDirectory() as cache:
            first, later = (_seconds(setup, "job()", NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"first {name} fit: {first:.1f} s ever, {later:.1f} s in each later process")


SECTIONS = {"startup": startup}
