"""`stats`, `why`, `list`, `show` and `doctor`."""

import os
import pty
import re
import subprocess
import sys

import pytest

import keepwarm
from keepwarm._cli.choosing import _age
from tests.system import free_port


def test_stats_adds_up_all_processes(pipeline, command):
    pipeline.run()
    pipeline.edit("helpers.py", "2", "3")
    pipeline.run()
    totals = command.json("stats")
    rows = {row["function"]: row for row in totals["functions"]}
    fit, load = rows["__main__.fit"], rows["__main__.load"]
    assert (fit["entries"], fit["hits"], fit["misses_by_reason"]) == (
        6,
        3,
        {"new": 3, "changed": 3},
    )
    assert (load["entries"], load["hits"], load["misses"]) == (1, 2, 1)
    assert (totals["entries"], totals["hits"], totals["size"]) == (7, 5, fit["size"] + load["size"])
    assert re.search(r"__main__.fit +memoize +6 .* 3 +3 new, 3 changed", command("stats"))


def test_stats_counts_repeated_calls_and_those_of_workers(project, command):
    project.write(
        "main.py",
        """
        import multiprocessing, time, keepwarm

        @keepwarm.memoize
        def slow(x):
            time.sleep(0.1)

        [slow(1) for _ in range(101)]
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(slow, [2, 2])
        """,
    )
    project.run()
    totals = command.json("stats")
    assert (totals["hits"], totals["misses"]) == (101, 2)
    assert totals["seconds_saved"] > 9


def test_why_names_what_changed(pipeline, command):
    pipeline.edit("helpers.py", "2", "3")
    pipeline.write("data.txt", "other")
    pipeline.run()
    pipeline.run()
    assert command("why", "fit").endswith(": helpers.RATE changed\n")
    (miss,) = command.json("why", "__main__.load")
    assert (miss["reason"], miss["detail"]) == ("changed", "data.txt changed")


def test_why_answers_while_the_program_runs_and_for_what_is_never_stored(command):
    with pytest.warns(keepwarm.KeepwarmWarning):
        keepwarm.memoize(lambda x: 1, name="total")(x for x in "ab")
    assert "generator" in command("why", "total")


@pytest.mark.parametrize("name", ["why", "list", "show", "stats", "clear", "check"])
def test_an_unknown_function_is_an_error_with_a_suggestion(pipeline, command, name):
    assert "Did you mean __main__.load?" in command(name, "lod", status=1)


def test_list_chooses_by_function_back_end_and_age(pipeline, command, cache_dir):
    (load,) = command.json("list", "load")
    os.utime(next(cache_dir.glob(f"v2/entries/*/{load['key']}.0.entry")), (0, 0))
    counts = {"": 4, "*.f*": 3, "-f fit load": 4, "--backend NUMBA": 0}
    counts |= {"--older-than 2w": 1, "--newer-than 1h": 3, "fit --older-than 1d": 0}
    assert {words: len(command.json("list", *words.split())) for words in counts} == counts
    assert command("list").splitlines()[-1].startswith(load["key"][:12])


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("90s", 90),
        (" 2 Weeks ", 1209600),
        ("1.5H", 5400),
        ("30m", 1800),
        ("3 hrs", 10800),
        ("5 secs", 5),
    ],
)
def test_ages_as_people_type_them(typed, seconds):
    assert _age(typed) == seconds


@pytest.mark.parametrize("typed", ["7", "-1d", "soon", "5ms", "1 month"])
def test_an_age_that_could_be_misread_deletes_nothing(command, typed):
    assert "such as 90s" in command("clear", f"--older-than={typed}", status=2)


def test_show_gives_what_an_entry_depends_on(pipeline, command):
    tree = command("show", "fit")
    assert re.search(r"code\n.*__main__.fit.*\n.*helpers.step.*\n.*values\n.*helpers.RATE", tree)
    (load,) = command.json("list", "load")
    assert re.search(r"checked at each hit\n.*file data.txt", command("show", load["key"][:8]))
    assert "file data.txt" in command.json("show", "load")["conditions"]
    assert "could be any of" in command("show", "*", status=1)


@pytest.mark.parametrize("name", ["stats", "list", "check", "trim", "clear"])
def test_an_empty_store_is_no_error_and_is_not_made(command, cache_dir, name):
    assert command(name)
    command.json(name)
    assert not list(cache_dir.iterdir())


@pytest.mark.parametrize("words", ["stats", "list", "show *", "why *", "why nothing"])
def test_names_are_text_in_a_terminal(words):
    name = "[red]a[/b]\x1b]0;title\x07:smile:"
    keepwarm.memoize(lambda: 1, name=name)()
    ours, theirs = pty.openpty()
    environment = {**os.environ, "COLUMNS": "200", "TERM": "xterm"}
    arguments = [sys.executable, "-m", "keepwarm", *words.replace("nothing", name[1:]).split()]
    subprocess.run(arguments, stdout=theirs, stderr=theirs, env=environment, check=False)
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert r"[red]a[/b]\x1b]0;title\x07:smile:" in shown
    assert "\x07" not in shown


def test_doctor_tells_what_works_and_what_does_not(command, tmp_path):
    keepwarm.configure(remote=tmp_path, secret="long enough to sign")
    findings = command.json("doctor")
    assert {findings[name]["status"] for name in ("store", "remote", "compiler")} == {"ok"}
    pytest.importorskip("redis")
    keepwarm.configure(remote=f"redis://:hunter2@127.0.0.1:{free_port()}")
    os.environ.update(CC="no-such-compiler", NUMBA_NRT_STATS="1")
    table = command("doctor", status=1)
    assert re.search(r"remote +problem +redis://127.0.0.1:\d+: .*refused", table)
    assert re.search(r"compiler +problem +CC is 'no-such-compiler'", table)
    assert re.search(r"numba +off .*NUMBA_NRT_STATS", table)
    assert "hunter2" not in table


@pytest.mark.parametrize("name", ["doctor", "stats"])
def test_a_mistyped_variable_is_named_with_the_choices(project, name):
    done = project.run("-m", "keepwarm", name, KEEPWARM_MAXSIZE="1g")
    assert re.search("'KEEPWARM_MAXSIZE'.*KEEPWARM_MAX_SIZE", done.stderr)


def test_show_takes_a_key_that_two_names_share(command):
    for name in "one", "two":
        keepwarm.memoize(abs, name=name)(-1)
    (key,) = {row["key"] for row in command.json("list")}
    assert command.json("show", key)["key"] == key


def test_a_closed_output_is_no_failure(pipeline):
    closed = ["sh", "-c", 'exec "$@" >&-', "-"]
    assert pipeline.run("-m", "keepwarm", "stats", within=closed).stderr == ""


def test_stats_says_when_there_is_no_store(command, tmp_path):
    assert "There is no store in" in command("--dir", tmp_path / "mistyped", "stats")


def test_dir_can_follow_the_command(command, tmp_path):
    keepwarm.Memory(tmp_path / "other").cache(abs)(-1)
    assert command.json("list") == []
    assert len(command.json("list", "--dir", tmp_path / "other")) == 1


@pytest.mark.parametrize("words", [("--dir", "", "clear"), ("clear", "--dir", " ")])
def test_an_empty_dir_does_not_mean_the_default_store(command, words):
    keepwarm.memoize(abs)(-1)
    assert "it is empty" in command(*words, "--yes", status=2)
    assert len(command.json("list")) == 1


def test_a_long_list_is_cut_unless_all_is_asked_for(command):
    same = keepwarm.memoize(lambda x: x, label="a\x1b[2J{0}")
    assert list(map(same, range(103))) == list(range(103))
    cut, whole = command("list").splitlines(), command("list", "--all").splitlines()
    assert (len(cut), cut[-1]) == (102, "And 3 more, which --all shows.")
    assert [line.split()[:4] for line in whole[:101]] == [line.split()[:4] for line in cut[:101]]
    assert len(whole) - 1 == len(command.json("list")) == 103
