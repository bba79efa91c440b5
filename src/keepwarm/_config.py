"""Settings. They live in the environment, so that child processes share them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, get_args

from keepwarm._errors import SettingError

Mode = Literal["on", "off", "readonly", "refresh", "verify", "require"]
Log = Literal["off", "misses", "all"]

_FLAGS = {"1": True, "true": True, "yes": True, "on": True}
_FLAGS |= {"0": False, "false": False, "no": False, "off": False}
_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


class Settings(NamedTuple):
    dir: str
    max_size: int = 10 * 1024**3
    mode: Mode = "on"
    strict: bool = False
    log: Log = "off"


def _folder(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text))


def _size(text: str) -> int:
    unit = text.lstrip("0123456789.")
    try:
        size = int(float(text.removesuffix(unit)) * _UNITS[unit.strip().lower()])
    except (KeyError, ValueError, OverflowError):
        size = 0
    if size <= 0:
        raise ValueError("a size above zero, such as 500MB, 2 GiB or 2g")
    return size


def _choice(choices: dict[str, Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if text.lower() not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return choices[text.lower()]

    return parse


_PARSERS: dict[str, Callable[[str], Any]] = {
    "dir": _folder,
    "max_size": _size,
    "mode": _choice({mode: mode for mode in get_args(Mode)}),
    "strict": _choice(_FLAGS),
    "log": _choice({level: level for level in get_args(Log)}),
}
_VARIABLES = {name: f"KEEPWARM_{name.upper()}" for name in _PARSERS}


def _parse(name: str, text: str, spelled: str) -> Any:
    try:
        return _PARSERS[name](text.strip())
    except ValueError as wanted:
        raise SettingError(f"{spelled} is {text!r}, but must be {wanted}") from None


# Cached so that a relative folder keeps its meaning after os.chdir.
@functools.cache
def _from_texts(*raw: str | bytes | None) -> Settings:
    texts = [os.fsdecode(text or "") for text in raw]
    given = {
        name: _parse(name, text, variable)
        for (name, variable), text in zip(_VARIABLES.items(), texts, strict=True)
        if text.strip()
    }
    if "dir" not in given:
        import platformdirs

        given["dir"] = platformdirs.user_cache_dir("keepwarm", appauthor=False)
    return Settings(**given)


# os.environ.get takes ten times as long for a variable that is not set, and each hit asks.
_raw_variables = vars(os.environ)["_data"]
_RAW_NAMES = [os.environ.encodekey(variable) for variable in _VARIABLES.values()]


def settings() -> Settings:
    return _from_texts(*map(_raw_variables.get, _RAW_NAMES))


def settings_guards(unset: object) -> list[tuple[dict[Any, Any], Any, object]]:
    """Mappings, keys and the very values that they have for as long as the settings stay."""
    return [(_raw_variables, name, _raw_variables.get(name, unset)) for name in _RAW_NAMES]


def _export(texts: dict[str, str | None]) -> None:
    for variable, text in texts.items():
        if text is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = text


class _Restore:
    def __init__(self, previous: dict[str, str | None]) -> None:
        self._previous = previous

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _export(self._previous)


def configure(**settings: str | os.PathLike[str] | int | None) -> _Restore:
    """Change settings for this process and its children, or only for a `with` block.

    The settings are `dir`, `max_size`, `mode`, `strict` and `log`. None restores a default.
    """
    texts: dict[str, str | None] = {}
    for name, value in settings.items():
        if name not in _PARSERS:
            raise SettingError(f"there is no setting {name!r}; choose from {', '.join(_PARSERS)}")
        text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
        unset = value is None or not text.strip()
        texts[_VARIABLES[name]] = None if unset else str(_parse(name, text, name))
    restore = _Restore({variable: os.environ.get(variable) for variable in texts})
    _export(texts)
    return restore
