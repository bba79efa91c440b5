"""Puts a miss in words, by comparing its key with the nearest earlier one."""

from __future__ import annotations

from contextlib import suppress

from keepwarm._events import Miss
from keepwarm._fingerprint import Parts, digest_of_text
from keepwarm._store import Address, Entry, LocalStore, Record

_MOST_NAMED = 3
# The kinds of part whose subject is a name from the user's program, and says enough alone.
_NAMES = ("code", "class", "global")


def _call_name(address: Address, parts: dict[str, str]) -> str:
    call = sorted(item for item in parts.items() if _is_of_the_call(item[0]))
    return digest_of_text(f"{address.group} {call}").hex()[:32]


def note_call(store: LocalStore, address: Address, parts: dict[str, str]) -> None:
    if any(name.startswith("argument ") for name in parts):
        store.tag(address, _call_name(address, parts))


def describe_miss(store: LocalStore, address: Address, parts: Parts) -> Miss:
    current = parts.abridged()
    earlier: list[Record] = []
    with suppress(OSError):  # The lookup has already warned of a store that cannot be read.
        # What the same arguments gave before says most, however long ago that was.
        for keys in (
            store.tagged(address.group, _call_name(address, current)),
            store.recent(address.group),
        ):
            for key in keys if not earlier else ():
                entry = next(store.entries(Address(address.group, key)), None) if key else None
                if isinstance(entry, Entry) and key != address.key:
                    earlier.append(entry.record)
                    if _distance(entry.record.parts, current) in ((0, 1), (1, 0)):
                        break  # None is nearer.
    if not earlier:
        return Miss("new", "no earlier entry")
    nearest = min(earlier, key=lambda record: _distance(record.parts, current))
    differing = _differing(nearest.parts, current)
    # Parts come and go because of a part that changed, which is the one to name.
    causes = [name for name in differing if name in current and name in nearest.parts] or differing
    phrases = list(dict.fromkeys(_phrase(name, nearest, parts) for name in causes))
    detail = ", ".join(phrases[:_MOST_NAMED])
    if len(phrases) > _MOST_NAMED:
        detail += f" and {len(phrases) - _MOST_NAMED} more"
    return Miss("new" if all(map(_is_of_the_call, causes)) else "changed", detail)


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in new | old if old.get(name) != new.get(name)]


def _is_of_the_call(name: str) -> bool:
    return name.partition(" ")[0] in ("argument", "signature")


def _distance(old: dict[str, str], new: dict[str, str]) -> tuple[int, int]:
    differing = _differing(old, new)
    of_the_call = sum(map(_is_of_the_call, differing))
    return len(differing) - of_the_call, of_the_call


def _phrase(name: str, old: Record, new: Parts) -> str:
    kind, _, subject = name.partition(" ")
    if kind == "argument":
        return f"new value of argument {subject}"
    if kind == "signature":
        return f"new signature {new.notes.get(name, '')}".rstrip()
    label = subject if kind in (*_NAMES, "package") else name
    if name not in old.parts:
        return f"{label} is new"
    if name not in new.digests:
        return f"{label} is gone"
    if (before := old.notes.get(name)) != (after := new.notes.get(name)):
        return f"{label} {before} -> {after}"
    return f"{label} changed"
