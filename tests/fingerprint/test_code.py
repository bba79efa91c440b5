import itertools
import sys
import textwrap
import types

import cloudpickle
import pytest

import keepwarm
from keepwarm import fingerprint
from keepwarm._fingerprint import Walk


def load(source, name="sample"):
    module = types.ModuleType(name)
    exec(compile(textwrap.dedent(source), f"<{id(module)}>", "exec"), vars(module))
    return module


def key_of(source):
    return fingerprint(load(source).f)


# EDIT marks what changes from 1 to 2.
REACHED = {
    "constant": "def f(): return EDIT",
    "nested function": "def f(): return [lambda: EDIT]",
    "default": "def f(x=EDIT): return x",
    "keyword default": "def f(*, x=EDIT): return x",
    "global": "K = EDIT\ndef f(): return K",
    "global in a comprehension": "K = EDIT\ndef f(): return [K for _ in 'ab']",
    "global in a class body": "K = EDIT\ndef f():\n class C: k = K\n return C",
    "global by name": "K = EDIT\ndef f(): return globals()['K']",
    "shadowed builtin": "def len(x): return EDIT\ndef f(): return len(0)",
    "closure": "f = (lambda k: lambda: k)(EDIT)",
    "function attribute": "def f(): return f.k\nf.k = EDIT",
    "cycle": "def f(): return g()\ndef g(): return f() + EDIT",
    "table": "T = {'a': [lambda: EDIT]}\ndef f(): return T",
    "second of two lambdas": "T = (lambda: 1, lambda: EDIT)\ndef f(): return T",
    "partial": "import functools\nf = functools.partial(lambda: EDIT)",
    "lru_cache": "import functools\n@functools.lru_cache\ndef f(): return EDIT",
    "contextmanager": "import contextlib\n@contextlib.contextmanager\ndef f(): yield EDIT",
    "singledispatch": "import functools\nf = functools.singledispatch(len)\n"
    "f.register(int, lambda x: EDIT)",
    "base class": "class A:\n def m(self): return EDIT\nclass B(A): pass\nf = B()",
    "metaclass": "class M(type):\n k = EDIT\nclass f(metaclass=M): pass",
    "property": "class f:\n @property\n def m(self): return EDIT",
    "slots": "class C:\n __slots__ = 'k'\nf = C()\nf.k = EDIT",
    "bound method": "class C:\n def m(self): pass\nc = C()\nc.k = EDIT\nf = c.m",
    "enum": "import enum\nclass f(enum.Enum):\n A = EDIT",
    "named tuple": "import typing\nclass f(typing.NamedTuple):\n x: int = EDIT",
    "module attribute": "m = type(__import__('sys'))('m')\nm.k = EDIT\ndef f(): return m.k",
    "module in a cell": "m = type(__import__('sys'))('m')\nm.k = EDIT\n"
    "f = (lambda c: lambda: c.k)(m)",
    "escaping module": "m = type(__import__('sys'))('m')\nm.k = EDIT\n"
    "def f(n): return getattr(m, n)",
    "module __getattr__": "m = type(__import__('sys'))('m')\nm.__getattr__ = lambda n: EDIT\n"
    "def f(): return m.k",
    "descriptor's own state": "class P(property): pass\nf = P()\nf.k = EDIT",
    "frompyfunc": "import numpy\nf = numpy.frompyfunc(lambda x: EDIT, 1, 1)",
    "thread local": "import threading\nf = threading.local()\nf.k = EDIT",
    "context variable": "import contextvars\nf = contextvars.ContextVar('v', default=EDIT)",
    "many constants": "def f(x):\n"
    + "".join(f" x += {i}.5\n" for i in range(300))
    + " return EDIT",
}

SAME_MEANING = {
    "docstring": ("def f(): return 'a', None", "def f():\n 'Doc.'\n return 'a', None"),
    "docstring equal to a constant": ("def f():\n 'a'\n return 'a'", "def f():\n 'b'\n return 'a'"),
    "one line or two": (
        "def f(a, b): c = a; return c + b",
        "def f(a, b):\n c = a\n return (c +\n b)",
    ),
    "try on its own line": (
        "def f(x):\n try: return x()\n except KeyError: pass",
        "def f(x):\n try:\n  return x()\n except KeyError:\n  pass",
    ),
    "nested class moved": (
        "def f():\n class C:\n  'One.'\n return C",
        "\n" * 300 + "def f():\n class C:\n  'Two.'\n return C",
    ),
    "nested class gains a docstring": (
        "def f():\n class C:\n  k = len.x\n return C",
        "def f():\n class C:\n  'One.'\n  k = len.x\n return C",
    ),
    "filter over two lines": (
        "def f(x): return [i for i in x if i and i is not x], (i for i in x if i)",
        "def f(x): return [i\n for i in x\n if i and i is not x], (i\n for i in x\n if i)",
    ),
    "condition over several lines": (
        "def f(a, b, c): return (a or b) and c or a and b",
        "def f(a, b, c): return (\n(\na\n or b)\n and c\n or\n a\n and b)",
    ),
    "class moved": ("class f:\n 'One.'\n k = 1", "\n\nclass f:\n 'Two.'\n k = 1"),
    "members reordered": ("class f:\n a = 1\n b = 2", "class f:\n b = 2\n a = 1"),
    "unrelated global": ("K = 1\ndef f(): pass", "K = 2\ndef f(): pass"),
}


@pytest.mark.parametrize("source", REACHED.values(), ids=REACHED)
def test_an_edit_to_anything_in_reach_changes_the_key(source):
    one, two = source.replace("EDIT", "1"), source.replace("EDIT", "2")
    assert key_of(one) == key_of(one) != key_of(two)


@pytest.mark.parametrize("pair", SAME_MEANING.values(), ids=SAME_MEANING)
def test_layout_does_not_count(pair):
    assert key_of(pair[0]) == key_of(pair[1])


def test_conditions_have_equal_keys_only_if_they_mean_the_same():
    meanings = {}
    inputs = list(itertools.product((0, 1), ("", "b"), ((), (1,)), (None, 2.0)))
    shapes = ["((a {} b) {} c) {} d", "(a {} (b {} c)) {} d", "(a {} b) {} (c {} d)"]
    for shape, *words in itertools.product(shapes, *[("and", "or", "and not")] * 3):
        for space in " \n":
            f = load(f"def f(a, b, c, d): return ({shape.format(*words).replace(' ', space)})").f
            meaning = [f(*each) for each in inputs]
            assert meanings.setdefault(fingerprint(f), meaning) == meaning


def test_the_extent_of_a_try_counts():
    narrow = "def f(a, b):\n a()\n try:\n  b()\n except KeyError:\n  pass"
    wide = "def f(a, b):\n try:\n  a()\n  b()\n except KeyError:\n  pass"
    assert key_of(narrow) != key_of(wide)


def test_two_namespaces_of_one_name_are_told_apart():
    def pair(first, second):
        return fingerprint([load(f"K = {k}\ndef f(): return K").f for k in (first, second)])

    assert len({pair(1, 1), pair(1, 2), pair(2, 1)}) == 3


def test_a_chain_of_ten_thousand_calls():
    chain = "".join(f"def g{i}(): return g{i + 1}()\n" for i in range(10_000)) + "f = g0\n"
    assert key_of(chain + "g10000 = 1") != key_of(chain + "g10000 = 2")


@pytest.mark.parametrize(
    "body",
    [
        "import lib.sub; return lib.sub.K",
        "import lib.sub as s; return s.K",
        "from lib import sub; return (lambda: sub.K)()",
        "from lib.sub import K, K as again; return again",
    ],
)
def test_imports_inside_a_function_are_followed_as_far_as_they_are_used(project, body):
    project.write("lib/__init__.py", "")
    project.write("lib/sub.py", "K = 1\nOTHER = 1")
    project.write("main.py", f"import keepwarm\ndef f(): {body}\nprint(keepwarm.fingerprint(f))")
    first = project.output()
    project.edit("lib/sub.py", "OTHER = 1", "OTHER = 2")
    assert project.output() == first
    project.edit("lib/sub.py", "K = 1", "K = 2")
    assert project.output() != first


def test_using_a_class_does_not_change_its_key():
    module = load("""
        import abc, copy, enum
        class Colour(enum.Flag):
            RED = 1
            BLUE = 2
        class Shape(abc.ABC):
            pass
        def f():
            return copy.copy(Shape()), isinstance(1, Shape), Shape.__annotations__, ~Colour(3)
    """)
    before = fingerprint(module.f)
    module.f()
    assert fingerprint(module.f) == before


def test_a_worker_computes_the_same_key(project):
    project.write(
        "main.py",
        """
        import enum, multiprocessing, cloudpickle, dataclasses, keepwarm

        class Level(enum.Enum):
            LOW = 1

        @dataclasses.dataclass
        class Model:
            z: int = 1
            a: Level = Level.LOW
            def run(self): return self.z

        def f(): return Model().run(), __name__
        def in_worker(): return keepwarm.fingerprint(f)

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(keepwarm.fingerprint(f), pool.apply(in_worker))
            open("f.pickle", "wb").write(cloudpickle.dumps(f))
        """,
    )
    unpickle = (
        "import keepwarm, pickle; print(keepwarm.fingerprint(pickle.load(open('f.pickle', 'rb'))))"
    )
    here, spawned = project.output().split()
    assert here == spawned == project.output("-c", unpickle)


def test_what_has_no_key_is_named_with_the_path_to_it():
    module = load("""
        import sqlite3
        DB = sqlite3.connect(":memory:")
        def load(): return DB
        def compute(): return load()
    """)
    path = "sample.compute -> sample.load -> global sample.DB: sqlite3.Connection"
    with pytest.raises(keepwarm.UncacheableError, match=path):
        fingerprint(module.compute)
    module.DB.close()


GUARDED = """
    import sys
    TABLE = {"k": [1]}
    class Model:
        rate = 1
    def make(k):
        def inner(): return k
        return inner
    helper = make(1)
    def f(x=1): return helper(), TABLE, Model, len
"""
REBINDINGS = [
    "helper = make(2)",
    "helper.__closure__[0].cell_contents = 2",
    "helper.__code__ = helper.__code__.replace(co_name='other')",
    "helper.k = 1",
    "f.__defaults__ = (2,)",
    "Model.rate = 2",
    "Model.new = 1",
    "len = max",
    "del TABLE",
]


@pytest.mark.parametrize("change", [*REBINDINGS, "TABLE['k'].append(2)", "TABLE['k'] = [make(1)]"])
def test_guards_notice_a_change(change):
    module = load(GUARDED)
    walk = Walk()
    walk.add("function", module.f)
    exec("unrelated = 1", vars(module))
    assert walk.guards.hold()
    exec(change, vars(module))
    assert not walk.guards.hold()
    assert walk.guards.bindings_hold() == (change not in REBINDINGS)


def test_a_fork_adds_only_what_is_new(monkeypatch):
    module = load("one, two = lambda: 1, lambda: 2\ndef f(g): return g is one")
    monkeypatch.setitem(sys.modules, "sample", module)
    walk = Walk()
    walk.add("function", module.f)
    forks = [walk.fork() for _ in range(3)]
    arguments = [module.one, module.two, cloudpickle.loads(cloudpickle.dumps(module.one))]
    for fork, argument in zip(forks, arguments, strict=True):
        fork.add("argument g", argument)
    assert list(forks[0].parts.digests) == ["argument g"]
    assert len({fork.parts.key() for fork in forks}) == 3
