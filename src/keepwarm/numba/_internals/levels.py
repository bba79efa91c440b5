"""Has Numba compile for a CPU level, whichever processor it settled on when it was first used.

LLVM lets the attributes of a function overrule the target of the optimiser and the code generator.
"""

from __future__ import annotations

import re
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary

from keepwarm._errors import UncacheableError
from keepwarm._native.processor import BASELINE, is_x86_64
from keepwarm._observe.context import unobserved
from keepwarm.numba._internals import hooks
from keepwarm.numba._target import numba_level

_HEAD_OF_A_FUNCTION = re.compile(r"^define .*\)(?: (?:local_)?unnamed_addr)?(?: #\d+)?", re.M)
_EARLIER_TARGET = re.compile(r'"target-cpu"="[^"]*" "target-features"="[^"]*"')
# The code generator leaves such calls in a callee, which may have been compiled for another level.
_SPECIAL = re.compile(r"^declare .*@(?:llvm\.x86\.|(?=__svml_))([\w.]+)", re.M)
_INTRINSICS = {
    BASELINE: ("atomic.", "sse.", "sse2."),
    "x86-64-v2": ("atomic.", "sse", "ssse3."),
    "x86-64-v3": ("atomic.", "sse", "ssse3.", "avx.", "avx2."),
    "x86-64-v4": ("atomic.", "sse", "ssse3.", "avx.", "avx2.", "avx512.psad.", "avx512.pmaddw."),
}


def declare_hooks() -> None:
    hooks.replace(JITCodeLibrary, "_optimize_final_module", _optimize)


def _optimize(original: Any, library: Any) -> None:
    if level := unobserved(numba_level)():
        _retarget(library, level)
    original(library)


def _retarget(library: Any, level: str) -> None:
    """By now the module holds all its callees, some of which may have been compiled earlier."""
    text = str(library._final_module)
    if not all(name.startswith(_INTRINSICS[level]) for name in _SPECIAL.findall(text)):
        return  # LLVM would end the process on an instruction that the level lacks.
    processor = level if level != BASELINE else "x86-64" if is_x86_64() else "generic"
    target = f'"target-cpu"="{processor}" "target-features"=""'
    text = _HEAD_OF_A_FUNCTION.sub(rf"\g<0> {target}", _EARLIER_TARGET.sub(target, text))
    module = binding.parse_assembly(text)
    module.name = library._final_module.name
    library._final_module, library._keepwarm_level = module, level


def finish(library: Any) -> None:
    """Raises UncacheableError unless the library's code is for the level that its key names."""
    with hooks.installed():
        library._ensure_finalized()
    if (level := numba_level()) != getattr(library, "_keepwarm_level", None):
        raise UncacheableError(f"it uses instructions that {level or 'this processor'} may lack")
