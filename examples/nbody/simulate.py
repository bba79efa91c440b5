"""A cluster of stars collapses under its own gravity."""

import numpy as np
from forces import pull

from keepwarm.numba import njit


@njit
def accelerations(positions, masses):
    result = np.zeros_like(positions)
    for i in range(len(masses)):
        for j in range(i):
            dx = positions[j, 0] - positions[i, 0]
            dy = positions[j, 1] - positions[i, 1]
            dz = positions[j, 2] - positions[i, 2]
            strength = pull(dx * dx + dy * dy + dz * dz)
            for axis, delta in enumerate((dx, dy, dz)):
                result[i, axis] += masses[j] * strength * delta
                result[j, axis] -= masses[i] * strength * delta
    return result


@njit
def simulate(stars, steps, dt):
    np.random.seed(1)
    positions = np.random.standard_normal((stars, 3))
    velocities = np.zeros_like(positions)
    masses = np.full(stars, 1 / stars)
    for _ in range(steps):
        velocities += dt * accelerations(positions, masses)
        positions += dt * velocities
    return np.median(np.sqrt((positions**2).sum(axis=1)))


if __name__ == "__main__":
    print(f"half of the stars end within {simulate(100, 200, 0.01):.4f}")
