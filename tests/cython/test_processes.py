"""What one process leaves for the next."""

import json
import shutil

import pytest

pytest.importorskip("Cython")
pytestmark = pytest.mark.usefixtures("quick_builds")

WORK = """
from __future__ import annotations

import numpy as np
from keepwarm.cython import jit

import helpers

@jit
def total(x: np.ndarray, n: int):
    s: float = 0
    for i in range(n):
        s += helpers.twice(x[i])
    return s
"""
HELPERS = """
from keepwarm.cython import jit

@jit
def twice(x: int) -> int:
    return x * 2
"""
MAIN = """
import sys
import numpy as np
import keepwarm

path = list(sys.path)
from work import total

print(total(np.arange(4), 4), keepwarm.stats().misses)
assert sys.path == path
"""
WITHOUT_TOOLS = """
import runpy, subprocess, sys

sys.modules["Cython"] = subprocess.Popen = None
runpy.run_path("main.py")
"""
_has_run = []


@pytest.fixture
def work(project, shared_store, tmp_path_factory, monkeypatch):
    """A project that has run once, on a store of its own."""
    for name, text in {"work.py": WORK, "helpers.py": HELPERS, "main.py": MAIN}.items():
        project.write(name, text)
    if not _has_run:  # The key is the same in any folder.
        _has_run.append(project.run())
    project.store = shutil.copytree(shared_store, tmp_path_factory.mktemp("copy") / "store")
    monkeypatch.setenv("KEEPWARM_DIR", str(project.store))
    return project


def test_a_warm_start_needs_neither_cython_nor_a_compiler(work):
    assert work.output("-c", WITHOUT_TOOLS, PATH="", KEEPWARM_MODE="require") == "12.0 0"


def test_an_edit_to_an_annotation_or_a_callee_rebuilds(work):
    work.edit("work.py", "s: float", "s: int")
    run = work.run(KEEPWARM_LOG="misses")
    assert run.stdout == "12 1\n"
    assert "annotations of work.total changed" in run.stderr
    work.edit("helpers.py", "x * 2", "x * 3")
    assert work.output() == "18 1"


def test_lines_in_a_traceback_follow_the_file(work):
    work.edit("work.py", "import helpers\n", "import helpers\n\n\n# A remark.\n")
    work.edit("main.py", "4), 4)", "4), 5)")
    run = work.run(check=False, KEEPWARM_MODE="require")
    assert 'work.py", line 16, in total\n    s += helpers.twice(x[i])' in run.stderr


def test_losing_the_utility_module_is_an_ordinary_miss(work):
    for record in list(work.store.rglob("*.entry")):
        if "utility" in json.loads(record.read_bytes().partition(b"\n")[0])["record"]["name"]:
            record.unlink()
    failed = work.run(check=False, KEEPWARM_MODE="require")
    assert "CacheMissError" in failed.stderr
    assert "shared utility module" in failed.stderr
    assert [work.output(), work.output()] == ["12.0 1", "12.0 0"]


def test_a_worker_has_the_same_key(work):
    work.write(
        "pool.py",
        """
        import multiprocessing
        import keepwarm
        from keepwarm.cython import jit

        Real = float

        @jit
        def half(n):
            x: Real = n
            return x if n < 2 else half(n // 2)

        def call(function):
            return function(5), keepwarm.stats().misses

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(call(half), pool.apply(call, [half]))
        """,
    )
    assert work.output("pool.py") == "(1.0, 1) (1.0, 0)"


@pytest.mark.parametrize(
    ("command", "variables", "advice"),
    [
        ("main.py", {"PATH": "", "CC": ""}, "apt install gcc"),
        ("bare.py", {}, 'pip install "keepwarm[cython]"'),
    ],
)
def test_a_build_that_cannot_be_done_says_why(project, cache_dir, command, variables, advice):
    project.write("main.py", HELPERS + "twice(1)")
    project.write("bare.py", WITHOUT_TOOLS)
    run = project.run(command, check=False, KEEPWARM_DIR=cache_dir, **variables)
    assert advice in run.stderr
    assert not list(cache_dir.rglob("*.entry"))
