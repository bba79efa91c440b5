"""The walk as Numba's compiler would make it."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from keepwarm._fingerprint import Rule, Walk
from keepwarm._fingerprint.packages import Package
from keepwarm._fingerprint.rules.numba_registries import NATIVE, follow_registrations
from keepwarm.numba._environment import add_environment

# Numba copies smaller contiguous arrays into the code, and points at all others.
_LARGEST_COPIED_ARRAY = 10**6


class Reach(Walk):
    """Follows installed packages too: their globals are frozen into the code like any others."""

    reads_installed_data = True

    @classmethod
    def around(
        cls, function: FunctionType, options: dict[str, Any], signature: object = None
    ) -> Reach:
        reach = cls()
        follow_registrations(reach)
        reach.bind("function", function)
        reach.bind("signature", signature)
        for name, value in options.items():
            reach.bind(f"option {name}", value)
        reach.finish()
        add_environment(reach)
        if options.get("debug") or any("DEBUGINFO" in part for part in reach.parts.digests):
            codes = [f.__code__ for f in reach.objects.values() if isinstance(f, FunctionType)]
            lines = [(code.co_filename, code.co_firstlineno, code.co_linetable) for code in codes]
            reach.bind("line numbers", lines)
        reach.finish()
        return reach

    @functools.cached_property
    def _arrays_at(self) -> dict[int, str]:
        return {}

    def follows(self, package: Package) -> bool:
        return package.name not in NATIVE

    def rule_for(self, kind: type) -> Rule:
        rule = super().rule_for(kind)
        if not any(base.__name__ == "ndarray" for base in kind.__mro__):
            return rule

        def array_rule(array: Any, walk: Walk) -> object:
            # Strides are compiled in, and an address has to be found again at load.
            pointed_at = array.nbytes > _LARGEST_COPIED_ARRAY or not array.flags.forc
            if not pointed_at:
                return rule(array, walk), array.strides
            name = walk.name(array, "array")
            # Two views that start at one address share one variable in the code.
            first_there = self._arrays_at.setdefault(array.ctypes.data, name)
            return rule(array, walk), array.strides, name, first_there

        return array_rule
