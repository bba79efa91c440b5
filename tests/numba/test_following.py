"""Edits to what Numba's compiler reads, wherever it finds it."""

import pytest

from tests.fingerprint.test_packages import install

HEADER = """
import operator
import numba, numpy as np
from numba import types, extending
from keepwarm.numba import njit
"""
# Each prints 1 more when EDIT goes from 1 to 2.
EXTENSIONS = {
    "global of an overload": """
K = EDIT
def step(x): pass
@extending.overload(step)
def _(x):
    k = K
    return lambda x: x + k
f = njit(lambda x: step(x))
""",
    "overload of a NumPy function": """
@extending.overload(np.einsum_path)
def _(x): return lambda x: x + EDIT
f = njit(lambda x: np.einsum_path(x))
""",
    "overload of an operator": """
@extending.overload(operator.matmul)
def _(a, b):
    if isinstance(a, types.Integer): return lambda a, b: a + EDIT
f = njit(lambda x: x @ x)
""",
    "attribute reached through another overload": """
@extending.overload_attribute(types.Integer, "inner")
def _(x): return lambda x: x + EDIT
@extending.overload_method(types.Integer, "outer")
def _(x): return lambda x: x.inner
f = njit(lambda x: x.outer())
""",
    "overload that is no plain function": """
import functools
def step(x): pass
extending.overload(step)(functools.cache(lambda x: lambda x: x + EDIT))
f = njit(lambda x: step(x))
""",
    "attribute named by a string": """
extending.overload_attribute(types.Integer, "inner")(lambda x: lambda x: x + EDIT)
f = njit(lambda x: getattr(x, "inner"))
""",
    "lowering that is a partial": """
import functools
def step(x): pass
def lower(k, context, builder, signature, args): return builder.add(args[0], args[0].type(k))
extending.type_callable(step)(lambda context: lambda x: x)
extending.lower_builtin(step, types.int64)(functools.partial(lower, EDIT))
f = njit(lambda x: step(x))
""",
    "typing and lowering": """
def step(x): pass
@extending.type_callable(step)
def _(context): return lambda x: x
@extending.lower_builtin(step, types.int64)
def _(context, builder, signature, args): return builder.add(args[0], args[0].type(EDIT))
f = njit(lambda x: step(x))
""",
    "helper of an intrinsic": """
def constant(like): return like.type(EDIT)
@extending.intrinsic
def step(context, x):
    return x(x), lambda context, builder, signature, args: builder.add(args[0], constant(args[0]))
f = njit(lambda x: step(x))
""",
    "structref method": """
from numba.experimental import structref
@structref.register
class CellType(types.StructRef): pass
class Cell(structref.StructRefProxy): pass
structref.define_proxy(Cell, CellType, ["value"])
@extending.overload_method(CellType, "bumped")
def _(cell): return lambda cell: cell.value + EDIT
f = njit(lambda x: Cell(x).bumped())
""",
    "stencil": """
smooth = numba.stencil(lambda a: a[0] + EDIT)
f = njit(lambda x: smooth(np.full(3, x))[1])
""",
    "inlined callee in a tuple of modules' attributes": """
import types as python_types
lib = python_types.ModuleType("lib")
lib.step = njit(inline="always")(lambda x: x + lib.K[1])
lib.K = (0, EDIT)
f = njit(lambda x: lib.step(x))
""",
    "declared local": """
@njit(locals={"y": (types.int8, types.int16)[EDIT - 1]})
def f(x):
    y = 256
    return x + 1 + y // 256
""",
    "assigned setting": """
numba.config.BOUNDSCHECK = (None, 1)[EDIT - 1]
g = njit(lambda a: a[1])
def f(x):
    try: return g(np.full(2, x + 1)[:1])
    except IndexError: return x + 2
""",
}


@pytest.mark.parametrize("source", EXTENSIONS.values(), ids=EXTENSIONS)
def test_an_extension_is_cached_until_it_is_edited(project, source):
    for edit, mode in ((1, "on"), (1, "require"), (2, "on")):
        project.write("main.py", HEADER + source.replace("EDIT", str(edit)) + "print(f(10))")
        assert project.output(KEEPWARM_MODE=mode, KEEPWARM_STRICT=1) == str(10 + edit)


def test_an_unrelated_extension_makes_no_difference(project):
    project.write("main.py", HEADER + "print(njit(lambda x: x)(1))")
    project.run()
    unrelated = (
        EXTENSIONS["global of an overload"]
        + EXTENSIONS["attribute reached through another overload"]
    )
    project.write(
        "main.py", HEADER + unrelated.replace("EDIT", "1") + "print(njit(lambda x: x)(1))"
    )
    assert project.output(KEEPWARM_MODE="require") == "1"


def test_an_installed_package_is_followed_into_its_settings(project):
    install(
        project, "acme", "1.0", "import numba, acme\nRATE = 1\nstep = numba.njit(lambda: acme.RATE)"
    )
    project.write(
        "main.py",
        HEADER
        + "import acme, sys\nacme.RATE = int(sys.argv[1])\n"
        + "print(njit(lambda: acme.step())())",
    )
    assert [project.output("main.py", rate, PYTHONPATH="site") for rate in "12"] == ["1", "2"]


def test_an_upgrade_of_a_numba_plugin_recompiles(project):
    plugin = """
        import numpy as np
        def init():
            from numba.extending import overload
            overload(np.einsum_path)(lambda x: lambda x: x + {})
    """
    project.write(
        "main.py",
        "import numpy as np; from keepwarm.numba import njit\n"
        "print(njit(lambda x: np.einsum_path(x))(0))",
    )
    for version, mode in ((1, "on"), (1, "require"), (2, "on")):
        info = install(project, "plugin", f"{version}.0", plugin.format(version))
        project.write(f"{info}/entry_points.txt", "[numba_extensions]\ninit = plugin:init\n")
        assert project.output(PYTHONPATH="site", KEEPWARM_MODE=mode) == str(version)


def test_what_an_overload_reads_counts_for_each_of_its_callers(project):
    project.write("k.txt", "1")
    project.write(
        "main.py",
        HEADER
        + """
import os, sys
def step(x): pass
@extending.overload(step)
def _(x):
    k = int(os.environ["K"]) + int(open("k.txt").read())
    return lambda x: x + k
first, second = njit(lambda x: step(x)), njit(lambda x: -step(x))
print(*[globals()[name](0) for name in sys.argv[1:]])
""",
    )
    assert project.output("main.py", "first", "second", K=10) == "11 -11"
    project.edit("main.py", "import os, sys", "import os, sys  # Lines do not count.\n")
    assert project.output("main.py", "second", K=10, KEEPWARM_MODE="require") == "-11"
    assert project.output("main.py", "second", K=20) == "-21"
    project.write("k.txt", "2")
    assert project.output("main.py", "second", K=20) == "-22"
