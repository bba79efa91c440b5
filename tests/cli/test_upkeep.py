"""`clear`, `trim` and `check`."""

import os

import pytest

from tests.system import flip_a_bit

FIT, LOAD = ["__main__.fit"] * 3, ["__main__.load"]


def test_clear_takes_only_what_is_chosen(pipeline, command):
    for nothing in "--backend=numba", "--older-than=1h":
        assert command.json("clear", nothing)["entries"] == 0
    assert "Deleted 3 entries" in command("clear", "fit")
    assert command.functions() == LOAD
    assert [row["function"] for row in command.json("stats")["functions"]] == LOAD


def test_clear_asks_before_it_takes_all_and_spares_what_is_not_keepwarms(
    pipeline, command, cache_dir
):
    (mine := cache_dir / "thesis.tex").touch()
    for answer in "n\n", "":
        assert "Delete all 4 entries" in command("clear", input=answer, status=1)
    command("clear", "*", input="n\n", status=1)
    assert command.functions() == FIT + LOAD
    command("clear", input="y\n")
    assert (command.functions(), command.json("stats")["functions"], mine.exists()) == (
        [],
        [],
        True,
    )
    pipeline.run()
    assert command.json("clear", "--yes")["entries"] == 4


def test_clear_leaves_nothing_of_what_it_takes(pipeline, command, cache_dir):
    command("clear", "fit")
    left = sorted(path.suffix or path.name for path in cache_dir.glob("v2/entries/*/*"))
    assert (len(list(cache_dir.glob("v2/entries/*"))), left) == (1, [".entry", "index"])
    command("clear", "--yes")
    assert not [*cache_dir.glob("v2/entries/*"), *cache_dir.glob("v2/notes/*")]


def test_trim_drops_what_was_used_longest_ago(pipeline, command, cache_dir):
    (load,) = command.json("list", "load")
    os.utime(next(cache_dir.glob(f"v2/entries/*/{load['key']}.0.entry")), (0, 0))
    stats = command.json("stats")
    size = stats["size"] + stats["size_of_hints"]
    counted = [*cache_dir.glob("v2/entries/**/*"), *cache_dir.glob("v2/notes/*")]
    assert size >= sum(path.stat().st_blocks * 512 for path in counted)
    assert command.json("trim") == {"keys": 0, "freed": 0, "size": size}
    assert command.json("trim", "--max-size", f"{size - 1}B")["keys"] == 1
    assert "such as 5GB" in command("trim", "--max-size", 5, status=2)
    assert command.functions() == FIT
    assert "such as 500MB" in command("trim", "--max-size", "big", status=2)


@pytest.mark.parametrize(("place", "function"), [(0.99, "__main__.load"), (0.1, None)])
def test_check_finds_and_repairs_damage(pipeline, command, cache_dir, place, function):
    assert "Checked 4 entries: none damaged" in command("check")
    (load,) = command.json("list", "load")
    path = next(cache_dir.glob(f"v2/entries/*/{load['key']}.0.entry"))
    path.chmod(0o644)
    path.write_bytes(flip_a_bit(path.read_bytes(), place))
    (fault,) = command.json("check", status=1)["damaged"]
    assert (fault["key"], fault["function"]) == (load["key"], function)
    assert "fails its checksum" in command("check", "--repair")
    assert (command.json("check")["entries"], command.functions()) == (3, FIT)
