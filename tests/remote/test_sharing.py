"""One machine builds, and the others start warm."""

import functools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import keepwarm
from keepwarm._config import settings
from keepwarm._engine import run as obtain
from keepwarm._remote import folder, link, outbox, seal
from keepwarm._store import LocalStore
from tests.engine.jobs import BytesJob
from tests.programs import BACK_ENDS, BUILT, BUILT_WITH_A_WARNING, HIT, program, run


def builds(machine, value=b"value", **parts):
    """Whether a new machine has to build this."""
    with keepwarm.configure(dir=machine()["KEEPWARM_DIR"]):
        job = BytesJob(value, **parts)
        assert obtain(job) == value
        outbox.flush()
    return bool(job.builds)


def test_another_machine_hits_and_keeps_a_copy(project, remote, machine):
    project.write("main.py", program("memoize"))
    laptop = machine()
    assert [run(project)[:2], run(project, **laptop)[:2]] == [BUILT, HIT]
    assert run(project, **laptop, KEEPWARM_REMOTE="")[:2] == HIT
    assert len(remote.entries()) == 1
    assert not [name for name in remote.names() if "v1/leases/" in name or "v1/tmp/" in name]


@pytest.mark.parametrize("backend", BACK_ENDS[1:])
def test_a_machine_with_no_compiler_runs_what_another_compiled(project, use, machine, backend):
    use("folder")
    project.write("main.py", program(backend))
    assert run(project)[:2] == BUILT
    assert run(project, **machine(), KEEPWARM_MODE="require", PATH="")[:2] == HIT


@pytest.mark.parametrize("size", [0, 300_000, 20_000_000])
def test_entries_of_any_size_come_back_whole(remote, machine, size):
    value = random.Random(size).randbytes(size)
    assert [builds(machine, value), builds(machine, value)] == [True, False]


def test_a_large_entry_goes_to_s3_in_parts(use, machine):
    s3 = use("s3")
    builds(machine, bytes(20_000_000))
    (name,) = s3.entries()
    assert s3.client.head_object(Bucket=s3.bucket, Key=name)["ETag"].endswith('-3"')


def test_what_is_too_large_for_redis_stays_local_and_the_rest_is_shared(use, machine, monkeypatch):
    redis = use("redis")
    monkeypatch.setattr("keepwarm._remote.redis.Redis.largest", lambda self: 1 << 20)
    with pytest.warns(keepwarm.KeepwarmWarning, match="larger than the 1 MiB that redis://127"):
        builds(machine, bytes(2 << 20), size="large")
    assert [builds(machine), builds(machine), len(redis.entries())] == [True, False, 1]


def test_listings_page(server):
    with link.link_for(settings()).using() as service, ThreadPoolExecutor(4) as pool:
        names = [f"{number:04}" for number in range(1010)]
        list(pool.map(lambda name: service.put(f"many/{name}", [b"x"], 1, lambda: None), names))
        assert sorted(service.names("many")) == names


def test_machines_with_different_files_each_find_their_own_entry(project, remote, machine):
    project.write(
        "main.py",
        """
        import keepwarm
        print(keepwarm.memoize(lambda: open("data.txt").read())(), keepwarm.stats().hits)
        """,
    )
    seen = []
    for text in "a", "b", "a", "b":
        project.write("data.txt", text)
        seen.append(project.output(**machine()))
    assert seen == ["a 0", "b 0", "a 1", "b 1"]


@pytest.mark.parametrize("setting", [{"remote_readonly": True}, {"mode": "readonly"}])
def test_a_read_only_machine_consumes_and_writes_nothing(remote, machine, setting):
    builds(machine)
    before = sorted(remote.names())
    with keepwarm.configure(**setting):
        assert [builds(machine), builds(machine, other=1)] == [False, True]
    assert sorted(remote.names()) == before


def test_refresh_replaces_the_shared_entry(remote, machine):
    builds(machine, b"old")
    with keepwarm.configure(mode="refresh"):
        builds(machine, b"new")
    assert not builds(machine, b"new")


def test_an_upload_does_not_hold_the_call_up_and_sends_what_was_returned(use, machine, monkeypatch):
    store, may_send, put = use("folder"), threading.Event(), folder.Folder.put
    monkeypatch.setattr(folder.Folder, "put", lambda *given: may_send.wait(60) and put(*given))
    zeros = keepwarm.memoize(lambda size: __import__("numpy").zeros(size))
    for size in 10_000, 100_000:
        zeros(size)[:] = 1
    assert not store.entries()
    may_send.set()
    outbox.flush()
    with keepwarm.configure(dir=machine()["KEEPWARM_DIR"], mode="require"):
        assert [zeros(10_000).sum(), zeros(100_000).sum()] == [0, 0]


def test_an_entry_from_before_the_shared_store_is_sent_at_its_next_hit(project, remote, machine):
    project.write("main.py", program("memoize"))
    assert run(project, KEEPWARM_REMOTE="")[:2] == BUILT
    assert [run(project)[:2], run(project, **machine())[:2]] == [HIT, HIT]
    loaded = project.output(
        "-c",
        "import runpy, sys; runpy.run_path('main.py', run_name='__main__'); print(*sys.modules)",
    )
    assert not {"boto3", "redis"} & set(loaded.split())  # Once is enough.


def test_a_machine_with_no_usable_disk_still_shares(project, use, machine):
    use("folder")
    project.write("main.py", program("memoize"))
    nowhere = {"KEEPWARM_DIR": project.write("a file", "") / "cache"}
    assert [run(project, **nowhere)[:2], run(project, **nowhere)[:2]] == [BUILT_WITH_A_WARNING, HIT]
    assert run(project, **machine())[:2] == HIT


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_pool_workers_send_their_entries_before_they_are_ended(project, remote, machine, method):
    project.write(
        "main.py",
        """
        import multiprocessing, sys, keepwarm

        @keepwarm.memoize
        def square(x):
            return x * x

        if __name__ == "__main__":
            square(0)  # So that the parent has a client when it forks.
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(pool.map(square, range(1, 5)))
        """,
    )
    assert project.output("main.py", method) == "[1, 4, 9, 16]"
    assert len(remote.entries()) == 5


def test_results_that_are_saved_at_exit_are_shared(project, use, machine):
    use("folder")
    project.write("main.py", program("memoize").replace("@cached", "@cached(save_at_exit=True)"))
    assert [run(project)[:2], run(project, **machine())[:2]] == [BUILT, HIT]


@pytest.mark.parametrize(
    ("url", "library"), [("s3://bucket", "boto3"), ("redis://127.0.0.1:1", "redis")]
)
def test_a_missing_client_library_says_what_to_install(project, url, library):
    project.write("main.py", program("memoize", f"import sys; sys.modules['{library}'] = None"))
    os.environ.update(KEEPWARM_REMOTE=url, KEEPWARM_SECRET="long enough to sign")
    assert f'pip install "keepwarm[{url.partition(":")[0]}]"' in project.run(check=False).stderr


@pytest.mark.parametrize("at_exit", [False, True])
def test_a_first_call_from_an_exit_handler_is_kept_and_shared(project, use, machine, at_exit):
    use("folder")
    project.write(
        "main.py",
        f"""
        import atexit, keepwarm
        compute = keepwarm.memoize(lambda: 43, save_at_exit={at_exit})
        atexit.register(lambda: print(compute(), keepwarm.stats().hits))
        """,
    )
    seen = [project.output(), project.output(KEEPWARM_REMOTE=""), project.output(**machine())]
    assert seen == ["43 0", "43 1", "43 1"]


@pytest.mark.filterwarnings("error")
def test_what_a_file_server_leaves_beside_entries_is_passed_over(use, machine):
    store = use("folder")
    builds(machine)
    (name,) = store.entries()
    (signers,) = store.root.glob("*/signers/*")
    for place in Path(name).parent, signers:
        (place / "@eaDir").mkdir()
        (place / ".DS_Store").write_text("not ours")
    assert not builds(machine)
    for ours in name, *signers.glob("[0-9a-f]*"):
        os.unlink(ours)
    assert builds(machine)


def test_a_refresh_that_was_not_uploaded_is_sent_at_its_next_hit(remote, machine):
    laptop, other = machine(), machine()
    with keepwarm.configure(remote=None):
        builds(lambda: other, b"oldest")
    builds(machine, b"old")
    with keepwarm.configure(mode="refresh", remote=None):
        builds(lambda: laptop, b"new")
    builds(lambda: laptop, b"new")
    builds(lambda: other, b"oldest")
    assert not builds(machine, b"new")


@pytest.fixture
def queued(monkeypatch):
    """What is put in the outbox from here on."""
    tasks, add = [], outbox.Outbox.add
    monkeypatch.setattr(outbox.Outbox, "add", lambda *a: tasks.append(a[1]) or add(*a))
    return tasks


def test_hits_do_not_queue_an_upload_that_is_under_way(use, monkeypatch, queued):
    use("folder")
    may_send, put = threading.Event(), folder.Folder.put
    monkeypatch.setattr(folder.Folder, "put", lambda *given: may_send.wait(60) and put(*given))
    obtain(BytesJob())
    queued.clear()
    obtain(BytesJob())
    may_send.set()
    assert not queued


def test_a_store_that_takes_no_notes_offers_an_entry_once(use, monkeypatch, queued):
    use("folder")
    with keepwarm.configure(remote=None):
        obtain(BytesJob())
    monkeypatch.setattr(LocalStore, "write_note", lambda *given: None)
    for _ in range(3):
        obtain(BytesJob())
        outbox.flush()
    assert len(queued) == 1


def test_a_hit_on_what_was_saved_at_exit_needs_no_server(project, use):
    redis = use("redis")
    project.write("main.py", program("memoize").replace("@cached", "@cached(save_at_exit=True)"))
    assert run(project)[:2] == BUILT
    redis.kill()
    assert run(project)[:2] == HIT


def test_what_is_too_large_for_redis_is_not_warned_of_at_each_hit(project, use):
    use("redis")
    tiny = "from keepwarm._remote import redis, shared; redis._LARGEST = shared._SMALL = 1"
    project.write("main.py", program("memoize", before=tiny))
    assert [run(project)[:2], run(project)[:2]] == [BUILT_WITH_A_WARNING, HIT]


@pytest.mark.filterwarnings("error")
def test_an_entry_that_redis_evicts_as_it_is_read_is_a_plain_miss(use, machine, monkeypatch):
    redis, value, chunks = use("redis"), bytes(1 << 20), seal.Sealed.chunks
    builds(machine, value)
    evict = functools.partial(redis.client.delete, *redis.entries())
    monkeypatch.setattr(seal.Sealed, "chunks", lambda sealed: evict() and chunks(sealed))
    assert builds(machine, value)


@pytest.mark.parametrize(("ahead", "expected"), [(20, HIT), (3000, BUILT)])
def test_ttl_allows_for_a_clock_that_is_a_little_ahead(project, use, machine, ahead, expected):
    use("folder")
    clock = "import os, time; time.time = lambda now=time.time: now() + int(os.environ['AHEAD'])"
    project.write("main.py", program("memoize", clock).replace("@cached", "@cached(ttl=3600)"))
    assert [run(project, AHEAD=ahead)[:2], run(project, **machine(), AHEAD=0)[:2]] == [
        BUILT,
        expected,
    ]
