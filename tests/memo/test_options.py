import datetime
import os
import time

import pytest

import keepwarm
from keepwarm import KeepwarmWarning, SettingError, explain, memoize
from tests.warned import keepwarms

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def test_ignored_arguments_and_globals_do_not_count(space, outcome):
    work = space.load("""
        import sqlite3
        DB, LEVEL = sqlite3.connect(":memory:"), 1
        def helper(): return DB.execute("select 1").fetchone()[0]
        @memoize(ignore=["DB", "work.LEVEL", "verbose", "out", "jobs"])
        def f(x, verbose=False, out=DB, **options):
            return x + helper() + 0 * LEVEL
        g = memoize(lambda: f(1), ignore="DB")
    """)
    assert outcome(work.f, 1) == ("miss", 2)
    work.LEVEL = 2
    assert outcome(work.f, 1, True, out=None, jobs=4) == ("hit", 2)
    assert outcome(work.f, 1, other=4)[0] == "miss"
    assert [outcome(work.g)[0] for _ in range(2)] == ["miss", "hit"]


def test_an_ignored_argument_does_not_hide_a_global_of_its_name(space):
    work = space.load("""
        k = 1
        def helper(): return k
        f = memoize(lambda k: helper(), ignore="k")
    """)
    assert work.f(0) == 1
    work.k = 2
    assert work.f(0) == 2


def test_an_ignored_name_that_matches_nothing_is_an_error(space):
    with pytest.raises(SettingError, match=r"'verbsoe'.*x, verbose"):
        memoize(lambda x, verbose: x, ignore=["verbsoe"])
    work = space.load("""
        f = memoize(lambda: helper(), ignore="LATER")
        g = memoize(lambda: helper(), ignore="NEVER")
        LATER = 1
        def helper(): return LATER
    """)
    assert work.f() == 1
    with pytest.raises(SettingError, match="'NEVER'"):
        work.g()


def test_what_has_no_key_runs_uncached_and_names_the_path(space):
    work = space.load("""
        import sqlite3
        DB = sqlite3.connect(":memory:")
        def load(): return DB and 1
        @memoize
        def f(): return load()
    """)
    with pytest.warns(KeepwarmWarning, match=r"work.f -> work.load -> global work.DB") as caught:
        assert [work.f(), work.f()] == [1, 1]
    assert ["ignore=" in str(each.message) for each in keepwarms(caught)] == [True]
    assert not work.f.is_cached()


@pytest.mark.parametrize("edited", ["a.txt", "folder/deep/new.txt", "missing.txt", "parts/new.bin"])
def test_depends_on_files_folders_and_patterns(space, outcome, edited):
    for name in ("a.txt", "folder/deep/b.txt", "parts/a.bin"):
        space.write(name, "1")
    paths = ["a.txt", space.folder / "folder", "missing.txt", "parts/*.bin"]
    inner = memoize(lambda: 1, depends_on=paths)
    outer = memoize(lambda: inner())
    assert [outcome(outer)[0] for _ in range(3)] == ["miss", "hit", "hit"]
    space.write(edited, "2")
    assert not outer.is_cached() and not inner.is_cached()


def test_depends_on_values(outcome):
    schema = {"version": 1}
    f = memoize(lambda: 1, depends_on=schema)
    assert [outcome(f)[0] for _ in range(3)] == ["miss", "hit", "hit"]
    schema["version"] = 2
    assert str(explain(f)) == "miss: option depends_on changed"


@pytest.mark.parametrize("ttl", [100, datetime.timedelta(seconds=100)])
def test_a_result_expires_and_so_do_those_made_from_it(outcome, monkeypatch, ttl):
    inner = memoize(lambda: 1, ttl=ttl)
    outer = memoize(lambda: inner())
    assert [outcome(f)[0] for f in (outer, outer, inner, inner)] == ["miss", "hit", "hit", "hit"]
    later = time.time() + 101
    monkeypatch.setattr("keepwarm._memo.call.time.time", lambda: later)
    assert "expired" in str(explain(inner)) and "expired" in str(explain(outer))
    assert [outcome(f)[0] for f in (inner, inner, outer, outer)] == ["miss", "hit"] * 2


@pytest.mark.parametrize(
    "options",
    [
        {"ttl": 0},
        {"ttl": "1h"},
        {"ttl": float("nan")},
        {"name": ""},
        {"ignore": [1]},
        {"version": 1},
    ],
)
def test_a_bad_option_is_an_error(options):
    with pytest.raises(SettingError, match=next(iter(options))):
        memoize(lambda: 1, **options)


VERSIONED = """
class Point:
    def __init__(self, x): self.x = x
    def get(self): return self.x + 0
K = 0
def make(k):
    @memoize(name="step", version="1")
    def f(point, by=1):
        return point.get() + k + K + by + int(Path("DATA".lower()).read_text())
    return f
f = make(0)
outer = memoize(lambda: f(Point(1)))
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("+ K + by", "+ by + K", "hit"),
        ("K = 0", "K = 5", "hit"),
        ("self.x + 0", "self.x", "hit"),
        ("def f(point, by=1):", "def f(point, by=1):\n        import numpy", "hit"),
        ("make", "build", "hit"),
        ('version="1"', 'version="2"', "miss"),
        ('name="step"', 'name="other"', "miss"),
        ("make(0)", "make(1)", "miss"),
        ("by=1", "by=2", "miss"),
    ],
)
def test_version_stands_in_for_code_globals_and_packages(space, outcome, old, new, expected):
    space.write("data", "0")
    space.load(VERSIONED).outer()
    work = space.load(VERSIONED.replace(old, new))
    assert work.f.is_cached(work.Point(1)) == (expected == "hit")
    if "self.x" not in old:
        assert work.outer.is_cached() == (expected == "hit")
    assert not work.f.is_cached(work.Point(2))
    space.write("data", "1")
    assert not work.f.is_cached(work.Point(1))


def test_version_still_tells_functions_among_the_arguments_apart():
    apply = memoize(lambda function: function(), name="apply", version=1)
    closures = [(lambda held: lambda: held)(k) for k in (3, 4)]
    assert [apply(each) for each in (lambda: 1, lambda: 2, *closures)] == [1, 2, 3, 4]


def test_versioned_functions_of_two_scripts_do_not_meet(project):
    for name in "ab":
        source = f"import keepwarm\n@keepwarm.memoize(version=1)\ndef f(): return {name!r}\n"
        project.write(f"{name}.py", source + "print(f())")
        assert project.output(f"{name}.py") == name


def test_save_at_exit_writes_nothing_until_then_and_workers_lose_nothing(project, cache_dir):
    project.write(
        "main.py",
        """
        import glob, multiprocessing, os, keepwarm
        @keepwarm.memoize(save_at_exit=True)
        def f(x): return [x]
        assert [f(x % 5) for x in range(15)] == [[x % 5] for x in range(15)] and f.is_cached(0)
        records = glob.glob(os.environ["KEEPWARM_DIR"] + "/v2/entries/*/*.entry")
        print(*f.cache_info(), len(records))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(f, [7])
        """,
    )
    assert project.output() == "10 5 5 0"
    assert project.output() == "15 0 6 6"


def test_info_refresh_and_clear():
    f = memoize(lambda x: os.urandom(8), accept="randomness")
    other = memoize(lambda: 1, name="other")
    first = f(1)
    assert (f(1), f(1), other()) == (first, first, 1)
    assert f.cache_info() == (2, 1, 1)
    second = f.refresh(1)
    assert f(1) == f(1) == second != first
    f.cache_clear()
    assert f.cache_info() == (0, 0, 0)
    assert not f.is_cached(1) and other.is_cached()
    assert f(1) != second


def test_a_script_clears_all_that_it_could_hit_and_nothing_of_another_scripts(project):
    def calls(script, result, then=""):
        project.write(
            script,
            f"""
            import keepwarm
            load = keepwarm.memoize(lambda: {result})
            {then}
            print(load.is_cached(), load.cache_info().entries), load()
            """,
        )
        return project.output(script)

    assert calls("thesis/main.py", 1) == calls("toy/main.py", 2) == "False 0"
    assert calls("toy/main.py", 3) == "False 1"
    assert calls("toy/main.py", 2, "load.cache_clear()") == "False 0"
    assert calls("thesis/main.py", 1) == calls("copy/main.py", 1) == "True 1"
    assert calls("copy/main.py", 1, "load.cache_clear()") == "False 0"


@pytest.mark.parametrize("mode", ["readonly", "require"])
def test_refresh_runs_the_call_and_stores_nothing_in_a_mode_that_does_not_write(mode):
    f = memoize(lambda: os.urandom(8), accept="randomness")
    first = f()
    with keepwarm.configure(mode=mode):
        assert f.refresh() != first
    assert f() == first


def test_nothing_is_cleared_in_readonly_mode():
    f = memoize(lambda: 1)
    f()
    with keepwarm.configure(mode="readonly"):
        f.cache_clear()
        keepwarm.Memory().clear()
    assert f.is_cached()


def test_settings_reach_a_repeated_call(tmp_path):
    f = memoize(lambda: os.urandom(8), accept="randomness")
    first = f()
    assert f() == f() == first
    for change in ({"mode": "off"}, {"dir": tmp_path}):
        with keepwarm.configure(**change):
            assert f() != first
    with keepwarm.configure(mode="verify"), pytest.raises(keepwarm.VerificationError):
        f()


def test_a_miss_is_explained(space, capsys):
    space.write("helpers.py", "def step(x): return x")
    space.write("data.csv", "1")
    body = "return helpers.step(x), Path('data.csv').read_text()"
    source = f"import helpers\n@memoize\ndef f(x): {body}"
    f = space.load(source).f
    assert str(explain(f, 1)) == "miss: no earlier entry"
    f(1)
    assert str(explain(f, 1)) == "hit"
    assert str(explain(f, 2)) == "miss: new value of argument x"
    space.write("data.csv", "2")
    assert str(explain(f, 1)) == "miss: data.csv changed"
    space.write("helpers.py", "def step(x): return -x")
    with keepwarm.configure(log="misses"):
        space.load().f(1)
    assert "keepwarm: work.f: miss: helpers.step changed" in capsys.readouterr().err
