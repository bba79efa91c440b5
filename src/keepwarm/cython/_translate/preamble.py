"""What stands before a module's functions: Cython's directives, and the helpers that it uses."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from keepwarm.cython._translate.library import OF_TWO
from keepwarm.cython._types import NUMPY_SCALARS

_DIRECTIVES = """\
# cython: language_level=3, infer_types=False, annotation_typing=False, binding={}
# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
# cython: auto_pickle=False, emit_code_comments=False, optimize.inline_defnode_calls=False
# Cython's own checks are off: the kw_ functions make those that each function asks for.

cdef extern from "keepwarm.h":
    ctypedef long long kw_wide
    ctypedef long long kw_checked
    ctypedef unsigned long long kw_unsigned
"""
_MEMBERS = """
cdef class kw_members:
    cdef object holder
    def __init__(self, holder): self.holder = holder
    def __getitem__(self, name): return getattr(self.holder, name)
    def __setitem__(self, name, value): setattr(self.holder, name, value)
    def __delitem__(self, name): delattr(self.holder, name)
"""


def preamble_for(body: str, has_inner_functions: bool) -> list[str]:
    # `binding` gives inner functions a signature, and takes long to compile.
    directives = _DIRECTIVES.format(has_inner_functions).splitlines()
    return directives + _declarations(set(re.findall(r"\bkw_\w+", body, re.IGNORECASE)))


def _declarations(used: set[str]) -> list[str]:
    """For the helpers, the C library's functions and NumPy's types among these names."""
    lines = [f"    {text}" for name, text in _helpers().items() if name in used]
    for name in sorted(used):
        if re.fullmatch(r"kw_c_[a-z0-9]+", name):
            function = name.removeprefix("kw_c_")
            number = "float" if function == "powf" else "double"
            operands = ", ".join([number] * (1 + (function in (*OF_TWO, "powf", "hypot"))))
            lines.append(f'    {number} {name} "{function}"({operands}) noexcept')
    members = {f"kw_type_{name}": name for name in NUMPY_SCALARS}
    members |= {"kw_numpy_true": "True_", "kw_numpy_false": "False_"}
    if wanted := [
        f"cdef object {name} = kw_numpy.{n}" for name, n in members.items() if name in used
    ]:
        lines += ["", "import numpy as kw_numpy", *wanted]
    if "kw_members" in used:
        lines += _MEMBERS.splitlines()
    return lines


@functools.cache
def _helpers() -> dict[str, str]:
    found = {}
    for header in sorted(Path(__file__).parent.glob("*.h")):
        for text in re.findall(r"^//: (.*)", header.read_text(encoding="utf-8"), re.MULTILINE):
            found[re.findall(r"\b(kw_\w+)(?= \"|\()", text, re.IGNORECASE)[0]] = text
    return found
