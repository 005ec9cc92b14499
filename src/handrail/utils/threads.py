"""Working through a stream on several cores, without holding much of it."""

from __future__ import annotations

import collections
import itertools
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from handrail.errors import require_count

T = TypeVar("T")
R = TypeVar("R")


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads_for(n_jobs: Any) -> int:
    """What `n_jobs` stands for."""
    if n_jobs is None:
        return available_cores()
    if isinstance(n_jobs, numbers.Integral) and int(n_jobs) < 0:
        return max(1, available_cores() + 1 + int(n_jobs))
    require_count("n_jobs", n_jobs)
    return int(n_jobs)


def in_order(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, a few items ahead. The first is worked on alone, since it may compile."""
    items = iter(items)
    yield from map(function, itertools.islice(items, 1 if threads > 1 else None))
    with ThreadPoolExecutor(threads) as pool:
        waiting: collections.deque[Future[R]] = collections.deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
