import mmap
import os
import threading

import numpy as np
import pytest

from keepwarm import KeepwarmWarning, memoize
from keepwarm._store import mapping
from tests.warned import keepwarms

MISSING = object()


def is_mapped(array):
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_mapped_writable_and_private(cache_dir, order):
    f = memoize(lambda: {"a": np.ones((600, 500), order=order), "small": np.ones(3)})
    f()
    first, second = f()["a"], f()
    assert is_mapped(first) == mapping.is_local(str(cache_dir))
    assert first.flags[order] and first.flags.aligned
    first[:] = second["small"][:] = 0
    f.cache_clear()
    assert second["a"].all() and f()["a"].all() and f()["small"].all()


def test_many_large_results_do_not_use_up_descriptors(monkeypatch):
    monkeypatch.setattr(mapping, "_MOST_MAPS", 3)
    f = memoize(lambda: np.ones(200_000))
    held = [f() for _ in range(10)]
    assert sum(map(is_mapped, held)) <= 3
    assert all(array.all() and array.flags.writeable for array in held)


def test_a_network_file_system_is_read_and_not_mapped(monkeypatch):
    monkeypatch.setattr(mapping, "_LOCAL", ())
    f = memoize(lambda: np.ones(200_000))
    f()
    assert not is_mapped(f())


def test_a_flipped_bit_in_a_mapped_result_is_a_miss(cache_dir):
    f = memoize(lambda: np.ones(200_000))
    f()
    (data,) = cache_dir.rglob("*.entry")
    data.chmod(0o600)
    with open(data, "r+b") as file:
        os.pwrite(file.fileno(), b"\1", 800_000)
    with pytest.warns(KeepwarmWarning, match="damaged"):
        assert f().sum() == 200_000
    assert f.is_cached()


@pytest.mark.parametrize("make", [threading.Lock, lambda: (i for i in "a"), lambda: lambda: 1])
def test_a_result_without_a_pickle_is_returned_with_one_warning(make):
    f = memoize(lambda x: make())
    with pytest.warns(KeepwarmWarning, match="cannot be pickled") as caught:
        assert type(f(1)) is type(f(2)) is type(make())
    assert len(keepwarms(caught)) == 1


def test_local_classes_and_sentinels_come_back_as_the_live_ones():
    class Local:
        pass

    f = memoize(lambda: (Local(), MISSING))
    for _ in range(3):
        instance, sentinel = f()
        assert type(instance) is Local and sentinel is MISSING
    assert f.cache_info().hits == 2
