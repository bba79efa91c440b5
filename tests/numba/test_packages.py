"""What real packages use: it is cached, and it does no harm to the functions around it."""

import pytest

RUN = ("-m", "keepwarm", "run")
COMPILED = """
from numba.core import event
with event.install_recorder("numba:run_pass") as recorder:
    value = {call}
print(value, bool(recorder.buffer))
"""


def install(project, name, source, entry_points=""):
    """A stand-in for a package from PyPI. Gives the variables with which it is found."""
    site = "lib/site-packages"
    project.write(f"{site}/{name}.py", source)
    project.write(f"{site}/{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")
    project.write(f"{site}/{name}-1.0.dist-info/RECORD", f"{name}.py,sha256=a,1\n")
    project.write(f"{site}/{name}-1.0.dist-info/entry_points.txt", entry_points)
    return {"PYTHONPATH": project.folder / site}


def test_c_functions_are_bound_anew_in_each_process(project):
    project.write(
        "main.py",
        """
        import ctypes, sys, cffi, numba
        from numba.extending import get_cython_function_address, overload
        from keepwarm.numba import cfunc, njit
        libm, ffi = ctypes.CDLL("libm.so.6"), cffi.FFI()
        kind = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
        first, second = (kind((name, libm)) for name in sys.argv[1:])
        ffi.cdef("double fabs(double);")
        library = ffi.dlopen("libm.so.6")
        fabs = library.fabs
        twice = cfunc("float64(float64)")(lambda x: 2 * x)
        def root(x): ...
        @overload(root)
        def _(x):
            cbrt = kind(get_cython_function_address("scipy.special.cython_special", "cbrt"))
            j0 = kind(("j0", ctypes.CDLL("libm.so.6")))
            return lambda x: cbrt(x) * j0(0.0)
        print(njit(lambda x: (first(x), second(x), fabs(-x), twice(x), root(8.0)))(1.5))
        """,
    )
    rest = "1.5, 3.0, 2.0)"
    assert project.output("main.py", "floor", "floor") == f"(1.0, 1.0, {rest}"
    assert project.output("main.py", "floor", "ceil") == f"(1.0, 2.0, {rest}"
    assert (
        project.output("main.py", "ceil", "floor", KEEPWARM_MODE="require") == f"(2.0, 1.0, {rest}"
    )


def test_a_jitclass_is_cached_and_follows_edits(project):
    project.write(
        "main.py",
        """
        from numba import deferred_type, int64, njit, optional
        from numba.experimental import jitclass
        link = deferred_type()
        @jitclass([("value", int64), ("next", optional(link))])
        class Node:
            def __init__(self, value, next): self.value, self.next = value, next
            def bump(self): self.value += 1
        link.define(Node.class_type.instance_type)
        @njit
        def longer(node):
            node.bump()
            return Node(node.value, node)
        node = longer(Node(1, None))
        node.bump()
        print(node.value, node.next.value, isinstance(node, Node))
        """,
    )
    assert project.output(*RUN, "main.py", KEEPWARM_STRICT="1") == "3 2 True"
    assert project.output(*RUN, "main.py", KEEPWARM_MODE="require") == "3 2 True"
    project.edit("main.py", "+= 1", "+= 10")
    assert project.output(*RUN, "main.py") == "21 11 True"


def test_a_block_in_object_mode_works_on_the_live_objects(project):
    project.write(
        "main.py",
        """
        import numba
        from keepwarm.numba import njit
        SEEN = []
        def make():
            def note(x): SEEN.append(x)
            @njit
            def f(x):
                with numba.objmode(n="int64"):
                    note(x)
                    n = len(SEEN)
                return n
            return f
        f = make()
        print(f(5), f(6), SEEN)
        """,
    )
    assert [project.output(KEEPWARM_MODE=mode) for mode in ("on", "require")] == ["1 2 [5, 6]"] * 2


@pytest.mark.parametrize("cause", ["(n for n in ())", "[]"], ids=["no key", "cannot be stored"])
def test_what_is_not_stored_keeps_numbas_own_cache(project, cause):
    project.write(
        "main.py",
        f"""
import numba
HELD = {cause}
def double(x): ...
@numba.extending.overload(double)
def _(x):
    seen = [HELD is None]
    def implementation(x):
        if x < 0:
            with numba.objmode():
                seen.clear()
        return 2 * x
    return implementation
@numba.njit(cache=True)
def f(x): return double(x)
"""
        + COMPILED.format(call="f(1)"),
    )
    runs = [project.run(*RUN, "main.py") for _ in range(2)]
    assert [done.stdout for done in runs] == ["2 True\n", "2 False\n"]
    assert "__main__.f is not cached" in runs[0].stderr


def test_a_package_with_a_locator_of_its_own_keeps_its_cache(project):
    project.write(
        "main.py",
        """
import os, numba
from numba.core import caching
class Locator(next(c for c in caching.CacheImpl._locator_classes if "InTree" in c.__name__)): ...
caching.CacheImpl._locator_classes.insert(0, Locator)
SERIAL = os.getpid()  # The package knows that this has no bearing.
@numba.njit(cache=True)
def f(x): return x + 0 * SERIAL
"""
        + COMPILED.format(call="f(1)"),
    )
    assert [project.output(*RUN, "main.py") for _ in range(2)] == ["1 True", "1 False"]


EXTENSION = """
from numba import types
from numba.extending import models, overload, overload_attribute, register_model
PENDING = (n for n in ())
class SpanType(types.Type):
    waiting = PENDING
def register():
    register_model(SpanType)(models.OpaqueModel)
    overload_attribute(SpanType, "size")(lambda span: PENDING and (lambda span: 1))
def double(x): ...
@overload(double)
def _(x):
    assert PENDING is not None
    return lambda x: 2 * x
"""


@pytest.mark.parametrize("entry_points", ["", "[numba_extensions]\ninit = spans:register\n"])
def test_an_installed_extension_that_has_no_key_counts_by_its_package(project, entry_points):
    found = install(project, "spans", EXTENSION, entry_points)
    project.write(
        "main.py",
        f"""
        import numba, spans
        {"" if entry_points else "spans.register()"}
        print(numba.njit(lambda x: x + 1)(1), numba.njit(lambda x: spans.double(x))(2))
        """,
    )
    for mode in ("on", "require"):
        assert project.output(*RUN, "main.py", KEEPWARM_MODE=mode, **found) == "2 4"
    project.edit("lib/site-packages/spans.py", "2 * x", "3 * x")
    project.edit("lib/site-packages/spans-1.0.dist-info/RECORD", "=a", "=b")
    assert project.output(*RUN, "main.py", **found) == "2 6"


def test_a_ufunc_or_a_type_counts_only_where_it_is_used(project):
    project.write(
        "main.py",
        """
        from numba import types
        from numba.extending import models, overload_attribute, register_model
        from keepwarm.numba import njit, vectorize
        @vectorize
        def unrelated(x): return x + 1000
        class SpanType(types.Type): ...
        @register_model(SpanType)
        class SpanModel(models.OpaqueModel):
            width = 1000
        overload_attribute(SpanType, "size")(lambda span: lambda span: 1000)
        print(njit(lambda x: 2 * x)(1))
        """,
    )
    assert project.output() == "2"
    project.edit("main.py", "1000", "2000")
    assert project.output(KEEPWARM_MODE="require") == "2"


BOXING = """
from numba import types
from numba.extending import NativeValue, box, models, register_model, unbox
class Unit:
    def __init__(self, name): self.name = name
    @property
    def _numba_type_(self): return UnitType(self)
class Quantity:
    def __init__(self, unit): self.unit = unit
class UnitType(types.Dummy):
    def __init__(self, unit):
        self.unit = unit
        super().__init__(f"Unit({unit.name})")
register_model(UnitType)(models.OpaqueModel)
unbox(UnitType)(lambda kind, unit, c: NativeValue(c.context.get_dummy_value()))
@box(UnitType)
def _(kind, value, c):
    cls, unit = (c.context.add_dynamic_addr(c.builder, id(o), "") for o in (Quantity, kind.unit))
    return c.pyapi.call_function_objargs(cls, [unit])
"""


def test_an_extension_may_point_at_its_class_and_at_the_object_in_its_type(project):
    found = install(project, "units", BOXING)
    project.write(
        "main.py",
        """
        import numba, units
        metre = units.Unit("m")
        made = numba.njit(lambda unit: unit)(metre)
        print(type(made) is units.Quantity, made.unit is metre)
        """,
    )
    for mode in ("on", "require"):
        assert project.output(*RUN, "main.py", KEEPWARM_MODE=mode, **found) == "True True"


def test_code_with_an_extension_and_a_callee_hits_from_another_shell(project):
    project.write(
        "main.py",
        """
        from numba.extending import register_jitable
        from keepwarm.numba import njit
        double, bump = register_jitable(lambda x: 2 * x), njit(lambda x: x + 1)
        print(njit(lambda x: double(bump(x)))(1))
        """,
    )
    assert project.output(SHELL_SESSION="1") == "4"
    assert project.output(ANOTHER_SESSION="2", KEEPWARM_MODE="require") == "4"
