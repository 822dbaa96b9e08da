"""Timing, peak memory and table rows, shared by all benchmarks."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

N_JOBS = 2


class Run(NamedTuple):
    seconds: float
    extra_gb: float
    result: Any


def real_data(name: str) -> Path | None:
    """Return a path in the folder of real data, or None where it is absent."""
    path = Path(os.environ.get("SKCR_SHARED", Path(__file__).parents[2] / "shared")) / name
    return path if path.exists() else None


def measure(job: Callable[[], Any], repeat: int = 1) -> Run:
    """Return the best time of several runs, and the most resident memory that any of them added."""
    process, finished = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.02):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    times = []
    try:
        for _ in range(repeat):
            start = time.perf_counter()
            result = job()
            times.append(time.perf_counter() - start)
    finally:
        finished.set()
        watcher.join()
    return Run(min(times), (max(sizes) - sizes[0]) / 1e9, result)


def report(name: str, ours: Run, peer: str = "", peer_seconds: float = 0, note: str = "") -> None:
    """Print one measurement, with its ratio to a peer timed in the same run."""
    line = f"{name:<58} {ours.seconds:9.4f} s {ours.extra_gb:+6.2f} GB"
    if peer:
        line += f"  {peer_seconds / ours.seconds:7.1f}x {peer} ({peer_seconds:.4g} s)"
    print(f"{line}  {note}".rstrip(), flush=True)
