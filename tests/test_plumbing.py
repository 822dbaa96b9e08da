import contextlib
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from skcr import _checks
from skcr._compile import kernel
from skcr._parallel import run_tasks, serial_blas, thread_count, thread_map


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_nested_jobs_share_the_cores(backend):
    cores = joblib.cpu_count()
    assert thread_count(-1) == thread_count(10_000) == cores
    counts = joblib.Parallel(2, backend)(joblib.delayed(thread_count)(-1) for _ in range(2))
    assert sum(counts) <= max(cores, 2)


def test_an_interrupt_drops_the_waiting_work():
    started, gate = [], threading.Event()

    def work(number):
        started.append(number)
        if number == 0:
            raise KeyboardInterrupt
        gate.wait(0.05)

    with pytest.raises(KeyboardInterrupt), thread_map(2) as each:
        each(work, range(1000))
    assert len(started) < 500


def test_a_failed_run_stops_its_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def task(fails):
        if fails:
            started.wait(30)
            raise ValueError("the first task failed")
        with thread_map(1) as each, contextlib.suppress(CancelledError):
            started.set()
            for _ in range(3000):
                each(stopped.wait, [0.01])
            return
        stopped.set()

    with pytest.raises(ValueError, match="first task"):
        run_tasks(task, [(True,), (False,)], n_jobs=2, label="", progress=False)
    assert stopped.wait(30)


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_blas_gets_its_threads_back():
    before = blas_threads()
    with serial_blas():
        with serial_blas():
            pass
        assert set(blas_threads()) <= {1}
    assert blas_threads() == before


def test_blas_stays_serial_when_an_overlapping_block_ends():
    before, opened, may_close = blas_threads(), threading.Event(), threading.Event()

    def earlier():
        with serial_blas():
            opened.set()
            may_close.wait(30)

    (thread := threading.Thread(target=earlier)).start()
    opened.wait(30)
    with serial_blas():
        may_close.set()
        thread.join()
        assert set(blas_threads()) <= {1}
    assert blas_threads() == before


@pytest.mark.parametrize(
    ("line", "root", "limit", "none", "stat"),
    [
        ("0::/job/step", "", "memory.max", "max", "anon 500000000\nfile 900000000\nshmem 0"),
        (
            "4:memory:/job/step",
            "memory",
            "memory.limit_in_bytes",
            str(2**63 - 4096),
            "total_rss 400000000\ntotal_cache 900000000\ntotal_shmem 100000000",
        ),
    ],
)
def test_a_quota_limits_memory(line, root, limit, none, stat, tmp_path, monkeypatch):
    for name, value in ("job", "700000000"), ("job/step", none):
        (folder := tmp_path / root / name).mkdir(parents=True)
        (folder / limit).write_text(f"{value}\n")
        (folder / "memory.stat").write_text(f"{stat}\n")
    (tmp_path / "cgroup").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(_checks, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(_checks, "_CONTROL_GROUPS", tmp_path)
    _checks.require_memory(1.5e8, "A fit", "")
    with pytest.raises(MemoryError, match=r"needs about 0\.3 GB, but 0\.2 GB is free"):
        _checks.require_memory(3e8, "A fit", "")


def test_kernels_compile_where_nothing_can_be_cached():
    names = {}
    exec("def total(x): return x.sum()", names)  # it has no file, so it has no cache
    assert kernel(names["total"])(np.arange(4.0)) == 6


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import skcr, skcr.cli", ["numpy", "sklearn"]),
        ("from skcr import CRstarRanker", ["skcr.tensor", "tensorly", "matplotlib", "numba"]),
        ("from skcr import BoostedTensorRegressor", ["skcr.ranking", "matplotlib"]),
    ],
)
def test_one_job_never_imports_the_other(statement, absent):
    code = f"{statement}; import sys; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
