"""The places that a function's code may fill, and the tests of whether they are empty."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from keepwarm._introspection import parameter_names
from keepwarm._state.lazy_sites import Kind, Slot


def loads_in(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    for node in (each for root in nodes for each in ast.walk(root)):
        if isinstance(getattr(node, "ctx", None), ast.Load):
            yield node  # type: ignore[misc]
        elif isinstance(node, ast.AugAssign):
            yield node.target


def stores_in(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    """The targets of all that binds: assignments, loops, imports, definitions and `setattr`."""
    for node in (each for root in nodes for each in ast.walk(root)):
        match node:
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                yield node
            case ast.Subscript(ctx=ast.Store()):
                yield node
            case ast.alias(name, None) | ast.alias(_, str(name)) | ast.arg(name):
                yield ast.Name(name.partition(".")[0], ast.Store())
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.ExceptHandler(_, str(name)):
                yield ast.Name(name, ast.Store())
            case ast.Call(
                ast.Name("setattr") | ast.Attribute(ast.Name("object"), "__setattr__"),
                [holder, ast.Constant(str(name)), _],
            ):
                yield ast.Attribute(holder, name, ast.Store())


class Scope:
    """Answers questions about the names in one function."""

    def __init__(self, code: CodeType, tree: Any) -> None:
        self._tree = tree
        self.parameters = parameter_names(code)
        declared = (each for each in ast.walk(tree) if isinstance(each, ast.Global | ast.Nonlocal))
        outer = {name for each in declared for name in each.names}
        self._stores = [each for each in stores_in(tree.body) if isinstance(each, ast.Name)]
        self.locals = ({each.id for each in self._stores} - outer) | set(self.parameters)

    def ends_the_function(self, statement: ast.stmt) -> bool:
        return statement is self._tree.body[-1]

    def locals_among(self, nodes: Iterable[ast.expr]) -> set[str]:
        return {node.id for node in nodes if isinstance(node, ast.Name)} & self.locals

    def only_value_of(self, name: str) -> ast.expr | None:
        """What a local is set to, if one plain assignment is all that binds it."""
        if name in self.parameters or sum(each.id == name for each in self._stores) != 1:
            return None
        for node in ast.walk(self._tree):
            match node:
                case ast.Assign([ast.Name(target)], value) if target == name:
                    return value
        return None

    def is_set_before(self, name: str, statements: list[ast.stmt]) -> bool:
        """Whether a local may have a value that these statements did not give it."""
        inside = sum(getattr(each, "id", None) == name for each in stores_in(statements))
        return name in self.parameters or sum(each.id == name for each in self._stores) > inside

    def read_outside(self, statements: list[ast.stmt]) -> set[str]:
        inside = {id(node) for node in loads_in(statements)}
        return self.locals_among(n for n in loads_in(self._tree.body) if id(n) not in inside)

    def changes_local(self, statement: ast.stmt, name: str | None = None) -> bool:
        """Whether it calls a local's method for no result, or sets something inside a local."""
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(root)))):
                pass
            case ast.Assign([ast.Subscript(ast.Name(root)) | ast.Attribute(ast.Name(root))]):
                pass
            case _:
                return False
        return root == name if name else root in self.locals and root not in self.parameters

    def _root_of(self, holder: ast.expr) -> tuple[str, bool] | None:
        """The name that a chain of attributes starts at, and whether it leads through a class."""
        match holder:
            case ast.Name(name) if name in self.parameters or name not in self.locals:
                return name, False
            case ast.Call(ast.Name("type"), [ast.Name(name)]) | ast.Attribute(
                ast.Name(name), "__class__"
            ):
                return name, True
            case ast.Attribute(inner):
                return self._root_of(inner)
        return None

    def _slot(self, kind: Kind, holder: ast.expr, key: ast.expr, name: str) -> Slot | None:
        if (root := self._root_of(holder)) is None:
            return None
        owner = root[0] if root[0] in self.parameters and not root[1] else None
        is_attribute = kind == "attribute" or isinstance(holder, ast.Attribute)
        return Slot(
            kind, ast.unparse(holder), ast.unparse(key), name, is_attribute, owner, holder, key
        )

    def _item(self, holder: ast.expr, key: ast.expr) -> Slot | None:
        match holder, key:
            case ast.Call(ast.Name("globals"), []), ast.Constant(str(name)):
                return Slot("variable", "", name, name, False)
            case (
                ast.Attribute(obj, "__dict__") | ast.Call(ast.Name("vars"), [obj]),
                ast.Constant(str(name)),
            ):
                return self._slot("attribute", obj, key, name)
            case ast.Name(name) | ast.Attribute(_, name), _ if _is_safe_to_repeat(key):
                return self._slot("item", holder, key, name)
        return None

    def slot_of(self, node: ast.AST) -> Slot | None:
        match node:
            case ast.Name(name) if name not in self.locals:
                return Slot("variable", "", name, name, False, holder_node=node)
            case ast.Attribute(holder, name):
                return self._slot("attribute", holder, ast.Constant(name), name)
            case ast.Call(ast.Name("getattr"), [holder, ast.Constant(str(name)) as key, *_]):
                return self._slot("attribute", holder, key, name)
            case ast.Subscript(holder, key) | ast.Call(
                ast.Attribute(holder, "get" | "setdefault"), [key, *_]
            ):
                return self._item(holder, key)
            case ast.Compare(key, [ast.In() | ast.NotIn()], [holder]):
                return self._item(holder, key)
        return None

    def empty_if(self, test: ast.expr, outcome: bool, aliases: dict[str, Slot]) -> list[Slot]:
        """The slots of which one is empty exactly if the test has this outcome."""
        slot: Slot | None = None
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self.empty_if(operand, not outcome, aliases)
            case ast.BoolOp(operator, operands) if isinstance(operator, ast.Or) == outcome:
                parts = [self.empty_if(each, outcome, aliases) for each in operands]
                return [slot for part in parts for slot in part] if all(parts) else []
            case ast.Compare(_, [ast.In() | ast.NotIn() as operator]):
                slot = self.slot_of(test) if isinstance(operator, ast.NotIn) == outcome else None
            case ast.Compare(ast.Call(ast.Name("len"), [whole]), [ast.Eq()], [ast.Constant(0)]):
                return self.empty_if(whole, not outcome, aliases)
            case ast.Compare(left, [operator], [ast.Constant(None) | ast.Name() as nothing]):
                same, other = (ast.Is, ast.Eq), (ast.IsNot, ast.NotEq)
                if isinstance(operator, same if outcome else other):
                    slot = None if self.locals_among([nothing]) else self._held(left, aliases)
            case ast.Call(ast.Name("hasattr"), [holder, ast.Constant(str(name)) as key]):
                slot = None if outcome else self._slot("attribute", holder, key, name)
            case ast.Name(name) if name in self.parameters and name not in aliases and not outcome:
                slot = Slot("members", name, "", name, False, name, test, None, True)
            case _ if not outcome and (slot := self._held(test, aliases)):
                slot = slot._replace(is_tested_for_members=slot.kind != "item")
        return [slot] if slot else []

    def _held(self, node: ast.expr, aliases: dict[str, Slot]) -> Slot | None:
        match node:
            case ast.Name(name) if name in aliases:
                return aliases[name]
            case ast.NamedExpr(ast.Name(name), value) if slot := self.slot_of(value):
                return aliases.setdefault(name, slot)
        return self.slot_of(node)


def _is_safe_to_repeat(key: ast.expr) -> bool:
    """Whether a probe may evaluate a lookup key once more."""
    for node in ast.walk(key):
        if isinstance(node, ast.NamedExpr | ast.Await | ast.Slice) or (
            isinstance(node, ast.Call) and getattr(node.func, "id", "") not in ("str", "repr")
        ):
            return False
    return True
