"""How kernels are compiled, and how they are spread over threads."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.runtime import rtsys

from solvers.numerics.sources import source_digest

Item = TypeVar("Item")
Result = TypeVar("Result")
# Told of each kernel that the cache lacks, and whether a kernel that is being compiled calls it. It may raise
# if not, or wait for another process to fill the cache.
ON_MISS: ContextVar[Callable[[Any, bool], None] | None] = ContextVar("on_miss", default=None)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with strict IEEE arithmetic, without the GIL, cached on disk. Indices are not checked."""
    return _cached(function, nogil=True)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references each time it slices an array."""
    return _cached(function, nogil=True, _nrt=False)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a small function that only kernels call. It is inlined, so loops around it vectorise."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, and that is too large to inline. It may not allocate."""
    return _compiled(function, no_cpython_wrapper=True, _nrt=False)


def section(function: Callable[..., Any]) -> Any:
    """A part of a kernel, pasted into it. Compiled apart, it would compile all that it calls again."""
    return numba.njit(inline="always")(function)


def _compiled(function: Callable[..., Any], **options: bool) -> Any:
    return numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)


def _cached(function: Callable[..., Any], **options: bool) -> Any:
    """Numba watches only the kernel's own file, though it builds in code and constants from others.

    Keying its cache on all of them takes private attributes. Without those, the source or a writable folder,
    the kernel is compiled in every process.
    """
    compiled = _compiled(function, **options)
    try:
        digest = source_digest(function.__module__, function.__code__.co_filename)
        compiled.enable_caching()
        files = compiled._cache._cache_file
        index = Path(files._index_path)
        # The index's version is compared first. The rest is a pickle, which may name classes that have gone.
        files._version = files._version, digest
        files.load = partial(_if_possible, files.load, index)
        files.save = partial(_if_possible, partial(_save, files.save, files._load_index, index), index)
        compiled._cache.load_overload = partial(_load, compiled, compiled._cache._load_overload)
    except (AttributeError, RuntimeError, OSError):
        return _compiled(function, **options)
    return compiled


def _load(compiled: Any, load: Callable[..., Any], signature: Any, context: Any) -> Any:
    """Numba would first import all that it can compile, and SciPy, which takes a quarter of a second."""
    rtsys.initialize(context)
    found = load(signature, context)
    if found is None and (on_miss := ON_MISS.get()):
        on_miss(compiled, bool(context.typing_context.callstack))
        found = load(signature, context)
    return found


def _save(save: Callable[..., None], entries: Callable[[], Any], index: Path, *arguments: Any) -> None:
    """The index is written first. If the process is then killed, it must not name an older source's code."""
    if not entries():
        for old in index.parent.glob(f"{index.stem}.*.nbc"):
            old.unlink(missing_ok=True)
    save(*arguments)


def _if_possible(access: Callable[..., Any], index: Path, *arguments: Any) -> Any:
    """A full disk costs time only. The index goes, since it may now name code that was not written."""
    try:
        return access(*arguments)
    except OSError:
        with suppress(OSError):
            index.unlink()
        return None


def available_threads() -> int:
    """The number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _thread_pools(scipy_loaded: bool) -> Any:
    """Finding the loaded libraries is slow. SciPy brings a BLAS of its own, so they are found again then."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def blas_threads(threads: int) -> AbstractContextManager[Any]:
    """Hold BLAS to this many threads within a `with` block."""
    return _thread_pools("scipy.linalg" in sys.modules).limit(limits=threads, user_api="blas")


@cache
def _workers(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(max_workers=256)


def in_parallel(task: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Map a task that releases the GIL over the items, on the calling thread and `threads` − 1 others.

    If a task raises, no further item starts, and the error is raised once the running ones have ended.
    """
    pending = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(pending)

    def work() -> None:
        try:
            while True:
                try:
                    place, item = pending.pop()
                except IndexError:
                    return
                results[place] = task(item)
        finally:
            pending.clear()

    pool = _workers(os.getpid())
    others = [pool.submit(copy_context().run, work) for _ in range(min(threads, len(pending)) - 1)]
    try:
        work()
    finally:
        wait(others)
    for other in others:
        other.result()
    return results
