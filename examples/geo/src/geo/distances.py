import numpy as np

from keepwarm.numba import njit

EARTH_RADIUS_KM = 6371.0088


@njit
def haversine(lat1, lon1, lat2, lon2):
    """Kilometres between two points that are given in degrees."""
    if abs(lat1) > 90 or abs(lat2) > 90:
        raise ValueError("a latitude lies between -90 and 90")
    north, east = np.radians(lat2 - lat1), np.radians(lon2 - lon1)
    narrowing = np.cos(np.radians(lat1)) * np.cos(np.radians(lat2))
    half_chord = np.sqrt(np.sin(north / 2) ** 2 + narrowing * np.sin(east / 2) ** 2)
    return 2 * EARTH_RADIUS_KM * np.arcsin(half_chord)


@njit
def route_length(points):
    """Kilometres along rows of latitude and longitude."""
    total = 0.0
    for i in range(1, len(points)):
        total += haversine(points[i - 1, 0], points[i - 1, 1], points[i, 0], points[i, 1])
    return total
