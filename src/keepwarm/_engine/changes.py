"""Puts a miss in words, by comparing its key with the nearest earlier one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from keepwarm._events import Miss, Reason
from keepwarm._fingerprint import Parts, digest_of_text
from keepwarm._store import Address, Entry, LocalStore, Record

_MOST_NAMED = 3
# The kinds of part whose subject is a name from the user's program, and says enough alone.
_NAMES = ("code", "class", "global")
# Those that a bundle's builder settled. Values, options and settings are the program's to vary.
_OF_THE_BUILD = (
    *("code ", "package ", "format", "the format", "the devices", "python abi", "processor"),
    *("kernel compiler", "fuse compiler", "cython translator"),
)

Substitutes = Sequence[dict[str, bytes]]


def _call_name(address: Address, parts: dict[str, str]) -> str:
    call = sorted(item for item in parts.items() if _is_of_the_call(item[0]))
    return digest_of_text(f"{address.group} {call}").hex()[:32]


def note_call(store: LocalStore, address: Address, parts: dict[str, str]) -> None:
    if any(name.startswith("argument ") for name in parts):
        store.tag(address, _call_name(address, parts))


def describe_miss(
    store: LocalStore,
    address: Address,
    parts: Parts,
    shipped: Sequence[Record] = (),
    substitutes: Substitutes = (),
) -> Miss:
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
    if not earlier and not shipped:
        return Miss("new", "no earlier entry")
    nearest, causes = _nearest([*earlier, *shipped], current, substitutes)
    reason: Reason = "new" if all(map(_is_of_the_call, causes)) else "changed"
    return Miss(reason, _in_words(causes, nearest, parts))


def why_outdated(shipped: Sequence[Record], parts: Parts, substitutes: Substitutes) -> str:
    """What has changed since a bundle was built, unless it never held this call anyway."""
    if not shipped:
        return ""
    current = parts.abridged()
    nearest, causes = _nearest(shipped, current, substitutes)
    shared = [name for name in causes if name in current and name in nearest.parts]
    if any(map(_is_of_the_call, causes)) or parts.notes.get("processor", "native") != "native":
        shared = [name for name in shared if name.startswith("package ")]
    return _in_words([name for name in shared if name.startswith(_OF_THE_BUILD)], nearest, parts)


def _nearest(
    records: Sequence[Record], current: dict[str, str], substitutes: Substitutes
) -> tuple[Record, list[str]]:
    """The record, and the names of the parts that kept it from serving."""
    allowed = {(name, digest[:8].hex()) for each in substitutes for name, digest in each.items()}

    def parts_of(record: Record) -> dict[str, str]:
        return record.parts | {name: current[name] for name, _ in allowed & record.parts.items()}

    nearest = min(records, key=lambda record: _distance(parts_of(record), current))
    differing = _differing(parts_of(nearest), current)
    # Parts come and go because of a part that changed, which is the one to name.
    changed = [name for name in differing if name in current and name in nearest.parts]
    return nearest, changed or differing


def _in_words(causes: list[str], old: Record, new: Parts) -> str:
    phrases = list(dict.fromkeys(_phrase(name, old, new) for name in causes))
    detail = ", ".join(phrases[:_MOST_NAMED])
    if len(phrases) > _MOST_NAMED:
        detail += f" and {len(phrases) - _MOST_NAMED} more"
    return detail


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
    before, after = old.notes.get(name), new.notes.get(name)
    if before and after and before != after:
        return f"{label} {before} -> {after}"
    return f"{label} changed"
