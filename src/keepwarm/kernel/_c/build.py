"""Compiles a kernel to an extension module. Only a miss imports this."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from keepwarm._native.toolchain import build_extension, tuning_flags
from keepwarm.kernel import _ir as ir
from keepwarm.kernel._c.facts import KernelMetadata
from keepwarm.kernel._c.wrapper import Wrapper
from keepwarm.kernel._emit.c99 import Hosted
from keepwarm.kernel._front.program import lower
from keepwarm.kernel._numpy_files import RANDOM_LIBRARIES
from keepwarm.kernel._passes import optimise
from keepwarm.kernel._reach import Request

_FLAGS = (
    *("-std=c11", "-O3", "-w", "-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math"),
    # A fused multiply-add rounds once where Python rounds twice.
    "-ffp-contract=off",
    # Two arguments may be views of the same memory under different types.
    "-fno-strict-aliasing",
)
_MOST_UNROLLED = 8
_ENTRY = "kw_kernel"
_CALLS_OF_NUMPY = ("kw_box", "PyArray_ScalarAsCtype", "NpyIter")


def build(request: Request) -> tuple[bytes, KernelMetadata]:
    program, warnings = lower(request), list[str]()
    function = optimise(program.function, request.options.boundscheck, warnings, splits=True)
    dialect = Hosted()
    dialect.add(function, _ENTRY)
    wrapper = Wrapper(program, function, dialect, held=len(request.reach.arrays))
    call = wrapper.text(_ENTRY)
    # GCC leaves a while loop rolled, and LLVM does not. In a long kernel this costs too much time.
    loops = [
        each
        for part in dialect.functions
        for each in ir.walk(part.body)
        if isinstance(each, ir.For | ir.Loop)
    ]
    unrolls = len(loops) <= _MOST_UNROLLED and ir.Loop in map(type, loops)
    binary = extension(dialect, "", call, wrapper.is_parallel, wrapper.returns_arrays, unrolls)
    return binary, KernelMetadata(list(dialect.messages), wrapper.constants, warnings)


def extension(
    dialect: Hosted,
    shared: str,
    call: str,
    is_parallel: bool,
    returns_arrays: bool = False,
    unrolls: bool = False,
) -> bytes:
    """`call` defines `kw_call`. `shared` is seen both by it and by the dialect's functions."""
    asks = dialect.uses("kw_ask(")
    switches = {  # What is left out need not be compiled.
        "KW_HAS_POOL": is_parallel,
        "KW_RETURNS_ARRAYS": returns_arrays,
        "KW_PRINTS": dialect.uses("kw_print("),
        "KW_ALLOCATES": dialect.uses("kw_allocate"),
        "KW_CALLS_NUMPY": asks or any(word in call for word in _CALLS_OF_NUMPY),
        "KW_ASKS": asks,
        "KW_DRAWS": "kw_bit_generator(" in call,
    }
    support = [f"#define {name}" for name, is_on in switches.items() if is_on]
    if loops := ", ".join(f'{{"{name}", {number}}}' for name, number in dialect.loops):
        support.append(f"#define KW_LOOPS {loops}")
    support += [
        _read("extension.h"),
        _read("numpy_calls.h"),
        *[_read("pool.h")] * is_parallel,
        call,
    ]
    sources = dialect.module(_read("declarations.h") + shared, support)
    flags = [*_FLAGS, *tuning_flags(), f"-I{np.get_include()}", *["-pthread"] * is_parallel]
    flags += ["-funroll-loops"] * unrolls
    libraries = ["m"]
    if dialect.uses("= random_"):
        flags += (f"-L{library.parent}" for library in RANDOM_LIBRARIES)
        libraries[:0] = (library.stem.removeprefix("lib") for library in RANDOM_LIBRARIES)
    return build_extension(sources, flags, libraries)


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
