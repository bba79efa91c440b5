"""A waiter gives up on a builder that waits for it in turn."""

import asyncio
import multiprocessing
import sys
import threading
import time

import pytest

from keepwarm import memoize
from keepwarm._store import patience


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(patience, "WITH_AN_IDLE_THREAD", 0.2)
    monkeypatch.setattr(patience, "WITH_AN_IDLE_PROCESS", 0.2)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("kind", ["thread", "process"])
def test_a_waiter_that_holds_the_lock_which_the_builder_needs(kind):
    if kind == "process" and sys.platform != "linux":
        pytest.skip("only Linux shows what another process does")
    tools = threading if kind == "thread" else multiprocessing.get_context("fork")
    lock, started = tools.RLock(), tools.Event()

    @memoize(ignore="started")
    def load():
        started.set()
        with lock:
            return 7

    builder = (threading.Thread if kind == "thread" else tools.Process)(target=load, daemon=True)
    with lock:
        builder.start()
        assert started.wait(30)
        assert load() == 7
    builder.join()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a thread does")
def test_a_builder_that_works_is_waited_for(monkeypatch):
    monkeypatch.setattr(patience, "WITH_AN_IDLE_THREAD", 1.0)
    started, runs = threading.Event(), 0

    @memoize(ignore="started", accept="clock")
    def work():
        nonlocal runs
        runs += 1
        started.set()
        until = time.thread_time() + 2
        while time.thread_time() < until:
            pass

    builder = threading.Thread(target=work)
    builder.start()
    assert started.wait(30)
    work()
    builder.join()
    assert runs == 1


def test_a_task_that_holds_the_lock_which_the_builder_needs():
    lock = asyncio.Lock()

    @memoize(ignore="is_first")
    async def load(is_first):
        if is_first:
            async with lock:
                pass
        return 7

    async def main():
        async with lock:
            builder = asyncio.create_task(load(True))
            await asyncio.sleep(0)
            second = await asyncio.wait_for(load(False), 30)
        return await builder, second

    assert asyncio.run(main()) == (7, 7)
