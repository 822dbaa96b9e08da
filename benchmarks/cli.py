"""Whole commands, each in a new process, against importing scikit-learn's linear models."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.files import scratch
from benchmarks.harness import N_JOBS, real_data


def _seconds(*arguments: str | Path, **environment: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def _show(name: str, *arguments: str | Path, repeat: int = 2, **environment: str) -> None:
    command = "-m", "skcr", *arguments, "--jobs", str(N_JOBS)
    seconds = min(_seconds(*command, **environment) for _ in range(repeat))
    floor = _seconds("-c", "import sklearn.linear_model")
    print(
        f"skcr {name:<48} {seconds:7.2f} s  {seconds / floor:5.1f} imports ({floor:.2f} s)",
        flush=True,
    )


def commands() -> None:
    _show("--help", "--help")
    with scratch() as folder:
        _seconds("-m", "skcr", "demo", "--save", folder)
        _show("demo", "demo")
        _show("rank, the demo's data", "rank", folder / "network", "--disease", "all")
        people = "--participants", folder / "participants.tsv", "--target", "score"
        _show("regress, the demo's data", "regress", folder / "matrices", *people)
    if network := real_data("data/rare_diseases"):
        _show("check, real data", "check", network)
        _show("rank, real data", "rank", network, "--disease", "ORPHA:100006")
        _show("evaluate, real data", "evaluate", network, repeat=1)
    if tensor := real_data("data/tensors/development_fmri.npz"):
        _show("regress, 155 x 64 x 64", "regress", tensor)


def first_run() -> None:
    with scratch() as folder:
        _show("demo, compiling every kernel", "demo", repeat=1, NUMBA_CACHE_DIR=str(folder))


SECTIONS = {"commands": commands, "first-run": first_run}
