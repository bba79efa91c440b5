import os
import sqlite3
import subprocess
import threading
from contextlib import closing

import numpy
import pytest

import keepwarm
from keepwarm import KeepwarmWarning, explain, memoize
from keepwarm._observe.log import HAS_RECORDER

needs_recorder = pytest.mark.skipif(not HAS_RECORDER, reason="programs cannot be watched")

# NAME is computed, so that only observation can find the file.
NAME = "'DATA.TXT'.lower()"
READS = {
    "open": "return open(NAME).read()",
    "pathlib": "return Path(NAME).read_text()",
    "absolute": "return open(os.path.abspath(NAME)).read()",
    "os.open": "return os.read(os.open(NAME, os.O_RDONLY), 9).decode()",
    "bytes path": "return open(os.fsencode(NAME)).read()",
    "for update": "return open(NAME, 'r+').read()",
    "numpy": "import numpy; return str(numpy.loadtxt(NAME, dtype=int))",
    "copied first": "import shutil, tempfile\n"
    "with tempfile.TemporaryDirectory() as t: return open(shutil.copy2(NAME, t)).read()",
    "through a temporary file": "import tempfile\nwith tempfile.NamedTemporaryFile('w') as t:\n"
    " t.write(open(NAME).read()); t.flush(); return open(t.name).read()",
    "new thread": "got = []\nt = threading.Thread(target=lambda: got.append(open(NAME).read()))\n"
    "t.start(); t.join(); return got[0]",
    "executor that was there": "return POOL.submit(Path(NAME).read_text).result()",
    "thread pool that was there": "return THREADS.map(Path.read_text, [Path(NAME)])[0]",
    "asyncio": "import asyncio; return asyncio.run(asyncio.to_thread(Path(NAME).read_text))",
    "nested call": "return memoize(lambda: open(NAME).read())()",
    "nested call in a pool": "return POOL.submit(memoize(lambda: open(NAME).read())).result()",
    "run as code": "import runpy; runpy.run_path(NAME); return open(NAME).read()",
    "native, by constant": "return native('data.txt')",
    "native, by global": "return native(PATH)",
    "native, by root and name": "return native(ROOT / 'data.txt')",
    "native, by attribute": "return native(Config.path)",
}
SUPPORT = """
import concurrent.futures, multiprocessing.pool, subprocess
POOL, THREADS = concurrent.futures.ThreadPoolExecutor(1), multiprocessing.pool.ThreadPool(1)
POOL.submit(int).result()
PATH, ROOT = Path("data.txt"), Path.cwd()
class Config:
    path = "data.txt"
def native(path):
    return subprocess.check_output(["cat", path], text=True)
"""


def function_of(space, body, support=""):
    indented = body.replace("NAME", NAME).replace("\n", "\n    ")
    return space.load(f"{support}\n@memoize\ndef f(x=0):\n    {indented}\n").f


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("body", READS.values(), ids=READS)
def test_an_edit_to_a_file_that_was_read_is_a_miss(space, outcome, body):
    if "native(" in body and not HAS_RECORDER:
        pytest.skip("programs cannot be watched")
    space.write("data.txt", "1")
    f = function_of(space, body, SUPPORT)
    assert [outcome(f) for _ in range(3)] == [("miss", "1"), ("hit", "1"), ("hit", "1")]
    space.write("unrelated.txt", "")
    os.utime("data.txt", (1, 1))
    assert outcome(f) == ("hit", "1")
    space.write("data.txt", "2")
    os.utime("data.txt", (1, 1))
    assert str(explain(f)).endswith("data.txt changed")
    assert outcome(f) == ("miss", "2")
    space.write("data.txt", "1")
    assert outcome(f) == ("hit", "1")


PROBES = [
    "os.path.exists(NAME)",
    "Path(NAME).is_file()",
    "os.path.lexists(NAME)",
    "os.access(NAME, os.R_OK)",
    "len(os.listdir())",
    "glob.glob('*.t' + 'xt')",
    "[p.name for p in Path().rglob('*.t' + 'xt')]",
    "[files for _, _, files in os.walk('.')][0].count(NAME)",
]


@pytest.mark.parametrize("probe", PROBES)
def test_a_file_that_was_looked_for_is_a_miss_once_it_is_there(space, outcome, probe):
    f = function_of(space, f"return {probe}")
    before = f()
    assert outcome(f) == ("hit", before)
    space.write("data.txt", "")
    assert f() == f.__wrapped__() != before


@pytest.mark.parametrize("probe", ["os.path.getsize(NAME)", "Path(NAME).stat().st_size"])
def test_a_size_that_was_asked_for_counts(space, probe):
    space.write("data.txt", "1")
    f = function_of(space, f"return {probe}")
    assert f() == 1
    space.write("data.txt", "12")
    assert f() == 2


def test_a_relative_path_means_the_file_in_the_present_folder(space, monkeypatch):
    space.write("a/data.txt", "a")
    space.write("b/data.txt", "b")
    for body in ("return Path(NAME).read_text()", "return Path(NAME).resolve().read_text()"):
        f = function_of(space, body)
        for folder in "aba":
            monkeypatch.chdir(space.folder / folder)
            assert f() == folder


def test_a_link_that_is_pointed_elsewhere_is_a_miss(space):
    f = function_of(space, "return Path(NAME).resolve().read_text()")
    for target in "ab":
        space.write(target, target)
        os.symlink(target, "link")
        os.replace("link", "data.txt")
        assert f() == target


VARIABLES = [
    "os.getenv('RATE')",
    "os.environ.get('RATE')",
    "environ.get('RATE')",
    "'RATE' in os.environ and os.environ['RATE']",
    "dict(os.environ).get('RATE')",
    "os.environ.copy().get('RATE')",
    "os.path.expandvars('$RATE')",
    "os.environb.get(b'RATE')",
]


@pytest.mark.parametrize("read", VARIABLES)
def test_a_variable_that_was_read_counts(space, outcome, cache_dir, read):
    f = function_of(space, f"return {read}", "from os import environ")
    for value in (None, "s3cret", "other"):
        if value:
            os.environ["RATE"] = value
        assert outcome(f) == ("miss", f.__wrapped__())
        assert outcome(f)[0] == outcome(f)[0] == "hit"
    # The first line is the record. The result after it is the variable's value here.
    records = [path.read_bytes().partition(b"\n")[0] for path in cache_dir.rglob("*.entry")]
    assert any(b"RATE" in each for each in records)
    assert not any(b"s3cret" in each for each in records)


def test_what_libraries_and_tools_read_for_themselves_does_not_count(space, outcome):
    source = "import tempfile, traceback\ntraceback.format_stack()\n"
    f = function_of(space, source + "with tempfile.TemporaryFile(): return 1")
    f()
    os.environ["TMPDIR"] = str(space.folder)
    assert outcome(
        function_of(space, "# A remark.\n" + source + "with tempfile.TemporaryFile(): return 1")
    ) == ("hit", 1)


BY_NAME = [
    "importlib.import_module('plug' + x).value()",
    "import_module('plug' + x).value()",
    "__import__('plug' + x).value()",
    "sys.modules['plugin'].value()",
    "pickle.loads(b'cplug' + x.encode() + b'\\nvalue\\n.')()",
    "runpy.run_path(f'plug{x}.py')['value']()",
]


@pytest.mark.parametrize("reach", BY_NAME)
def test_a_module_that_was_reached_by_name_counts(space, outcome, reach):
    support = "import pickle, runpy, plugin\nfrom importlib import import_module"
    for value, expected in ((1, "miss"), (1, "hit"), (2, "miss")):
        space.write("plugin.py", f"def value(): return {value}")
        assert outcome(function_of(space, f"return {reach}", support), "in") == (expected, value)


@needs_recorder
def test_a_database_and_a_data_set_count(space, outcome):
    work = space.load("""
        import sqlite3, subprocess
        @memoize
        def rows(name):
            return sqlite3.connect(name + ".db").execute("select count(*) from t").fetchone()[0]
        @memoize
        def parts(folder):
            return subprocess.check_output(f"cat {folder}/*", shell=True, text=True)
    """)
    for count in (1, 2):
        with closing(sqlite3.connect("x.db")) as database, database:
            database.executescript("create table if not exists t(a); insert into t values (1)")
        space.write(f"set/{count}.part", "p")
        for expected in ("miss", "hit"):
            assert outcome(work.rows, "x") == (expected, count)
            assert outcome(work.parts, "set") == (expected, "p" * count)


def test_a_word_that_happens_to_name_a_folder_does_not_count(space, outcome):
    space.write("data/a.bin", "1")
    f = function_of(space, "return dict(data=x['data'])['data'], '.', '/', '..'")
    f({"data": 1})
    space.write("data/a.bin", "2")
    assert outcome(f, {"data": 1})[0] == "hit"


def test_a_call_does_not_depend_on_the_siblings_of_the_file_it_opens(space, outcome):
    space.write("data/a.txt", "1")
    space.write("data/b.txt", "1")
    f = function_of(space, "return Path('data', x + '.txt').read_text()")
    f("a")
    space.write("data/b.txt", "2")
    assert outcome(f, "a") == ("hit", "1")


WRITES = [
    "Path('out.txt').write_text(str(x))",
    "Path('draft').write_text(str(x)); os.replace('draft', 'out.txt')",
    "os.makedirs('d/e', exist_ok=True); p = Path('out.txt'); p.write_text(str(x)); p.read_text()",
]


@pytest.mark.parametrize("body", WRITES)
def test_what_a_call_wrote_must_still_be_there(space, outcome, body):
    f, out = function_of(space, body), space.folder / "out.txt"
    assert [outcome(f, 1)[0], outcome(f, 1)[0]] == ["miss", "hit"]
    out.unlink()
    assert (outcome(f, 1)[0], out.read_text()) == ("miss", "1")
    f(2)
    assert (outcome(f, 1)[0], out.read_text()) == ("miss", "1")


def test_calls_that_write_into_one_folder_or_one_log_all_hit(space, outcome):
    body = """if not os.path.exists('out'): os.mkdir('out')
Path('out', f'{x}.txt').write_text('')
with open('calls.log', 'a') as log: log.write('call')"""
    f = function_of(space, body)
    assert [outcome(f, x)[0] for x in (1, 2, 1, 2)] == ["miss", "miss", "hit", "hit"]


def test_a_file_that_is_fetched_if_missing_is_an_output(space, outcome):
    f = function_of(
        space, "p = Path(NAME)\nif not p.exists(): p.write_text('1')\nreturn p.read_text()"
    )
    assert [outcome(f), outcome(f)] == [("miss", "1"), ("hit", "1")]
    space.write("data.txt", "2")
    assert f() == "2"


@pytest.mark.parametrize(
    "change",
    [
        "Path(NAME).write_text(old + '1')",
        pytest.param("os.system('echo 1 >> ' + NAME)", marks=needs_recorder),
    ],
)
def test_a_call_whose_input_changed_meanwhile_is_not_stored(space, change):
    space.write("data.txt", "0")
    f = function_of(space, f"old = Path(NAME).read_text()\n{change}\nreturn old")
    with pytest.warns(KeepwarmWarning, match="data.txt changed while it ran"):
        assert f() == "0"
    assert f.cache_info().entries == 0


def test_a_nested_hit_hands_its_manifest_up(space):
    space.write("data.txt", "1")
    work = space.load(f"""
        inner = memoize(lambda: Path({NAME}).read_text())
        outer = memoize(lambda x: inner())
    """)
    # It comes from a miss, from the store, and from memory.
    assert [work.outer(x) for x in range(3)] == ["1"] * 3
    space.write("data.txt", "2")
    assert [work.outer(x) for x in range(3)] == ["2"] * 3


def test_calls_side_by_side_keep_their_own_manifests(space, outcome):
    work = space.load("""
        meeting = threading.Barrier(2, timeout=20)
        @memoize
        def f(x):
            meeting.wait()
            text = Path(x + ".txt").read_text()
            meeting.wait()
            return text
    """)
    space.write("a.txt", "a")
    space.write("b.txt", "b")
    thread = threading.Thread(target=work.f, args=["b"])
    thread.start()
    work.f("a")
    thread.join()
    space.write("b.txt", "changed")
    assert work.f.is_cached("a")
    assert not work.f.is_cached("b")


def test_a_large_file_is_hashed_once_for_all_processes(space, monkeypatch):
    from keepwarm._observe import files

    space.write("data.txt", "x" * 1_000_000)
    monkeypatch.setattr(files, "has_settled", lambda status: True)
    f = function_of(space, "return len(Path(NAME).read_text())")
    f()
    files._digests.clear()
    monkeypatch.setattr(files, "_hash", None)
    assert f.is_cached()


def test_nothing_stays_patched_after_a_miss():
    def patched():
        return os.stat, os.getcwd, type(os.environ).__getitem__, threading.Thread.start

    before = patched()
    with pytest.raises(ZeroDivisionError):
        memoize(lambda: (subprocess.run("true"), os.stat in os.supports_fd) and 1 / 0)()
    assert all(now is then for now, then in zip(patched(), before, strict=True))
    assert keepwarm.memoize(lambda: os.stat in os.supports_dir_fd)()


@pytest.mark.parametrize(
    "tool",
    [
        ["-m", "coverage", "run"],
        ["-m", "pdb", "-c", "b main.py:5", "-c", "c", "-c", "c", "-c", "q"],
    ],
)
def test_a_debugger_or_coverage_changes_nothing(project, tool):
    pytest.importorskip(tool[1])
    project.write("data.txt", "one")
    source = f"""\
        import keepwarm, pathlib
        @keepwarm.memoize
        def f():
            print("ran")
            return pathlib.Path({NAME}).read_text()
        print(f())
    """
    project.write("main.py", source)
    assert {"ran", "one"} <= set(project.output(*tool, "main.py").split())
    project.write("main.py", source + "    # A remark.")
    assert project.output() == "one"
    project.write("data.txt", "two")
    assert project.output() == "ran\ntwo"


@needs_recorder
def test_other_files_in_a_folder_that_a_call_picks_from_do_not_count(space, outcome):
    body = "return (Path('data') / 'a.csv').read_text() + native(f'data/{x}' + '.bin')"
    f = function_of(space, body, SUPPORT)
    space.write("data/a.csv", "1")
    space.write("data/0.bin", "1")
    f()
    space.write("data/plot.png", "")
    assert outcome(f) == ("hit", "11")
    space.write("data/0.bin", "2")
    assert f() == "12"


@needs_recorder
def test_a_folder_among_the_settings_counts_only_for_the_steps_that_use_it(space):
    work = space.load("""
        import dataclasses, subprocess
        @dataclasses.dataclass
        class Config:
            rate: int = 1
            out: Path = Path("out")
        scale = memoize(lambda config: config.rate)
        count = memoize(lambda config: subprocess.check_output(["ls", config.out]))
    """)
    space.write("out/a.bin", "")
    for step in (work.scale, work.count):
        step(work.Config())
    space.write("out/b.bin", "")
    assert work.scale.is_cached(work.Config()) and not work.count.is_cached(work.Config())


@needs_recorder
def test_what_native_code_wrote_under_a_given_name_must_still_be_there(space, outcome):
    space.write("out/old.txt", "")
    f = function_of(space, "subprocess.run(['touch', Path('out') / 'new.png'])", SUPPORT)
    assert [outcome(f)[0], outcome(f)[0]] == ["miss", "hit"]
    os.remove("out/new.png")
    assert not f.is_cached()


def test_a_library_function_can_be_memoized_as_it_is(space, outcome):
    space.write("data.txt", "1")
    load = memoize(numpy.loadtxt)
    assert [outcome(load, "data.txt") for _ in range(2)] == [("miss", 1), ("hit", 1)]
    space.write("data.txt", "2")
    assert load("data.txt") == 2


def test_variables_are_still_seen_after_a_thousand_misses(project):
    project.write(
        "main.py",
        """
        import os, keepwarm
        f = keepwarm.memoize(lambda number: os.environ.get("RATE"))
        for number in range(600):
            for rate in "ab":
                os.environ["RATE"] = rate
                assert f(number) == rate, number
                [os.environ.get("OTHER") for _ in range(number % 90)]
        print(keepwarm.stats().misses)
        """,
    )
    assert project.output() == "1200"
