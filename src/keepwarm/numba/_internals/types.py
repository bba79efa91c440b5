"""The kinds of Numba's types. See `_kinds` for the same from values."""

from __future__ import annotations

from typing import Any

from numba.core import sigutils, types

from keepwarm.numba._kinds import GENERATOR, Kind, Omitted


def kind_of_type(ty: Any) -> Kind:
    """Plain data where a value could be seen to have this type, and otherwise the type itself."""
    cls = type(ty)
    if cls in _NAMED:
        return str(ty.name)
    if cls is types.Array and ty.aligned == getattr(ty.dtype, "aligned", True):
        return ("array", kind_of_type(ty.dtype), ty.ndim, ty.layout, ty.mutable)
    if cls in (types.Tuple, types.UniTuple, types.NamedTuple, types.NamedUniTuple):
        return ("tuple", getattr(ty, "instance_class", tuple), *map(kind_of_type, ty))
    if cls in (types.EnumMember, types.IntEnumMember):
        return ("enum", ty.instance_class)
    if cls is types.Record and not any(field.title for field in ty.fields.values()):
        fields = (
            (name, field.offset, kind_of_type(field.type)) for name, field in ty.fields.items()
        )
        return ("record", ty.size, ty.aligned, *fields)
    if cls is types.NestedArray:
        return ("nested", kind_of_type(ty.dtype), ty.shape)
    if cls is types.NumPyRandomGeneratorType:
        return GENERATOR
    if cls is types.Omitted:
        return Omitted(ty.value)
    if cls is types.Dispatcher:
        return getattr(ty.dispatcher, "_keepwarm_wrapper", ty.dispatcher)
    return ty


_NAMED = {
    *map(type, (types.boolean, types.int64, types.float64, types.complex128, types.none)),
    *(types.UnicodeType, types.CharSeq, types.UnicodeCharSeq, types.NPDatetime, types.NPTimedelta),
}


def kinds_of(arguments: Any) -> tuple[Kind, ...]:
    return tuple(map(kind_of_type, arguments))


def signature_key(signature: Any) -> Any:
    """What stands in a key for a signature, in any of the forms that Numba takes."""
    if isinstance(signature, str):
        return signature
    arguments, result = sigutils.normalize_signature(signature)
    return (result and kind_of_type(result), *kinds_of(arguments))
