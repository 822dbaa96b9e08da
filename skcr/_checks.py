"""Checks of parameters and resources, with errors that name the cause and the remedy."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import psutil

_MEMBERSHIP, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# In versions 2 and 1: the file with the limit, and the kinds of memory that cannot be reclaimed.
_CONTROL_FILES = {
    "": ("memory.max", "anon", "shmem"),
    "memory": ("memory.limit_in_bytes", "total_rss", "total_shmem"),
}


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    ends: str = "[)",
    integer: bool = False,
) -> None:
    """Refuse all but a number in the interval, whose ``ends`` are written as in mathematics."""
    kind = Integral if integer else Real
    number: Any = value if isinstance(value, kind) and not isinstance(value, bool) else math.nan
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        wanted = "an integer" if integer else "a number"
        raise ValueError(
            f"{name} must be {wanted} in {ends[0]}{low}, {high}{ends[1]}, not {value!r}."
        )


def check_choice(name: str, value: Any, choices: Collection[str | bool | None]) -> None:
    """Refuse all but one of the choices."""
    if not isinstance(value, str | bool | np.bool_ | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Refuse a job that needs more memory than is free, before it starts."""
    if n_bytes < 1e8:  # asking the system costs more than a small job does
        return
    free = min([psutil.virtual_memory().available, *_quotas_left()])
    if n_bytes > free:
        raise MemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _quotas_left() -> Iterator[int]:
    """Yield what each enclosing Linux control group, such as a container or SLURM job, allows."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for _, kind, name in (line.split(":", 2) for line in lines):
        if kind in _CONTROL_FILES:
            (limit, *used), group = _CONTROL_FILES[kind], Path(name.lstrip("/"))
            for folder in (_CONTROL_GROUPS / kind / level for level in (group, *group.parents)):
                with suppress(OSError, ValueError, KeyError):  # this level sets no limit
                    stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int((folder / limit).read_text()) - sum(int(stat[key]) for key in used)


def examples(items: Iterable[Any], limit: int = 5) -> str:
    """List the first few items for a message."""
    first = [str(item) for item in islice(items, limit + 1)]
    return ", ".join(first[:limit]) + (" and more" if len(first) > limit else "")
