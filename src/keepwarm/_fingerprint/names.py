"""Names of modules, functions and classes, the same in a worker as in its parent."""

from __future__ import annotations


def module_name(name: object) -> str:
    return "__main__" if name == "__mp_main__" else name if isinstance(name, str) else "?"


def dotted_name(obj: object) -> str:
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{module_name(getattr(named, '__module__', None))}.{named.__qualname__}"
