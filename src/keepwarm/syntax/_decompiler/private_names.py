"""Writing `__name` again where the compiler put `_Class__name`."""

import ast

from keepwarm.syntax._nodes import mangle

# The fields that hold names which the compiler mangles.
_FIELDS = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.arg: "arg",
    ast.ExceptHandler: "name",
    ast.MatchAs: "name",
    ast.MatchStar: "name",
    ast.alias: "asname",
}


def unmangle(body: list[ast.stmt], owner: str) -> None:
    """Restore the private names in the body of the class `owner`."""
    prefix = "_" + owner.lstrip("_")

    def plain(name: str) -> str:
        short = name.removeprefix(prefix)
        return short if mangle(short, owner) == name else name

    pending: list[ast.AST] = list(body)
    while pending:
        node = pending.pop()
        field = _FIELDS.get(type(node))
        if field and (name := getattr(node, field)):
            setattr(node, field, plain(name))
        elif isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [plain(name) for name in node.names]
        if isinstance(node, ast.ClassDef):  # its body has an owner of its own
            pending += [*node.bases, *node.keywords, *node.decorator_list]
        else:
            pending += ast.iter_child_nodes(node)
