"""What root baked into an image serves a user with no account on a read-only file system."""

import shlex
import subprocess

import pytest

from tests.programs import definition
from tests.system import unshared

NO_HOME = "import os, pwd; os.environ.pop('HOME', None); pwd.getpwuid = {}.__getitem__\n"
PLAIN = "from geo.core import compute\nvalue = int(compute(6))\n"


def read_only(folder):
    path = shlex.quote(str(folder))
    return unshared("--mount", "--map-root-user", setup=f"mount --bind -o ro {path} {path}")


@pytest.mark.parametrize("backend", ["numba", "kernel"])
def test_a_store_and_a_bundle_serve_from_a_read_only_file_system(author, backend):
    author.create(NO_HOME + PLAIN, core=definition(backend))
    author.call(KEEPWARM_CPU="baseline")
    subprocess.run(["chmod", "-R", "a+rX", author.store], check=True)
    there = {"within": read_only(author.folder), "TMPDIR": author.folder, "XDG_CACHE_HOME": ""}
    assert author.call(**there) == (43, 1, 0, False, [])
    author.export()
    assert author.call(KEEPWARM_DIR="", KEEPWARM_MODE="require", **there) == (43, 1, 0, False, [])
    *served, (warning,) = author.call(KEEPWARM_DIR="", KEEPWARM_VERSION="0.2", **there)
    assert (served, "'KEEPWARM_VERSION' is ignored" in warning) == ([43, 1, 0, False], True)


def test_a_user_with_no_home_is_warned_only_when_something_is_built(author):
    author.create(NO_HOME + PLAIN, core=definition("kernel"))
    *built, (warning,) = author.call(KEEPWARM_DIR="", XDG_CACHE_HOME="")
    assert (built, "no home folder" in warning) == ([43, 0, 1, False], True)
