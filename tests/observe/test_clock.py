"""The time of day stops the store, the date is an input, and timing a step is neither."""

import time

import pytest

SUPPORT = """
import contextlib, dataclasses, logging
from time import time as seconds
def now(): return time.time()
def say(text): print(f"[{datetime.datetime.now():%H:%M}] {text}")
def report(started): print(time.time() - started)
def shout(text): print(text.upper())
class Timer:
    def __enter__(self):
        self.started = time.time()
        return self
    def __exit__(self, *error):
        self.took = time.time() - self.started
@contextlib.contextmanager
def timing():
    started = time.time()
    yield
    print(time.time() - started)
@dataclasses.dataclass
class Run:
    at: datetime.datetime = dataclasses.field(default_factory=datetime.datetime.now)
class Stamped:
    def __init__(self): self.at = time.time()
"""
TIMING = [
    "t = time.time(); print(time.time() - t); return 1",
    "t = seconds(); return seconds() - t > -1",
    "t = time.perf_counter(); return time.perf_counter() - t",
    "t = datetime.datetime.now(); return (datetime.datetime.now() - t).total_seconds()",
    "t = now(); return now() - t",
    "report(time.time())",
    "say('hello')",
    "shout(f'at {time.ctime()}')",
    "with Timer() as timer: pass\nreturn timer.took",
    "with timing(): return 1",
    "logging.getLogger('job').error('at %s', datetime.datetime.now())",
    "print(time.strftime('%H:%M'), file=sys.stderr)",
    "marks = [time.time()]; marks.append(time.time()); return marks[1] - marks[0]",
    "end = time.time() + 0.001\nwhile time.time() < end: pass",
    "return datetime.datetime(2020, 1, 2, 3).time(), datetime.date(2020, 1, 2).strftime('%H')",
]
TIME_OF_DAY = [
    "return time.time()",
    "return seconds()",
    "return now()",
    "t = time.time(); print(time.time() - t); return t",
    "return datetime.datetime.now().isoformat()",
    "return datetime.datetime.today()",
    "return time.strftime('%H:%M')",
    "return [time.time_ns() for _ in range(2)]",
    "return 1 if datetime.datetime.now().hour < 12 else 2",
    "return time.time() - 1e9",
    "return (datetime.datetime.now() - datetime.datetime(2000, 1, 1)).days",
    "random.seed(time.time()); return random.random()",
    "out = {}; out['at'] = time.time(); return out",
    "Path('out.txt').write_text(time.ctime())",
    "Path(f'{time.time_ns()}.txt').touch()",
    "return Stamped()",
    "import pandas; return pandas.Timestamp.now()",
    "import pandas; return pandas.to_datetime('today')",
    "import numpy; return numpy.datetime64('now')",
    "import sqlite3; return sqlite3.connect(':memory:').execute('select current_time').fetchall()",
]
DATE = [
    "return datetime.date.today()",
    "return datetime.datetime.now().date() - datetime.timedelta(1)",
    "return datetime.datetime.now().strftime('%Y-%m-%d')",
    "t = datetime.datetime.now(); return f'{t:%Y%m%d}', t.year",
    "return time.strftime('%Y-%m-%d')",
]


@pytest.mark.parametrize("body", TIMING)
def test_timing_a_step_is_stored(define, request, body):
    if body.startswith("t = now()"):  # Only the recorder sees who calls a helper.
        request.getfixturevalue("recorder")
    f = define(body, SUPPORT)
    f()
    assert f.is_cached()


@pytest.mark.parametrize("body", TIME_OF_DAY)
def test_the_time_of_day_is_not_stored_unless_accepted(define, refusal, body):
    assert "time of day" in (message := refusal(define(body, SUPPORT)))
    assert "at work.py:" in message and 'accept="clock"' in message
    for options in ("accept='clock'", "ttl=100"):
        f = define(body, SUPPORT, options)
        f()
        assert f.is_cached()


@pytest.mark.parametrize("body", ["return Run()", "return (lambda clock: clock())(time.time)"])
def test_a_clock_that_is_passed_as_a_value_is_seen(recorder, define, refusal, body):
    assert "time of day" in refusal(define(body, SUPPORT))


def test_a_line_that_does_not_run_does_not_count(recorder, define, refusal):
    f = define("return x or time.time()")
    f(1)
    assert f.is_cached(1) and "time of day" in refusal(f, 0)


@pytest.mark.parametrize("body", DATE)
def test_the_date_hits_until_midnight(define, monkeypatch, body):
    f = define(body)
    f()
    assert f.is_cached()
    with monkeypatch.context() as patch:
        tomorrow = type("Clock", (), {"time": lambda: time.time() + 86400, **_CONVERSIONS})
        patch.setattr("keepwarm._observe.facts.time", tomorrow)
        assert not f.is_cached()


_CONVERSIONS = {"gmtime": time.gmtime, "localtime": time.localtime}
