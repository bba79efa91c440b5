import json
import os
import stat

import pytest

from keepwarm._store import Address, LocalStore, Record

UNLIMITED = 1 << 40


def address(number):
    return Address("0" * 32, f"{number:064x}")


def record(**conditions):
    return Record("test", "sample.compute", 0.0, 1.0, {}, {}, conditions)


@pytest.fixture
def store(cache_dir):
    return LocalStore(str(cache_dir))


def test_segments_come_back_whole_and_writable(store):
    segments = [b"", b"abc", bytes(range(64)), memoryview(bytes(16)).cast("d")]
    store.write(address(1), record(), segments, UNLIMITED)
    (entry,) = store.entries(address(1))
    read = store.read(entry)
    assert list(map(bytes, read)) == list(map(bytes, segments))
    assert not any(segment.readonly for segment in read)


def test_one_key_keeps_an_entry_for_each_set_of_conditions(store):
    for data, file in [(b"a", "one"), (b"a", "two"), (b"b", "one")]:
        store.write(address(1), record(file=file), [data], UNLIMITED)
    found = {e.record.conditions["file"]: store.read(e) for e in store.entries(address(1))}
    assert found == {"one": [b"b"], "two": [b"a"]}


def test_the_store_is_private_tagged_and_readable_as_json(store, cache_dir):
    store.write(address(1), record(), [b"a"], UNLIMITED)
    root = cache_dir / "v1"
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert (root / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f")
    assert (root / ".gitignore").read_text() == "*\n"
    assert json.loads(next(root.rglob("*.json")).read_text())["record"]["name"] == "sample.compute"
    assert not next(root.rglob("*.bin")).stat().st_mode & 0o222


def test_trimming_drops_the_least_recently_used_and_nothing_foreign(store, cache_dir):
    group = cache_dir / "v1/entries" / address(0).group
    for number in range(4):
        store.write(address(number), record(), [bytes(10_000)], UNLIMITED)
        os.utime(group / address(number).key, (number, number))
    foreign = [group / address(1).key / "notes.txt", cache_dir / "v1/tmp/notes.txt"]
    abandoned = cache_dir / "v1/tmp" / ("0" * 32)
    for path in [*foreign, abandoned]:
        path.touch()
        os.utime(path, (0, 0))
    os.utime(group / address(1).key, (1, 1))
    store.touch(next(store.entries(address(0))))

    store.write(address(4), record(), [bytes(10_000)], max_size=35_000)
    assert [number for number in range(5) if list(store.entries(address(number)))] == [0, 3, 4]
    assert all(path.exists() for path in foreign)
    assert not abandoned.exists()
