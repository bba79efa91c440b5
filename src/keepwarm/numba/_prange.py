"""`numba.prange`, for modules that should not import Numba just to name it."""

from __future__ import annotations

import sys
from typing import Any

from keepwarm.numba._versions import is_tested


class _Prange:
    """Like `range`, and marks a loop for threads under `parallel=True`."""

    __name__ = "prange"

    def __call__(self, *bounds: int) -> range:
        return range(*bounds)

    # Numba finds its parallel loops by comparing, and types them through this property.
    def __eq__(self, other: object) -> bool:
        return other is self or other is getattr(sys.modules.get("numba"), "prange", self)

    def __hash__(self) -> int:
        return hash("prange")

    @property
    def _numba_type_(self) -> Any:
        from numba import prange
        from numba.core.registry import cpu_target

        return cpu_target.typing_context.resolve_value_type(prange)

    def __reduce__(self) -> str:
        return "prange"

    def __repr__(self) -> str:
        return "keepwarm.numba.prange"


prange = _Prange()
if not is_tested():
    from numba import prange  # type: ignore[no-redef]  # noqa: F401
