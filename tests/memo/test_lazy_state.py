"""State that calls load lazily, and what only looks like it."""

import traceback
import warnings

import cloudpickle
import pytest

import keepwarm
from keepwarm import KeepwarmWarning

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
    "get": "D = {}\ndef model(k='m'):\n v = D.get(k)\n"
    f" if v is None: v = D[k] = {READ}\n return v",
    "except": "D = {}\ndef model(a=1, b=2):\n key = (a, b)\n try: return D[key]\n"
    f" except KeyError:\n  D[key] = v = {READ} * a\n  return v",
    "members": f"L = []\ndef model():\n if not L: L.append({READ})\n return L[0]",
    "flag": "ready, M = False, None\ndef setup():\n global ready, M\n"
    f" if not ready: M = {READ}; ready = True\ndef use(): return M\n"
    "def model():\n setup()\n return use()",
    "lock": "M, LOCK = None, threading.Lock()\ndef model():\n global M\n if M is None:\n"
    f"  with LOCK:\n   if M is None: M = {READ}\n return M",
    "constant parameter": "M = None\ndef get(k):\n global M\n"
    f" if M is None: M = {READ} * k\n return M\ndef model(): return get(1)",
    "private": "class H:\n __slots__ = ['__m']\n def __init__(s): s.__m = None\n @property\n"
    f" def m(s):\n  if s.__m is None: s.__m = {READ}\n  return s.__m\nh = H()\n"
    "def model(): return h.m",
    "cached_property": f"class H:\n @functools.cached_property\n def m(s): return {READ}\n"
    "h = H()\ndef model(): return h.m",
    "attribute": f"def model():\n if not hasattr(model, 'm'): model.m = {READ}\n return model.m",
    "field": "class H:\n def __init__(s): s.m = None\n def get(s):\n"
    f"  if s.m is None: s.m = {READ}\n  return s.m\nmodel = H().get",
    "item": f"S = dict(m=None)\ndef model():\n if not S['m']: S['m'] = {READ}\n return S['m']",
    "early return": "M = None\ndef model():\n global M\n if M is not None: return M[0]\n"
    f" M = [{READ}]\n return M[0]",
    "unbound": f"def model():\n global M\n try: M\n except NameError: M = {READ}\n return M",
    "import": "np = M = None\ndef model():\n global np, M\n"
    f" if np is None:\n  import numpy as np\n  M = {READ}\n return np.abs(M)",
    "helper": "class H:\n def __init__(s): s.m = s.t = None\n"
    f" def load(s): s.m = [{READ}]; s.t = len(s.m) - 1\n"
    " def get(s):\n  if s.m is None: s.load()\n  return s.m[s.t]\nmodel = H().get",
    "helper and flag": "class H:\n def __init__(s): s.ready = False\n"
    f" def load(s): s.m = {READ}; s.ready = True\n"
    " def get(s):\n  if not s.ready: s.load()\n  return s.m\nmodel = H().get",
    "global helper": f"M = T = None\ndef load():\n global M, T\n M = [{READ}]; T = 0\n"
    "def model():\n if M is None: load()\n return M[T]",
    "flag and table": "ready, T = False, {}\ndef setup():\n global ready\n if ready: return\n"
    f" T.update(m={READ})\n ready = True\ndef model():\n setup()\n return T['m']",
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
quiet = pytest.mark.filterwarnings("ignore::ResourceWarning")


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
    vars(work)["M"][0] = 50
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
        with warnings.catch_warnings(action="ignore"):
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
    assert (first.stdout.strip(), first.stderr) == ("[10, 40, 10, 40] 2", "")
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


def test_a_private_dict_hits(space, outcome):
    f = space.load("""
        _seen = {0: 0, 1: 1}
        def fib(n):
            if n not in _seen:
                _seen[n] = fib(n - 1) + fib(n - 2)
            return _seen[n]
        f = memoize(lambda n: fib(n))
    """).f
    assert [outcome(f, n)[0] for n in (5, 9, 12, 5, 9)] == ["miss"] * 3 + ["hit"] * 2
    assert outcome(space.load().f, 12) == ("hit", 144)


# Each defines `f`, whose results or later state would be wrong if its filling were skipped.
GET = "def get():\n global V\n if V is None: V = NEW\n return V\n"
NOT_LAZY = {
    "from an argument": "def f(x):\n global V\n if V is None: V = x\n return x / V",
    "tells the first call": "def f(x):\n global V\n first = V is None\n"
    " if V is None: V = 1\n return first",
    "a local tells": "def f(x):\n global V\n y = x\n if V is None: V = y = 9\n return y",
    "returns early": "def f(x):\n global V\n if V is not None: return x\n V = 1\n return -x",
    "appended to": GET.replace("NEW", "[]") + "def f(x):\n get().append(x)\n return len(get())",
    "drawn from": GET.replace("NEW", "random.Random(0)") + "def f(x): return get().random()",
    "fitted": GET.replace("NEW", "{}") + "def f(x): return get().setdefault('mean', x)",
    "read before": GET.replace("NEW", "5") + "def f(x): return V, get()",
    "ids": "D = {}\ndef f(x):\n if x not in D: D[x] = len(D)\n return D[x]",
    "size": "D = {}\ndef f(x):\n if x not in D: D[x] = x\n return len(D)",
    "another key": "D = {}\ndef f(x):\n if x not in D: D[x] = x\n return D.get(1)",
    "half a key": "D = {}\ndef f(x):\n k = x % 2\n if k not in D: D[k] = x\n return D[k]",
    "another name": "D = E = {}\ndef f(x):\n if x not in D: D[x] = x\n return len(E)",
    "entry changed": "D = {}\ndef g(k):\n if k not in D: D[k] = []\n return D[k]\n"
    "def f(x):\n g(0).append(x)\n return sum(g(0))",
    "cached value changed": "g = functools.cache(lambda k: [])\n"
    "def f(x):\n g(0).append(x)\n return sum(g(0))",
    "helper, read before": "W = None\ndef load():\n global V, W\n V = W = 1\n"
    "def f(x):\n first = W\n if V is None: load()\n return first",
    "helper with the argument": "def fit(x):\n global V\n V = x\n"
    "def f(x):\n if V is None: fit(x)\n return V",
    "helper with a local": "def fit(x):\n global V\n V = x\n"
    "def f(x):\n y = x + 1\n if not V: fit(y)\n return V",
    "from self, for all": "class C:\n def __init__(s, x): s.x = x\n def m(s):\n  global V\n"
    "  if V is None: V = s.x\n  return V\ndef f(x): return C(x).m()",
}


@pytest.mark.parametrize("source", NOT_LAZY.values(), ids=NOT_LAZY)
def test_what_only_looks_like_a_lazy_load_gives_what_it_gives_uncached(space, source):
    for inputs in ((1, 3, 2), (1, 2), (3, 1, 1), (2,)):
        expected = list(map(space.load("V = None\n" + source).f, inputs))
        with warnings.catch_warnings(action="ignore"):
            assert list(map(keepwarm.memoize(space.load().f), inputs)) == expected


def test_a_lazy_global_that_the_script_goes_on_to_read_is_not_skipped(project):
    project.write(
        "main.py",
        """
        import keepwarm
        MEAN = None
        @keepwarm.memoize
        def centre(x):
            global MEAN
            if MEAN is None:
                MEAN = 5
            return x - MEAN
        print(centre(6), MEAN)
        """,
    )
    assert [project.run().stdout.strip() for _ in range(2)] == ["1 5", "1 5"]


def test_a_cache_that_the_script_holds_by_another_name_is_not_private(project):
    project.write(
        "main.py",
        """
        import keepwarm
        def make(cache):
            @keepwarm.memoize
            def f(k):
                if k not in cache:
                    cache[k] = k * 2
                return cache[k]
            return f
        results = {}
        make(results)(1)
        print(results)
        """,
    )
    assert [project.run().stdout.strip() for _ in range(2)] == ["{1: 2}"] * 2


def test_a_lazy_attribute_counts_once_what_it_was_loaded_from_has_changed(space, outcome):
    work = space.load("""
        class Data:
            def __init__(self, n): self.n, self._rows = n, None
            @memoize
            def total(self, k):
                if self._rows is None: self._rows = list(range(self.n))
                return sum(self._rows) * k
    """)
    data = work.Data(3)
    assert [outcome(data.total, k) for k in (1, 2)] == [("miss", 3), ("miss", 6)]
    assert outcome(work.Data(3).total, 2) == ("hit", 6)
    data.n = 4
    assert (data.total(1), work.Data(4).total(1)) == (3, 6)


def test_an_lru_cache_on_a_method_counts_once_the_object_has_changed(space):
    work = space.load("""
        class Shop:
            @functools.cache
            def price(self): return self.rate
        f = memoize(lambda shop: shop.price())
    """)
    old, new = work.Shop(), work.Shop()
    old.rate, new.rate = 1, 2
    work.f(old)
    old.rate = 2
    assert work.f(old) == 1
    assert work.f(new) == 2


CACHES = {
    "dict": "D = {}\ndef load(i):\n if i not in D: D[i] = [int(Path(f'{i}.txt').read_text())]\n"
    " return D[i]\n",
    "lru_cache": "@functools.cache\ndef load(i): return [int(Path(f'{i}.txt').read_text())]\n",
}


@pytest.mark.parametrize("cache", CACHES.values(), ids=CACHES)
def test_a_call_depends_on_just_the_entries_of_a_large_cache_that_it_uses(space, outcome, cache):
    for i in range(30):
        space.write(f"{i}.txt", str(i))
    work = space.load(cache + "f = memoize(lambda i: load(i)[0] + load(0)[0])")
    assert [work.f(i) for i in range(30)] == list(range(30))
    work.load(20)[0] = 100
    with warnings.catch_warnings(action="ignore"):
        assert (outcome(work.f, 21), work.f(20)) == (("hit", 21), 100)
    space.write("15.txt", "0")
    assert [outcome(space.load().f, i) for i in (20, 15)] == [("hit", 20), ("miss", 0)]
    space.write("0.txt", "1")
    assert space.load().f(20) == 21


TABLES = {
    "dict": "D = {}\ndef ways(a, b):\n if (a, b) not in D:\n"
    "  D[a, b] = ways(a - 1, b) + ways(a, b - 1) if a and b else K\n return D[a, b]\n",
    "lru_cache": "@functools.cache\n"
    "def ways(a, b): return ways(a - 1, b) + ways(a, b - 1) if a and b else K\n",
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_dynamic_program_is_stored_and_its_table_is_not_trusted_after_a_change(
    space, outcome, table
):
    work = space.load(f"K = 1\n{table}f = memoize(lambda n: ways(n, n))")
    first = [work.f(70), work.f(71)]
    work.K = 2
    assert work.f(60) % 2 == 0 and work.f(70) == first[0]
    assert [outcome(space.load().f, n) for n in (71, 70)] == [("hit", n) for n in first[::-1]]
    fresh = space.load()
    fresh.K = 2
    assert fresh.f(70) == 2 * first[0]


def test_a_loader_is_itself_again_after_the_call_and_keeps_its_lines_meanwhile(space):
    work = space.load("""
        import cloudpickle
        M = None
        def model(k=0):
            global M
            if M is None:
                M = 1 / k
            return M
        fail = memoize(lambda: model())
        send = memoize(lambda: cloudpickle.dumps(model.__code__))
    """)
    code = work.model.__code__
    with pytest.raises(ZeroDivisionError) as caught:
        work.fail()
    assert traceback.extract_tb(caught.tb)[-1].line == "M = 1 / k"
    assert type(work.model)(cloudpickle.loads(work.send()), {"M": None})(2) == 0.5
    assert work.model.__code__ is code


DEFAULTS = {
    "argument": "class C:\n rate = None\n def __init__(s): s.rate = None\n"
    "def f(c):\n if c.rate is None: c.rate = [2]\n return 1",
    "field": "@dataclasses.dataclass\nclass C:\n rate: object = None\n def get(s):\n"
    "  if s.rate is None: s.rate = 2\n  return s.rate\ndef f(c): return c.get()",
}


@pytest.mark.parametrize("source", DEFAULTS.values(), ids=DEFAULTS)
def test_filling_in_a_setting_is_a_change(space, source):
    work = space.load("import dataclasses\n" + source)
    with pytest.warns(KeepwarmWarning, match=r"changes argument c\.rate"):
        keepwarm.memoize(work.f)(work.C())
