"""What a class depends on: its metaclass, its bases and its members."""

from __future__ import annotations

import os
from types import GetSetDescriptorType, MemberDescriptorType

from blake3 import blake3

from keepwarm._fingerprint.base_walk import BaseWalk
from keepwarm._fingerprint.functions import is_published
from keepwarm._fingerprint.modules import read_extension_of
from keepwarm._fingerprint.parts import digest_of_text
from keepwarm._introspection import Unbound, is_written_in_c

# Cosmetic, derived from other members, or added as the class is used. Annotations are read apart.
_NOT_CONTENT = {
    "__annotate__",
    "__annotate_func__",
    "__annotations__",
    "__annotations_cache__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__pydantic_core_schema__",
    "__pydantic_parent_namespace__",
    "__pydantic_serializer__",
    "__pydantic_setattr_handlers__",
    "__pydantic_validator__",
    "__signature__",
    "__slotnames__",
    "__static_attributes__",
    "_abc_impl",
    "_hashable_values_",
    "_unhashable_values_",
    "_unhashable_values_map_",
    "_value2member_map_",
}


def visit_class(walk: BaseWalk, name: str, cls: type) -> None:
    if is_written_in_c(cls) or is_published(walk, cls):
        read_extension_of(walk, cls)
        return
    members, annotations = vars(cls), _annotations(cls)
    walk.guards.sizes.append((members, len(members)))
    walk.guards.attributes.append((cls, "__bases__", cls.__bases__))
    content = blake3(walk.token((type(cls), cls.__bases__), f"bases of {name}"))
    # Sorted, as cloudpickle reorders them. Fields and enum members keep their order in the
    # tables that their classes hold.
    held = walk.held
    for member, value in sorted(item for item in members.items() if type(item[0]) is str):
        if member in _NOT_CONTENT or _is_slot(value) or not walk.counts_member(member, value):
            continue
        walk.guards.items.append((members, member, value))
        if (value := walk.slot_value(cls, member, value)) is Unbound:
            continue
        # The names of fields, which fill the tables under such names, are no paths.
        is_special = member.startswith("_") and member.endswith("_")
        is_text = isinstance(value, str | os.PathLike)
        walk.held = None if is_special or is_text else held
        if held is not None and is_text and not is_special:
            held.append(((member, value), type))
        content.update(digest_of_text(member))
        content.update(walk.token(value, f"{name}.{member}"))
    walk.held = None
    content.update(walk.token(annotations, f"annotations of {name}"))
    walk.held = held
    walk.parts.digests[f"class {name}"] = content.digest()


def _is_slot(value: object) -> bool:
    return type(value) in (GetSetDescriptorType, MemberDescriptorType)


def _annotations(cls: type) -> tuple[tuple[str, object], ...]:
    members = vars(cls)
    if "__dataclass_fields__" in members:
        return ()  # The fields hold them too, and survive cloudpickle where they do not.
    try:
        deferred = members.get("__annotate_func__") is not None
        found = cls.__annotations__ if deferred else members.get("__annotations__")
    except NameError:  # Since 3.14 they are evaluated only now.
        return ()
    return tuple(found.items()) if isinstance(found, dict) else ()
