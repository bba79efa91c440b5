"""Programs on whole arrays, each with a function that makes its arguments."""

import numpy as np

PROGRAMS = {}


def program(arguments):
    def register(function):
        PROGRAMS[function.__name__] = function, lambda: arguments(np.random.default_rng(0))
        return function

    return register


@program(lambda rng: (rng.random((400, 400)), 30))
def diffusion(u, steps):
    new = u.copy()
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        new[1:-1, 1:-1] = u[1:-1, 1:-1] + 0.1 * (around - 4 * u[1:-1, 1:-1])
        u, new = new, u
    return u


@program(lambda rng: (rng.random((300, 300)), rng.random((300, 300)), 20))
def reaction(u, v, steps):
    for _ in range(steps):
        a, b = u[1:-1, 1:-1], v[1:-1, 1:-1]
        spread_a = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * a
        spread_b = v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:] - 4 * b
        turned = a * b * b
        a += 0.16 * spread_a - turned + 0.04 * (1 - a)
        b += 0.08 * spread_b + turned - 0.1 * b
    return u, v


@program(lambda rng: ((rng.random((500, 500)) < 0.3).astype(np.uint8), 20))
def life(board, steps):
    for _ in range(steps):
        rows = board[:-2] + board[1:-1] + board[2:]
        block = rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
        board[1:-1, 1:-1] = (block == 3) | ((block == 4) & (board[1:-1, 1:-1] == 1))
    return board


@program(lambda rng: (rng.random((600, 16)),))
def distances(points):
    gaps = points[:, None, :] - points[None, :, :]
    return np.sqrt(np.sum(gaps * gaps, axis=2))


@program(lambda rng: (rng.random((5000, 8)), rng.random((10, 8)), 4))
def k_means(points, centres, steps):
    for _ in range(steps):
        nearest = np.argmin(((points[:, None, :] - centres) ** 2).sum(axis=2), axis=1)
        for c in range(len(centres)):
            members = points[nearest == c]
            centres[c] = members.sum(axis=0) / max(len(members), 1)
    return centres


@program(lambda rng: (rng.normal(size=(2000, 500)).astype("f4"),))
def softmax(scores):
    weights = np.exp(scores - np.max(scores, axis=1, keepdims=True))
    return weights / np.sum(weights, axis=1, keepdims=True)


@program(lambda rng: (rng.normal(size=(4000, 250)),))
def standardise(table):
    mean = table.sum(axis=0) / len(table)
    spread = np.sqrt(((table - mean) ** 2).sum(axis=0) / len(table))
    return (table - mean) / spread


@program(lambda rng: (rng.normal(size=(2000, 40)), rng.random(2000).round(), 60))
def logistic_fit(x, y, steps):
    w = np.zeros(x.shape[1])
    for _ in range(steps):
        chance = 1 / (1 + np.exp(-(x @ w)))
        w -= 0.5 * (x.T @ (chance - y)) / len(y)
    return w


@program(lambda rng: (rng.normal(size=(256, 128)), rng.normal(size=(5, 128, 128)) / 11))
def network(x, layers):
    for layer in layers:
        x = np.tanh(x @ layer + 0.1)
    return x


@program(lambda rng: (rng.normal(size=(20_000, 3, 3)) / 2, np.ones(3)))
def small_products(turns, v):
    for turn in turns:
        v = turn @ v + 1
        v /= np.linalg.norm(v)
    return v


@program(lambda rng: (np.eye(300) * 30 + 1, rng.random(300), 200))
def steepest_descent(a, b, steps):
    x = np.zeros_like(b)
    for _ in range(steps):
        r = b - a @ x
        x += (r @ r) / (r @ (a @ r) + 1e-300) * r
    return x


@program(lambda rng: (rng.random((200, 200)),))
def shortest_paths(d):
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k : k + 1] + d[k : k + 1, :])
    return d


@program(lambda rng: (rng.random((250, 250)) + 250 * np.eye(250),))
def elimination(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@program(lambda rng: (rng.random((5000, 20)), rng.integers(0, 5000, (5000, 20)), rng.random(5000)))
def sparse_product(values, columns, x):
    y = np.empty(len(values))
    for i in range(len(values)):
        y[i] = np.sum(values[i] * x[columns[i]])
    return y


@program(lambda rng: (rng.normal(size=1_000_000),))
def sigma_clipping(x):
    for _ in range(3):
        x = x[np.abs(x - x.mean()) < 2.5 * x.std()]
    return x.mean(), len(x)


@program(lambda rng: (rng.normal(size=(1_000_000,)),))
def thresholds(x):
    y = x * 2
    y[y < -1] = -1
    y[np.abs(y) < 0.1] = 0
    return np.where(y > 1, np.sqrt(np.abs(y)), y * y)


@program(lambda rng: (rng.normal(size=1_000_000), rng.integers(0, 100, 1_000_000)))
def binned(x, keys):
    return np.histogram(x, 64)[0], np.bincount(keys, x) / np.bincount(keys)


@program(lambda rng: (rng.random(200_000), rng.random(1000)))
def quantile_ranks(x, edges):
    places = np.searchsorted(np.sort(edges), x)
    return np.diff(np.sort(x)).max(), places.sum()


@program(lambda rng: (rng.normal(size=1_000_000), 50))
def moving_average(x, width):
    totals = np.concatenate((np.zeros(1), np.cumsum(x)))
    return (totals[width:] - totals[:-width]) / width


@program(lambda rng: (np.linspace(-2, 1, 300), np.linspace(-1, 1, 200), 25))
def newton_basins(x, y, steps):
    z = x[None, :] + 1j * y[:, None]
    for _ in range(steps):
        z = z - (z * z * z - 1) / (3 * z * z + 0.001)
    return np.sum(np.abs(z - 1) < 0.01) // 100


@program(lambda rng: (rng.random((300, 3)), rng.random(300), 5))
def gravity(place, mass, steps):
    speed = np.zeros_like(place)
    for _ in range(steps):
        gaps = place[None, :, :] - place[:, None, :]
        squares = np.sum(gaps * gaps, axis=2) + 0.01
        pull = mass / (squares * np.sqrt(squares))
        speed += 0.001 * np.sum(gaps * pull[:, :, None], axis=1)
        place += 0.001 * speed
    return place


@program(lambda rng: (rng, 2000, 200))
def option_price(rng, paths, steps):
    total = 0.0
    for _ in range(paths):
        level = 0.0
        for _ in range(steps):
            level += rng.normal(0.0, 0.01)
        total += max(np.exp(level) - 1, 0.0)
    return total / paths


@program(lambda rng: (rng.normal(size=(1000, 6, 6)) + 9 * np.eye(6), rng.normal(size=6)))
def small_systems(matrices, b):
    for a in matrices:
        b = np.linalg.solve(a, b * 9 + 1)
    return b
