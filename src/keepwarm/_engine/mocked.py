"""Whether a user's test has put a mock in the place of something that the store itself needs."""

from __future__ import annotations

import sys

_NEEDED = [
    (module, name)
    for module, names in {
        "builtins": "open",
        "io": "open",
        "json": "dumps loads",
        "os": "close fstat getcwd getpid link listdir makedirs mkdir open read remove rename "
        "replace scandir stat unlink utime write",
        "os.path": "abspath basename dirname exists getsize isdir isfile join realpath",
        "pickle": "dumps loads",
        "time": "monotonic perf_counter time time_ns",
    }.items()
    for name in names.split()
]


def mocked_function() -> str | None:
    """keepwarm would fail on its answers, use them up, or be counted among its callers."""
    if mock := sys.modules.get("unittest.mock"):
        for module, name in _NEEDED:
            found = getattr(sys.modules.get(module), name, None)
            # `autospec` wraps a mock in a function.
            if isinstance(found, mock.NonCallableMock) or hasattr(found, "assert_called"):
                return f"{module}.{name}"
    return None
