"""Runs tasks on threads. Tasks are cut and combined in a fixed order, so the thread count never changes a result."""

import ctypes
import os
import platform
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from equilib.sampling.journal import Journal

if TYPE_CHECKING:
    from equilib.longrun.cluster import Cluster

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_MALLOC_LIMITS = {-1: 2**26, -3: 2**25}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as high as glibc itself raises them


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    def __init__(self, threads: int | None = 1) -> None:
        self.threads = threads or available_cores()
        self.stopping = threading.Event()  # long tasks poll it, so that Ctrl-C need not wait for them
        self.journal: Journal | None = None  # where long passes are recorded
        self.cluster: Cluster | None = None  # where they are sent
        self._owner = threading.get_ident()  # a task that maps again runs in place, or the pool would deadlock
        self._pool = ThreadPoolExecutor(self.threads, initializer=lambda: np.seterr(all="ignore"))

    def map(self, function: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Iterator[Outcome]:
        """In order, and with few outcomes held at once."""
        tasks = list(tasks)
        if self.threads == 1 or len(tasks) == 1 or threading.get_ident() != self._owner:
            yield from map(function, tasks)
            return
        running: deque[Future[Outcome]] = deque()
        try:
            for task in tasks:
                running.append(self._pool.submit(function, task))
                if len(running) > 2 * self.threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        self._pool.shutdown(cancel_futures=True)


@cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a BLAS of its own, so the search is made again once that is loaded."""
    return ThreadpoolController()


@cache
def _keep_freed_chunks() -> None:
    """Or glibc hands each chunk back to the system and faults it in again. A Dask worker is even set up to."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_LIMITS.items():
            ctypes.CDLL(None).mallopt(setting, size)


@contextmanager
def working(threads: int | None) -> Iterator[Workers]:
    """The setting in which solves run. Their samples can be read again until it ends."""
    _keep_freed_chunks()
    # BLAS rounds differently on different numbers of threads, and its idle threads spin on the cores that draw.
    with (
        Workers(threads) as workers,
        _libraries("scipy.linalg" in sys.modules).limit(limits=1),
        np.errstate(all="ignore"),
    ):
        yield workers
