"""What is the same for all functions of one file of C, and what a dialect of C may change."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit import helpers
from keepwarm.kernel._emit.names import Names, legal
from keepwarm.kernel._emit.text import braced
from keepwarm.kernel._messages import Message
from keepwarm.kernel._types import FLOAT16, Element, Scalar, Struct


class Dialect(ABC):
    has_maths_suffixes = True
    """Whether the float version of `sin` is `sinf`."""
    has_openmp = True
    unsigned_long = "ULL"
    error_parameter = "kw_error *kw_report"

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        """Of the types that a header shows."""
        self.names = Names()
        self.structs: dict[object, str] = {}
        """Their definitions, each after those that it needs."""
        self.definitions: list[str] = []
        self.messages: dict[Message, int] = {}
        self.names_by_text: dict[str, str] = {}
        self.defined: set[ir.Function] = set()

    @abstractmethod
    def scalar(self, kind: Scalar) -> str:
        """The type of a variable. A float16 is kept in a float."""

    def space(self, pointer: ir.Pointer) -> str:
        return ""

    def needs_report(self, function: ir.Function) -> bool:
        """Whether it takes the last parameter through which it speaks to its caller."""
        return bool(ir.reports_of(function)) or ir.contains(function.body, ir.Launch)

    def number_of(self, message: Message) -> int:
        return self.messages.setdefault(message, len(self.messages) + 1)

    def function_name(self, function: ir.Function) -> str:
        return self.names.of(function, f"fn_{legal(function.name).rstrip('_')}")

    def stored(self, element: Element) -> str:
        """The type of an element in memory."""
        if isinstance(element, Struct):
            return self._struct(element)
        is_bits = element.kind == "b" or element == FLOAT16
        return self.scalar(Scalar("u", element.size) if is_bits else element)

    def pointee(self, pointer: ir.Pointer) -> str:
        if pointer.aligned or isinstance(pointer.element, Struct):
            return self.stored(pointer.element)
        name = f"{self.prefix}kw_unaligned_{helpers.suffix(pointer.element)}"
        member = f"{self.stored(pointer.element)} value;"
        self.structs.setdefault(
            name, f"typedef struct __attribute__((packed)) {{ {member} }} {name};"
        )
        return name

    def declaration(self, kind: ir.Type, name: str = "", is_const: bool = False) -> str:
        if isinstance(kind, ir.Pointer):
            return f"{self.space(kind)}{'const ' * is_const}{self.pointee(kind)} *{name}"
        if isinstance(kind, ir.Owner):
            return f"kw_block *{name}"
        return f"{self.scalar(kind)} {name}".rstrip()

    def member_names(self, struct: Struct) -> dict[str, str]:
        names = Names()
        return {field.name: names.of(field.name, legal(field.name)) for field in struct.fields}

    def _struct(self, struct: Struct) -> str:
        name = self.names.of(struct, f"{self.prefix}kw_record")
        if struct not in self.structs:
            # Packed, with its gaps written out, so that the layout is NumPy's under any compiler.
            lines, end, names = [], 0, self.member_names(struct)
            for field in sorted(struct.fields, key=lambda each: each.offset):
                if field.offset > end:
                    lines.append(f"char kw_gap{end}[{field.offset - end}];")
                count = field.element.size * math.prod(field.shape)
                if count:
                    shape = "".join(f"[{length}]" for length in field.shape)
                    lines.append(f"{self.stored(field.element)} {names[field.name]}{shape};")
                end = field.offset + count
            if struct.size > end:
                lines.append(f"char kw_gap{end}[{struct.size - end}];")
            self.structs[struct] = f"typedef struct __attribute__((packed)) {braced(lines)} {name};"
        return name

    def helpers_for(self, texts: Sequence[str]) -> list[str]:
        return helpers.used_by("\n".join(texts), self.scalar, self.has_maths_suffixes)
