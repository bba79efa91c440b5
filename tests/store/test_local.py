import json
import os
import stat

import pytest

import keepwarm
from keepwarm._events import Tally
from keepwarm._store import Address, DamageError, LocalStore, Record, journal
from keepwarm._store.local import BLOCK
from keepwarm._store.record import _frame, decode, entry_for
from keepwarm._store.trim import remove, trim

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


def test_the_store_is_private_tagged_and_readable_as_json(store, cache_dir):
    write(store, address(1), record(), [b"a"])
    root = cache_dir / "v1"
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert (root / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f")
    assert (root / ".gitignore").read_text() == "*\n"
    assert json.loads(next(root.rglob("*.json")).read_text())["record"]["name"] == "sample.compute"
    assert not next(root.rglob("*.bin")).stat().st_mode & 0o222


def test_trimming_drops_the_least_recently_used_and_nothing_foreign(store, cache_dir):
    group = cache_dir / "v1/entries" / address(0).group
    for number in range(4):
        write(store, address(number), record(), [bytes(100_000)])
        os.utime(group / address(number).key, (number, number))
    foreign = [group / address(1).key / "notes.txt", cache_dir / "v1/tmp/notes.txt"]
    abandoned = cache_dir / "v1/tmp" / ("0" * 32)
    for path in [*foreign, abandoned]:
        path.touch()
        os.utime(path, (0, 0))
    os.utime(group / address(1).key, (1, 1))
    store.touch(next(store.entries(address(0))))

    write(store, address(4), record(), [bytes(100_000)], max_size=400_000)
    assert [number for number in range(5) if list(store.entries(address(number)))] == [0, 3, 4]
    assert all(path.exists() for path in foreign)
    assert not abandoned.exists()


def test_trimming_sweeps_what_killed_writers_left_and_spares_what_living_ones_write(
    store, cache_dir
):
    write(store, address(1), record(), [b"kept"])
    root = cache_dir / "v1"
    whole, unfinished = (root / "entries" / address(n).group / address(n).key for n in (1, 2))
    unfinished.mkdir()
    old = [whole / f"{'a' * 32}.bin", unfinished / f"{'a' * 32}.bin"]
    old += [root / "tmp" / ("a" * 32), root / "locks" / address(2).key]
    fresh = [whole / f"{'b' * 32}.bin", root / "tmp" / ("b" * 32)]
    for path in old + fresh:
        path.write_bytes(b"x")
    for path in [*old, unfinished, *whole.glob("*.json")]:
        os.utime(path, (0, 0))
    assert trim(store.root, UNLIMITED)[:2] == (0, len(old) * BLOCK)
    assert [path for path in [*old, unfinished, *fresh] if path.exists()] == fresh
    assert store.read(next(store.entries(address(1)))) == [b"kept"]


def test_the_journal_adds_up_stays_small_and_passes_over_torn_lines(store, cache_dir):
    store.create()
    path, tally = cache_dir / "v1/journal", Tally()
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
    assert list(map(same, range(40))) == list(range(40))
    counted = [*cache_dir.glob("v1/entries/**/*"), *cache_dir.glob("v1/notes/*")]
    assert sum(path.stat().st_blocks * 512 for path in counted) <= 300_000
    assert 15 <= len(list(cache_dir.rglob("*.json"))) < 40


def test_a_key_that_cannot_fit_takes_no_other_with_it(store):
    write(store, address(0), record(), [b"small"])
    write(store, address(1), record(), [bytes(99_000)], max_size=100_000)
    assert present(store, 2) == [0]


def test_a_result_that_would_be_trimmed_at_once_is_warned_of():
    keepwarm.configure(max_size="100 kB")
    with pytest.warns(keepwarm.KeepwarmWarning, match="larger than max_size allows"):
        keepwarm.memoize(lambda: bytes(99_000))()


def test_a_key_that_cannot_be_deleted_does_not_stop_the_trim(store, monkeypatch):
    def remove_but_the_first(folder):
        if folder.endswith(address(0).key):
            raise PermissionError
        remove(folder)

    monkeypatch.setattr("keepwarm._store.trim.remove", remove_but_the_first)
    for number in range(3):
        write(store, address(number), record(), [bytes(100_000)])
        os.utime(os.path.join(store.root, "entries", *address(number)), (number, number))
    trim(store.root, 250_000)
    assert present(store, 3) == [0, 2]


def test_a_foreign_file_is_neither_damage_nor_deleted(store, cache_dir):
    write(store, address(1), record(), [b"a"])
    (path,) = cache_dir.rglob("*.json")
    (foreign := path.with_name("._" + path.name)).write_text("left by macOS")
    assert len(list(store.entries(address(1)))) == 1
    write(store, address(1), record(), [b"b"])
    assert foreign.exists()


@pytest.mark.parametrize("body", [b"{", b"[]", b"{}"])
def test_a_record_of_the_wrong_shape_is_damage(body):
    with pytest.raises(DamageError, match="malformed"):
        decode(_frame(body), address(1))
