"""The pieces that `test_model` makes programs of.

In their texts, `_N` becomes a suffix that keeps names apart, and `K` a number that edits change.
"""

from typing import NamedTuple


class Fragment(NamedTuple):
    setup: str
    """At the top of the module."""
    use: str
    """An expression inside a cached function of `x`."""
    pokes: tuple[str, ...] = ()
    """Statements that the script may run between calls."""
    state: str = "None"
    """What the script prints at its end."""
    is_stored: bool = True


LAZY = "def get_N():\n global v_N\n if v_N is None: v_N = NEW\n return v_N\nv_N = None"

FRAGMENTS = [
    Fragment("a_N = K", "a_N + x", ("a_N += 1",), "a_N"),
    Fragment("t_N = {'a': [K]}", "t_N['a'][0]", ("t_N['a'][0] += 1", "t_N['b'] = 1"), "t_N"),
    Fragment("def h_N(x, k=K): return x * k", "h_N(x)", ("h_N.__defaults__ = (9,)",)),
    Fragment(
        "class C_N:\n k = K\n def m(self): return self.k\no_N = C_N()",
        "o_N.m()",
        ("C_N.k += 1", "o_N.k = 7", "C_N.m = lambda self: -1"),
        "vars(o_N)",
    ),
    Fragment(
        "class B_N(collections.Counter): pass\nb_N = B_N('ab')\nb_N.extra = K",
        "b_N.extra + b_N['a']",
        ("b_N.extra += 1", "b_N['a'] += 1"),
    ),
    Fragment(
        "import enum\nE_N = enum.Enum('E_N', 'A')\nE_N.A.rate = K",
        "E_N.A.rate",
        ("E_N.A.rate += 1",),
    ),
    Fragment("def d_N(): 'K'", "getattr(d_N, '__doc__')"),
    Fragment("def s_N(x: K): pass\nimport inspect", "str(inspect.signature(s_N))"),
    Fragment("n_N = 0\ndef count_N():\n global n_N\n n_N += 1", "count_N()"),
    Fragment(LAZY.replace("NEW", "[K]"), "get_N()[0]", ("get_N()", "get_N()[0] += 1")),
    Fragment(
        "c_N = {}\ndef sq_N(i):\n if i not in c_N: c_N[i] = [i * K]\n return c_N[i]",
        "sq_N(x)[0] + sq_N(0)[0]",
        ("sq_N(1)", "sq_N(2)[0] += 1", "[sq_N(i) for i in range(12)]"),
    ),
    Fragment(
        "r_N = K\n@functools.lru_cache(64)\ndef lru_N(i): return [i * r_N]",
        "lru_N(x)[0]",
        ("lru_N(1)", "lru_N(2)[0] += 1", "[lru_N(i) for i in range(4)]; r_N += 1"),
    ),
    Fragment(
        "class P_N:\n def __init__(s): s.k = K\n @functools.cached_property\n"
        " def rows(s): return [s.k]\np_N = P_N()",
        "p_N.rows[0]",
        ("p_N.rows; p_N.k += 1", "p_N.rows.insert(0, 5)"),
    ),
    Fragment("g_N = random.Random(K)", "g_N.randrange(99)", ("g_N.random()",), "g_N.random()"),
    Fragment("import io\nu_N = io.StringIO('K' + 'abc' * 9)", "u_N.read(2)", (), "u_N.tell()"),
    Fragment("l_N = [K]", "l_N.append(x)", ("l_N.clear()",), "l_N", False),
    Fragment("m_N = K\ndef set_N(x):\n global m_N\n m_N = x", "set_N(x)", (), "m_N", False),
    Fragment("i_N = {}", "i_N.setdefault(x, len(i_N) + K)", (), "i_N", False),
    Fragment("w_N = collections.defaultdict(int)", "w_N[x] + K", (), "dict(w_N)", False),
    Fragment(LAZY.replace("NEW", "[K]"), "get_N().append(x)", (), "get_N()", False),
    Fragment(
        "f_N = None\ndef first_N(x):\n global f_N\n if f_N is None: f_N = x * K\n return f_N",
        "first_N(x)",
        is_stored=False,
    ),
]
