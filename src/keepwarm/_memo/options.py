"""The options of `memoize`, checked and put in one form."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Literal, NamedTuple

from keepwarm._config import parse_accept
from keepwarm._errors import SettingError
from keepwarm._fingerprint import digest_of_text, dotted_name
from keepwarm._fingerprint.packages import package_of
from keepwarm._observe import ReadPolicy

_USUAL_LEVEL, _HIGHEST_LEVEL = 3, 22


class Options(NamedTuple):
    name: str
    version: object = None
    ignore: frozenset[str] = frozenset()
    depends_on: tuple[object, ...] = ()
    ttl: float | None = None
    save_at_exit: bool = False
    script: str | None = None
    """Tells apart the versioned functions of two scripts, which are both `__main__`."""
    home: str | None = None
    """For a function of `__main__`, a digest of its script's or notebook's path. In no key."""
    is_borrowed: bool = False
    """Whether the function's package had no part in decorating it, as in `memoize(np.load)`."""
    folder: str | None = None
    """A store other than the configured one."""
    like_joblib: bool = False
    """Whether a call that changes its arguments is stored all the same."""
    accept: frozenset[str] = frozenset()
    allow_mutation: Literal[True] | frozenset[str] = frozenset()
    batch: str | None = None
    outputs: Any = ()
    """Paths, or a function of the call's arguments that gives them."""
    compress: int = 0
    store_if: Callable[[Any], object] | None = None
    replay: bool = False
    label: str | Callable[..., object] | None = None
    is_valid: Callable[[dict[str, Any]], object] | None = None
    """joblib's `cache_validation_callback`."""
    mmap_mode: str | None = None
    verbose: int = 0

    def policy(self) -> ReadPolicy:
        given = (each for each in self.depends_on if isinstance(each, str | os.PathLike))
        paths = tuple(filter(None, map(os.fsdecode, given)))
        return ReadPolicy(
            self.name, self.accept, self.ttl, paths, self.version is None, ignores=bool(self.ignore)
        )


def options_for(
    function: Callable[..., Any],
    name: object = None,
    version: object = None,
    ignore: Any = (),
    depends_on: Any = (),
    ttl: Any = None,
    save_at_exit: bool = False,
    allow_mutation: object = False,
    accept: object = (),
    batch: object = None,
    outputs: Any = (),
    compress: object = None,
    store_if: Any = None,
    replay: object = False,
    label: Any = None,
) -> Options:
    if not (batch is None or isinstance(batch, str)):
        raise SettingError(f"batch= takes the name of an argument, not {batch!r}")
    if not (store_if is None or callable(store_if)):
        raise SettingError(f"store_if= takes a function of the result, not {store_if!r}")
    if not (label is None or isinstance(label, str) or callable(label)):
        raise SettingError(f"label= takes text, or a function of the arguments, not {label!r}")
    if name is not None and not (isinstance(name, str) and name):
        raise SettingError(f"name= must be text that is not empty, not {name!r}")
    script = None
    if version is not None and name is None:
        if getattr(function, "__name__", "<lambda>") == "<lambda>":
            raise SettingError("with version=, a function that has no name of its own needs name=")
        if dotted_name(function).startswith("__main__."):
            script = os.path.basename(getattr(sys.modules["__main__"], "__file__", ""))
    names = ignore if isinstance(ignore, list | tuple | set | frozenset) else [ignore]
    if not all(isinstance(each, str) for each in names):
        raise SettingError(f"ignore= takes names of arguments or globals, not {ignore!r}")
    if isinstance(depends_on, set | frozenset):
        depends_on = sorted(depends_on, key=repr)
    elif hasattr(depends_on, "__next__"):  # Such as Path.glob().
        depends_on = list(depends_on)
    own_name = dotted_name(getattr(function, "func", function))
    return Options(
        name or own_name,
        version,
        frozenset(re.sub(r"\[['\"](.*?)['\"]\]", r".\1", each.strip()) for each in names),
        tuple(depends_on) if isinstance(depends_on, list | tuple) else (depends_on,),
        _seconds(ttl),
        bool(save_at_exit),
        script,
        _digest_of_main() if name is None and own_name.startswith("__main__.") else None,
        _is_borrowed(function),
        accept=parse_accept(accept),
        allow_mutation=_allowed_changes(allow_mutation),
        batch=batch,
        outputs=outputs if callable(outputs) else paths_among(outputs),
        compress=compression_level(compress),
        store_if=store_if,
        replay=bool(replay),
        label=label,
    )


def paths_among(outputs: Any) -> tuple[str, ...]:
    given = [outputs] if isinstance(outputs, str | bytes | os.PathLike) else outputs or ()
    try:
        return tuple(os.path.expanduser(os.fsdecode(each)) for each in given)
    except TypeError:
        raise SettingError(
            f"outputs= takes paths, or a function that gives them, not {outputs!r}"
        ) from None


def compression_level(given: Any) -> int:
    if given is None or isinstance(given, bool):
        return _USUAL_LEVEL if given else 0
    if not isinstance(given, int) or not 0 <= given <= _HIGHEST_LEVEL:
        raise SettingError(
            f"compress= takes True, or a level from 0 to {_HIGHEST_LEVEL}, not {given!r}"
        )
    return given


def _allowed_changes(given: Any) -> Literal[True] | frozenset[str]:
    if isinstance(given, bool):
        return given or frozenset()
    names = given if isinstance(given, list | tuple | set | frozenset) else [given]
    if not all(isinstance(each, str) and each.strip() for each in names):
        raise SettingError(
            f"allow_mutation= takes True, or names such as 'net.training', not {given!r}"
        )
    return frozenset(each.strip() for each in names)


def _digest_of_main() -> str:
    main = vars(sys.modules["__main__"])
    return digest_of_text(str(main.get("__file__") or main.get("__session__"))).hex()[:16]


def _is_borrowed(function: object) -> bool:
    top = dotted_name(function).partition(".")[0]
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] != top:
        frame = frame.f_back
    return frame is None


def _seconds(ttl: Any) -> float | None:
    if ttl is None:
        return None
    seconds = ttl.total_seconds() if hasattr(ttl, "total_seconds") else ttl
    if isinstance(seconds, bool) or not hasattr(seconds, "__float__") or not seconds > 0:
        raise SettingError(f"ttl= must be seconds above zero, or a timedelta, not {ttl!r}")
    return float(seconds)


def is_users_global(name: str) -> bool:
    """Whether any loaded module of the user's has this global, given bare or with the module."""
    module, _, variable = name.rpartition(".")
    namespaces = (vars(each) for each in list(sys.modules.values()) if type(each) is type(sys))
    return any(
        variable in namespace
        and module in ("", namespace.get("__name__"))
        and package_of(namespace) is None
        for namespace in namespaces
    )
