"""Run by `.ci/packages`: what is not Python has been installed too."""

from importlib.resources import files

import keepwarm._native._dispatch  # noqa: F401
import numpy as np

from keepwarm.kernel import fuse, jit

assert files("keepwarm").joinpath("py.typed").is_file()
assert jit(lambda x: x + 1)(1) == 2
assert fuse(lambda x: np.sum(np.exp(x)))(np.zeros(3)) == 3
