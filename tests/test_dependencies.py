"""sparkimb works with the installed dependencies, which may be the oldest supported versions."""

import ctypes
import re
import sys
import tomllib
from pathlib import Path

import pytest
import sklearn.cluster  # noqa: F401  # Loads SciPy's BLAS and scikit-learn's OpenMP.
import threadpoolctl
from numpy.linalg import _umath_linalg
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

import sparkimb
from sparkimb.numerics.thread_limits import limit_threads

pytestmark = pytest.mark.portable


@pytest.fixture(params=["installed", "without_controller"])
def threadpoolctl_version(request, monkeypatch):
    if request.param == "without_controller":
        monkeypatch.delattr(threadpoolctl, "ThreadpoolController", raising=False)


def get_numpy_thread_count():
    """Query NumPy's OpenBLAS directly, because threadpoolctl 2 does not list it."""
    library = ctypes.CDLL(_umath_linalg.__file__)
    for symbol in ("scipy_openblas_get_num_threads64_", "openblas_get_num_threads64_"):
        if hasattr(library, symbol):
            return library[symbol]()
    pytest.skip("NumPy does not link the OpenBLAS of its wheels.")


def test_every_public_name_imports():
    assert [name for name in sparkimb.__all__ if getattr(sparkimb, name) is None] == []


def test_the_oldest_extra_pins_every_dependency():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    oldest = project["optional-dependencies"]["oldest"]
    pinned = {re.split(r"[\[=]", requirement)[0] for requirement in oldest if "==" in requirement}

    assert {requirement.split(">=")[0] for requirement in project["dependencies"]} <= pinned


@pytest.mark.usefixtures("threadpoolctl_version")
def test_blas_threads_are_limited_and_restored_without_errors(monkeypatch):
    ignored_exceptions = []
    monkeypatch.setattr(sys, "unraisablehook", ignored_exceptions.append)

    with limit_threads(2):
        with pytest.raises(KeyError), limit_threads(1):
            assert get_numpy_thread_count() == 1
            raise KeyError
        assert get_numpy_thread_count() == 2

    assert ignored_exceptions == []


@pytest.mark.usefixtures("threadpoolctl_version")
def test_openmp_threads_are_limited_and_restored(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # scikit-learn then ignores the CPU count.

    with limit_threads(2, rescan=True):
        with limit_threads(1, rescan=True):
            assert _openmp_effective_n_threads() == 1
        assert _openmp_effective_n_threads() == 2
