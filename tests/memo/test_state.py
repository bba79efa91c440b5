"""Side effects that a hit may skip, and those that it may not."""

import warnings

import pytest

import keepwarm
from keepwarm import KeepwarmWarning
from tests.warned import keepwarms

# The state, and a statement that adds to it.
TALLIES = {
    "counter": ("n = 0", "global n; n += 1"),
    "spelled out": ("n = 0", "global n; n = n + 1"),
    "seconds": ("n = 0.0", "global n; n += abs(x if x else -x) * 2"),
    "list": ("n = []", "n.append((x, [i for i in range(x)], f'{x}'))"),
    "list +=": ("n = []", "global n; n += [x]"),
    "set": ("n = set()", "n.add(x)"),
    "dict item": ("n = {'calls': 0}", "n['calls'] += 1"),
    "list item": ("n = [0]", "n[0] += 1"),
    "get": ("n = {}", "n[x] = n.get(x, 0) + 1"),
    "Counter": ("n = collections.Counter()", "n[str(x)] += 1; n.update([x])"),
    "lists by key": ("n = collections.defaultdict(list)", "n['a'].append(x)"),
    "count": ("n = itertools.count()", "next(n)"),
    "attribute": ("import types; n = types.SimpleNamespace(calls=0)", "n.calls += 1"),
    "class": ("class N:\n calls = 0\n def hit(self): type(self).calls += 1", "N().hit()"),
    "module": ("import other", "other.n += 1; other.log.append(other.K)"),
    "helper's attribute": ("def g(): g.calls += 1\ng.calls = 0", "g()"),
    "own attribute": ("", "f.calls += 1"),
    "cell": ("def make():\n n = 0\n def g():\n  nonlocal n; n += 1\n return g\ng = make()", "g()"),
}


def program(state, statement, result="x"):
    return f"{state}\n@memoize\ndef f(x):\n    {statement}\n    return {result}\nf.calls = 0\n"


@pytest.mark.parametrize("tally", TALLIES.values(), ids=TALLIES)
def test_a_tally_is_not_in_the_key(space, outcome, tally):
    space.write("other.py", "n, log, K = 0, [], 1")
    f = space.load(program(*tally)).f
    assert [outcome(f, x)[0] for x in (1, 2, 1, 2)] == ["miss", "miss", "hit", "hit"]
    assert outcome(space.load().f, 2) == ("hit", 2)


NOT_TALLIES = {
    "returned": ("n = 0", "global n; n += 1", "n"),
    "read by a helper": ("n = []\ndef g(): return len(n)", "n.append(x)", "g()"),
    "item read": ("n = {'a': 0}", "n['a'] += 1", "n['a']"),
    "next": ("n = iter([1, 2, 3])", "y = next(n)", "y"),
    "walrus": ("n = 0", "global n; n = (y := n) + 1", "y + 1"),
    "alias": ("n = []; m = n", "n.append(x)", "len(m)"),
    "class": ("class N: calls = 0", "N.calls += 1", "N().calls"),
    "getattr": ("class N: calls = 0", "N.calls += 1", "getattr(N, 'calls')"),
    "own append": ("class N:\n k = 0\n def append(s, x): s.k += x\nn = N()", "n.append(x)", "n.k"),
    "overwritten": ("n = {'a': 0}", "n['a'] = y = n['a'] + 1", "y"),
}


@pytest.mark.parametrize("state", NOT_TALLIES.values(), ids=NOT_TALLIES)
def test_a_call_that_changes_state_that_it_reads_is_not_stored(space, state):
    f = space.load(program(*state)).f
    with pytest.warns(KeepwarmWarning, match="is not cached: it changes") as caught:
        assert [f(1), f(1), f(1)] == [1, 2, 3]
    assert len(keepwarms(caught)) == 1
    assert f.cache_info().entries == 0


READ = "int(Path('MODEL.TXT'.lower()).read_text()) * SCALE"
LAZY = {
    "global": f"M = None\ndef model():\n global M\n if M is None: M = [{READ}]\n return M[0]",
    "no key": "import sqlite3\nM = None\ndef model():\n global M\n"
    f" if M is None: M = {READ}, sqlite3.connect(':memory:')\n return M[0]",
    "cell": "def make():\n m = None\n def model():\n  nonlocal m\n"
    f"  m = m or {READ}\n  return m\n return model\nmodel = make()",
    "class": "class H:\n m = None\n @classmethod\n def get(c):\n"
    f"  if c.m is None: c.m = {READ}\n  return c.m\nmodel = H.get",
    "dict": f"D = {{}}\ndef model():\n if 'm' not in D: D['m'] = {READ}\n return D['m']",
    "default": f"def model(seen={{}}):\n if not seen: seen[0] = {READ}\n return seen[0]",
    "defaultdict": f"D = collections.defaultdict(lambda: {READ})\ndef model(): return D[0]",
    "attribute": f"def model():\n if not hasattr(model, 'm'): model.m = {READ}\n return model.m",
    "field": "class H:\n def __init__(s): s.m = None\n def get(s):\n"
    f"  if s.m is None: s.m = {READ}\n  return s.m\nmodel = H().get",
    "item": f"S = dict(m=None)\ndef model():\n if not S['m']: S['m'] = {READ}\n return S['m']",
    "early return": "M = None\ndef model():\n global M\n if M is not None: return M[0]\n"
    f" M = [{READ}]\n return M[0]",
    "unbound": f"def model():\n global M\n try: M\n except NameError: M = {READ}\n return M",
    "import": "np = M = None\ndef model():\n global np, M\n"
    f" if np is None:\n  import numpy as np\n  M = {READ}\n return np.abs(M)",
    "cache": f"@functools.cache\ndef model(): return {READ}",
    "lru_cache": f"@functools.lru_cache(4)\ndef model(): return {READ}",
}
USES_MODEL = """
SCALE = 1
@memoize(OPTIONS)
def f(x):
    return model() + int(Path(f"{x}.txt").read_text())
"""
lazy_state = pytest.mark.parametrize("state", LAZY.values(), ids=LAZY)
quiet = pytest.mark.filterwarnings("ignore:.*adds keys to a dict", "ignore::ResourceWarning")


def load_with_model(space, state, options=""):
    for name, text in {"model": "10", "1": "1", "2": "2"}.items():
        space.write(f"{name}.txt", text)
    return space.load(state + USES_MODEL.replace("OPTIONS", options))


@quiet
@lazy_state
@pytest.mark.parametrize("options", ["", "version=1"])
def test_lazily_filled_state_hits_and_its_file_counts_for_every_call(
    space, outcome, state, options
):
    f = load_with_model(space, state, options).f
    assert [outcome(f, x)[0] for x in (1, 2, 1, 2)] == ["miss", "miss", "hit", "hit"]
    assert outcome(space.load().f, 2) == ("hit", 12)
    space.write("1.txt", "3")
    assert outcome(space.load().f, 2) == ("hit", 12)
    space.write("model.txt", "20")
    assert outcome(space.load().f, 2) == ("miss", 22)


@quiet
@lazy_state
def test_a_result_of_an_outdated_model_is_not_stored_as_the_new_one(space, state):
    f = load_with_model(space, state).f
    f(1)
    space.write("model.txt", "20")
    assert f(2) == 12
    assert space.load().f(2) == 22


@quiet
@lazy_state
def test_state_that_was_filled_under_other_globals_counts_by_content(space, state):
    work = load_with_model(space, state)
    work.f(1)
    work.SCALE = 2
    with warnings.catch_warnings(action="ignore"):
        assert work.f(2) == 12
    work = space.load()
    work.SCALE = 2
    assert work.f(2) == 22


@quiet
@lazy_state
def test_state_that_was_filled_outside_any_cached_call_counts_by_content(space, state):
    work = load_with_model(space, state)
    for text in ("10", "20"):
        space.write("model.txt", text)
        work = space.load()
        work.model()
        with warnings.catch_warnings(action="ignore"):
            assert work.f(1) == int(text) + 1


def test_a_lazily_loaded_value_that_is_then_changed_counts(space):
    work = load_with_model(space, LAZY["global"])
    assert [work.f(1), work.f(1), work.f(1)] == [11] * 3
    work.M[0] = 50
    assert work.f(1) == 51


def test_a_function_that_only_reads_what_another_filled_depends_on_it(space):
    source = """
        RATE = None
        @memoize
        def setup(rate):
            global RATE
            RATE = RATE or rate
        read = memoize(lambda: RATE)
    """
    for rate in (1, 2):
        work = space.load(source)
        work.setup(rate)
        assert work.read() == rate


def test_fitting_a_global_object_is_no_lazy_load(space):
    work = space.load("""
        class Scaler:
            def __init__(self): self.mean = None
            def fit(self, x): self.mean = x
        scaler = Scaler()
        f = memoize(lambda x: scaler.fit(x))
    """)
    with pytest.warns(KeepwarmWarning, match="changes global work.scaler"):
        work.f(1)


def test_counter_model_and_private_dict_hit_in_this_process_and_the_next(project):
    project.write("model.txt", "10")
    project.write(
        "helpers.py",
        """
        _model, _squares = None, {}
        def model():
            global _model
            if _model is None:
                with open("MODEL.TXT".lower()) as file:
                    _model = {"weight": int(file.read())}
            return _model
        def square(x):
            if x not in _squares:
                _squares[x] = x * x
            return _squares[x]
        """,
    )
    project.write(
        "main.py",
        """
        import sys, helpers, keepwarm
        calls = 0
        @keepwarm.memoize
        def predict(x):
            global calls
            calls += 1
            return helpers.model()["weight"] * helpers.square(x)
        print([predict(int(x)) for x in sys.argv[1]], calls)
        """,
    )
    first = project.run("main.py", "1212")
    assert first.stdout.strip() == "[10, 40, 10, 40] 2"
    assert first.stderr.count("KeepwarmWarning") == first.stderr.count("adds keys to a dict") == 1
    second = project.run("main.py", "21")
    assert (second.stdout.strip(), second.stderr) == ("[40, 10] 0", "")
    assert project.output("main.py", "3213") == "[90, 40, 10, 90] 1"
    project.write("model.txt", "20")
    assert project.output("main.py", "2312") == "[80, 180, 20, 80] 3"
    assert project.output("main.py", "123") == "[20, 80, 180] 0"


RUNNING = {
    "last": "y = 0 if v is None else x - v\n v = x\n return y",
    "best": "if v is None or x > v: v = x\n return v",
    "total": "v = x if v is None else v + x\n return v",
}


@pytest.mark.parametrize("body", RUNNING.values(), ids=RUNNING)
def test_a_running_value_that_starts_as_none_is_no_lazy_load(space, body):
    source = f"v = None\ndef f(x):\n global v\n {body}"
    expected = list(map(space.load(source).f, (1, 1, 5, 1)))
    with pytest.warns(KeepwarmWarning, match="it changes global work.v"):
        for _ in range(2):
            work = space.load()
            assert list(map(work.memoize(work.f), (1, 1, 5, 1))) == expected


SETTINGS = "@functools.cache\ndef get(): return dict(rate=1)\nf = memoize(lambda: get()['rate'])"


@pytest.mark.parametrize("calls_before", [0, 3])
def test_the_one_object_in_a_cache_counts_once_it_is_changed(space, calls_before):
    for rate in (2, 3):
        work = space.load(SETTINGS)
        assert [work.f() for _ in range(calls_before)] == [1] * calls_before
        work.get()["rate"] = rate
        assert work.f() == rate


def test_a_cache_that_numpy_filled_outside_any_call_counts_by_content(space):
    for number in (1, 2):
        space.write("a.txt", str(number))
        work = space.load("""
            import numpy
            table = functools.cache(lambda name: numpy.genfromtxt(name + ".txt"))
            table("a")
            f = memoize(lambda: table("a"))
        """)
        assert work.f() == number


def test_a_private_dict_warns_once_and_hits(space, outcome):
    f = space.load("""
        _seen = {0: 0, 1: 1}
        def fib(n):
            if n not in _seen:
                _seen[n] = fib(n - 1) + fib(n - 2)
            return _seen[n]
        f = memoize(lambda n: fib(n))
    """).f
    with pytest.warns(KeepwarmWarning, match=r"adds keys to a dict \(global work._seen") as caught:
        assert [outcome(f, n)[0] for n in (5, 9, 12, 5, 9)] == ["miss"] * 3 + ["hit"] * 2
    assert len(keepwarms(caught)) == 1
    assert outcome(space.load().f, 12) == ("hit", 144)


ARGUMENTS = {
    "list": ("[2, 1]", "x.sort()"),
    "dict that gains a key": ("{}", "x['a'] = 1"),
    "array": ("numpy.zeros(3)", "x[1] = 1"),
    "object": ("Thing()", "x.fitted = True"),
    "iterator": ("iter([1, 2])", "next(x)"),
    "Random": ("random.Random(0)", "x.random()"),
    "Generator": ("numpy.random.default_rng(0)", "x.normal()"),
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


DRAWS = ["random.random()", "uniform(0, 1)", "numpy.random.rand()", "rand()"]
RANDOM = "import numpy\nfrom random import uniform\nfrom numpy.random import rand\n"


@pytest.mark.parametrize("draw", DRAWS)
def test_an_unseeded_draw_is_stored_and_warns_once(space, outcome, draw):
    f = space.load(f"{RANDOM}f = memoize(lambda x: {draw})").f
    with pytest.warns(KeepwarmWarning, match="seed is not in the key") as caught:
        first = f(1)
        f(2)
    assert len(keepwarms(caught)) == 1
    assert outcome(f, 1) == ("hit", first)


def test_a_generator_warns_only_if_it_has_no_seed(space):
    f = space.load(f"{RANDOM}f = memoize(lambda seed: numpy.random.default_rng(seed).random())").f
    f(1)
    with pytest.warns(KeepwarmWarning, match="a random generator that has no seed"):
        first = f(None)
    assert f(None) == first


def test_a_field_named_seed_does_not_silence_the_warning(space):
    f = space.load("class Args: seed = 1\nf = memoize(lambda: Args.seed + random.random())").f
    with pytest.warns(KeepwarmWarning, match="seed is not in the key"):
        f()


@pytest.mark.parametrize("draw", DRAWS)
def test_a_seeded_draw_does_not_warn(space, outcome, draw):
    f = space.load(program(RANDOM, "random.seed(x); numpy.random.seed(x)", draw)).f
    assert (outcome(f, 1)[0], outcome(f, 1)) == ("miss", ("hit", f.__wrapped__(1)))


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
