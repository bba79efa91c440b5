"""Many machines build a key once, and a dead one blocks nobody."""

import os
import subprocess
import threading

import pytest

from keepwarm._config import settings
from keepwarm._remote import leases, link
from tests.programs import BUILT, HIT, finish, program
from tests.remote.test_sharing import builds

SLOW = """
    import os, sys, time, keepwarm
    from keepwarm._remote import service

    service.LEASE_SECONDS = float(os.environ["LEASE"])

    @keepwarm.memoize(ignore="seconds")
    def compute(seconds):
        print("building", flush=True)
        time.sleep(seconds)
        return 43

    print(compute(float(sys.argv[1])))
"""


def test_sixteen_machines_build_a_key_once(project, remote, machine):
    # A lease must not lapse only because sixteen processes share the processors with other tests.
    patient = "from keepwarm._remote import service; service.LEASE_SECONDS = 120"
    project.write("main.py", program("memoize", before=patient))
    outcomes = [finish(racer)[:2] for racer in [project.start(**machine()) for _ in range(16)]]
    assert sorted(outcomes) == [HIT] * 15 + [BUILT]


def test_a_lease_is_renewed_while_its_holder_lives_and_lapses_when_it_dies(
    project, remote, machine
):
    project.write("main.py", SLOW)
    os.environ["LEASE"] = "3"
    with project.start("main.py", 600) as holder:
        try:
            assert holder.stdout.readline() == "building\n"
            waiter = project.start("main.py", 0, **machine())
            with pytest.raises(subprocess.TimeoutExpired):
                waiter.wait(7)
        finally:
            holder.kill()
    assert waiter.communicate(timeout=120) == ("building\n43\n", "")
    assert project.output("main.py", 0, **machine()) == "43"
    assert not [name for name in remote.names() if "/leases/" in name]


def test_a_build_that_raises_gives_its_lease_up(project, remote, machine):
    project.write("main.py", program("memoize").replace("x * FACTOR + 1", "x / 0"))
    assert "ZeroDivisionError" in project.run(check=False).stderr
    assert not remote.names()


def test_a_coroutine_waits_for_another_machine_with_its_loop_running(project, use, machine):
    use("folder")
    project.write(
        "main.py",
        """
        import asyncio, os, sys, keepwarm
        from keepwarm._observe.context import unobserved

        @keepwarm.memoize(ignore="is_first")
        async def compute(is_first):
            print("building", flush=True)
            while is_first and not unobserved(os.path.exists)("go"):
                await asyncio.sleep(0.05)
            return 43

        async def main():
            task = asyncio.create_task(compute(sys.argv[1] == "first"))
            if sys.argv[1] != "first":
                await asyncio.sleep(0.3)
                open("go", "w").close()
            print(await task)

        asyncio.run(main())
        """,
    )
    with project.start("main.py", "first") as first:
        assert first.stdout.readline() == "building\n"
        assert project.output("main.py", "second", **machine()) == "43"


def test_a_lease_that_has_lost_its_expiry_blocks_nobody(use):
    redis = use("redis")
    with link.link_for(settings()).using() as service:
        assert leases.claim(service, "key", link.Pulse())
        assert not leases.claim(service, "key", link.Pulse())
        redis.client.persist(*redis.names())
        assert leases.claim(service, "key", link.Pulse())


def test_a_build_goes_on_when_no_thread_can_renew_its_lease(use, machine, monkeypatch):
    def start(thread, start=threading.Thread.start):
        if thread.name == "keepwarm-lease":
            raise RuntimeError("can't start new thread")
        start(thread)

    store = use("folder")
    monkeypatch.setattr(threading.Thread, "start", start)
    assert [builds(machine), builds(machine)] == [True, False]
    assert not [name for name in store.names() if "/leases/" in name]
