"""Calls that leave more behind than their result, and calls under a test's mocks."""

import signal
import warnings
from unittest import mock

import pytest

import keepwarm
from keepwarm import KeepwarmWarning

TALLIES = {
    "loop": "for _ in range(x): n += 1",
    "branch": "if x: n += 1",
    "handler": "try: 1 / 0\n except ZeroDivisionError: seen['errors'] += 1",
}


@pytest.mark.parametrize("body", TALLIES.values(), ids=TALLIES)
def test_a_tally_is_no_call_counter(space, body):
    source = f"n, seen = 0, dict(errors=0)\n@memoize\ndef f(x):\n global n\n {body}\n return x"
    work = space.load(source)
    with pytest.warns(KeepwarmWarning, match=r"changes global work\.(n|seen) \(work\.py:\d+\)"):
        work.f(1), work.f(1)
    assert work.n + work.seen["errors"] == 2


def test_a_call_that_leaves_its_tally_alone_is_stored(space, outcome):
    f = space.load("n = 0\n@memoize\ndef f(x):\n global n\n if x: n += 1\n return x").f
    assert [outcome(f, 0)[0] for _ in range(2)] == ["miss", "hit"]


def test_many_items_of_one_container_give_one_warning(space):
    f = space.load("D = {}\n@memoize\ndef f(x): D[x] = x").f
    with warnings.catch_warnings(record=True, action="always") as caught:
        f(1), f(2), f("three")
    assert len(caught) == 1


def test_a_call_that_catches_ctrl_c_is_not_stored(space):
    work = space.load("""
        import signal
        @memoize
        def train():
            try: signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt: return "half"
    """)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(KeepwarmWarning, match="interrupted"):
            assert work.train() == "half"
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert not work.train.is_cached()


@pytest.mark.parametrize("name", ["builtins.open", "os.makedirs", "time.time", "json.dumps"])
def test_keepwarm_does_not_call_a_mock_of_what_it_needs(name):
    with pytest.warns(KeepwarmWarning, match=f"{name} is a mock"), mock.patch(name) as fake:
        assert keepwarm.memoize(lambda x: x + 1)(1) == 2
    fake.assert_not_called()


def test_a_drawing_that_stays_open_is_a_change(space, outcome):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    work = space.load("""
        import matplotlib.pyplot as plt
        plt.switch_backend("agg")
        @memoize
        def draw(): plt.plot([1, 2])
        @memoize
        def save(): plt.figure(); plt.plot([1, 2]); plt.savefig("plot.png")
    """)
    with pytest.warns(KeepwarmWarning, match="draws on a pyplot figure"):
        work.draw(), work.draw()
    assert len(pyplot.gca().lines) == 2
    pyplot.close("all")
    assert [outcome(work.save)[0] for _ in range(2)] == ["miss", "hit"]
    pyplot.close("all")


def test_a_change_deep_in_a_large_global_table_is_seen(space):
    work = space.load("T = {i: [i] for i in range(1000)}\nf = memoize(lambda i: T[i][0])")
    assert [work.f(500) for _ in range(3)] == [500] * 3
    work.T[500][0] = 500.0
    assert repr(work.f(500)) == "500.0"


def test_a_write_to_a_file_that_is_an_argument_is_not_skipped(space):
    f = space.load("@memoize\ndef f(file): print('row', file=file)").f
    with open(space.folder / "rows.txt", "w") as file, pytest.warns(KeepwarmWarning):
        f(file), f(file)
    assert (space.folder / "rows.txt").read_text() == "row\nrow\n"
