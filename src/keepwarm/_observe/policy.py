"""What the user has said about one cached function's reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from keepwarm._config import settings
from keepwarm._fingerprint import digest_of_text

CLOCK_SKEW = 60
"""An entry may come from a machine whose clock is this many seconds ahead."""
FORMAT = "observed ."
"""In each manifest but those of version 0.1, which saw only what Python code did."""
_FOR_A_WHILE = frozenset({"network", "clock"})

declared_texts: dict[str, str] = {}
"""By their facts: the `depends_on` texts of this process's functions."""


def fact_for_text(text: str) -> str:
    """A text that names nothing on disk may be a password, so a record has only its digest."""
    declared_texts[fact := f"declared {digest_of_text(text).hex()[:32]}"] = text
    return fact


class ReadPolicy(NamedTuple):
    name: str = ""
    accept: frozenset[str] = frozenset()
    ttl: float | None = None
    paths: tuple[str, ...] = ()
    """Files, folders and patterns that count whether or not the call reads them."""
    follows_code: bool = True
    """Whether modules that the call finds by name count. Not so under `version=`."""
    has_options: bool = True
    """Whether the decorator takes `accept=`. Otherwise only the setting applies."""
    ignores: bool = False
    """Whether `ignore=` hides values from the key, which may be handles of open files."""

    def own_acceptance(self) -> frozenset[str]:
        return self.accept if self.ttl is None else self.accept | _FOR_A_WHILE

    def accepts(self, what: str) -> bool:
        return what in self.own_acceptance() or what in settings().accept

    def expiry(self, created: float) -> dict[str, str]:
        """Facts that end a caller's result along with this one."""
        if self.ttl is None:
            return {}
        return {
            f"since {self.name}": repr(created - min(self.ttl, CLOCK_SKEW)),
            f"until {self.name}": repr(created + self.ttl),
        }

    def for_callers(self, conditions: Mapping[str, str], created: float) -> dict[str, str]:
        """A stored manifest, as it binds a repeat of the call and the cached calls around it."""
        settled = {FORMAT, *(f"accepted {what}" for what in self.own_acceptance())}
        kept = {fact: state for fact, state in conditions.items() if fact not in settled}
        return self.expiry(created) | kept
