"""Takes from the environment only those compiler flags that cannot change a result."""

from __future__ import annotations

import os

# What a type or an operation means is set by -f flags, so only these are taken.
_HARMLESS_FEATURES = (
    *("PIC", "pic", "plt", "lto", "use-ld", "sanitize", "stack-", "cf-protection", "profile-"),
    *("function-sections", "data-sections", "omit-frame-pointer", "asynchronous-unwind-tables"),
    *("tree-", "vectorize", "slp-vectorize", "unroll-", "inline", "opt-info", "diagnostics-"),
    *("debug-prefix-map", "file-prefix-map", "macro-prefix-map", "exceptions"),
)
# Most other flags name a folder, a warning or an instruction set. These do not.
_HARMFUL = (
    *("-std", "-ansi", "-cl-", "-specs", "-Wp,-f", "-Xclang", "-mllvm"),
    *("-mfpmath", "-mpc32", "-mpc64", "-mpc80", "-mdaz-ftz", "-mrecip", "-mlow-precision"),
    *("-mno-ieee", "-mno-sse", "-mlong-double", "-mfused-madd", "-mdenormal"),
    *("-D__FAST_MATH__", "-D__FINITE_MATH_ONLY__", "-DCYTHON_CCOMPLEX"),
    # GCC reads --NAME as -fNAME, and has long names for the rest.
    *("--fast-math", "--unsafe-math", "--finite-math", "--no-signed-zeros", "--associative-math"),
    *("--reciprocal-math", "--single-precision", "--cx-", "--optimize=fast", "--std", "--specs"),
)
_TAKE_A_VALUE = ("-Xclang", "-mllvm", "-specs", "--specs", "--std", "-fp-model")
_PASS_A_VALUE_ON = ("-Xlinker", "-Xassembler")


def flags_of(variable: str) -> list[str]:
    """The words of a variable, but for what could change a result or the floating-point mode."""
    kept: list[str] = []
    words = iter(_with_files_read(_split(os.environ.get(variable, ""))))
    for word in words:
        if word in _PASS_A_VALUE_ON:
            kept += word, next(words, "")
        elif word in _TAKE_A_VALUE:
            next(words, None)
        elif word == "-Ofast":
            kept.append("-O3")
        elif _is_harmless(word):
            kept.append(word)
    return kept


def _is_harmless(word: str) -> bool:
    if word.startswith("-f"):
        return word[2:].removeprefix("no-").startswith(_HARMLESS_FEATURES)
    return not word.startswith(_HARMFUL)


def _with_files_read(words: list[str], opened: tuple[str, ...] = ()) -> list[str]:
    """A compiler takes `@path` for the words in that file."""
    found = []
    for word in words:
        if word.startswith("@") and word not in opened and os.path.isfile(word[1:]):
            with open(word[1:], encoding="utf-8", errors="surrogateescape") as file:
                found += _with_files_read(_split(file.read()), (*opened, word))
        else:
            found.append(word)
    return found


def _split(text: str) -> list[str]:
    """As a shell would."""
    if not set(text) & set("\"'\\"):
        return text.split()
    import shlex

    return shlex.split(text)
