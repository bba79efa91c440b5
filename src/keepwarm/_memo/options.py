"""The options of `memoize`, checked and put in one form."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, Literal, NamedTuple

from keepwarm._config import parse_accept
from keepwarm._errors import SettingError
from keepwarm._fingerprint import digest_of_text, dotted_name
from keepwarm._fingerprint.packages import package_of
from keepwarm._observe import Terms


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

    def terms(self) -> Terms:
        given = (each for each in self.depends_on if isinstance(each, str | os.PathLike))
        paths = tuple(filter(None, map(os.fsdecode, given)))
        return Terms(
            self.name, self.accept, self.ttl, paths, self.version is None, ignores=bool(self.ignore)
        )


def options_for(
    function: Callable[..., Any],
    name: object,
    version: object,
    ignore: Any,
    depends_on: Any,
    ttl: Any,
    save_at_exit: bool,
    accept: object = (),
    allow_mutation: object = False,
) -> Options:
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
        frozenset(names),
        tuple(depends_on) if isinstance(depends_on, list | tuple) else (depends_on,),
        _seconds(ttl),
        bool(save_at_exit),
        script,
        _digest_of_main() if name is None and own_name.startswith("__main__.") else None,
        _is_borrowed(function),
        accept=parse_accept(accept),
        allow_mutation=_allowed_changes(allow_mutation),
    )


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
