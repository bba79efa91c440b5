"""Calls each function with each type of argument that users should find compiled."""

import geo
import numpy as np

LONDON, PARIS, ROME = (51.5074, -0.1278), (48.8566, 2.3522), (41.9028, 12.4964)

print(f"London to Paris: {geo.haversine(*LONDON, *PARIS):.0f} km")
print(f"And on to Rome: {geo.route_length(np.array([LONDON, PARIS, ROME])):.0f} km")
