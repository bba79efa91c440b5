"""Each way to learn something of a file, or to leave one behind."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy
import pytest

from keepwarm import explain, memoize

# What the call returns, and a shell command that changes the answer.
LOOKS = [
    ("stat('d/a').st_size", "echo more >> d/a"),
    ("[each.stat().st_size for each in os.scandir('d')]", "echo more >> d/a"),
    ("[each.stat().st_mtime for each in os.scandir('d')]", "touch -d 2001-01-01 d/a"),
    ("os.fstat(os.open('d/a', os.O_RDONLY)).st_mtime_ns", "touch -d 2001-01-01 d/a"),
    ("os.stat('d/a')[8]", "touch -d 2001-01-01 d/a"),
    ("os.stat('d/a').st_mode", "chmod +x d/a"),
    ("os.access('d/a', os.X_OK)", "chmod +x d/a"),
    ("glob.glob('*/b')", "touch d/b"),
    ("os.makedirs('new', exist_ok=True) or os.listdir('new')", "touch new/b"),
    ("os.read(os.open('a', os.O_RDONLY, dir_fd=os.open('d', os.O_RDONLY)), 9)", "echo 2 > d/a"),
    ("[files for _, _, files, _ in os.fwalk('d')]", "touch d/b"),
    ("linecache.checkcache() or linecache.getline('d/a', 1)", "echo 22 > d/a"),
    ("ctypes.CDLL(None).access(b'd/b', 0)", "touch d/b"),
    ("numpy.fromfile('d/a', 'u1').tolist()", "echo 2 > d/a"),
    ("numpy.memmap('d/a', mode='r+').tolist()", "echo 2 > d/a"),
]


@pytest.mark.parametrize(("look", "change"), LOOKS)
def test_what_a_call_learned_of_a_file_counts(recorder, space, define, look, change):
    space.write("d/a", "1")
    f = define(f"return {look}", "import ctypes, linecache, numpy\nfrom os import stat")
    before = f()
    assert str(explain(f)) == "hit"
    subprocess.run(change, shell=True, check=True)
    assert f() == f.__wrapped__() != before


def test_a_test_for_a_file_does_not_depend_on_its_content(space, define):
    space.write("a", "1")
    f = define("return os.path.isfile('a'), Path('a').exists()")
    f()
    space.write("a", "22")
    assert f.is_cached()


# What writes the number x to the file P, and what reads it back.
READERS = {
    "cv2": ("cv2.imwrite(P + '.png', numpy.full((1, 1), x, 'u1'))", "cv2.imread(P + '.png').max()"),
    "duckdb": (
        "duckdb.sql(f\"copy (select {x} as a) to '{P}.csv'\")",
        "duckdb.sql(f\"select a from '{P}*.csv'\").fetchall()[0][0]",
    ),
    "netCDF4": (
        "with netCDF4.Dataset(P, 'w') as d: d.a = x",
        "(d := netCDF4.Dataset(P)).a + (d.close() or 0)",
    ),
}


@pytest.mark.parametrize("library", READERS)
def test_a_native_library_reads_and_writes_in_plain_sight(recorder, space, outcome, library):
    pytest.importorskip(library)
    write, read = READERS[library]
    work = space.load(f"""
        import numpy, {library}
        @memoize
        def save(x, P="d/run"):
            {write}
        load = memoize(lambda P="d/run": int({read}))
    """)
    os.mkdir("d")
    for x, how in ((1, "miss"), (2, "miss"), (1, "hit")):
        assert [outcome(work.save, x)[0], outcome(work.save, x)[0]] == ["miss", "hit"]
        assert [outcome(work.load), outcome(work.load)] == [(how, x), ("hit", x)]


def test_a_file_that_was_opened_before_the_call_counts(recorder, space, outcome):
    space.write("a", "1")
    read = memoize(lambda descriptor: os.pread(descriptor, 9, 0))
    with open("a") as file:
        assert [outcome(read, file.fileno())[0] for _ in range(2)] == ["miss", "hit"]
        space.write("a", "2")
        assert read(file.fileno()) == b"2"


def test_a_database_in_wal_mode_hits_until_it_is_written(recorder, space, outcome):
    def count(connection):
        return connection.execute("select count(*) from t").fetchone()[0]

    def connect_and_count():
        with closing(sqlite3.connect("x.db")) as connection:
            return count(connection)

    with closing(sqlite3.connect("x.db")) as writer:
        writer.executescript("pragma journal_mode=wal; create table t(a)")
    fresh, given = memoize(connect_and_count), memoize(count, ignore="connection")
    assert [outcome(fresh), outcome(fresh)] == [("miss", 0), ("hit", 0)]
    with closing(sqlite3.connect("x.db", isolation_level=None)) as writer:
        for rows in (1, 2):
            writer.execute("insert into t values (1)")
            assert [outcome(fresh), outcome(fresh)] == [("miss", rows), ("hit", rows)]
            assert [outcome(given, writer) for _ in range(2)] == [("miss", rows), ("hit", rows)]
        # Reading the file to hash it must not have cost the connection its lock.
        other = (
            "import sqlite3; c = sqlite3.connect('x.db'); c.execute('select * from t'); c.close()"
        )
        subprocess.run([sys.executable, "-c", other], check=True)
        assert os.path.exists("x.db-wal")


def test_a_write_through_an_open_memory_map_is_seen(space, define):
    shared = numpy.memmap("a", mode="w+", shape=1)
    f = define("return Path('a').read_bytes()")
    shared[0] = 1
    time.sleep(0.1)
    assert f() == b"\1"
    shared[0] = 2
    assert f() == b"\2"


def test_bytes_that_were_appended_must_still_be_there(space, define, outcome):
    f = define("with open('report', 'a') as file: file.write(f'row {x};')")
    space.write("report", "head;")
    assert [outcome(f, x)[0] for x in (1, 2, 1)] == ["miss", "miss", "hit"]
    space.write("report", "head;")
    f(1)
    assert (space.folder / "report").read_text() == "head;row 1;"


def test_a_file_that_was_deleted_must_still_be_gone(space, define):
    f = define("Path('a').unlink(missing_ok=True)")
    for _ in range(2):
        space.write("a", "")
        f()
        assert not os.path.exists("a")


def test_a_call_that_tells_whether_it_made_a_file_runs_again(define):
    f = define("is_new = not os.path.exists('a'); Path('a').write_text(''); return is_new")
    assert [f(), f()] == [True, False]


def test_one_new_file_in_a_folder_makes_one_call_miss(space, define, outcome):
    f = define("return Path(f'd/{x}').read_text()")
    for x in range(3):
        space.write(f"d/{x}", "")
        assert [outcome(f, each)[0] for each in range(x + 1)] == ["hit"] * x + ["miss"]


def test_a_path_in_depends_on_counts_before_it_exists_and_stays_secret(space, cache_dir):
    f = memoize(lambda: 1, depends_on=["in/year=2020 (new)", "postgres://me:s3cret@host"])
    f()
    assert f.is_cached()
    assert not any(b"s3cret" in path.read_bytes() for path in cache_dir.rglob("*.entry"))
    space.write("in/year=2020 (new)/part", "")
    assert not f.is_cached()


def test_permissions_that_a_call_set_must_still_be_there(space, define):
    f = define("os.chmod('a', 0o755)")
    space.write("a", "")
    for _ in range(2):
        os.chmod("a", 0o644)
        f()
        assert f.is_cached() and os.stat("a").st_mode & 0o777 == 0o755


def test_a_write_to_a_file_that_was_opened_before_the_call_is_not_skipped(define, refusal):
    f = define("print(x, file=OUT)", "OUT = open('rows.txt', 'w')")
    assert "it writes to rows.txt" in refusal(f)
    sys.modules["work"].OUT.close()
