"""Settings. They live in the environment, so that child processes share them.

A secret that is given to `configure` is the exception: the environment holds only its number.
"""

import functools
import os
import sys
import warnings
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, Self, get_args

from keepwarm._errors import KeepwarmWarning, SettingError

Mode = Literal["on", "off", "readonly", "refresh", "verify", "require"]
Log = Literal["off", "misses", "all"]
Processor = Literal["auto", "native", "baseline", "x86-64-v2", "x86-64-v3", "x86-64-v4"]

ACCEPTABLE = ("network", "clock", "randomness", "stdin", "subprocess", "native")

_FLAGS = {"1": True, "true": True, "yes": True, "on": True}
_FLAGS |= {"0": False, "false": False, "no": False, "off": False}
_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
# Whoever types 50 means gigabytes, and a limit of 50 bytes would empty the store.
_SMALLEST_WITHOUT_A_UNIT = 10**6


class Confidential(str):
    """Text that may hold a password, and so stays out of reprs and tracebacks."""

    def __repr__(self) -> str:
        return "'***'"


class Settings(NamedTuple):
    dir: str
    max_size: int = 10 * 1024**3
    mode: Mode = "on"
    strict: bool = False
    accept: frozenset[str] = frozenset()
    log: Log = "off"
    cpu: Processor = "auto"
    remote: str = ""
    remote_readonly: bool = False
    remote_timeout: float = 3.0
    secret: str = ""
    allow_unsigned: bool = False
    is_secret_withheld: bool = False
    """Whether a parent process has one that this process was not given."""

    @property
    def has_store(self) -> bool:
        return self.dir != os.devnull

    @property
    def serves(self) -> bool:
        """Whether a stored entry may stand in for the work."""
        return self.mode not in ("off", "refresh", "verify")

    @property
    def writes(self) -> bool:
        return self.mode not in ("off", "readonly", "require")

    def restricted(self, *, serves: bool = True, writes: bool = True) -> Self:
        """For a function whose options ask for less. `require` stays, as nothing may be built."""
        allowed = self.serves and serves, self.writes and writes
        if self.mode == "require" or allowed == (self.serves, self.writes):
            return self
        return self._replace(mode="readonly" if allowed[0] else "refresh" if allowed[1] else "off")


def _unquoted(text: str) -> str:
    """An env file leaves the quotes that a shell would have taken off."""
    text = text.strip()
    return text[1:-1].strip() if text[1:] and text[0] == text[-1] and text[0] in "'\"" else text


def _folder(text: str) -> str:
    if text.startswith(("'", '"')):
        raise ValueError("free of a stray quote. Write a folder whose name starts with one with ./")
    return os.path.abspath(os.path.expanduser(text))


def parse_size(text: str) -> int:
    unit = text.lstrip("0123456789.")
    try:
        size = int(float(text.removesuffix(unit)) * _UNITS[unit.strip().lower()])
    except (KeyError, ValueError, OverflowError):
        size = 0
    if size <= 0:
        raise ValueError("a size above zero, such as 500MB, 2 GiB or 2g")
    if not unit and size < _SMALLEST_WITHOUT_A_UNIT:
        raise ValueError(f"a size with its unit, such as {text}GB, {text}MB or {text}B")
    return size


def _seconds(text: str) -> float:
    try:
        seconds = float(text.lower().removesuffix("s"))
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 3600:
        raise ValueError("a number of seconds, above zero and at most 3600")
    return seconds


def _remote(text: str) -> str:
    scheme, is_url, rest = text.partition("://")
    # Such as "off", "host:6379", or the "s3:/bucket" that pathlib makes of an address.
    is_mistaken = text.lower() in (*_FLAGS, "none") or ":" in text.partition("/")[0]
    if not is_url and (os.path.isabs(text) or not is_mistaken):
        return _folder(text)
    from urllib.parse import unquote, urlsplit

    scheme = scheme.lower()
    try:
        url = urlsplit(text)
        is_whole = url.port != 0 and "@" not in url.path + url.query + url.fragment
    except ValueError:
        is_whole = False
    if scheme == "file" and rest.startswith("/"):
        return _folder(unquote(rest))
    if is_whole and url.hostname and scheme == "s3" and not {"@", ":"} & set(url.netloc):
        return f"s3://{rest.rstrip('/')}"
    if is_whole and url.hostname and scheme in ("redis", "rediss"):
        return Confidential(f"{scheme}://{rest}")
    raise ValueError(
        "a folder, s3://BUCKET/PREFIX or redis://[:PASSWORD@]HOST[:PORT][/DATABASE], with a "
        "password's special characters percent-encoded. S3's endpoint and keys go in AWS_*. "
        "Leave it empty for no shared store"
    )


class _Acceptance(frozenset[str]):
    def __str__(self) -> str:
        return ",".join(sorted(self))


def _acceptance(text: str) -> frozenset[str]:
    names = text.lower().replace(",", " ").split()
    if not set(names) <= set(ACCEPTABLE):
        raise ValueError("one or more of " + ", ".join(ACCEPTABLE))
    return _Acceptance(names)


def parse_accept(given: object) -> frozenset[str]:
    """The value of `accept=`: a name, or several."""
    return frozenset(_parse("accept", _text_of("accept", given), "accept="))


def _choice(choices: dict[str, Any]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        if text.lower() not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return choices[text.lower()]

    return parse


def _processor(text: str) -> Any:
    spelled = text.lower().replace("_", "-")
    usual = {"portable": "baseline", "x86-64": "baseline", "x86-64-v1": "baseline"}
    return _choice({kind: kind for kind in get_args(Processor)})(usual.get(spelled, spelled))


_PARSERS: dict[str, Callable[[str], Any]] = {
    "dir": _folder,
    "max_size": parse_size,
    "mode": _choice({mode: mode for mode in get_args(Mode)}),
    "strict": _choice(_FLAGS),
    "accept": _acceptance,
    "log": _choice({level: level for level in get_args(Log)}),
    "cpu": _processor,
    "remote": _remote,
    "remote_readonly": _choice(_FLAGS),
    "remote_timeout": _seconds,
    "secret": Confidential,
    "allow_unsigned": _choice(_FLAGS),
}
_VARIABLES = {name: f"KEEPWARM_{name.upper()}" for name in _PARSERS}
_SECRET_NUMBER = "_KEEPWARM_SECRET_NUMBER"


class _Secrets(dict[int, str]):
    """Those given to `configure`. multiprocessing sends them to a worker through its pipe."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive_secrets, (dict(self),)


_secrets = _Secrets()


def _receive_secrets(given: dict[int, str]) -> _Secrets:
    _secrets.update(given)
    _from_texts.cache_clear()
    return _secrets


def _number_for(secret: str) -> str:
    import multiprocessing

    # What every Process inherits, as it does the key that authenticates its connections.
    vars(multiprocessing.current_process())["_config"]["keepwarm"] = _secrets
    numbers = [number for number, known in _secrets.items() if known == secret]
    if not numbers:
        numbers.append(1 + max([int(os.environ.get(_SECRET_NUMBER, 0)), *_secrets]))
        _secrets[numbers[0]] = secret
    return str(numbers[0])


def _parse(name: str, text: str, spelled: str) -> Any:
    try:
        return _PARSERS[name](text.strip())
    except ValueError as wanted:
        given = "" if name == "remote" else f" is {text!r}, but"  # An address may hold a password.
        raise SettingError(f"{spelled}{given} must be {wanted}") from None


def parse_flag(variable: str, default: bool) -> bool:
    """A variable that is no setting, but is read like one."""
    text = _unquoted(os.environ.get(variable, ""))
    return bool(_parse("strict", text, variable)) if text.strip() else default


def _warn_of_unknown_variables() -> None:
    known = [*_VARIABLES.values(), "KEEPWARM_FORCE_DECOMPILE"]
    for name in os.environ:
        # Kubernetes makes such names by itself, for a service that is named after keepwarm.
        is_injected = "_SERVICE_" in name or "_PORT" in name.removesuffix("_PORTABLE")
        if name.upper().startswith("KEEPWARM_") and name not in known and not is_injected:
            _warn_once(f"{name!r} is ignored, as it is none of {', '.join(known)}")


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, KeepwarmWarning, stacklevel=1)


# Cached so that a relative folder keeps its meaning after os.chdir, when another setting changes.
_parse_variable = functools.cache(_parse)


def _default_folder() -> str:
    # The usual case without platformdirs, whose import would be a tenth of a warm start.
    usual = os.environ.get("XDG_CACHE_HOME") or os.path.join(os.environ.get("HOME", ""), ".cache")
    if sys.platform == "linux" and os.path.isabs(usual):
        return os.path.join(usual.strip(), "keepwarm")
    import platformdirs

    try:
        folder = platformdirs.user_cache_dir("keepwarm", appauthor=False)
    except (KeyError, RuntimeError):
        return ""
    return folder if os.path.isabs(folder) else ""


@functools.cache
def _from_texts(*raw: str | bytes | None) -> Settings:
    _warn_of_unknown_variables()
    *texts, secret_number = [_unquoted(os.fsdecode(text or "")) for text in raw]
    given = {
        name: _parse_variable(name, text, variable)
        for (name, variable), text in zip(_VARIABLES.items(), texts, strict=True)
        if text.strip()
    }
    if secret_number and "secret" not in given:
        given["secret"] = _secrets.get(int(secret_number), "")
        given["is_secret_withheld"] = not given["secret"]
    if "dir" not in given:
        given["dir"] = _default_folder()
        if not given["dir"]:  # Attached bundles still serve. The first miss warns.
            mode = given.get("mode", "on")
            mode = "readonly" if mode == "on" else "off" if mode in ("refresh", "verify") else mode
            given |= {"dir": os.devnull, "mode": mode, "remote": ""}
    return Settings(**given)


# os.environ.get takes ten times as long for a variable that is not set, and each hit asks.
_raw_variables = vars(os.environ)["_data"]
_RAW_NAMES = [os.environ.encodekey(variable) for variable in (*_VARIABLES.values(), _SECRET_NUMBER)]


def variables_named(prefix: str) -> list[str]:
    """Those that start with it. Listing os.environ would decode every name."""
    start = os.environ.encodekey(prefix)
    return [os.environ.decodekey(name) for name in list(_raw_variables) if name.startswith(start)]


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


def _text_of(name: str, value: object) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsdecode(value)
    elif name == "accept" and isinstance(value, list | tuple | set | frozenset):
        text = ",".join(map(str, value))
    elif name == "secret":  # A wrapper that hides a secret prints as stars, the same for all.
        raise SettingError(f"secret must be text, not {type(value).__name__}")
    else:
        text = str(value)
    if "\0" in text:
        raise SettingError(f"{name} must not hold a null character")
    return text


def configure(**settings: str | os.PathLike[str] | float | Collection[str] | None) -> _Restore:
    """Change settings for this process and its children, or only for a `with` block.

    The settings are `dir`, `max_size`, `mode`, `strict`, `accept`, `log`, `cpu`, `remote`,
    `remote_readonly`, `remote_timeout`, `secret` and `allow_unsigned`. None restores a default.
    Of children, only forks and multiprocessing's workers are given `secret`.
    """
    texts: dict[str, str | None] = {}
    for name, value in settings.items():
        if name not in _PARSERS:
            raise SettingError(f"there is no setting {name!r}; choose from {', '.join(_PARSERS)}")
        text = "" if value is None else _text_of(name, value)
        if name == "secret":
            secret = _parse(name, text, name)
            texts[_VARIABLES[name]] = None
            texts[_SECRET_NUMBER] = _number_for(secret) if secret else None
            continue
        text = text if isinstance(value, os.PathLike) else _unquoted(text)
        unit = "B" if name == "max_size" else ""
        texts[_VARIABLES[name]] = f"{_parse(name, text, name)}{unit}" if text.strip() else None
    restore = _Restore({variable: os.environ.get(variable) for variable in texts})
    _export(texts)
    return restore
