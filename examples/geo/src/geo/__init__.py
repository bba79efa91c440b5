"""Distances on the globe, compiled before you install them."""

import os

import keepwarm

keepwarm.attach(os.path.join(os.path.dirname(__file__), "warm.bundle"))

from geo.distances import haversine, route_length  # noqa: E402

__all__ = ["haversine", "route_length"]
