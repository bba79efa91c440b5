"""Keeps out of a build the options from the environment that would change its results."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from keepwarm._process import lock_that_delays_forks
from keepwarm.kernel._errors import KernelError

_OF_PYOPENCL = "PYOPENCL_BUILD_OPTIONS"
_OF_DRIVERS = ("POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND")
_INEXACT = (
    *("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations", "-cl-finite-math-only"),
    *("-cl-mad-enable", "-cl-no-signed-zeros", "-cl-denorms-are-zero"),
    *("-cl-single-precision-constant", "-ffast-math", "-Ofast"),
)
_environment = lock_that_delays_forks()


def harmless_options() -> str:
    words = os.environ.get(_OF_PYOPENCL, "").split()
    return " ".join(word for word in words if word not in _INEXACT)


@contextmanager
def exact_options() -> Iterator[None]:
    """Around a build. pyopencl adds its variable's options to ours, and has no switch for that."""
    for name in _OF_DRIVERS:  # A driver may have read these when it started.
        for word in set(os.environ.get(name, "").split()).intersection(_INEXACT):
            raise KernelError(f"{name} has {word}, which changes results\nTake it out.")
    with _environment:
        given = os.environ.get(_OF_PYOPENCL, "")
        if set(given.split()).isdisjoint(_INEXACT):
            yield
            return
        os.environ[_OF_PYOPENCL] = harmless_options()
        try:
            yield
        finally:
            os.environ[_OF_PYOPENCL] = given
