"""Syntax trees to Cython. Only a miss imports this."""

from keepwarm.cython._translate.assembly import Translation, translate

__all__ = ["Translation", "translate"]
