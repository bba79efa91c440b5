import textwrap
import warnings

import pytest

from keepwarm import KeepwarmWarning
from tests.memo.conftest import outcome, space

__all__ = ["outcome", "space"]


@pytest.fixture
def recorder():
    from keepwarm._observe.log import HAS_RECORDER

    if not HAS_RECORDER:
        pytest.skip("keepwarm was built without its recorder")


@pytest.fixture
def define(space):
    """Gives the memoized function `f(x=0)` with this body."""

    def load(body, support="", options=""):
        indented = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        head = f"import datetime, subprocess, time\n{textwrap.dedent(support)}"
        return space.load(f"{head}\n@memoize({options})\ndef f(x=0):\n{indented}\n").f

    return load


@pytest.fixture
def refusal():
    """Calls a function that must not be stored, and gives its one warning."""

    def call(function, *args):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            function(*args)
        (warning,) = (each for each in said if each.category is KeepwarmWarning)
        assert not function.is_cached(*args)
        return str(warning.message)

    return call
