"""Side effects that a hit may skip, and those that it may not."""

import ast
import re

import pytest

import keepwarm
from keepwarm import KeepwarmWarning
from tests.warned import keepwarms

# The state, and a statement that counts a call.
COUNTERS = {
    "global": ("n = 0", "global n; n += 1"),
    "spelled out": ("n = 0", "global n; n = n + 1"),
    "dict item": ("n = {'calls': 0}", "n['calls'] += 1"),
    "list item": ("n = [0]", "n[0] += 1"),
    "get": ("n = {}", "n['f'] = n.get('f', 0) + 1"),
    "Counter": ("n = collections.Counter()", "n['f'] += 1"),
    "attribute": ("import types; n = types.SimpleNamespace(calls=0)", "n.calls += 1"),
    "class": ("class N:\n calls = 0\n def hit(self): type(self).calls += 1", "N().hit()"),
    "module": ("import other", "other.n += 1"),
    "helper's attribute": ("def g(): g.calls += 1\ng.calls = 0", "g()"),
    "own attribute": ("", "f.calls += 1"),
    "cell": ("def make():\n n = 0\n def g():\n  nonlocal n; n += 1\n return g\ng = make()", "g()"),
}


def program(state, statement, result="x"):
    return f"{state}\n@memoize\ndef f(x):\n    {statement}\n    return {result}\nf.calls = 0\n"


@pytest.mark.parametrize("counter", COUNTERS.values(), ids=COUNTERS)
def test_a_call_counter_is_not_in_the_key(space, outcome, counter):
    space.write("other.py", "n = 0")
    f = space.load(program(*counter)).f
    assert [outcome(f, x)[0] for x in (1, 2, 1, 2)] == ["miss", "miss", "hit", "hit"]
    assert outcome(space.load().f, 2) == ("hit", 2)


NOT_COUNTERS = {
    "returned": ("n = 0", "global n; n += 1", "n"),
    "read by a helper": ("n = []\ndef g(): return len(n)", "n.append(x)", "g()"),
    "item read": ("n = {'a': 0}", "n['a'] += 1", "n['a']"),
    "next": ("n = iter([1, 2, 3])", "y = next(n)", "y"),
    "walrus": ("n = 0", "global n; n = (y := n) + 1", "y + 1"),
    "alias": ("n = []; m = n", "n.append(x)", "len(m)"),
    "class": ("class N: calls = 0", "N.calls += 1", "N().calls"),
    "getattr": ("class N: calls = 0", "N.calls += 1", "getattr(N, 'calls')"),
    "format": ("class N: calls = 0", "N.calls += 1", "int('{0.calls}'.format(N))"),
    "vars": ("class N: calls = 0", "N.calls += 1", "vars(N)['CALLS'.lower()]"),
    "own append": ("class N:\n k = 0\n def append(s, x): s.k += x\nn = N()", "n.append(x)", "n.k"),
    "overwritten": ("n = {'a': 0}", "n['a'] = y = n['a'] + 1", "y"),
}


@pytest.mark.parametrize("state", NOT_COUNTERS.values(), ids=NOT_COUNTERS)
def test_a_call_that_changes_state_that_it_reads_is_not_stored(space, state):
    f = space.load(program(*state)).f
    with pytest.warns(KeepwarmWarning, match="is not cached: it changes") as caught:
        assert [f(1), f(1), f(1)] == [1, 2, 3]
    assert len(keepwarms(caught)) == 1
    assert f.cache_info().entries == 0


# The state, a statement that changes it, and what the warning names.
LEFT_BEHIND = {
    "set for later code": ("MEAN = None", "global MEAN; MEAN = x", "global work.MEAN"),
    "made for later code": ("", "global MEAN; MEAN = x", "global work.MEAN"),
    "deleted": ("MEAN = 1", "global MEAN; del MEAN", "global work.MEAN"),
    "float": ("n = 0.0", "global n; n += 1", "global work.n"),
    "sum": ("n = 0", "global n; n += x", "global work.n"),
    "sometimes a constant": ("n = 0", "global n; n += x if x else 1", "global work.n"),
    "list": ("n = []", "n.append(x)", "global work.n"),
    "set": ("n = set()", "n.add(x)", "global work.n"),
    "histogram": ("n = collections.Counter()", "n[x] += 1", "global work.n[1]"),
    "dict": ("n = {}", "n[x] = 1", "global work.n[1]"),
    "count": ("n = itertools.count()", "next(n)", "global work.n"),
    "class": ("class C: best = 0", "C.best = x", "class work.C.best"),
    "function": ("def g(): pass", "g.last = x", "function work.g.last"),
    "module": ("import other", "other.log.append(x)", "global other.log"),
    "nested": (
        "class C: pass\nc = C(); c.parts = [C()]; c.parts[0].training = True",
        "c.parts[0].training = False",
        "global work.c.parts[0].training",
    ),
    "cell": (
        "def make():\n n = 0\n def g(x):\n  nonlocal n; n = x\n return g\ng = make()",
        "g(x)",
        "closure work.make.<locals>.g.n",
    ),
}


@pytest.mark.parametrize(("state", "change", "name"), LEFT_BEHIND.values(), ids=LEFT_BEHIND)
def test_a_call_that_leaves_a_change_behind_is_not_stored_unless_that_is_allowed(
    space, outcome, state, change, name
):
    space.write("other.py", "log = []")
    source = f"{state}\ndef f(x):\n    {change}\n"
    f = keepwarm.memoize(space.load(source).f)
    with pytest.warns(KeepwarmWarning, match=rf"changes {re.escape(name)} \(work.py:") as caught:
        f(1)
    assert f.cache_info().entries == 0
    remedy = ast.literal_eval(re.search(r"allow_mutation=(.*)\.$", str(caught[0].message))[1])
    for allowed, expected in ((remedy, "miss"), (True, "hit")):
        f = keepwarm.memoize(space.load().f, allow_mutation=allowed)
        assert outcome(f, 1)[0] == expected


def test_setting_a_global_to_what_it_is_does_not_serve_a_process_where_it_is_not(space):
    source = "WIDTH = START\n@memoize\ndef f():\n global WIDTH\n WIDTH = 8"
    space.load(source.replace("START", "8")).f()
    work = space.load(source.replace("START", "0"))
    with pytest.warns(KeepwarmWarning, match="changes global work.WIDTH"):
        work.f()
    assert work.WIDTH == 8


def test_allowing_one_change_does_not_allow_another(space):
    work = space.load("""
        class Net:
            def __init__(self): self.training, self.steps = True, []
        @memoize(allow_mutation=["net.training"])
        def score(net, logged):
            net.training = False
            net.steps += [1] * logged
            return net
    """)
    given = [work.Net(), work.Net()]
    assert [work.score(net, 0).training for net in given] == [False, False]
    assert [net.training for net in given] == [False, True]
    with pytest.warns(KeepwarmWarning, match=r"changes argument net.steps \("):
        work.score(work.Net(), 1)


def test_a_versioned_call_that_changes_a_global_is_not_stored(space):
    work = space.load("LOG = []\nf = memoize(lambda: LOG.append(1), version=1, name='f')")
    with pytest.warns(KeepwarmWarning, match="changes global work.LOG"):
        work.f(), work.f()
    assert work.LOG == [1, 1]


@pytest.mark.parametrize("given", [1, [""], [None], "  "])
def test_allow_mutation_takes_only_names(given):
    with pytest.raises(keepwarm.SettingError, match="allow_mutation= takes"):
        keepwarm.memoize(len, allow_mutation=given)


MOVED_ON = {
    "BytesIO": ("io.BytesIO(b'abcdef')", "x.read(2)"),
    "StringIO": ("io.StringIO('a\\nb\\nc')", "x.readline()"),
    "Random": ("random.Random(0)", "x.gauss(0, 1)"),
    "Generator": ("numpy.random.default_rng(0)", "x.normal()"),
    "RandomState": ("numpy.random.RandomState(0)", "x.normal()"),
}


@pytest.mark.parametrize("as_global", [False, True])
@pytest.mark.parametrize(("value", "step"), MOVED_ON.values(), ids=MOVED_ON)
def test_a_hit_moves_a_stream_or_a_generator_on(space, outcome, value, step, as_global):
    source = f"import io, numpy\nx = {value}\ndef f({'' if as_global else 'x'}): return {step}"

    def steps(wrap):
        work = space.load(source)
        f, given = wrap(work.f), [] if as_global else [work.x]
        return [outcome(f, *given) for _ in range(2)], work.f(*given)

    plain, then = steps(lambda f: f)
    for verdict in ("miss", "hit"):
        assert steps(keepwarm.memoize) == ([(verdict, each) for _, each in plain], then)


ARGUMENTS = {
    "list": ("[2, 1]", "x.sort()"),
    "dict that gains a key": ("{}", "x['a'] = 1"),
    "array": ("numpy.zeros(3)", "x[1] = 1"),
    "object": ("Thing()", "x.fitted = True"),
    "iterator": ("iter([1, 2])", "next(x)"),
    "stream": ("__import__('io').StringIO()", "x.write('a')"),
}


@pytest.mark.parametrize(("value", "change"), ARGUMENTS.values(), ids=ARGUMENTS)
def test_a_call_that_changes_its_argument_is_not_stored(space, outcome, value, change):
    work = space.load(f"""
        import numpy
        class Thing: pass
        def make(): return {value}
        def f(x): {change}
    """)
    f = work.memoize(work.f)
    with pytest.warns(KeepwarmWarning, match="it changes argument x"):
        f(work.make())
    assert not f.is_cached(work.make())
    assert keepwarm.stats().misses_by_reason == {"uncacheable": 1}
    ignoring = work.memoize(work.f, ignore="x")
    assert [outcome(ignoring, work.make())[0] for _ in range(2)] == ["miss", "hit"]


def test_equal_objects_differ_where_a_dict_goes_by_their_identity(space):
    work = space.load("""
        class Node: pass
        a, b = Node(), Node()
        WEIGHTS = {a: 1, b: 2}
        f = memoize(lambda node: WEIGHTS.get(node))
    """)
    assert [work.f(each) for each in (work.a, work.b, work.Node())] == [1, 2, None]


def test_computing_a_cached_property_is_no_change(space, outcome):
    work = space.load("""
        class Thing:
            @functools.cached_property
            def size(self): return 3
        f = memoize(lambda thing: thing.size)
    """)
    assert [outcome(work.f, work.Thing()) for _ in range(2)] == [("miss", 3), ("hit", 3)]
    thing = work.Thing()
    thing.size = 4
    assert work.f(thing) == 4


# Each with a twin that differs in one option, and sums to something else.
GROUPINGS = [
    ("groupby('a')", "groupby('b')"),
    ("groupby('a')['b']", "groupby('a')['a']"),
    ("groupby('a').rolling(2)", "groupby('a').rolling(1)"),
    ("rolling(2)", "rolling(2, min_periods=1)"),
    ("ewm(com=1)", "ewm(com=2)"),
    ("resample('2D')", "resample('3D')"),
]


@pytest.mark.parametrize(("grouping", "twin"), GROUPINGS)
def test_summing_a_pandas_grouping_is_no_change(space, outcome, grouping, twin):
    pandas = pytest.importorskip("pandas")
    f = space.load("f = memoize(lambda groups: groups.sum().to_csv())").f

    def groups(text, last):
        days = pandas.date_range("2020", periods=3)
        frame = pandas.DataFrame({"a": [1, 1, 2], "b": [1.0, 2.0, last]}, index=days)
        return eval(f"frame.{text}", {"frame": frame})

    calls = [(grouping, 3, "miss"), (grouping, 3, "hit"), (grouping, 4, "miss"), (twin, 3, "miss")]
    for text, last, verdict in calls:
        assert outcome(f, groups(text, last)) == (verdict, groups(text, last).sum().to_csv())
    used = groups(grouping, 5)
    assert [outcome(f, used)[0] for _ in range(3)][-1] == "hit"


def test_what_a_pandas_grouping_kept_from_before_an_edit_counts(space):
    pandas = pytest.importorskip("pandas")
    f = space.load("f = memoize(lambda groups: groups.sum().b.tolist())").f
    frame = pandas.DataFrame({"a": [1, 1, 2], "b": [1, 2, 3]})
    early = frame.groupby("a")
    early.sum()
    frame["b"] = [10, 20, 30]
    assert f(early) == [3, 3]
    assert f(frame.groupby("a")) == [30, 30]


CHANGES = [
    "TABLE['a'][0] = 2",
    "TABLE['a'] = [2]",
    "config.rate = 2",
    "Config.extra = 1",
    "ARRAY[0] = 1",
    "helper.__defaults__ = (2,)",
    "helper.__code__ = (lambda k=1: 5).__code__",
    "abs = lambda x: 7",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_two_repeated_calls_takes_effect_at_once(space, change):
    work = space.load("""
        import numpy
        class Config: extra = 0
        TABLE, ARRAY, config = {"a": [1]}, numpy.zeros(2), Config()
        config.rate = 1
        def helper(k=1): return k
        f = memoize(lambda: abs(TABLE["a"][0] + ARRAY[0] + config.rate + config.extra + helper()))
    """)
    assert [work.f(), work.f(), work.f()] == [3] * 3
    exec(change, vars(work))
    assert work.f() == work.f.__wrapped__() != 3


# EDIT marks what changes from 1 to 2.
REFLECTED = {
    "subclass": "class B: pass\nclass C(B): k = EDIT\ndef g(): return B.__subclasses__()[0].k",
    "docstring": "def h(): 'EDIT'\ndef g(): return int(h.__doc__)",
    "annotation": "def h(x: EDIT): pass\ndef g(): return int(h.__annotations__['x'])",
    "own module": "K = EDIT\ndef g(): return getattr(sys.modules[__name__], 'K')",
}


@pytest.mark.parametrize("source", REFLECTED.values(), ids=REFLECTED)
def test_what_code_finds_by_reflection_counts(space, outcome, source):
    for value, expected in ((1, "miss"), (1, "hit"), (2, "miss")):
        work = space.load(source.replace("EDIT", str(value)) + "\nf = memoize(g)")
        assert outcome(work.f) == (expected, value)
