"""Lists of arrays, splitting, `np.r_`, `.flat` and `isinstance` mean what they do in Python."""

import numbers

import numpy as np
import pytest

from keepwarm import KeepwarmWarning
from keepwarm.kernel import KernelError, jit, prange
from tests.kernel.objects import each_text_compiles_once, unoptimised  # noqa: F401
from tests.kernel.oracle import agree, defined
from tests.kernel.test_whole_arrays import check, named_arguments

pytestmark = pytest.mark.usefixtures("unoptimised")

PROGRAMS = {
    "a list of arrays grows and is joined": """
        states, pieces = [v], []
        for i in range(20):
            states.append(states[-1] * x + w)
            pieces.append(m[i % 4, : i % 5])
        return (
            np.array(states), np.stack(states, 1), np.vstack(states), np.concatenate(pieces),
            np.mean(states, axis=0), sum(states), pieces, np.array([row * 2 for row in gaps]),
            np.hstack(m), np.hstack(items), np.asarray(states, np.float32), np.ndim(states),
        )
    """,
    "a list refers to its arrays": """
        seen = []
        for i in range(n):
            v += 1
            seen.append(v)
            seen.append(v.copy())
        seen[1][0] = 50
        seen[0] *= 2
        seen[2] = w * 2
        seen[3], seen[4] = seen[4], seen[3]
        seen.extend(m)
        seen[-1][:] = 0
        last = seen.pop()
        seen.reverse()
        same = [np.zeros(2)] * n
        same[0][1] = 4
        pair = [v, w]
        pair[0] = m[0]
        return seen[::2] + list(gaps), last, same, pair, [z * i for i in range(n)]
    """,
    "rows that are written out make a table": """
        pairs, inside = [], []
        for i in range(n):
            pairs.append((i, v[i]))
            inside.append(i)
        table = np.array([[i * j for j in range(n)] for i in inside], dtype=np.int8)
        return np.array(pairs), len(pairs), table, np.asarray([(e, 1) for e in v if e > 0])
    """,
    "iterating and unpacking": """
        first, *middle, last = t.shape
        for i, j in np.ndindex(m.shape):
            m[i, j] = i - j
        with np.errstate(divide="ignore"):
            for place, e in np.ndenumerate(gaps):
                if e > 1:
                    break
                f[place] = e / 0
        nearest = min(range(len(v)), key=lambda i: abs(v[i] - x))
        return first, middle, last, nearest, max(w, key=abs), max(1, -n, key=abs), k.tolist()
    """,
    "a prange adds up under errstate": """
        total = 0.0
        for i in prange(len(big)):
            with np.errstate(all="ignore"):
                total += big.flat[i * 70]
        return total
    """,
    "windows, turns and tests": """
        windows = np.lib.stride_tricks.sliding_window_view(gaps, (2, n))
        np.rot90(s, n)[0] = 0
        np.put(w, k, x)
        np.put_along_axis(m, np.argsort(m)[:, :1], 0, 1)
        return (
            windows, np.rot90(t), np.rot90(t, -2), np.around(v, 2), np.iscomplexobj(z),
            np.issubdtype(k.dtype, np.floating), math.isclose(x, 0.51, rel_tol=0.1),
            math.isclose(x, math.inf), np.unravel_index(np.argmax(t), t.shape), np.resize(v, 9),
            s[np.triu_indices_from(s)], np.hanning(n), np.extract(v > 0, v), np.linalg.cond(big),
        )
    """,
    "splitting gives views": """
        left, right = np.split(m, [n], axis=1)
        top, bottom = np.vsplit(gaps, 2)
        right[0] = 0
        bottom += 1
        for part in np.array_split(v, n):
            part[0] = len(part)
        return left, top, np.split(w, k[:n]), np.hsplit(t, 2), np.array_split(k, 9)
    """,
    "r_ and c_": """
        return (
            np.r_[0, v, x], np.r_[1:n, k, -2:9:4], np.r_[0:1:5j, [1, 2]], np.r_[f[0], 1.5],
            np.r_[m, m], np.c_[v, k], np.c_[m, 0:4], np.c_[1, 2], v[np.r_[:2, 5:7]],
        )
    """,
    "flat": """
        s.flat[:: len(s) + 1] += 1
        gaps.flat[9] = m.flat[-3]
        gaps.flat[k - 2] = 8
        m.T.flat[1:8] = v
        total = 0.0
        for i, e in enumerate(gaps.flat):
            total += i * e
        return total, t.T.flat[k * 9], gaps.flat[::-5], list(z.flat), (m * 2).flat[n]
    """,
}


@pytest.mark.parametrize("topic", PROGRAMS)
def test_programs(topic):
    check(PROGRAMS[topic])


def test_errors_are_numpys():
    function = defined("""def f(v, m, case):
        parts = [v[:i] for i in range(case)]
        if case == 0: np.concatenate(parts)
        if case == 1: parts[1][0] = 1
        if case == 2: np.array(parts)
        if case == 3: np.split(v, case)
        if case == 4: np.array_split(v, case - 4)
        if case == 5: m.T.flat[28] = 1
        if case == 6: m.flat[np.array([-29, 0])] = 1
        if case == 7: [np.broadcast_to(v, 7) for _ in v][0][0] = 1""")
    given = named_arguments()
    agree(function, *((given["v"], given["m"], case) for case in range(8)))


def test_isinstance_follows_the_types_of_the_call_and_the_path():
    def f(a, n):
        total = 0
        for _ in range(n):
            total += 0.5
        size = len(a) if isinstance(a, (np.ndarray, tuple)) else a
        kinds = isinstance(a, float | None), isinstance(a, numbers.Integral), np.isscalar(a)
        return size, kinds, isinstance(total, int)

    agree(f, (np.ones(2), 0), (np.float64(1), 1), (np.int8(1), 0), (True, 0), ((1, 2), 1))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("t = (v, v)\n t[0] = v + 1", "a member of a tuple of 2 cannot be replaced"),
        ("a = [v]\n a.append(1.0)", "would hold both"),
        ("a = [v]\n a.append(v > 0)", "would hold both"),
        ("a = []\n for e in v: a.append((1, e))\n return a", "this is a tuple of 2"),
        ("with np.errstate(all='raise'): return v / 0", "no with statements"),
        ("return sorted([v for _ in v])", "cannot be sorted"),
        ("return 1 in [v for _ in v]", "'in' works with"),
        ("return np.block([v for _ in v])", "cannot be given a list of 1-d arrays"),
        ("for i in prange(2): v[i] = len([v for _ in v])", "fixed length in a prange"),
        ("a, b = [], v + 1\n a.append(b)\n b.shape = 1, -1", "no other name"),
        ("return isinstance(v, np.memmap)", "cannot tell a memmap"),
        ("return np.r_['0,2', v, v]", "take no options"),
    ],
)
def test_what_would_differ_from_python_is_refused(body, problem):
    with pytest.raises(KernelError, match=problem):
        jit(defined(f"def f(v):\n {body}"))(np.ones(3))


def test_threads_do_not_race_through_an_array_from_a_list():
    def f(v):
        listed = [v for _ in range(len(v) // 1000)][-1]
        for i in prange(1, len(v)):
            listed[i] = v[i - 1] + 1

    with pytest.warns(KeepwarmWarning, match="runs on one thread"):
        agree(f, (np.zeros(5000),))


def test_the_arrays_of_a_list_live_as_long_as_they_are_needed(project):
    project.write(
        "main.py",
        """
        import numpy as np
        from keepwarm.kernel import jit

        @jit
        def f(n, turns):
            rows = []
            for turn in range(turns):
                rows = [np.full(n, i + turn) for i in range(turns // 4)]
                rows.append(rows[0])
            return rows[-2:]

        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

        f(1, 4)
        before = peak()
        kept = [f(20_000, 40) for _ in range(10)]  # Each makes 64 MB of arrays, and keeps two.
        print({int(row.max()) for rows in kept for row in rows} == {39, 48}, peak() - before < 2e7)
        """,
    )
    assert project.output() == "True True"
