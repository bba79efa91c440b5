"""Python's `in`, and what a loop over a collection gives."""

import sys
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from enum import Enum
from typing import Any

from keepwarm.sql import _json, _numbers, _text
from keepwarm.sql._equality import among, equal
from keepwarm.sql._errors import Mismatch, Unsupported
from keepwarm.sql._forms import Condition, all_of, any_of, negate
from keepwarm.sql._values import (
    NUMBERS,
    Items,
    Scalar,
    Symbolic,
    assume,
    boolean,
    describe,
    distribute,
    is_none,
    kind_of,
    mismatch,
    plain,
    require_inherited,
    truth,
    unless_raising,
)


def contains(container: Any, item: Any) -> Any:
    if not isinstance(container, Symbolic) and not isinstance(item, Symbolic):
        try:
            return item in container
        except TypeError as error:
            raise Mismatch(str(error)) from None
    if not isinstance(container, Symbolic):
        container = _searched(container, item)
    kind = kind_of(assume(container, str))
    if kind is str:
        return Scalar(_text.CONTAINS(_text.text(container, "`in`"), _text.text(item, "`in`")), bool)
    if isinstance(container, Scalar):
        found: Condition
        if kind is list:
            found = _json.any_item(container.sql, lambda each: truth(distribute(equal, each, item)))
        elif kind is dict and kind_of(item) not in (list, dict):
            found = kind_of(item) is str and _json.has_key(container.sql, item)
        else:
            raise mismatch("`in`", container)
        return boolean(unless_raising(found, item))
    if isinstance(container, range) and kind_of(item) is int and container[64:]:
        return boolean(_in_long_range(container, item))
    members = members_of(container)
    if isinstance(item, Scalar) and item.kind not in (list, dict):
        rest = [each for each in members if each is None or isinstance(each, Symbolic)]
        constants = [each for each in members if not (each is None or isinstance(each, Symbolic))]
        conditions = [among(item, constants)]
    else:
        rest, conditions = members, []
    conditions += [truth(distribute(equal, item, each)) for each in rest]
    return boolean(unless_raising(any_of(conditions), container, *([] if conditions else [item])))


def _in_long_range(numbers: range, item: Scalar) -> Condition:
    low, high = sorted((numbers[0], numbers[-1]))
    bounds = [_numbers.order(">=", item, low), _numbers.order("<=", item, high)]
    if abs(numbers.step) > 1:
        remainder = _numbers.arithmetic("%", item, numbers.step)
        bounds.append(among(remainder, [low % numbers.step]))
    return all_of([*bounds, negate(is_none(item))])


def _searched(container: Any, item: Any) -> Any:
    """What `in` looks through, which is not always what a loop over the container gives."""
    require_inherited(container, "__contains__")
    if isinstance(container, list | tuple | set | frozenset | dict):
        require_inherited(container, "__iter__")  # which their `in` does not call
    if isinstance(container, Mapping) and not isinstance(container, dict):
        require_inherited(container, "__getitem__")  # which Mapping.__contains__ calls
    if isinstance(container, set | frozenset | dict) and kind_of(item) in (list, dict):
        raise Mismatch(f"a {describe(item)} is not hashable")
    if not isinstance(container, type(Enum)):
        return container
    if sys.version_info < (3, 12):
        raise Mismatch("before Python 3.12, `in` on an enum takes only members. List its values")
    return [member.value for member in members_of(container)]


def members_of(container: Any) -> list[Any]:
    if isinstance(container, Items):
        return container.members
    numpy = sys.modules.get("numpy")
    is_vector = numpy and isinstance(container, numpy.ndarray) and container.ndim == 1
    if isinstance(container, range) and container[1_000_000:]:
        raise Unsupported("a range of over a million members works only with `in` and an int")
    if is_vector or (
        isinstance(container, Sequence | Set | Mapping | ValuesView | Iterator | type(Enum))
        and not isinstance(container, bytes | bytearray)
    ):
        return [plain(each) for each in container]
    if container is None or kind_of(container) in NUMBERS:
        raise mismatch("iteration", container)
    raise Unsupported(f"use a list, tuple, set or dict here, not {describe(container)}")
