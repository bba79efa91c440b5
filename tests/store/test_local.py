import json
import os
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import keepwarm
from keepwarm._events import Tally
from keepwarm._store import Address, DamageError, GoneError, LocalStore, Record, journal
from keepwarm._store.files import BLOCK
from keepwarm._store.record import _frame, decode, entry_for
from keepwarm._store.trim import trim

UNLIMITED = 1 << 40


def address(number):
    return Address("0" * 32, f"{number:064x}")


def record(**conditions):
    return Record("test", "sample.compute", 0.0, 1.0, {}, {}, conditions)


def write(store, address, record, segments, max_size=UNLIMITED):
    store.put(entry_for(address, record, segments), segments, max_size)


@pytest.fixture
def store(cache_dir):
    return LocalStore(str(cache_dir))


def test_segments_come_back_whole_and_writable(store):
    segments = [b"", b"abc", bytes(range(64)), memoryview(bytes(16)).cast("d")]
    write(store, address(1), record(), segments)
    (entry,) = store.entries(address(1))
    read = store.read(entry)
    assert list(map(bytes, read)) == list(map(bytes, segments))
    assert not any(segment.readonly for segment in read)


def test_one_key_keeps_an_entry_for_each_set_of_conditions(store):
    for data, file in [(b"a", "one"), (b"a", "two"), (b"b", "one")]:
        write(store, address(1), record(file=file), [data])
    found = {e.record.conditions["file"]: store.read(e) for e in store.entries(address(1))}
    assert found == {"one": [b"b"], "two": [b"a"]}


def path_of(store, number, slot=0):
    return Path(store.root, "entries", address(number).group, f"{address(number).key}.{slot}.entry")


@pytest.mark.parametrize("mode", [0o700, 0o750])
def test_whoever_could_read_a_store_at_v1_still_can_after_a_write(store, cache_dir, mode):
    (cache_dir / "v1").mkdir(mode, parents=True)
    write(store, address(1), record(), [b"a"])
    assert (cache_dir / "v2").stat().st_mode == (cache_dir / "v1").stat().st_mode


def test_the_store_is_private_tagged_and_its_records_are_json(store, cache_dir):
    write(store, address(1), record(), [b"a"])
    root = cache_dir / "v2"
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert (root / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f")
    assert (root / ".gitignore").read_text() == "*\n"
    first_line = path_of(store, 1).read_text().splitlines()[0]
    assert json.loads(first_line)["record"]["name"] == "sample.compute"
    assert not path_of(store, 1).stat().st_mode & 0o222


def test_a_small_result_takes_one_file_of_one_block(cache_dir, tmp_path):
    (data := tmp_path / "data").write_text("one")
    f = keepwarm.memoize(lambda x: (x, data.read_text()))
    for text in "one", "other":
        data.write_text(text)
        assert [f(x) for x in range(100)] == [(x, text) for x in range(100)]
    paths = list(cache_dir.rglob("*"))
    assert 200 < len(paths) <= 1.2 * 200
    assert sum(path.stat().st_blocks * 512 for path in paths) <= 5000 * 200


def test_a_record_longer_than_a_block_comes_back(store):
    write(store, address(1), record(file="\n" * 300_000), [b"a\nb"])
    (entry,) = store.entries(address(1))
    assert (entry.record.conditions, store.read(entry)) == ({"file": "\n" * 300_000}, [b"a\nb"])


@pytest.mark.parametrize("has_links", [True, False])
def test_a_key_holds_what_was_put_and_not_dropped(store, monkeypatch, has_links):
    def refuse(*paths):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    chance, expected = random.Random(0), {}
    for step in range(300):
        if chance.random() < 0.8:
            expected[name := str(chance.randrange(8))] = [b"%d" % step]
            write(store, address(1), record(file=name), expected[name])
        else:
            expected = {name: data for name, data in expected.items() if chance.random() < 0.6}
            found = store.entries(address(1))
            store.keep_only(
                address(1), [e for e in found if e.record.conditions["file"] in expected]
            )
        found = {e.record.conditions["file"]: store.read(e) for e in store.entries(address(1))}
        assert found == expected
        assert len(list(Path(store.root).rglob("*.entry"))) == len(expected)


def test_writers_that_race_for_one_key_lose_no_entry(store):
    with ThreadPoolExecutor(8) as pool:
        for number in range(10):
            made = [record(file=str(each % 6)) for each in range(12)]
            list(pool.map(lambda each, n=number: write(store, address(n), each, [b"a"]), made))
            names = [entry.record.conditions["file"] for entry in store.entries(address(number))]
            assert sorted(names) == list("012345")


def test_an_entry_that_was_replaced_is_gone_and_not_damaged(store):
    write(store, address(1), record(), [b"old"])
    (old,) = store.entries(address(1))
    write(store, address(1), record(), [b"new"])
    with pytest.raises(GoneError):
        store.read(old)


def test_tags_survive_growth_and_go_with_their_keys(store):
    names = [random.Random(number).randbytes(16).hex() for number in range(1000)]
    for number, name in enumerate(names):
        store.tag(address(number), name)
    for number in 1, *range(2, 12), 5:
        store.tag(address(number), names[0])
    write(store, address(7), record(), [b"a"])
    group = address(0).group
    assert store.tagged(group, names[0]) == [address(n).key for n in (5, 11, 10, 9, 8, 7, 6, 4)]
    assert all(store.tagged(group, names[n]) == [address(n).key] for n in range(1, 1000))
    assert trim(store.root, UNLIMITED).size == 3 * BLOCK
    assert [store.tagged(group, name) for name in names[6:9]] == [[], [address(7).key], []]
    assert store.recent(group) == [address(7).key]


def test_trimming_drops_the_least_recently_used_and_nothing_foreign(store, cache_dir):
    for number in range(4):
        write(store, address(number), record(), [bytes(100_000)])
        os.utime(path_of(store, number), (number, number))
    foreign = [path_of(store, 1).with_suffix(".txt"), cache_dir / "v2/tmp/notes.txt"]
    for path in foreign:
        path.touch()
        os.utime(path, (0, 0))
    store.touch(next(store.entries(address(0))))

    write(store, address(4), record(), [bytes(100_000)], max_size=400_000)
    assert [number for number in range(5) if list(store.entries(address(number)))] == [0, 3, 4]
    assert all(path.exists() for path in foreign)


def test_trimming_sweeps_what_killed_writers_left_and_spares_what_living_ones_write(
    store, cache_dir
):
    write(store, address(1), record(), [b"kept"])
    root = cache_dir / "v2"
    old = [root / "tmp" / ("a" * 32), root / "locks" / address(2).key]
    fresh = [root / "tmp" / ("b" * 32)]
    for path in old + fresh:
        path.write_bytes(b"x")
    for path in [*old, path_of(store, 1)]:
        os.utime(path, (0, 0))
    assert trim(store.root, UNLIMITED)[:2] == (0, len(old) * BLOCK)
    assert [path for path in old + fresh if path.exists()] == fresh
    assert store.read(next(store.entries(address(1)))) == [b"kept"]


def test_the_journal_adds_up_stays_small_and_passes_over_torn_lines(store, cache_dir):
    store.create()
    path, tally = cache_dir / "v2/journal", Tally()
    tally.hits, tally.misses = 2, {"new": 1}
    for number in range(2000):
        tally.last_miss = (float(number), "new", "x" * 900)
        journal.record(store, {("test", "f"): tally})
        if number == 1900:
            path.write_bytes(path.read_bytes()[:-5])
    (total,) = journal.read(store).values()
    assert (total.hits, total.misses, total.last_miss[0]) == (3998, {"new": 1999}, 1999)
    assert path.stat().st_size < 1 << 20


def present(store, count):
    return [number for number in range(count) if list(store.entries(address(number)))]


def test_one_keys_old_entries_do_not_empty_the_store(store):
    write(store, address(0), record(), [b"small"])
    for day in range(8):
        made = record(file=str(day))._replace(created=float(day))
        write(store, address(1), made, [bytes([day]) * 200_000], max_size=1_000_000)
        assert present(store, 2) == [0, 1]
    assert sorted(entry.record.created for entry in store.entries(address(1))) == [6, 7]


def test_small_results_stay_within_the_limit_on_disk(cache_dir):
    keepwarm.configure(max_size="300 kB")
    same = keepwarm.memoize(lambda x: x)
    assert list(map(same, range(100))) == list(range(100))
    counted = [*cache_dir.glob("v2/entries/**/*"), *cache_dir.glob("v2/notes/*")]
    assert sum(path.stat().st_blocks * 512 for path in counted) <= 300_000
    assert 55 <= len(list(cache_dir.rglob("*.entry"))) < 100


def test_a_key_that_cannot_fit_takes_no_other_with_it(store):
    write(store, address(0), record(), [b"small"])
    write(store, address(1), record(), [bytes(99_000)], max_size=100_000)
    assert present(store, 2) == [0]


def test_a_result_that_would_be_trimmed_at_once_is_warned_of():
    keepwarm.configure(max_size="100 kB")
    with pytest.warns(keepwarm.KeepwarmWarning, match="larger than max_size allows"):
        keepwarm.memoize(lambda: bytes(99_000))()


def test_a_key_that_cannot_be_deleted_does_not_stop_the_trim(store, monkeypatch):
    def unlink_but_the_first(path, unlink=os.unlink):
        if path == str(path_of(store, 0)):
            raise PermissionError
        unlink(path)

    monkeypatch.setattr(os, "unlink", unlink_but_the_first)
    for number in range(3):
        write(store, address(number), record(), [bytes(100_000)])
        os.utime(path_of(store, number), (number, number))
    trim(store.root, 250_000)
    assert present(store, 3) == [0, 2]


def test_a_foreign_file_is_neither_damage_nor_deleted(store, cache_dir):
    write(store, address(1), record(), [b"a"])
    (path,) = cache_dir.rglob("*.entry")
    (foreign := path.with_name("._" + path.name)).write_text("left by macOS")
    assert len(list(store.entries(address(1)))) == 1
    write(store, address(1), record(), [b"b"])
    assert foreign.exists()


@pytest.mark.parametrize("body", [b"{", b"[]", b"{}"])
def test_a_record_of_the_wrong_shape_is_damage(body):
    with pytest.raises(DamageError, match="malformed"):
        decode(_frame(body), address(1))
