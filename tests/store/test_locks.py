"""A lock saves work, and costs nobody more than that."""

import asyncio
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from keepwarm import memoize
from keepwarm._store import Address, LocalStore, lock, patience

NO_LOCKS = """
    import errno, fcntl, sys, time, keepwarm
    from keepwarm._store import lockfile

    def lockf(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    fcntl.lockf, lockfile.MARKER_SECONDS = lockf, 2

    @keepwarm.memoize(ignore="seconds")
    def compute(seconds):
        print("building", flush=True)
        time.sleep(seconds)

    compute(float(sys.argv[1]))
"""


def test_without_locks_a_living_builder_is_waited_for_and_a_dead_one_is_not(project):
    project.write("main.py", NO_LOCKS)
    with project.start("main.py", 600) as holder:
        try:
            assert holder.stdout.readline() == "building\n"
            waiter = project.start("main.py", 0)
            with pytest.raises(subprocess.TimeoutExpired):
                waiter.wait(4)
        finally:
            holder.send_signal(signal.SIGKILL)
    assert waiter.communicate(timeout=60) == ("building\n", "")


def test_those_who_waited_for_a_builder_that_raised_do_not_queue_up(cache_dir, monkeypatch):
    store, address = LocalStore(str(cache_dir)), Address("0" * 32, "1" * 64)
    waiting, building = threading.Barrier(5, timeout=30), threading.Barrier(4, timeout=30)

    class Builder(patience.Builder):
        def __init__(self, *given):
            super().__init__(*given)
            waiting.wait()

    def turn():
        return lock.building(store, address, wait=True, is_used=lambda: True)

    def build_with_the_others():
        with turn():
            return building.wait()

    monkeypatch.setattr(lock, "Builder", Builder)
    monkeypatch.setattr(patience, "WITH_AN_IDLE_THREAD", 3600)
    with ThreadPoolExecutor(4) as pool:
        with pytest.raises(KeyError), turn():
            waiters = [pool.submit(build_with_the_others) for _ in range(4)]
            waiting.wait()
            raise KeyError
        assert sorted(each.result() for each in waiters) == [0, 1, 2, 3]


@pytest.mark.parametrize(("end", "at_once"), [(KeyError, 4), (asyncio.CancelledError, 1)])
def test_tasks_all_go_on_after_an_error_and_one_takes_over_after_a_cancellation(end, at_once):
    @memoize(ignore=["note", "error"])
    async def fetch(note, error):
        note("start")
        await asyncio.sleep(0.05)
        note("end")
        if error:
            raise error

    async def main():
        events = []
        calls = [fetch(events.append, end), *(fetch(events.append, KeyError) for _ in range(4))]
        await asyncio.gather(*calls, return_exceptions=True)
        return events[2:]

    assert asyncio.run(main()).index("end") == at_once


def test_many_locks_take_one_descriptor(cache_dir):
    from contextlib import ExitStack

    store, before = LocalStore(str(cache_dir)), len(os.listdir("/dev/fd"))
    with ExitStack() as held:
        for number in range(300):
            address = Address("0" * 32, f"{number:064x}")
            assert held.enter_context(lock.building(store, address, wait=False, is_used=bool))
        with lock.building(store, address, wait=False, is_used=bool) as is_free:
            assert not is_free
        assert len(os.listdir("/dev/fd")) == before + 1
    assert len(os.listdir("/dev/fd")) == before
