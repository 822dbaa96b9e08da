"""Threads inside one solve, and joblib across independent tasks."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any
from uuid import UUID, uuid4

import joblib
from threadpoolctl import ThreadpoolController

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

# The runs of tasks that this thread is working for, and those that an error or Ctrl-C has ended.
_RUNS: ContextVar[tuple[UUID, ...]] = ContextVar("runs", default=())
_ABANDONED: set[UUID] = set()
_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


def thread_count(n_jobs: int | None) -> int:
    """Turn ``n_jobs`` into a number of threads that does not oversubscribe the cores."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None, a positive integer or -1 (all), not {n_jobs!r}.")
    if n_jobs is None or n_jobs == 1:
        return 1
    cores = joblib.cpu_count()
    wanted = n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
    share = os.environ.get("OMP_NUM_THREADS", "")  # how joblib and Dask tell a worker process
    if multiprocessing.parent_process() is not None and share.isdecimal():
        return max(1, min(wanted, int(share)))
    inside_joblib = joblib.parallel.get_active_backend()[0].nesting_level
    return 1 if inside_joblib else min(wanted, cores)


@contextmanager
def thread_map(n_jobs: int | None) -> Iterator[Map]:
    """Yield an ordered ``map`` for kernels that share memory. Its threads end with the block."""
    threads = thread_count(n_jobs)
    if threads == 1:
        yield _serial_map
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield lambda function, items: list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)  # on Ctrl-C, wait only for the running items


def _serial_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    # joblib cannot stop a running thread, so its task gives up here, between two kernels.
    if not _ABANDONED.isdisjoint(_RUNS.get()):
        raise CancelledError
    return [function(item) for item in items]


class _BlasKeeper:
    """Holds OpenBLAS's process-wide limit until the last of overlapping blocks has closed.

    Only the thread that set that limit may lift it, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self._lock, self._open = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._open == 0:
                is_set, self._closed = threading.Event(), threading.Event()
                events = is_set, self._closed
                self._thread = threading.Thread(target=self._keep, args=events, daemon=True)
                self._thread.start()
                is_set.wait()
            self._open += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._open -= 1
            if self._open == 0:
                self._closed.set()
                self._thread.join()

    @staticmethod
    def _keep(is_set: threading.Event, closed: threading.Event) -> None:
        try:
            with _libraries().limit(limits=1, user_api="blas"):
                is_set.set()
                closed.wait()
        finally:
            is_set.set()  # after an error too, or the caller would wait for ever


_BLAS_KEEPER = _BlasKeeper()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its idle threads spin, which takes cores from the kernels.

    The number of its threads also changes the last bits of a product.
    """
    libraries = _libraries()
    with _BLAS_KEEPER, libraries.limit(limits=1, user_api="blas"):  # MKL's limit is per thread
        yield


def run_tasks(
    function: Callable[..., Any],
    tasks: Sequence[tuple[Any, ...]],
    *,
    n_jobs: int | None,
    label: str,
    progress: bool,
) -> list[Any]:
    """Call ``function(*task)`` for each task through joblib, so that any backend can serve.

    Dask sends a large argument once when it is the same object in every task.
    """
    from sklearn.utils.parallel import Parallel, delayed  # reading a file does not need it

    parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    run = uuid4()
    try:
        results = parallel(delayed(_work_for)(run, function, *task) for task in tasks)
        return list(with_progress(results, len(tasks), label, progress))
    except BaseException:
        _ABANDONED.add(run)
        raise


def _work_for(run: UUID, function: Callable[..., Any], *task: Any) -> Any:
    token = _RUNS.set((*_RUNS.get(), run))
    try:
        return function(*task)
    finally:
        _RUNS.reset(token)


def with_progress(items: Iterable[Any], total: int, label: str, progress: bool) -> Iterable[Any]:
    """Count the items in a bar on standard error, which appears once two seconds have passed."""
    if not progress or joblib.parallel.get_active_backend()[0].nesting_level:
        return items  # the bar of the outer run is enough
    from tqdm import tqdm

    return tqdm(items, desc=label, total=total, delay=2, leave=False)
