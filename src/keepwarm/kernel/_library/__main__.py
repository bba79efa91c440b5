"""Prints the manual's table of functions."""

from keepwarm.kernel._registry import table

print(table())
