"""What to write instead of the Python that kernels do not have."""

from __future__ import annotations

import ast

from keepwarm.kernel._errors import Refusal

_LOOP = "Write a for loop that fills an array or adds to a total."
_NO_STATE = "Return the value, or keep it in an array."
_OUTSIDE = "Do that in Python, outside the kernel."
_ADVICE: dict[type, tuple[str, str]] = {
    ast.SetComp: ("sets", _LOOP),
    ast.DictComp: ("dicts", _LOOP),
    ast.GeneratorExp: ("generators, except as an argument", "Write a list comprehension."),
    ast.Dict: ("dicts", "Use an array, a structured array or a named tuple."),
    ast.Set: ("sets", "Use a tuple, or an array of bools."),
    ast.JoinedStr: ("f-strings, except in print and raise", _OUTSIDE),
    ast.Yield: ("generators", "Write the values to an array."),
    ast.YieldFrom: ("generators", "Write the values to an array."),
    ast.Starred: ("* here", "Name each member."),
    ast.Try: ("try statements", "Test for the case with an if, or catch the error at the call."),
    ast.With: (
        "with statements but np.errstate that ignores",
        "Put the with statement around the call.",
    ),
    ast.Match: ("match statements", "Use if and elif."),
    ast.Global: ("global statements", _NO_STATE),
    ast.Nonlocal: ("nonlocal statements", _NO_STATE),
    ast.Import: ("imports", "Import at the top of the module."),
    ast.ImportFrom: ("imports", "Import at the top of the module."),
    ast.ClassDef: ("classes", "Use a structured array or a tuple."),
    ast.Delete: ("del but that of a name", "Make a new array or list without the element."),
}


def refusal_of(node: ast.AST) -> Refusal:
    what, advice = _ADVICE.get(type(node), (f"{type(node).__name__} nodes", _OUTSIDE))
    return Refusal(f"kernels have no {what}", advice)
