import asyncio
import copy
import functools
import inspect
import math
import pickle

import cloudpickle
import pytest

import keepwarm
from keepwarm import KeepwarmWarning, explain, memoize


def test_all_spellings_of_a_call_share_an_entry(outcome):
    @memoize
    def f(a, /, b, c=3, *rest, d=4, **more):
        return a, b, c, rest, d, more

    assert outcome(f, 1, 2) == ("miss", (1, 2, 3, (), 4, {}))
    same = [outcome(f, 1, b=2), outcome(f, 1, 2, 3), outcome(f, 1, d=4, c=3, b=2)]
    assert {how for how, _ in same} == {"hit"}
    assert f(1, 2, 3, 4, a=5, self=6) == (1, 2, 3, (4,), 4, {"a": 5, "self": 6})
    with pytest.raises(TypeError, match=r"f\(\) missing 1 required positional argument: 'b'"):
        f(1)


def test_spellings_are_shared_through_a_wrapper_only_where_it_cannot_tell(outcome):
    def inner(x, k=1):
        return x * k

    @functools.wraps(inner)
    def passes_on(*args, **kwargs):
        return inner(*args, **kwargs)

    @functools.wraps(inner)
    def has_a_default(*args, **kwargs):
        return inner(*args, **{"k": 5, **kwargs})

    f, g = memoize(passes_on), memoize(has_a_default)
    assert [outcome(f, 2), outcome(f, x=2, k=1)] == [("miss", 2), ("hit", 2)]
    assert [g(2), g(2, k=1)] == [10, 2]


class Scale:
    def __init__(self, k):
        self.k = k

    def __call__(self, x):
        return self.k * x

    @memoize
    def method(self, x):
        """Scale."""
        return self.k * x

    @property
    @memoize
    def doubled(self):
        return 2 * self.k

    @memoize
    @classmethod
    def above(cls, x):
        return cls.__name__, x

    @classmethod
    @memoize
    def below(cls, x):
        return cls.__name__, x

    @memoize
    @staticmethod
    def static_above(x):
        return x

    @staticmethod
    @memoize
    def static_below(x):
        return x


class Child(Scale):
    pass


def test_a_method_is_keyed_on_its_object_and_binds_its_helpers(outcome):
    assert [outcome(Scale(2).method, 3), outcome(Scale.method, Scale(2), 3)] == [
        ("miss", 6),
        ("hit", 6),
    ]
    assert (Scale(3).method(3), Scale(2).doubled, Scale(3).doubled) == (9, 4, 6)
    bound = Scale(2).method
    assert bound.is_cached(3) and explain(bound, 3) and not bound.is_cached(4)
    assert bound.refresh(3) == bound.__wrapped__(3) == pickle.loads(pickle.dumps(bound))(3) == 6
    assert (bound.__doc__, bound.__name__, str(inspect.signature(bound))) == (
        "Scale.",
        "method",
        "(x)",
    )
    assert memoize(lambda method: method(3))(bound) == 6


@pytest.mark.parametrize("name", ["above", "below", "static_above", "static_below"])
def test_class_and_static_methods(outcome, name):
    for owner in (Scale, Child):
        expected = 1 if "static" in name else (owner.__name__, 1)
        assert getattr(owner, name)(1) == expected
        assert outcome(getattr(owner(0), name), 1) == ("hit", expected)
        assert explain(getattr(owner, name), 1)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Scale(2), Scale(3)),
        (Scale(2).__call__, Scale(3).__call__),
        (Scale(2).method, Scale(3).method),
        (functools.partial(pow, 2), functools.partial(pow, 3)),
        (math.sqrt, math.exp),
        (str, float),
    ],
)
def test_any_callable(outcome, one, other):
    assert [memoize(one)(4), memoize(other)(4)] == [one(4), other(4)]
    assert outcome(memoize(one), 4) == ("hit", one(4))


def test_the_wrapper_looks_like_the_function():
    def f(x: int, k: str = "a") -> int:
        """Words."""

    wrapper = memoize(f)
    assert (wrapper.__name__, wrapper.__doc__, wrapper.__wrapped__) == ("f", "Words.", f)
    assert inspect.signature(wrapper) == inspect.signature(f)
    assert copy.deepcopy(wrapper) is wrapper
    with pytest.raises(TypeError, match="below @property"):
        memoize(property(f))


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
def test_the_wrapper_survives_pickling(outcome, pickler):
    @memoize(ttl=60)
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    assert fib(20) == 6765
    assert outcome(pickler.loads(pickler.dumps(fib)), 20) == ("hit", 6765)
    assert pickler.loads(pickler.dumps(Scale.method)) is Scale.method


def test_an_exception_is_not_stored():
    f = memoize(lambda x: 1 / x)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            f(0)
    assert f.cache_info() == (0, 2, 0)


@pytest.mark.parametrize("make", [lambda: [[1]], lambda: ([1],), lambda: [bytearray(1)]])
def test_changing_a_result_never_changes_a_later_hit(make):
    f = memoize(make)
    for _ in range(4):
        result = f()
        assert result == make()
        result[0].append(2)


def test_concurrent_awaits_of_one_key_compute_once():
    runs = []

    @memoize(ignore="runs")
    async def f(x):
        runs.append(x)
        await asyncio.sleep(0.01)
        return [x]

    async def main():
        return await asyncio.gather(*(f(x % 2) for x in range(8)))

    results = asyncio.run(main())
    assert results == [[0], [1]] * 4 == asyncio.run(main())
    assert results[0] is not results[2]
    assert sorted(runs) == [0, 1]
    assert asyncio.run(f.refresh(0)) == [0]
    assert len(runs) == 3
    assert inspect.iscoroutinefunction(f)


def test_a_cancelled_await_leaves_the_work_to_the_next():
    @memoize
    async def f():
        await asyncio.sleep(0.05)
        return 1

    async def main():
        first, second = asyncio.create_task(f()), asyncio.create_task(f())
        await asyncio.sleep(0.01)
        first.cancel()
        return await second

    assert asyncio.run(main()) == 1
    assert f.is_cached()


def test_tasks_keep_their_own_manifests(space):
    @memoize
    async def f(name):
        await asyncio.sleep(0.01)
        return (space.folder / f"{name}.txt").read_text()

    async def main():
        return await asyncio.gather(f("a"), f("b"))

    space.write("a.txt", "1")
    space.write("b.txt", "1")
    asyncio.run(main())
    space.write("b.txt", "2")
    assert (f.is_cached("a"), f.is_cached("b")) == (True, False)


def test_a_generator_is_lazy_and_stored_once_exhausted():
    @memoize
    def rows(n):
        row = []
        for i in range(n):
            row.append(i)
            yield row
        return "end"

    def drain():
        return (yield from rows(2))

    assert next(rows(10**12)) == [0]
    assert rows.cache_info().entries == 0
    for _ in range(2):
        assert [list(row) for row in rows(2)] == [[0], [0, 1]]
    generator = drain()
    assert [next(generator), next(generator)] == [[0], [0, 1]]
    with pytest.raises(StopIteration, match="end"):
        next(generator)
    assert rows.cache_info().hits == 2
    with keepwarm.configure(mode="verify"):
        assert len(list(rows(2))) == 2


def test_what_the_consumer_of_a_generator_reads_does_not_count(space):
    space.write("in.txt", "a\nb")
    space.write("other.txt", "")

    @memoize
    def lines(name):
        with open(name + ".txt") as file:
            yield from file

    for _ in lines("in"):
        (space.folder / "other.txt").read_text()
    space.write("other.txt", "changed")
    assert lines.is_cached("in")
    space.write("in.txt", "c")
    assert list(lines("in")) == ["c"]


def test_a_value_sent_into_a_generator_reaches_the_real_one():
    @memoize
    def echo():
        yield (yield 0)

    assert list(echo()) == [0, None]
    generator = echo()
    assert [next(generator), generator.send(5)] == [0, 5]
    assert next(generator, "end") == "end"
    echo.cache_clear()
    generator = echo()
    with pytest.warns(KeepwarmWarning, match="sent into it"):
        assert [next(generator), generator.send(5), *generator] == [0, 5]
    assert list(echo()) == [0, None]


def test_an_async_generator():
    @memoize
    async def count(n):
        for i in range(n):
            await asyncio.sleep(0)
            yield i

    async def main():
        return [i async for i in count(3)]

    assert asyncio.run(main()) == asyncio.run(main()) == [0, 1, 2]
    assert count.cache_info() == (1, 1, 1)
