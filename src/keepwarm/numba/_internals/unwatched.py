"""What Numba made while no hook was in place, and links into the code that keepwarm stores."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from numba.core.typing import templates

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import digest_of_text
from keepwarm.numba._internals import hooks, library

# Functions with a serial number, a generator's with its address, constants and address variables.
_VARYING_NAME = re.compile(
    r"_ZN\w*?(?:B\d+v\d+B|_20at_200x)[\w.]*|\.const\.pickle[\w.]+|numba\.dynamic\.[\w.]+"
)
_REMARK = re.compile(r"^@.*missing Environment.*| +; preds = .*", re.M)
_ADDRESS = re.compile(r"^(@numba\.dynamic\.\S+) = .*", re.M)
# A function's name, a serial number from Numba's own counter, and the start of its packed flags.
_COUNTED_SYMBOL = re.compile(rb"_ZN(?:08NumbaEnv)?(\w*?B\dv\d+B\d\d\w{12})")
_RANDOM_BYTES = 6

_watched_answers: defaultdict[type, set[int]] = defaultdict(set)
"""For each template, the positions in its cache that were filled with the hooks in place."""


def declare_hooks() -> None:
    hooks.replace(templates._IntrinsicTemplate, "generic", _note_answers)
    hooks.replace(templates._OverloadFunctionTemplate, "_build_impl", _note_answers)


def _note_answers(original: Any, template: Any, *args: Any) -> Any:
    known = len(template._impl_cache)
    try:
        return original(template, *args)
    finally:
        _watched_answers[type(template)].update(range(known, len(template._impl_cache)))


def answers_of(holder: Any) -> Iterator[tuple[object, str]]:
    """What the Python of an overload or an intrinsic gave, where no machine code shows it.

    Each is an intrinsic's code generator, or None where an overload declined, with the types.
    """
    candidates: Any = [holder] if isinstance(holder, type) else templates.builtin_registry.functions
    for template in candidates:
        is_intrinsic = vars(template).get("key") is holder and "_definition_func" in vars(template)
        if template is not holder and not is_intrinsic:
            continue
        for position, (key, answer) in enumerate(list(template._impl_cache.items())):
            if position in _watched_answers[template]:
                continue
            if is_intrinsic:
                generators = template._overload_cache
                found = generators.get((key[0], answer.args)) or generators.get(answer.args)
                yield found, f"{key[1:3]} {answer}"
            elif answer[0] is None:
                yield None, str(key[1:3])


def code_digest(result: Any, objects: Mapping[str, Any]) -> str:
    """Equal for two compilations that differ only in serial numbers and in where objects lie."""
    code = result.library
    if "_keepwarm_text" not in vars(code):
        numbers: dict[str, int] = {}
        # The first line tells only where the module was read from.
        text = _REMARK.sub("", str(code._get_module_for_linking()).partition("\n")[2])
        text = _ADDRESS.sub(r"\1", text)
        text = _VARYING_NAME.sub(lambda name: str(numbers.setdefault(name[0], len(numbers))), text)
        addresses = [name for name in numbers if name.startswith("numba.dynamic.")]
        code._keepwarm_text = digest_of_text(text).hex(), addresses
    digest, addresses = code._keepwarm_text
    targets = [_target_or_address(variable, objects, result) for variable in addresses]
    return digest_of_text(f"{digest} {targets}").hex()[:32]


def _target_or_address(variable: str, objects: Mapping[str, Any], result: Any) -> object:
    try:
        return library.target_of(variable, objects, result, b"")
    except UncacheableError:
        return variable


def with_unique_symbols(segments: list[bytes], defined: Iterable[str]) -> list[bytes]:
    """Another process has other functions under the numbers that Numba's own counter gives."""
    names = {
        found[1]: found[1][: -2 * _RANDOM_BYTES] + os.urandom(_RANDOM_BYTES).hex().encode()
        for symbol in defined
        if (found := _COUNTED_SYMBOL.search(symbol.encode()))
    }
    if not names:
        return segments
    pattern = re.compile(b"|".join(names))
    return [pattern.sub(lambda name: names[name[0]], segment) for segment in segments]
