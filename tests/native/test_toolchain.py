"""Building with the real compiler, loading, and the compiler as a condition of a hit."""

import os
import shutil
import sys

import pytest

import keepwarm
from keepwarm._engine import run
from keepwarm._fingerprint import Walk
from keepwarm._native.errors import BuildError, MissingCompilerError
from keepwarm._native.host import add_host
from keepwarm._native.job import NativeJob
from keepwarm._native.loading import load_extension
from keepwarm._native.toolchain import build_extension

SOURCE = """
#include <Python.h>
#ifndef STEP
#define STEP 1
#endif
static long calls;
static PyObject *count(PyObject *self, PyObject *none) { return PyLong_FromLong(calls += STEP); }
static PyMethodDef methods[] = {{"count", count, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "counter", .m_methods = methods};
PyMODINIT_FUNC PyInit_counter(void) { return PyModuleDef_Init(&definition); }
"""


class Counter(NativeJob):
    backend = name = "counter"

    def parts(self):
        walk = Walk()
        add_host(walk)
        return walk.parts

    def build(self):
        return build_extension(SOURCE)

    def dump(self, value):
        return self.payload([value])

    def load(self, segments):
        return segments[0]


def test_modules_share_no_state_and_leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    binary, path = build_extension(SOURCE), list(sys.path)
    first, second = load_extension("counter", binary), load_extension("counter", binary)
    assert (first.count(), first.count(), second.count()) == (1, 2, 1)
    assert (sys.path, "counter" in sys.modules, os.listdir(tmp_path)) == (path, False, [])
    assert build_extension(SOURCE) == binary


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files in memory")
def test_modules_load_with_no_temporary_folder(monkeypatch):
    binary = run(Counter())
    monkeypatch.setattr("keepwarm._native.loading._temporary_folder", lambda: os.devnull)
    assert [load_extension("counter", binary).count() for _ in range(5)] == [1] * 5


def test_the_key_names_the_architecture(monkeypatch):
    before, real = Counter().parts().key(), os.uname()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((*real[:4], "another")))
    assert Counter().parts().key() != before


def test_cflags_are_honoured_and_keyed(monkeypatch):
    assert load_extension("counter", run(Counter())).count() == 1
    monkeypatch.setenv("CFLAGS", "'-DSTEP=(2 + 3)'")
    assert load_extension("counter", run(Counter())).count() == 5


def test_another_compiler_rebuilds_and_none_uses_the_entry(tmp_path, monkeypatch):
    run(Counter())
    wrapper = tmp_path / "othercc"
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("cc")} "$@"\n')
    wrapper.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setenv("CC", str(wrapper))
        run(Counter())
    assert keepwarm.stats().misses_by_reason == {"new": 1, "changed": 1}
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert load_extension("counter", run(Counter())).count() == 1
    assert keepwarm.stats().hits == 1


def test_a_missing_compiler_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(MissingCompilerError, match="CC is 'no-such-cc'"):
        build_extension(SOURCE)
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingCompilerError, match="Install one"):
        build_extension(SOURCE)


def test_a_failed_build_keeps_the_compilers_words():
    with pytest.raises(BuildError) as caught:
        build_extension("#error it went wrong")
    assert "it went wrong" in caught.value.output


ARITHMETIC = SOURCE.replace(
    "static long calls;",
    """
    static long calls;
    static volatile double big = 1e16, zero = 0, tenth = 0.1, near_one = 1 + 0x1p-30;
    #undef STEP
    #define STEP ({ double b = big, n = zero / zero, x = near_one; \\
        (b + 1 - b == 0) + (n != n) + (tenth * 0.1 > 0.01) + (x * x - (1 + 0x1p-29) == 0) \\
        + (tenth == 0.1); })
    """,
)


def assert_arithmetic_is_exact():
    binary = build_extension(ARITHMETIC, ["-O2", "-march=native", "-ffp-contract=off"])
    assert load_extension("counter", binary).count() == 5
    assert (sys.float_info.min / 4).hex() == "0x0.4000000000000p-1022"


@pytest.mark.parametrize(
    "flags",
    [
        "-Ofast -mfpmath=387 -mpc32 -fsingle-precision-constant",
        "-ffast-math -funsafe-math-optimizations -ffinite-math-only -ffp-contract=fast",
        "--fast-math -Xclang -menable-no-nans @flags.txt",
    ],
)
@pytest.mark.parametrize("variable", ["CC", "CFLAGS"])
def test_no_flag_from_the_environment_changes_arithmetic(variable, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flags.txt").write_text("-g -ffast-math")
    program = os.environ.get("CC", "cc") if variable == "CC" else ""
    monkeypatch.setenv(variable, f"{program} {flags}")
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "+-ffast-math")
    assert_arithmetic_is_exact()


def test_fast_maths_in_a_wrapper_script_is_undone_or_refused(tmp_path, monkeypatch):
    wrapper = tmp_path / "fastcc"
    monkeypatch.setenv("CC", str(wrapper))
    wrapper.write_text('#!/bin/sh\nexec cc -ffast-math "$@"\n')
    wrapper.chmod(0o700)
    assert_arithmetic_is_exact()
    wrapper.write_text('#!/bin/sh\nexec cc "$@" -ffast-math\n')
    with pytest.raises(BuildError) as caught:
        build_extension(SOURCE)
    assert "inexact arithmetic" in caught.value.output
