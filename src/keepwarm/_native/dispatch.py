"""The call path: in C where the extension was built, and otherwise the same in Python."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keepwarm._native.portable import Dispatcher, constant_reader
else:
    try:
        from keepwarm._native._dispatch import Dispatcher, constant_reader
    except ImportError:
        from keepwarm._native.portable import Dispatcher, constant_reader

__all__ = ["Dispatcher", "constant_reader"]
