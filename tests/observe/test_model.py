"""The differential test, with fragments that read files, start children and draw numbers."""

import random

import pytest

from tests.memo import test_model as model
from tests.memo.fragments import FRAGMENTS, Fragment

WRITE = "Path('d_N').mkdir(exist_ok=True)\nfor p in Path('d_N').iterdir(): p.unlink()\n"
WRITE += "Path('d_N/a').write_text('1' * K)\nimport numpy, subprocess, time, datetime"
EDITS = ("Path('d_N/a').write_text('77')", "Path('d_N/b').write_text('')")
CHILD = """
import multiprocessing
def child_N():
    source, sink = multiprocessing.Pipe()
    send = lambda: sink.send(Path('d_N/a').read_text())
    (process := multiprocessing.get_context('fork').Process(target=send)).start()
    process.join()
    return source.recv()
"""
OUTSIDE = [
    *(
        Fragment(WRITE, use, EDITS)
        for use in (
            "Path('d_N/a').read_text()",
            "numpy.fromfile('d_N/a', 'u1').tolist()",
            "sorted(os.listdir('d_N'))",
            "sorted(each.stat().st_size for each in os.scandir('d_N'))",
            "os.path.exists('d_N/b')",
            "subprocess.check_output(['cat', 'd_N/a'])",
            "subprocess.check_output('cat d_N/* | wc -c', shell=True)",
            "subprocess.check_output(['ls', 'd_N'])",
        )
    ),
    Fragment(WRITE + CHILD, "child_N()", EDITS),
    Fragment("os.environ['V_N'] = 'K'", "os.getenv('V_N')", ("os.environ['V_N'] += '1'",)),
    Fragment("random.seed(K)", "random.random()", ("random.random()",), "random.random()"),
    Fragment("random.seed(0)", "random.seed(K + x)", ("random.random()",), "random.random()"),
    Fragment(
        "import numpy\nnumpy.random.seed(K)",
        "numpy.random.normal()",
        ("numpy.random.seed(9)", "numpy.random.rand()"),
        "numpy.random.rand()",
    ),
    Fragment(
        "import decimal\ndecimal.setcontext(decimal.Context(prec=K))",
        "decimal.Decimal(1) / 7",
        ("decimal.getcontext().prec += 1",),
    ),
]


@pytest.fixture(autouse=True)
def decimal_context():
    import decimal

    before = decimal.getcontext()
    yield
    decimal.setcontext(before)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(model.SEEDS // 3))
def test_a_program_that_reads_gives_what_it_gives_with_the_cache_off(
    recorder, space, monkeypatch, seed
):
    inside = random.Random(seed).sample([each for each in FRAGMENTS if each.is_stored], 4)
    monkeypatch.setattr(model, "FRAGMENTS", OUTSIDE + inside)
    model.test_a_program_gives_what_it_gives_with_the_cache_off(space, seed)
