"""Compiled code that travels inside a package, and is served from there."""
