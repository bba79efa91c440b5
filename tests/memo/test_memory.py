"""The public interface of joblib's Memory."""

import asyncio
import datetime
import os
import pickle
import time

import numpy as np
import pytest

import keepwarm
from keepwarm import Memory


def square(x, noise=None):
    return x * x


async def square_later(x):
    return x * x


@pytest.fixture
def memory(tmp_path):
    return Memory(tmp_path / "memory")


def test_a_memory_clears_only_what_is_its_own(tmp_path):
    others = [keepwarm.memoize(lambda: 1), Memory().cache(lambda: 2, name="another")]
    with keepwarm.configure(dir=tmp_path):
        beside = keepwarm.memoize(lambda: 3)
        beside()
    for memory in (Memory(None), Memory(tmp_path)):
        mine = memory.cache(square)
        mine(2), [each() for each in others]
        memory.clear()
        assert not mine.check_call_in_cache(2) and all(each.is_cached() for each in others)
    with keepwarm.configure(dir=tmp_path):
        assert beside.is_cached()


def test_the_methods_of_a_cached_function(memory):
    f = memory.cache(ignore=["noise"])(square)
    assert (f.func, f.ignore, memory.cache(f).func) == (square, ["noise"], square)
    value, metadata = f.call(3, noise=1)
    assert (value, metadata["input_args"], set(metadata)) == (
        9,
        {"x": "3"},
        {"input_args", "time", "duration"},
    )
    assert f.check_call_in_cache(3) and pickle.loads(pickle.dumps(f)).check_call_in_cache(3)
    f.clear()
    assert not f.check_call_in_cache(3) and memory.eval(square, 4) == 16


def test_a_shelved_result_is_loaded_in_another_process(memory, project):
    shelved = memory.cache(np.ones).call_and_shelve(10**5)
    (project.folder / "shelved").write_bytes(content := pickle.dumps(shelved))
    code = "import pickle; print(pickle.load(open('shelved', 'rb')).get().sum())"
    assert len(content) < 5000 and project.output("-c", code) == "100000.0"
    shelved.clear()
    with pytest.raises(KeyError):
        shelved.get()
    with keepwarm.configure(mode="off"):
        assert memory.cache(square).call_and_shelve(2).get() == 4


def test_async_functions_and_methods(memory):
    f = pickle.loads(pickle.dumps(memory.cache(square_later)))
    assert (
        asyncio.run(f.call(2))[0]
        == asyncio.run(f(2))
        == asyncio.run(f.call_and_shelve(2)).get()
        == 4
    )

    class Shop:
        @memory.cache
        def price(self, n):
            return n

    assert Shop().price.call(2)[0] == 2 and Shop().price.check_call_in_cache(2)


@pytest.mark.parametrize("mode", ["r", "c", "r+"])
def test_mmap_mode_gives_maps_that_never_write_to_the_store(tmp_path, mode):
    f = Memory(tmp_path, mmap_mode=mode).cache(np.zeros)
    for _ in range(3):
        array = f(200_000)
        assert isinstance(array, np.memmap) and array.flags.writeable == (mode != "r")
        assert not array.any()
        if mode != "r":
            array[0] = 1


@pytest.mark.parametrize("compress", [True, 3, "gzip", ("zlib", 9)])
def test_compress(tmp_path, compress):
    Memory(tmp_path, compress=compress).cache(np.zeros)(10**5)
    assert 0 < sum(each.stat().st_size for each in tmp_path.rglob("*.entry")) < 2000


def test_verbose_tells_of_each_miss(tmp_path, capsys):
    f = Memory(tmp_path, verbose=1).cache(square)
    f(1), f(1)
    assert capsys.readouterr().out.count("[Memory] Calling tests.memo.test_memory.square") == 1


def test_a_callback_judges_each_hit_and_a_caller_is_not_stored(memory, outcome):
    verdicts = [True]
    f = memory.cache(
        square, cache_validation_callback=lambda metadata: metadata["time"] and verdicts[0]
    )
    assert [outcome(f, 1)[0] for _ in range(3)] == ["miss", "hit", "hit"]
    verdicts[0] = False
    assert outcome(f, 1)[0] == "miss"
    with pytest.warns(keepwarm.KeepwarmWarning, match="only a callback tells"):
        keepwarm.memoize(lambda: f(1))()


@pytest.mark.parametrize("library", ["keepwarm", "joblib"])
def test_expires_after(memory, outcome, library):
    f = memory.cache(
        square, cache_validation_callback=pytest.importorskip(library).expires_after(seconds=0.5)
    )
    f(1)
    time.sleep(0.6)
    assert outcome(f, 1)[0] == "miss"


@pytest.mark.parametrize(
    "limit",
    [{"items_limit": 2}, {"bytes_limit": "200K"}, {"age_limit": datetime.timedelta(hours=1)}],
)
def test_reduce_size_keeps_what_was_used_last(memory, limit):
    f = memory.cache(np.full)
    for n in range(4):
        f(10**4, n)
    for path in __import__("pathlib").Path(memory.location).rglob("*.entry"):
        os.utime(path, (time.time() - 7200,) * 2)
    f(10**4, 0), f(10**4, 3)
    memory.reduce_size(**limit)
    assert [f.check_call_in_cache(10**4, n) for n in range(4)] == [True, False, False, True]


def test_a_back_end_that_we_lack_is_refused_with_our_equivalent():
    with pytest.raises(keepwarm.SettingError, match="remote="):
        Memory("bucket", backend="s3")
