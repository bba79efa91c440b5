"""The network, standard input, acceptance, libraries' settings and the command line."""

import http.client
import http.server
import io
import os
import sys
import threading
import time

import pytest

import keepwarm
from keepwarm import SettingError, explain, memoize


@pytest.fixture
def port():
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server.server_port
    server.shutdown()
    server.server_close()


FETCH = """
    import urllib.request
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{x}/") as answer:
        return answer.status
"""


def test_the_network_needs_accepting(define, refusal, port):
    message = refusal(define(FETCH), port)
    assert "at work.py:10 it uses the network" in message and 'accept="network"' in message
    with keepwarm.configure(accept=["network", "stdin"]):
        f = define(FETCH)
        assert f(port) == 200 and f.is_cached(port)
    assert str(explain(f, port)) == 'miss: the entry was made with accept="network"'
    assert define(FETCH, options="accept=' Network '").is_cached(port)


def test_a_connection_that_was_open_before_the_call_counts(recorder, refusal, port):
    def ask(connection):
        connection.request("GET", "/")
        return connection.getresponse().read()

    connection = http.client.HTTPConnection("127.0.0.1", port)
    ask(connection)
    assert "uses the network" in refusal(memoize(ask, ignore="connection"), connection)
    connection.close()


def test_a_caller_inherits_acceptance_and_expiry_but_only_for_the_inner_call(
    space, define, refusal, port, monkeypatch
):
    define(
        FETCH,
        "outer = memoize(lambda x, _: f(x))\nboth = memoize(lambda x: f(x) + time.time())",
        "ttl=100",
    )
    work = sys.modules["work"]
    assert [work.outer(port, turn) for turn in range(3)] == [200] * 3
    assert all(work.outer.is_cached(port, turn) for turn in range(3))
    assert "time of day" in refusal(work.both, port)
    for shift in (101, -3600):
        clock = type("Clock", (), {"time": lambda shift=shift: time.time() + shift})
        monkeypatch.setattr("keepwarm._observe.facts.time", clock)
        assert not any(work.outer.is_cached(port, turn) for turn in range(3))


def test_tasks_side_by_side_keep_their_own_reads(space, port):
    work = space.load("""
        import asyncio
        async def read(name):
            await asyncio.sleep(0.01)
            return Path(name).read_text()
        @memoize
        async def f(x):
            return await asyncio.gather(read(x + ".txt"), asyncio.sleep(0.03))
        async def chat(port):
            await asyncio.sleep(0.005)
            (await asyncio.open_connection("127.0.0.1", port))[1].close()
        async def main(port):
            await asyncio.gather(f("a"), f("b"), chat(port))
    """)
    space.write("a.txt", "a")
    space.write("b.txt", "b")
    work.asyncio.run(work.main(port))
    space.write("b.txt", "changed")
    assert work.f.is_cached("a") and not work.f.is_cached("b")


def test_calls_that_interleave_under_another_event_loop_miss_no_read(space):
    work = space.load("""
        import types
        @types.coroutine
        def pause(): yield
        @memoize
        async def f(name):
            await pause()
            return Path(name).read_text()
    """)
    for name in "ab":
        space.write(name, "1")
    tasks = [work.f(name) for name in "ab"]
    for task in tasks:
        task.send(None)
    for task in tasks:
        with pytest.raises(StopIteration):
            task.send(None)
    assert work.f.is_cached("a")
    space.write("a", "2")
    assert not work.f.is_cached("a")


@pytest.mark.parametrize("read", ["input()", "sys.stdin.readline()", "next(iter(sys.stdin))"])
def test_standard_input_is_not_stored(define, refusal, monkeypatch, read):
    monkeypatch.setattr(sys, "stdin", io.StringIO("1\n"))
    assert 'accept="stdin"' in refusal(define(f"return {read}"))


@pytest.mark.parametrize("given", ["internet", ["clock", "time"], True])
def test_an_unknown_name_for_accept_is_refused(given):
    with pytest.raises(SettingError, match="one or more of network, clock"):
        memoize(len, accept=given)


SETTINGS = {
    "numpy": ("str(numpy.ones(1) / 3)", "numpy.printoptions(precision=2)"),
    "decimal": ("decimal.Decimal(1) / 3", "decimal.localcontext(prec=2)"),
    "pandas": ("str(pandas.Series([1 / 3]))", "pandas.option_context('display.precision', 2)"),
    "sklearn": ("sklearn.get_config()", "sklearn.config_context(transform_output='pandas')"),
    "matplotlib": (
        "matplotlib.rc_params_from_file and 1",
        "matplotlib.rc_context({'figure.dpi': 5})",
    ),
}


@pytest.mark.parametrize("library", SETTINGS)
def test_a_librarys_settings_count(define, outcome, library):
    module, (use, setting) = pytest.importorskip(library), SETTINGS[library]
    f, other = define(f"return {use}", f"import {library}"), memoize(lambda: 1)
    usual, _ = f(), other()
    assert outcome(f) == outcome(f) == ("hit", usual)
    with eval(setting, {library: module}):
        assert outcome(f) == ("miss", f.__wrapped__())
        assert other.is_cached()
    assert outcome(f) == ("hit", usual)


@pytest.mark.parametrize(
    "read",
    [
        "import sys as s; return s.argv[1]",
        "return getattr(importlib.import_module('sys'), 'argv')[1]",
        "import optparse; return optparse.OptionParser().parse_args(None)[1][0]",
    ],
)
def test_the_command_line_counts_however_it_is_reached(define, monkeypatch, read):
    f = define(read)
    for argument in "12":
        monkeypatch.setattr(sys, "argv", ["main.py", argument])
        assert f() == argument and f.is_cached()


@pytest.mark.parametrize("look", ["find_spec", "importlib.util.find_spec"])
def test_a_module_that_was_looked_for_counts(space, define, look):
    support, body = "from importlib.util import find_spec", f"return bool({look}('fast' + 'lib'))"
    f = define(body, support)
    assert not f() and f.is_cached()
    space.write("fastlib.py", "")
    assert define(body, support)()


def test_a_variable_that_a_library_reads_counts(define):
    f = define("import gettext; return gettext.find('job', '.', all=True), os.path.expanduser('~')")
    f()
    os.environ["COLUMNS"] = "7"
    assert f.is_cached()
    os.environ["LANGUAGE"] = "fr"
    assert str(explain(f)) == "miss: environment variable LANGUAGE is new"


ORDINARY = [
    "import logging; logging.FileHandler('job.log').close(); logging.getLogger('job').error('x')",
    "import tempfile\nwith tempfile.TemporaryDirectory() as t:\n"
    " Path(t, 'a').write_text('1'); os.listdir(t); return Path(t, 'a').read_text()",
    "import shutil; shutil.rmtree('out', True); os.makedirs('out/a'); Path('out/a/b').touch()",
    "import sqlite3, contextlib\nwith contextlib.closing(sqlite3.connect(f'{x}.db')) as c:\n"
    " c.executescript('create table t(a)')",
    "import asyncio; return asyncio.run(asyncio.sleep(0, 1))",
    "import platform, ctypes.util; return platform.platform(), ctypes.util.find_library('m')",
    "import warnings, zipfile\nwith zipfile.ZipFile('a.zip', 'w') as z: z.writestr('a', 'b')",
    "import importlib.metadata; return importlib.metadata.version('pytest')",
]


@pytest.mark.parametrize("body", ORDINARY)
def test_ordinary_code_is_stored(space, define, request, body):
    if "ctypes" in body:
        request.getfixturevalue("recorder")
    f = define(body)
    for turn in range(2):
        f(turn)
        space.write(f"unrelated{turn}.txt", "")
        assert str(explain(f, turn)) == "hit"


def test_a_user_with_no_home_runs_uncached_with_one_warning(project):
    source = """
        import os, pwd
        def unknown(uid): raise KeyError(uid)
        pwd.getpwuid = unknown
        for name in ("HOME", "XDG_CACHE_HOME", "KEEPWARM_DIR"):
            os.environ.pop(name, None)
        import keepwarm
        f = keepwarm.memoize(lambda x: x + 1)
        print(f(1), f(2), os.listdir())
    """
    project.write("main.py", source)
    done = project.run()
    assert done.stdout == "2 3 ['main.py']\n" and done.stderr.count("Set KEEPWARM_DIR") == 1


def test_work_that_is_left_in_a_thread_pool_stops_the_store(define, refusal):
    support = "import concurrent.futures\nPOOL = concurrent.futures.ThreadPoolExecutor(1)"
    assert "leaves work running" in refusal(define("POOL.submit(time.sleep, 0.5)", support))


def test_the_hash_of_a_text_hits_only_under_the_same_seed(project):
    project.write(
        "main.py", "import keepwarm\nprint(keepwarm.memoize(lambda: hash('a'))() == hash('a'))"
    )
    assert [project.output(PYTHONHASHSEED=seed) for seed in (1, 2)] == ["True", "True"]
