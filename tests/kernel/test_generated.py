"""Seeded random kernels do what Python does, and their C is clean.

For a long run, set KERNEL_SEEDS to the number of kernels.
"""

import functools
import os
import subprocess

import numpy as np
import pytest

from keepwarm.kernel import export, jit
from tests.kernel import generator, programs
from tests.kernel.array_generator import ArrayGenerator
from tests.kernel.objects import each_text_compiles_once, unoptimised  # noqa: F401
from tests.kernel.oracle import agree, defined

STRICT = ["cc", "-std=c99", "-pedantic", "-Wall", "-Werror"]


def generated(seed):
    return defined(generator.Generator(seed).function())


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNEL_SEEDS", "16"))))
def test_on_c(seed):
    agree(generated(seed), *map(generator.arguments, range(30)))


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNEL_SEEDS", "12"))))
def test_whole_arrays(seed):
    maker = ArrayGenerator(seed)
    sizes = (0, 1, 2, 9) if seed % 4 == 0 else (2, 3, 9)
    calls = (functools.partial(maker.arguments, n, k) for n in sizes for k in range(3))
    agree(defined(maker.function()), *calls, rtol=1e-5)


@pytest.mark.parametrize("seed", range(101, 104))
def test_on_opencl(seed, opencl):
    agree(generated(seed), *map(generator.arguments, range(30)), target="opencl")


def test_c_is_clean_under_the_sanitizers(tmp_path):
    functions = {f"f{seed}": generated(seed) for seed in range(200, 208)}
    kinds = [*generator.ARRAYS.values(), "i8", "f8"]
    types = [int, float, *(f"{np.dtype(kind)}[::1]" for kind in kinds)]
    all_types = dict.fromkeys(functions, types) | {"scratch": ["float64[::1]", int]}
    export(functions | {"scratch": programs.scratch}, tmp_path / "all.c", types=all_types)
    lengths = [*[9] * len(generator.ARRAYS), generator.SLOTS, generator.SLOTS]
    sizes = [length * np.dtype(kind).itemsize for kind, length in zip(kinds, lengths, strict=True)]
    arrays = ", ".join(f"a[{k}], {length}" for k, length in enumerate(lengths))
    calls = "".join(
        f"failures += {name}(n, 0.5, {arrays}, &p, (void *)&u, (void *)&v, 0) != 0;"
        for name in functions
    )
    (tmp_path / "main.c").write_text(f"""
        #include <stdlib.h>
        #include "all.h"
        int main(void) {{
            int sizes[] = {{{", ".join(map(str, sizes))}}}, failures = 0;
            for (int n = 0; n < 14; n++) {{
                void *a[10]; int64_t p; double total, u, v;
                for (int k = 0; k < 10; k++) {{
                    unsigned char *bytes = a[k] = malloc(sizes[k]);
                    for (int j = 0; j < sizes[k]; j++) bytes[j] = rand() % 60;
                }}
                {calls}
                scratch(a[5], 9, n, &total, 0);
                for (int k = 0; k < 10; k++) free(a[k]);
            }}
            return failures == 0;
        }}""")
    command = [*STRICT, "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run([*command, "all.c", "main.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True, timeout=20)


@pytest.mark.parametrize(("function", "calls"), programs.ANYWHERE + programs.ON_C)
def test_source_compiles_alone_without_warnings(function, calls, tmp_path):
    source = jit(function).source(*(calls[0]() if callable(calls[0]) else calls[0]))
    command = [*STRICT, "-c", "-x", "c", "-", "-o", tmp_path / "out.o"]
    subprocess.run(command, input=source.encode(), check=True)
