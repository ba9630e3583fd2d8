"""Sharing NumPy's and Numba's work among the host's cores."""

import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator

import numpy  # noqa: F401  (so that its BLAS is among the pools that are found)
import threadpoolctl

_limiting = threading.Lock()
_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS threads keep spinning after each product, which would halve the speed of our own threads.

    The limit is the whole process's, so one thread at a time sets it. A second would save the 1 and put that back.
    """
    with contextlib.ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield


def in_chunks[T](work: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """`work(start, stop)` for each chunk of `range(count)`, in threads. The results never depend on the threads."""
    if count <= size:
        return [work(0, count)]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = concurrent.futures.ThreadPoolExecutor(cores)
    try:
        with one_blas_thread():
            return list(pool.map(lambda start: work(start, min(start + size, count)), range(0, count, size)))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for every chunk
