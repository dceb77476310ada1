"""Process-wide limits on BLAS and OpenMP threads, for every supported threadpoolctl version."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy.linalg  # noqa: F401  # Loads the first of _EXTENSION_MODULES.
import threadpoolctl

#: Extension modules that link a BLAS or OpenMP runtime.
_EXTENSION_MODULES = (
    "numpy.linalg._umath_linalg",
    "scipy.linalg._fblas",
    "sklearn.utils._openmp_helpers",
)
#: The getter and the setter of each runtime's thread count.
_SYMBOL_PAIRS = (
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("openblas_get_num_threads64_", "openblas_set_num_threads64_"),
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("bli_thread_get_num_threads", "bli_thread_set_num_threads"),
    ("omp_get_max_threads", "omp_set_num_threads"),
)


class _ThreadPool(NamedTuple):
    get_thread_count: Callable[[], int]
    set_thread_count: Callable[[int], object]


def limit_threads(thread_count: int, *, rescan: bool = False) -> AbstractContextManager[object]:
    """Limit each loaded BLAS and OpenMP runtime to `thread_count` threads inside a `with` block.

    The scan for runtimes takes milliseconds, so it is cached. Pass `rescan=True` after an import
    that may have loaded another runtime.
    """
    if not hasattr(threadpoolctl, "ThreadpoolController"):
        return _limit_linked_runtimes(thread_count)
    controller = threadpoolctl.ThreadpoolController() if rescan else _get_controller()
    return controller.limit(limits=thread_count)


@cache
def _get_controller() -> Any:
    return threadpoolctl.ThreadpoolController()


@contextmanager
def _limit_linked_runtimes(thread_count: int) -> Iterator[None]:
    """Replace threadpoolctl 2, which fails on the 64-bit OpenBLAS in NumPy's wheels.

    Its scan prints a traceback for that library and leaves its thread count unchanged.
    """
    loaded_modules = [name for name in _EXTENSION_MODULES if name in sys.modules]
    pools = [pool for name in loaded_modules for pool in _find_thread_pools(name)]
    with ExitStack() as restore:
        if not pools:  # On Windows, a symbol lookup does not search a library's dependencies.
            restore.enter_context(threadpoolctl.threadpool_limits(thread_count))
        for pool in pools:
            restore.callback(pool.set_thread_count, pool.get_thread_count())
            pool.set_thread_count(thread_count)
        yield


@cache
def _find_thread_pools(module_name: str) -> list[_ThreadPool]:
    """Return the thread pools of the runtimes that a loaded extension module links."""
    library = ctypes.CDLL(sys.modules[module_name].__file__)
    return [
        _ThreadPool(library[getter], library[setter])
        for getter, setter in _SYMBOL_PAIRS
        if hasattr(library, getter) and hasattr(library, setter)
    ]
