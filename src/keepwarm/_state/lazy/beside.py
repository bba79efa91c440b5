"""What a load fills through a helper, beside the slot that it tests.

    if self.model is None:
        self.load()  # Sets self.model and self.tokenizer.

Only a run can tell which those are. Each then needs the same proof as the slot that is tested.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from keepwarm._introspection import Unbound
from keepwarm._state.lazy_tables import MEMBERS

if TYPE_CHECKING:
    from keepwarm._state.lazy_sites import Site

_CONTAINERS = (dict, list, set)
# Sources and proofs go by a site's identity. An entry holds the site that its key is the id of.
_variants: dict[object, tuple[Site, Site]] = {}


class EmptyBeside:
    """The empty variables or attributes of a namespace, as a load starts."""

    def __init__(self, namespace: Any) -> None:
        self._namespace = namespace if type(namespace) is dict else {}
        self._before = self._namespace.copy()
        self._containers = {
            name for name, value in self._before.items() if type(value) in _CONTAINERS and not value
        }

    def now(self, name: str) -> object:
        return self._namespace.get(name, Unbound)

    def filled(self) -> Iterator[tuple[str, tuple[Any, Any], object]]:
        """Each that is filled now: its name, its holder and key, and its state before."""
        for name, value in self._namespace.copy().items():
            was = self._before.get(name, Unbound)
            if name.endswith("__"):
                continue
            if value is was:
                if name in self._containers and value:
                    yield name, (value, MEMBERS), False
            elif was is Unbound or was is None or was is False or name in self._containers:
                yield name, (self._namespace, name), was


def _variant(site: Site, mark: object, new: Site) -> Site:
    return _variants.setdefault((id(site), mark), (site, new))[1]


def with_a_flag(site: Site) -> Site:
    """For `if not self.ready`, where that turns out to be no container."""
    slot = site.slots[0]
    slot = slot._replace(kind="attribute" if slot.is_attribute else "variable")
    return _variant(site, None, site._replace(slots=[slot]))


def with_more_slots(site: Site, names: tuple[tuple[str, bool], ...]) -> Site:
    """Each name comes with whether it is a container that got members."""
    tested = site.slots[0]
    is_attribute = tested.kind == "attribute"
    plain = "attribute" if is_attribute else "variable"
    more = [
        tested._replace(
            kind="members" if got_members else plain,
            key=name,
            name=name,
            is_attribute=is_attribute,
            owner=tested.owner if is_attribute else None,
        )
        for name, got_members in names
    ]
    return _variant(site, names, site._replace(slots=[*site.slots, *more])) if more else site
