"""Code that was built in a checkout serves an installed copy at another path."""

import sys

import pytest

NUMBA = """
    import enum, typing
    import numpy as np
    from keepwarm.numba import njit, prange
    from geo import units

    class Point(typing.NamedTuple):
        x: float
        y: float

    class Side(enum.IntEnum):
        LEFT = 1

    class TooFar(ValueError):
        pass

    @njit
    def length(point):
        if point.x > 100:
            raise TooFar("too far")
        return np.sqrt(point.x**2 + point.y**2) * units.SCALE * Side.LEFT.value

    @njit(parallel=True)
    def total(x):
        s = 0.0
        for i in prange(x.size):
            s += length(Point(x[i], 0.0))
        return s + x.reshape(2, -1).max()
"""
EXTENDED = """
    import numba
    import numpy as np
    from numba.extending import intrinsic, overload, overload_method, register_jitable
    from keepwarm.numba import guvectorize, njit, vectorize
    from geo import units

    def twice(x):
        raise NotImplementedError

    @overload(twice)
    def _(x):
        return lambda x: 2 * x

    @overload_method(numba.types.Array, "last")
    def _(x):
        return lambda x: x[-1]

    @register_jitable
    def less(x):
        return x - getattr(units, "SCALE")

    @intrinsic
    def same(context, x):
        return x(x), lambda context, builder, signature, arguments: arguments[0]

    @numba.experimental.jitclass([("size", numba.float64)])
    class Box:
        def __init__(self, size):
            self.size = size

    @vectorize(["f8(f8)"])
    def clip(x):
        return min(x, 1.0)

    @guvectorize(["f8[:], f8[:]"], "(n)->()")
    def first(x, out):
        out[0] = x[0]

    @njit
    def mixed(x):
        return same(twice(x.last())) + Box(clip(x[0])).size
"""
OF_C = """
    import numpy as np
    from keepwarm import cython, kernel
    from geo import units

    @cython.jit
    def squares(x: np.ndarray) -> float:
        i: int
        s: float = 0
        for i in range(x.shape[0]):
            s += x[i] * x[i]
        return s

    @kernel.jit
    def scaled(x):
        assert x.size
        return x[-1] * units.SCALE

    @kernel.fuse
    def shifted(x):
        return x + units.SCALE
"""
JAX = """
    import dataclasses, jax
    import jax.numpy as jnp
    from keepwarm.jax import jit
    from geo import units

    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class State:
        x: jax.Array

    @jit
    def step(state):
        return State(jnp.sum(state.x) * units.SCALE)
"""
OTHER_PATCH_RELEASE = """
    import sys
    from keepwarm._fingerprint import packages
    if "elsewhere" in sys.argv:
        packages.PYTHON.version += "1"
    import numpy as np
    x = np.arange(1.0, 5.0)
"""


def ship(author, tmp_path, code, main, **variables):
    """What the author's first run gave, and the user's copy."""
    author.create(OTHER_PATCH_RELEASE + main, core=code, units="SCALE = 2.0")
    value, _, misses, _, warnings = author.call(KEEPWARM_CPU="baseline", **variables)
    assert (misses > 0, warnings, author.export().stderr) == (True, [], "")
    for folder in tmp_path, sys.prefix:
        assert str(folder).encode() not in author.bundle.read_bytes()
    return value, author.installed(tmp_path / "user")


def test_numba_code_runs_without_numba_and_its_tracebacks_name_the_package(author, tmp_path):
    pytest.importorskip("numba")
    main = """
    import traceback
    from geo.core import Point, TooFar, length, total
    try:
        length(Point(101.0, 0.0))
    except TooFar:
        value = [total(x), traceback.format_exc()]
    if "recompile" in sys.argv:  # Its callee comes from the bundle's bitcode.
        import keepwarm.numba
        try:
            keepwarm.numba.njit(lambda: length(Point(101.0, 0.0)))()
        except TooFar:
            value = traceback.format_exc()
    """
    value, user = ship(author, tmp_path, NUMBA, main)
    (total, traceback), *rest = user.call("elsewhere", KEEPWARM_MODE="require")
    assert (total, rest) == (value[0], [2, 0, False, []]) and total == 24
    assert not user.store.exists()
    for text in traceback, user.call("recompile")[0]:
        assert 'File "geo/core.py"' in text and 'raise TooFar("too far")' in text


def test_numba_extensions_and_ufuncs_travel(author, tmp_path):
    pytest.importorskip("numba")
    main = """
    import keepwarm
    from geo.core import Box, clip, first, mixed
    keepwarm.enable()
    value = [mixed(x), clip(x).sum(), first(x), Box(5.0).size]
    """
    value, user = ship(author, tmp_path, EXTENDED, main)
    assert user.call("elsewhere", KEEPWARM_MODE="require")[0] == value == [9, 4, 1, 5]


def test_c_serves_a_user_with_another_compiler_or_none(author, tmp_path):
    pytest.importorskip("Cython")
    main = """
    from geo.core import scaled, shifted, squares
    value = [squares(x), scaled(x), shifted(x).sum()]
    """
    wrapper = author.write("cc", '#!/bin/sh\nexec cc "$@" -O0\n')
    wrapper.chmod(0o700)
    value, user = ship(author, tmp_path, OF_C, main, CC=wrapper)
    for variables in {"CFLAGS": "-O2"}, {"PATH": "", "CC": ""}:
        assert user.call("elsewhere", KEEPWARM_MODE="require", **variables)[0] == value
    assert value == [30, 8, 18]


def test_jax_code_travels_to_the_same_devices(author, tmp_path):
    pytest.importorskip("jax")
    main = """
    from geo.core import State, step
    value = float(step(State(x)).x)
    """
    value, user = ship(author, tmp_path, JAX, main)
    assert user.call("elsewhere", KEEPWARM_MODE="require")[0] == value == 20


SHARING = """
    import numpy as np
    from keepwarm.numba import njit

    @njit
    def halved(x):
        return x / 2

    @njit(fastmath=True)
    def fast(x):
        return halved(x)

    @njit
    def exact(x):
        return halved(x)

    @njit
    def product(x):
        return x @ x
"""
WITHOUT_SCIPY = """
    if "without scipy" in sys.argv:
        from keepwarm.numba import _environment
        _environment.distribution_named = lambda name: None
"""


def test_workers_in_any_order_fill_one_bundle_and_only_blas_needs_scipy(author, tmp_path):
    pytest.importorskip("numba"), pytest.importorskip("scipy")
    main = """
    from geo import core
    value = [core.exact(4.0), core.halved(4.0), core.product(x)]
    """
    author.create(OTHER_PATCH_RELEASE + WITHOUT_SCIPY + main, core=SHARING)
    calls = "halved(4.0); c.fast(4.0)", "exact(4.0); c.product(c.np.ones(4))"
    workers = [
        author.start("-c", f"import geo.core as c; c.{each}", KEEPWARM_CPU="baseline")
        for each in calls
    ]
    assert [worker.communicate()[1] for worker in workers] == ["", ""]
    (caveat,) = author.export().stderr.splitlines()
    assert caveat.startswith("geo.core.fast holds a callee that was compiled earlier")
    user = author.installed(tmp_path / "user")
    assert user.call(KEEPWARM_MODE="require")[:3] == ([2, 2, 30], 3, 0)
    refused = user.run("main.py", "without scipy", check=False, KEEPWARM_MODE="require").stderr
    assert "geo.core.product is not in the cache" in refused and "scipy is gone" in refused
