"""`keepwarm run` is `python`, as far as the program can tell."""

import os
import subprocess
import sys

import pytest

RUN = ("-m", "keepwarm", "run")
SHOW = """
import sys, __main__
print(sys.argv, __name__, __main__.__file__, __spec__ and __spec__.name, sys.path, sys.flags)
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["my script.py"],
        ["my script.py", "--help", "-m", "--", "a b", ""],
        ["-m", "tool", "--help", "-m", "x"],
        ["missing.py"],
        ["fails.py"],
        ["exits.py"],
        ["killed.py"],
    ],
    ids=" ".join,
)
def test_the_program_sees_no_difference(project, arguments):
    project.write("my script.py", SHOW)
    project.write("tool/__main__.py", SHOW)
    project.write("fails.py", "1 / 0")
    project.write("exits.py", "raise SystemExit(7)")
    project.write("killed.py", "import os; os.kill(os.getpid(), 15)")
    plain, ours = (project.run("-O", *run, *arguments, check=False) for run in ((), RUN))
    assert (ours.returncode, ours.stdout, ours.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )


def test_an_existing_sitecustomize_still_runs(project):
    project.write("site/sitecustomize.py", "MINE = True")
    project.write(
        "main.py", "import sys, sitecustomize; print(sitecustomize.MINE, 'keepwarm' in sys.modules)"
    )
    assert project.output(*RUN, "main.py", PYTHONPATH="site") == "True True"


def test_a_child_python_without_keepwarm_starts_quietly(project):
    project.run("-m", "venv", "--without-pip", "bare")
    project.write(
        "main.py", "import subprocess; subprocess.run(['bare/bin/python', '-c', 'print(1)'])"
    )
    done = project.run(*RUN, "main.py")
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_bad_setting_stops_the_installed_command_with_its_name():
    command = [os.path.join(os.path.dirname(sys.executable), "keepwarm"), "run", "main.py"]
    done = subprocess.run(
        command, env={**os.environ, "KEEPWARM_MODE": "fast"}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Error: KEEPWARM_MODE is 'fast'")


def test_the_summary_lists_misses_by_cost_from_every_process(project):
    project.write(
        "main.py",
        """
        import logging, subprocess, sys, time, keepwarm
        logging.basicConfig()
        unkeyable = (n for n in ())
        @keepwarm.memoize
        def kept(): time.sleep(0.1)
        @keepwarm.memoize
        def quick(): return bool(unkeyable)
        @keepwarm.memoize
        def slow(): time.sleep(0.3); return bool(unkeyable)
        if sys.argv[1:]:
            slow()
        else:
            kept(), quick()
            subprocess.run([sys.executable, __file__, "child"])
            raise SystemExit(7)
        """,
    )
    for _ in range(2):
        done = project.run("-W", "ignore", *RUN, "--summary", "main.py", check=False)
    assert done.returncode == 7
    total, first, second = done.stderr[done.stderr.index("keepwarm: 1 hit saved 0.") :].splitlines()
    assert "2 misses took" in total
    assert "__main__.slow: " in first and "generator" in first
    assert "__main__.quick: " in second
    assert "INFO:" not in done.stderr
