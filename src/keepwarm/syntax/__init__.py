"""The right syntax tree for any function, from its source or from its bytecode."""

from keepwarm.syntax._api import decompile, get_ast, get_source
from keepwarm.syntax._errors import DecompileError

__all__ = ["DecompileError", "decompile", "get_ast", "get_source"]
