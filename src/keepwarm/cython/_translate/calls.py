"""Calls: to a jitted function in C, to a library's in C where it has a form there, or in Python."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from keepwarm._introspection import parameter_names
from keepwarm.cython._translate import arrays, library
from keepwarm.cython._translate.expressions import Expressions
from keepwarm.cython._translate.frame import RESERVED
from keepwarm.cython._translate.values import Refusal, Value, boxed, converted, untyped
from keepwarm.cython._types import Array, DeclaredArray, Scalar

# With at most this many arguments, they look at the caller's frame.
_NEED_A_FRAME = {"locals": 0, "vars": 0, "dir": 0, "eval": 1, "exec": 1}


class Calls(Expressions):
    def _Call(self, node: ast.Call) -> Value:
        name, meaning = self.library_name(node.func), self.meaning_of(node.func)
        if special := self._about_the_frame(name, node):
            return special
        receiver = None
        if meaning:
            function = self.live(node.func)
        elif isinstance(node.func, ast.Attribute):
            receiver = self.expression(node.func.value)
            function = self.member(receiver, node.func.attr)
        else:
            function = untyped(self.expression(node.func))
        given = list(map(self.expression, node.args))
        named = [(each.arg, self.expression(each.value)) for each in node.keywords]
        texts = [*map(boxed, given), *(self._keyword(*each) for each in named)]
        in_python = f"{function}({', '.join(texts)})"
        if receiver:
            like = receiver.array if function.endswith(".copy") and not texts else None
            return Value(
                f"(<object>{in_python})", array=like and Array(like.element, like.rank, "C")
            )
        if any(isinstance(each, ast.Starred) for each in node.args) or None in dict(named):
            return Value(in_python)
        if meaning and meaning.sort == "jit":
            return self._jitted(meaning.detail, node, given + [v for _, v in named], in_python)
        if name and given and (made := self._new_array(name, node, given[0])):
            return Value(in_python, array=made)
        return library.call(name, given, in_python) if name and not named else Value(in_python)

    def _keyword(self, name: str | None, value: Value) -> str:
        if name in RESERVED:
            return f"**{{{name!a}: {boxed(value)}}}"
        return f"{name}={boxed(value)}" if name else f"**{untyped(value)}"

    def _about_the_frame(self, name: str | None, node: ast.Call) -> Value | None:
        if name in _NEED_A_FRAME and len(node.args) <= _NEED_A_FRAME[name] and not node.keywords:
            raise Refusal(
                f"{name}() cannot see the variables of compiled code",
                "Pass the values that it needs in a dict.",
            )
        if name == "globals" and not node.args:
            return Value(f"kw_globals({self.context})")
        if name == "super" and not node.args and self.scope.parameters and not self.is_deferred:
            names = (ast.Name(each, ast.Load()) for each in ("__class__", self.scope.parameters[0]))
            return Value(f"{self.live(node.func)}({', '.join(boxed(self.read(n)) for n in names)})")
        return None

    def _new_array(self, name: str, node: ast.Call, first: Value) -> Array | None:
        rest = [*node.args[1:], *(each.value for each in node.keywords)]
        if len(rest) > 1 or any(each.arg != "dtype" for each in node.keywords):
            return None
        dtype = None
        match rest:
            case [ast.Attribute(ast.Name() as holder, "dtype")]:
                dtype = (array := self.read(holder).array) and array.element
            case [written]:
                dtype = arrays.dtype_named(self.library_name(written) or "")
        return arrays.made_by(name, first, dtype) if dtype or not rest else None

    def _jitted(self, number: int, node: ast.Call, values: list[Value], in_python: str) -> Value:
        """A call that cannot be settled here goes through the callee's own wrapper."""
        callee, scope = self.module.reach.units[number], self.module.scope(number)
        result = self.module.result_of(number)
        bound = None if scope.is_resumable else self._bound(number, node, values)
        arguments: list[str] = []
        views: list[tuple[Array | None, bool]] = []
        for name, value in (bound or {}).items():
            declared, kind = self.module.declared(number).get(name), None
            if isinstance(declared, Scalar):
                subject = f"{name!r} of {callee.function.__qualname__}"
                arguments.append(converted(value, declared, subject).text)
            else:
                arguments.append(boxed(value))
            if isinstance(declared, DeclaredArray) and not (
                kind := value.array and declared.fitted(value.array)
            ):
                bound = None
            has_view = bool(kind and value.view) and name in self.module.viewed(number)
            arguments += [value.view or ""] * has_view
            views.append((kind, has_view))
        if bound is None:
            self.noise += 1
            return converted(Value(in_python), result, "the result") if result else Value(in_python)
        variant = self.module.variant(number, tuple(views))
        self.noise += self.module.note_call(self.variant, variant)
        is_recursive = self.module.reach.calls(number, self.variant.number)
        depth = "kw_deeper(kw_depth)" if is_recursive else "kw_depth"
        text = f"{self.module.name_of(variant)}({', '.join(['kw_functions', depth, *arguments])})"
        return Value(text, result, is_declared=result is not None)

    def _bound(
        self, number: int, node: ast.Call, values: Sequence[Value]
    ) -> dict[str, Value] | None:
        """The value of each parameter in order, if the call is sound and has no variable part."""
        function = self.module.reach.units[number].function
        code = function.__code__
        names = parameter_names(code)
        keywords = [each.arg or "" for each in node.keywords]
        if (
            len(names) > code.co_argcount + code.co_kwonlyargcount
            or len(node.args) > code.co_argcount
        ):
            return None
        if not set(keywords) <= set(names[max(code.co_posonlyargcount, len(node.args)) :]):
            return None
        is_in_order = keywords == sorted(keywords, key=names.index)
        lively = [k for k in node.keywords if not isinstance(k.value, ast.Name | ast.Constant)]
        if not is_in_order and len(lively) > 1:
            return None
        given = dict(zip([*names[: len(node.args)], *keywords], values, strict=True))
        first_default = code.co_argcount - len(function.__defaults__ or ())
        bound = {}
        for index, name in enumerate(names):
            if name in given:
                bound[name] = given[name]
            elif first_default <= index < code.co_argcount:
                bound[name] = Value(f"kw_default(kw_functions, {number}, {index - first_default})")
            elif name in (function.__kwdefaults__ or ()):
                bound[name] = Value(f"kw_keyword_default(kw_functions, {number}, {name!a})")
            else:
                return None
        return bound
