"""A shared store that is down, slow or refusing costs one timeout and one warning."""

import os
import signal
import socket
import threading
from contextlib import suppress

import pytest

import keepwarm
from keepwarm._remote import link
from tests.programs import BUILT, BUILT_WITH_A_WARNING, HIT, program, run
from tests.remote.services import PASSWORD
from tests.remote.test_sharing import builds

MANY_CALLS = program("memoize") + "[compute(x) for x in range(30)]"

# Kills the server once a quarter of the entry has crossed, in either direction.
SABOTAGED = """
    import hmac, json, os, sys, keepwarm
    import numpy as np

    def update(self, chunk, update=hmac.HMAC.update, seen=[0]):
        seen[0] += len(chunk)
        if seen[0] > 10_000_000 and (server := os.environ.pop("SERVER", None)):
            os.kill(int(server), 9)
        update(self, chunk)

    hmac.HMAC.update = update
    value = keepwarm.memoize(lambda: np.full(40_000_000, 43, np.uint8), allow_mutation=['update'])()
    print(json.dumps([int(value.min() + value.max()) // 2, *keepwarm.stats()[:2]]))
"""


def test_a_server_that_is_down(project, server, machine):
    project.write("main.py", MANY_CALLS)
    server.kill()
    down = run(project)
    assert down[:2] == BUILT_WITH_A_WARNING
    assert "cannot reach the shared store" in down.stderr
    assert PASSWORD not in down.stderr
    server.start()
    assert [run(project)[:2], run(project, **machine())[:2]] == [HIT, HIT]


def test_a_server_that_hangs(project, server):
    project.write("main.py", MANY_CALLS)
    server.process.send_signal(signal.SIGSTOP)
    try:
        hung = run(project, KEEPWARM_REMOTE_TIMEOUT=0.3)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert hung[:2] == BUILT_WITH_A_WARNING
    assert "no answer in 0.3 s" in hung.stderr


def test_a_wrong_password_is_not_repeated(project, server):
    project.write("main.py", MANY_CALLS)
    wrong = {name: os.environ[name].replace(PASSWORD, "wr0ng-0ne") for name in os.environ}
    refused = run(project, **wrong)
    assert refused[:2] == BUILT_WITH_A_WARNING
    assert "wr0ng-0ne" not in refused.stderr


def test_a_folder_that_hangs_as_a_dead_mount_does(project, use, machine):
    store = use("folder")
    project.write("main.py", program("memoize"))
    run(project)
    (name,) = store.entries()
    os.unlink(name)
    os.mkfifo(name)
    assert run(project, **machine(), KEEPWARM_REMOTE_TIMEOUT=0.3)[:2] == BUILT_WITH_A_WARNING


def test_a_reply_that_trickles_is_given_up_on_and_not_asked_for_again(project):
    pytest.importorskip("redis")
    connections, is_over = [], threading.Event()

    def trickle(listener):
        connections.append(listener.accept()[0])
        with connections[0] as connection, suppress(OSError):
            connection.send(b"+")
            while not is_over.wait(0.05):
                connection.send(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=trickle, args=[listener], daemon=True)
        thread.start()
        project.write("main.py", MANY_CALLS)
        url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
        slow = run(
            project,
            KEEPWARM_REMOTE=url,
            KEEPWARM_SECRET="long enough to sign",
            KEEPWARM_REMOTE_TIMEOUT=1,
        )
        is_over.set()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (slow[:2], len(connections)) == (BUILT_WITH_A_WARNING, 1)


def test_an_upload_that_hangs_does_not_keep_the_program_from_ending(project, use):
    use("folder")
    hang = "import time, keepwarm._remote.folder as f; f.Folder.put = lambda *a: time.sleep(9999)"
    project.write("main.py", program("memoize", before=hang))
    assert run(project, KEEPWARM_REMOTE_TIMEOUT=1)[:2] == BUILT_WITH_A_WARNING


def test_a_store_that_refuses_writes_is_still_read(use, machine):
    redis = use("redis")
    builds(machine)
    redis.client.execute_command("ACL", "SETUSER", "default", "-@write")
    try:
        with pytest.warns(keepwarm.KeepwarmWarning, match="cannot write to the shared store"):
            assert builds(machine, other=1)
        assert not builds(machine)
    finally:
        redis.client.execute_command("ACL", "SETUSER", "default", "+@all")


def test_the_store_is_tried_again_after_its_rest(use, machine, monkeypatch):
    redis, now = use("redis"), [0.0]
    monkeypatch.setattr(link, "clock", lambda: now[0])
    redis.kill()
    with pytest.warns(keepwarm.KeepwarmWarning):
        builds(machine)
    redis.start()
    assert [builds(machine), builds(machine)] == [True, True]
    now[0] += link.REST_SECONDS
    assert [builds(machine), builds(machine)] == [True, False]


def test_a_server_killed_in_the_middle_of_a_transfer(project, server, machine):
    project.write("main.py", SABOTAGED)
    assert run(project, SERVER=server.process.pid)[:2] == BUILT_WITH_A_WARNING
    server.kill()
    server.start()
    assert not server.entries()
    assert [run(project)[:2], run(project, **machine())[:2]] == [HIT, HIT]
    laptop = machine()
    assert run(project, **laptop, SERVER=server.process.pid)[:2] == BUILT_WITH_A_WARNING
    server.kill()
    server.start()
    assert [run(project, **laptop)[:2], run(project, **machine())[:2]] == [HIT, HIT]


def test_a_local_hit_needs_no_server(project, use):
    redis = use("redis")
    project.write("main.py", program("memoize"))
    assert run(project)[:2] == BUILT
    redis.kill()
    assert run(project)[:2] == HIT


@pytest.mark.filterwarnings("error")
def test_a_warning_that_is_made_an_error_names_the_outage(use, machine, monkeypatch):
    use("folder")
    builds(machine, bytes(1 << 20))
    monkeypatch.setattr("keepwarm._remote.seal.Sealed.segments", lambda sealed: os.read(-1, 1))
    with pytest.raises(keepwarm.KeepwarmWarning, match=r"^cannot reach the shared store"):
        builds(machine, bytes(1 << 20))
