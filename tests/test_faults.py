"""Faults of the local store, from outside. The value is right, and the next healthy run hits."""

import os
import shlex
import signal

import pytest

from tests.programs import BACK_ENDS, BUILT, BUILT_WITH_A_WARNING, HIT, finish, program, run
from tests.system import cut_in_half, flip_a_bit, unshared

every_back_end = pytest.mark.parametrize("backend", BACK_ENDS)

# Runs ACTION at the AT-th thing that the program does to a path of the store that matches WHERE.
TRAP = """
    import os, re, shutil, signal, sys

    def trap(event, arguments, seen=[]):
        paths = [a for a in arguments if isinstance(a, str) and os.environ["KEEPWARM_DIR"] in a]
        if event in ("open", "os.mkdir", "os.rename", "os.link", "os.remove") and paths:
            if re.search(os.environ["WHERE"], f"{event} {paths[-1]}"):
                seen.append(event)
                if len(seen) == int(os.environ.get("AT", 1)):
                    exec(os.environ["ACTION"], globals())

    sys.addaudithook(trap)
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
DELETE = "shutil.rmtree(os.environ['KEEPWARM_DIR'])"
ABOUT_TO_BUILD, DRAFT, ENTRY = "/index$", "open .*/tmp/[0-9a-f]{32}$", r"link .*\.entry$"


def prepare(project, backend):
    project.write("main.py", program(backend))
    project.write("trapped.py", program(backend, before=TRAP))


@every_back_end
def test_sixteen_processes_on_one_cold_key_build_it_once(project, backend):
    prepare(project, backend)
    outcomes = [finish(racer)[:2] for racer in [project.start() for _ in range(16)]]
    assert sorted(outcomes) == [HIT] * 15 + [BUILT]


@every_back_end
def test_kills_while_building_and_writing_leave_a_store_that_heals(project, backend):
    prepare(project, backend)
    for step in ABOUT_TO_BUILD, DRAFT, ENTRY:
        killed = project.run("trapped.py", check=False, WHERE=step, ACTION=KILL)
        assert killed.returncode == -signal.SIGKILL
    assert [run(project)[:2], run(project)[:2]] == [BUILT, HIT]


def each_step(project, tmp_path, action):
    """Runs the action at each step in turn, on a new store, until there is no such step."""
    prepare(project, "memoize")
    for step in range(1, 200):
        os.environ["KEEPWARM_DIR"] = str(tmp_path / f"store{step}")
        os.mkdir(os.environ["KEEPWARM_DIR"])
        marked = f"print('sprung', file=sys.stderr, flush=True); {action}"
        done = project.run("trapped.py", check=False, WHERE="", AT=step, ACTION=marked)
        if "sprung" not in done.stderr:
            break
        yield done
    assert 15 < step < 199


def test_a_kill_at_each_step_of_writing(project, tmp_path):
    for done in each_step(project, tmp_path, KILL):
        assert done.returncode == -signal.SIGKILL
        assert [run(project).warnings, run(project)[:2]] == [0, HIT]


def test_the_store_deleted_at_each_step(project, tmp_path):
    for done in each_step(project, tmp_path, DELETE):
        assert (done.returncode, done.stdout) == (0, "[43, 0, 1]\n")
        assert "Warning" not in done.stderr
        assert [run(project).warnings, run(project)[:2]] == [0, HIT]


@pytest.mark.parametrize("backend", BACK_ENDS[1:])
def test_the_store_deleted_between_draft_and_entry(project, backend):
    prepare(project, backend)
    assert run(project, "trapped.py", WHERE=ENTRY, ACTION=DELETE)[:2] == BUILT
    assert run(project)[:2] == HIT


@every_back_end
def test_damage_to_every_file_of_the_store(project, cache_dir, backend):
    prepare(project, backend)
    run(project)
    # Behind a damaged record the data is never read, so records are spared in some rounds.
    rounds = [(flip_a_bit, True), (cut_in_half, False)]
    if backend == "memoize":
        rounds += [(flip_a_bit, False), (cut_in_half, True)]
    for damage, spares_records in rounds:
        for path in [each for each in cache_dir.rglob("*") if each.is_file()]:
            content = path.read_bytes()
            start = content.index(b"\n") + 1 if spares_records and path.suffix == ".entry" else 0
            path.chmod(0o644)
            path.write_bytes(content[:start] + damage(content[start:]))
        after = run(project)
        assert after.built
        assert "is damaged" in after.stderr
        assert run(project)[:2] == HIT


@every_back_end
def test_a_full_disk(project, cache_dir, backend):
    prepare(project, backend)
    folder = shlex.quote(str(cache_dir))
    fill = f"mount -t tmpfs -o size=64k none {folder} && head -c 52k /dev/zero > {folder}/filler"
    full = run(project, within=unshared("--map-root-user", "--mount", setup=fill))
    assert full[:2] == BUILT_WITH_A_WARNING
    assert "No space left on device" in full.stderr


@every_back_end
def test_a_read_only_store_serves_a_user_who_is_not_root(project, cache_dir, backend):
    prepare(project, backend)
    user = unshared("--map-user=1000", "--map-group=1000") if os.geteuid() == 0 else []
    run(project)
    paths = [cache_dir, *cache_dir.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        assert run(project, within=user)[:2] == HIT
        project.edit("main.py", "x * FACTOR + 1", "1 + x * FACTOR")
        edited = run(project, within=user)
        assert edited[:2] == BUILT_WITH_A_WARNING
        assert "Permission denied" in edited.stderr
    finally:
        for path in paths:
            path.chmod(0o755)


@pytest.mark.parametrize(
    "backend", [each for each in BACK_ENDS if each != "jax"]
)  # JAX cannot fork.
def test_a_fork_while_the_lock_is_held_blocks_nobody(project, backend):
    prepare(project, backend)
    # The child outlives the program, with all that it inherited but the pipes.
    linger = f"""
import time
os.setpgid(0, 0)
if not os.fork():
    os.closerange(1, 3)
    time.sleep(3600)
{KILL}"""
    with project.start("trapped.py", WHERE=ABOUT_TO_BUILD, ACTION=linger) as holder:
        try:
            assert holder.wait(timeout=300) == -signal.SIGKILL
            assert [run(project)[:2], run(project)[:2]] == [BUILT, HIT]
        finally:
            os.killpg(holder.pid, signal.SIGKILL)


def test_a_child_forked_in_a_build_may_ask_for_the_same_key(project):
    project.write(
        "main.py",
        """
        import os, keepwarm

        @keepwarm.memoize(ignore="forks")
        def compute(forks):
            if forks and not os.fork():
                print(compute(False), flush=True)
                os._exit(0)
            return 43

        print(compute(True), flush=True)
        """,
    )
    assert project.output().split() == ["43", "43"]
    assert project.output() == "43"
