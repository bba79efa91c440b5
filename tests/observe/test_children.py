"""What a call's processes read counts, and one that cannot be watched stops the store."""

import os
import shutil
import subprocess
import sys

import pytest

from keepwarm import explain

PROGRAMS = [
    "subprocess.check_output(['cat', 'data.txt'])",
    "subprocess.check_output('cat < data.txt | sort | head -1', shell=True)",
    "subprocess.check_output(['bash', '-c', 'echo -n $(cat data.txt)'])",
    "subprocess.check_output(['cat', '../data.txt'], cwd='below')",
    "subprocess.check_output(['/bin/cat', 'data.txt'], close_fds=False, env={})",
    "subprocess.run(['cat'], stdin=open('data.txt'), capture_output=True).stdout",
    "subprocess.check_output([sys.executable, '-S', 'script.py'])",
    "os.popen('cat data.txt').read()",
    """os.system("cp 'data.txt' copy.txt") or Path('copy.txt').read_text()""",
    "forked()",
]
FORKED = """
def forked():
    source, sink = os.pipe()
    if not (child := os.fork()):
        os.write(sink, Path("data.txt").read_bytes())
        os._exit(0)
    os.waitpid(child, 0)
    return os.read(source, 9)
"""


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("run", PROGRAMS)
def test_a_file_that_a_child_reads_counts(recorder, space, define, outcome, run):
    space.write("below/other.txt", "")
    space.write("script.py", "import json\nprint(open('data.txt').read())\nopen('made.txt', 'w')")
    space.write("data.txt", "1")
    f = define(f"return int({run})", FORKED)
    assert outcome(f) == ("miss", 1)
    space.write("unrelated.txt", "")
    os.environ["SSH_CONNECTION"] = "another login"
    assert str(explain(f)) == "hit"
    space.write("data.txt", "2")
    assert outcome(f) == ("miss", 2)


def test_the_program_and_its_environment_count(recorder, space, define, outcome):
    os.environ["PATH"] = f"{space.folder}/first:{space.folder}/second:{os.environ['PATH']}"
    f = define("return subprocess.check_output(['tool'], text=True).strip()")
    for folder, text, rate in (("second", "a", "1"), ("second", "b", "1"), ("first", "c", "2")):
        space.write(f"{folder}/tool", f"#!/bin/sh\necho {text}$RATE")
        os.chmod(f"{folder}/tool", 0o755)
        os.environ["RATE"] = rate
        assert [outcome(f), outcome(f)] == [("miss", text + rate), ("hit", text + rate)]
    os.environ["RATE"] = "3"
    assert f() == "c3"


def test_pythons_own_variables_count_only_for_python(recorder, define):
    f = define("return subprocess.call([x, '-S', '-c', ''])")
    os.environ["PYTHONHASHSEED"] = "1"
    f("true"), f(sys.executable)
    os.environ["PYTHONHASHSEED"] = "2"
    assert f.is_cached("true") and not f.is_cached(sys.executable)


def test_a_child_cannot_tell_that_it_is_watched(recorder, define):
    f = define("return subprocess.check_output(['env']), os.system('exit 3')")
    assert f() == f.__wrapped__()


@pytest.mark.parametrize(
    ("run", "what"),
    [
        ("subprocess.check_output(['date'])", "clock"),
        ("subprocess.check_output('seq 9 | shuf', shell=True)", "randomness"),
        ("subprocess.check_output([sys.executable, '-Sc', 'import time; time.time()'])", "clock"),
        ("subprocess.Popen(['sleep', '1']).pid", "subprocess"),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_what_a_child_does_that_cannot_be_checked(recorder, define, refusal, run, what):
    assert f'accept="{what}"' in refusal(define(f"return {run}"))


def test_a_static_program_is_not_stored_unless_accepted(space, define, refusal):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    space.write("tool.c", "int main(void) { return 0; }")
    subprocess.run(["cc", "-static", "tool.c", "-o", "tool"], check=True)
    message = refusal(define("return subprocess.call('./tool')"))
    assert "cannot be watched" in message and "at work.py:" in message
    f = define("return subprocess.call('./tool')", options="accept='subprocess'")
    assert f() == 0 and f.is_cached()


POOLS = """
    import concurrent.futures as futures, multiprocessing, os, random, sys, tempfile, warnings
    from pathlib import Path
    import keepwarm

    def read(name): return Path(name).read_text() + os.environ.get("RATE", "")
    def send(names, queue): queue.put(read(names.get()))
    def copy(folder): Path(folder, "part").write_text(read("data.txt"))
    def draw(_): return random.random()
    def load():
        global LOADED
        LOADED = read("data.txt")
    def loaded(): return LOADED

    def pool(context):
        with context.Pool(1) as pool: return pool.map(read, ["data.txt"])[0]
    def initializer(context):
        with context.Pool(1, load) as pool: return pool.apply(loaded)
    def executor(context):
        with futures.ProcessPoolExecutor(1, context) as pool, tempfile.TemporaryDirectory() as t:
            pool.submit(copy, t).result()
            return Path(t, "part").read_text()
    def process(context):
        names, queue = context.Queue(), context.Queue()
        names.put("data.txt")
        context.Process(target=send, args=[names, queue]).start()
        return queue.get()
    def older(context): return next(OLDER.imap(read, ["data.txt"]))
    def parallel(context):
        from joblib import Parallel, delayed
        names = ["main.py"] * 5 + ["data.txt"]
        return Parallel(2, pre_dispatch=1)(delayed(read)(name) for name in names)[-1]

    def run(name, method): return WAYS[name](multiprocessing.get_context(method))
    WAYS = {f.__name__: f for f in (pool, initializer, executor, process)}

    if __name__ == "__main__":
        warnings.simplefilter("error", keepwarm.KeepwarmWarning)
        OLDER = multiprocessing.get_context("fork").Pool(1)
        calls = [(keepwarm.memoize(run), name, sys.argv[1]) for name in WAYS]
        if sys.argv[1] == "fork":
            calls.append((keepwarm.memoize(older, ignore="OLDER"), None))
        if sys.argv[1] == "joblib":
            calls = [(keepwarm.memoize(parallel), None)]
        for f, *arguments in calls:
            for text in "12":
                Path("data.txt").write_text(text)
                assert (f(*arguments), f.is_cached(*arguments)) == (text, True), arguments
        drawing = keepwarm.memoize(lambda: OLDER.map(draw, [0]), ignore="OLDER")
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            assert drawing() != drawing()
        print(said[0].message)
        OLDER.terminate()
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn", "joblib"])
def test_what_the_workers_of_pools_read_counts(project, method):
    if method == "joblib":
        pytest.importorskip("joblib")
    project.write("main.py", POOLS)
    assert 'accept="randomness"' in project.output("main.py", method)


def test_an_older_worker_with_other_globals_stops_the_store(project):
    source = """
        import multiprocessing, keepwarm
        RATE = 1
        def scale(x): return x * RATE
        with multiprocessing.get_context("fork").Pool(1) as pool:
            RATE = 2
            keepwarm.memoize(lambda pool: pool.map(scale, [1]), ignore="pool")(pool)
    """
    project.write("main.py", source)
    assert "runs scale in an older worker" in project.run().stderr
