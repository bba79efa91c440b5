"""What must work on every platform, tried in fresh processes.

SMOKE_PYTHON names a command that runs another platform's Python, as under Wine or QEMU. That Python
needs keepwarm's dependencies and Numba. It takes keepwarm itself from this checkout, unbuilt.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import keepwarm

PYTHON = os.environ.get("SMOKE_PYTHON", sys.executable)


@pytest.fixture
def python(project):
    variables = {"PYTHONPATH": str(Path(keepwarm.__file__).parents[1])}
    variables["KEEPWARM_SECRET"] = "long enough to sign with"

    def run(*arguments, status=0, **more):
        done = subprocess.run(
            [PYTHON, *(arguments or ["main.py"])],
            cwd=project.folder,
            env=os.environ | variables | more,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "KeepwarmWarning" not in done.stderr
        return done.stdout.strip()

    return run


def test_a_result_follows_code_files_and_variables(project, python):
    project.write(
        "main.py",
        """
        import os, keepwarm

        @keepwarm.memoize
        def read():
            with open("data.txt") as file:
                return file.read() * 1, os.path.exists("flag"), os.environ.get("COLOUR")

        print(*read(), keepwarm.stats().hits)
        """,
    )
    data = project.write("data.txt", "old")
    os.utime(data, (1e9, 1e9))
    assert [python(), python()] == ["old False None 0", "old False None 1"]
    data.write_text("new")  # Of the same size, and given the same time.
    os.utime(data, (1e9, 1e9))
    assert python() == "new False None 0"
    project.write("flag", "")
    assert python() == "new True None 0"
    assert python(COLOUR="red") == "new True red 0"
    project.edit("main.py", "* 1", "* 2")
    assert [python(), python()] == ["newnew True None 0", "newnew True None 1"]


def test_a_large_result_in_use_can_be_refreshed_and_cleared(project, python):
    project.write(
        "main.py",
        """
        import keepwarm, numpy

        @keepwarm.memoize
        def ones():
            return numpy.ones(1_000_000)

        ones()
        held = ones()
        ones.refresh()
        again = ones()
        ones.cache_clear()
        print(held.sum(), again.sum(), keepwarm.stats().hits, ones.is_cached())
        """,
    )
    assert python() == "1000000.0 1000000.0 2 False"


def test_the_commands_and_a_shared_folder_work(project, python):
    def command(*words):
        return json.loads(python("-m", "keepwarm", *words, "--json"))

    project.write(
        "main.py",
        """
        import keepwarm

        @keepwarm.memoize
        def square(x):
            return x * x

        print(sum(map(square, range(100))), keepwarm.stats().hits)
        """,
    )
    (project.folder / "shared").mkdir()
    assert python(KEEPWARM_REMOTE="./shared") == "328350 0"
    assert python(KEEPWARM_REMOTE="./shared", KEEPWARM_DIR="other") == "328350 100"
    assert command("stats")["entries"] == 100
    assert "And" not in python("-m", "keepwarm", "list")
    assert "__main__.square" in python("-m", "keepwarm", "show", "square")
    assert command("why", "square")[0]["detail"] == "new value of argument x"
    assert command("check") == {"entries": 100, "damaged": [], "repaired": False}
    assert command("export", "bundle")["entries"] == 100
    dropped = command("trim", "--max-size", "200kB")["keys"]
    assert 0 < dropped == 100 - command("clear", "--yes")["entries"] < 100
    assert command("import", "bundle")["entries"] == 100
    assert python("-m", "keepwarm", "run", "main.py") == "328350 100"
    assert "store" in python("-m", "keepwarm", "doctor")


def test_a_warm_start_needs_no_numba(project, python):
    project.write(
        "main.py",
        """
        import math, sys
        import keepwarm, numpy
        from keepwarm.numba import njit

        @njit
        def roots(values):
            found = numpy.empty_like(values)
            for at in range(len(values)):
                found[at] = math.sqrt(values[at]) + math.sin(values[at] * 0)
            return found

        print(roots(numpy.array([4.0, 9.0])), keepwarm.stats().hits, "numba" in sys.modules)
        """,
    )
    assert [python(), python()] == ["[2. 3.] 0 True", "[2. 3.] 1 False"]


def test_a_missing_compiler_is_named_in_the_systems_terms(project, python):
    project.write(
        "main.py",
        """
        import os, sys, keepwarm
        from keepwarm.kernel import jit

        os.environ["PATH"] = ""
        os.environ.pop("CC", None)
        try:
            jit(lambda x: x + 1)(1)
        except keepwarm.KeepwarmError as error:
            print(sys.platform, error)
        """,
    )
    platform, message = python().split(" ", 1)
    assert {"win32": "WSL", "linux": "apt", "darwin": "xcode-select"}[platform] in message
