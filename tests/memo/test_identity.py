"""A hit gives what the call gave: live objects, whole subclasses, and a generator's items."""

import asyncio
import gc
import warnings
import weakref

import pytest

import keepwarm

LIVE = """
    class Node:
        def __init__(self, score, parent=None): self.score, self.parent = score, parent
    root = Node(0)
    root.children = [Node(1, root), Node(2, root)]
    TABLE = {"a": [1], "b": [1]}
    best = memoize(lambda nodes: max(nodes, key=lambda node: node.score))
    pick = memoize(lambda name: {"row": TABLE[name], "copy": list(TABLE[name])})
    same = memoize(lambda value: value)
"""


def test_an_argument_or_a_global_in_the_result_is_the_live_object(space, outcome):
    for verdict in ("miss", "hit"):
        work = space.load(LIVE)
        nodes = [work.Node(1), work.Node(1)]
        assert outcome(work.best, nodes) == (verdict, nodes[0])
        assert outcome(work.best, work.root.children) == (verdict, work.root.children[1])
        for _ in range(3):
            picked, given = work.pick("b"), [1]
            assert picked["row"] is work.TABLE["b"] is not picked["copy"]
            assert work.same(given) is given


def test_equal_arguments_that_are_shared_in_another_way_give_the_right_one(space):
    work = space.load(LIVE + "    last = memoize(lambda rows: rows[-1])")
    row = [1]
    for rows in ([row, row], [row, [1]], [row, row]):
        assert work.last(rows) is rows[-1]


SUBCLASSES = {
    "Counter": "class C(collections.Counter): pass",
    "defaultdict": "class C(collections.defaultdict): pass",
    "set": "class C(set): pass",
    "BytesIO": "import io\nclass C(io.BytesIO): pass",
    "getstate": "class C:\n def __getstate__(self): return {}",
    "None in its state": "class C:\n def __getstate__(self): return {'unit': None}",
    "reduce": "class C:\n def __reduce__(self): return C, ()",
    "masked array": "import numpy\nclass M(numpy.ma.MaskedArray): pass\nC = lambda: M([1, 2])",
    "sparse array": "import scipy.sparse\nC = lambda: scipy.sparse.csr_array([[1]])",
}


@pytest.mark.parametrize("source", SUBCLASSES.values(), ids=SUBCLASSES)
def test_an_attribute_that_a_pickle_drops_counts_and_comes_back(space, outcome, source):
    if "scipy" in source:
        pytest.importorskip("scipy")
    work = space.load(
        f"{source}\ndef make(unit):\n made = C()\n made.unit = unit\n return made\n"
        "read, build = memoize(lambda given: given.unit), memoize(make)"
    )
    for unit, verdict in (("m", "miss"), ("s", "miss"), ("m", "hit")):
        assert outcome(work.read, work.make(unit)) == (verdict, unit)
        how, made = outcome(work.build, unit)
        assert (how, made.unit) == (verdict, unit)


def test_the_warning_names_the_attribute_that_has_no_key(space):
    work = space.load("""
        import sqlite3
        class Store:
            def __init__(self): self.db = sqlite3.connect(":memory:")
            def __getstate__(self): return {}
        f = memoize(lambda store: 1)
    """)
    store = work.Store()
    with pytest.warns(keepwarm.KeepwarmWarning, match="argument store.db: sqlite3.Connection"):
        work.f(store)
    store.db.close()


def test_an_executor_counts_by_what_its_subclass_adds(space, outcome):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        class Runner(ThreadPoolExecutor):
            def total(self): return sum(self.map(abs, [FIRST, self.k]))
        runner = Runner(1)
        runner.k = SECOND
        f = memoize(lambda: runner.total())
    """
    for first, second, verdict in ((1, 1, "miss"), (1, 1, "hit"), (2, 1, "miss"), (2, 2, "miss")):
        work = space.load(source.replace("FIRST", str(first)).replace("SECOND", str(second)))
        assert outcome(work.f) == (verdict, first + second)
        work.runner.shutdown()


GENERATOR = """
    STEP, EXTRA = 1, [0]
    def totals(rng):
        total = 0
        for i in range(4):
            total += STEP + EXTRA[0] + rng.randrange(10)
            yield total
    async def later(rng):
        for total in totals(rng):
            yield total
    def use(f, between):
        rng, found = random.Random(0), []
        for total in f(rng):
            found.append(total)
            exec(between, globals(), locals())
        return found, rng.random()
    async def use_later(f, between):
        rng, found = random.Random(0), []
        async for total in f(rng):
            found.append(total)
            exec(between, globals(), locals())
        return found, rng.random()
"""
BETWEEN = ["global STEP; STEP = len(found) % 2 * 4 + 1", "EXTRA[0] += 1", "rng.random()"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("change", BETWEEN)
def test_a_generators_key_holds_for_every_item(space, change, is_async):
    def play(wrap, between):
        work = space.load(GENERATOR)
        if is_async:
            return asyncio.run(work.use_later(wrap(work.later), between))
        return work.use(wrap(work.totals), between)

    for between in (change, "pass", change, "pass"):
        with warnings.catch_warnings(action="ignore"):
            assert play(keepwarm.memoize, between) == play(lambda f: f, between)
    assert keepwarm.stats().hits == 2


@pytest.mark.parametrize("body", ["return len(x.rows)", "yield x.size", "x.rows.pop()", "1 / 0"])
def test_arguments_are_released_when_the_call_ends(space, body):
    work = space.load(f"""
        class Data:
            def __init__(self): self.rows = [bytearray(1)]
            @functools.cached_property
            def size(self): return [1]
        @memoize
        def f(x):
            {body}
        def call(x):
            try: list(f(x) or ()) if "yield" in {body!r} else f(x)
            except ZeroDivisionError: pass
    """)
    gc.disable()
    try:
        for _ in range(2):
            reference = weakref.ref(data := work.Data())
            with warnings.catch_warnings(action="ignore"):
                work.call(data)
            del data
            assert reference() is None
    finally:
        gc.enable()
