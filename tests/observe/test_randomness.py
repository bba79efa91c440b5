"""Global generators are inputs and outputs. Fresh randomness stops the store."""

import functools
import random
import threading

import pytest

import keepwarm

SUPPORT = """
import copy, secrets, tempfile, uuid, numpy
from os import urandom
from random import seed, uniform
from numpy.random import rand
"""
GLOBAL = {
    "Python": ("random.seed", "uniform(0, 1)"),
    "Python, by an imported name": ("seed", "random.gauss(0, 1)"),
    "NumPy": ("numpy.random.seed", "rand() + numpy.random.normal()"),
}
global_generators = pytest.mark.parametrize(("seeding", "draw"), GLOBAL.values(), ids=GLOBAL)


@global_generators
def test_a_seeded_script_goes_on_alike_after_hits(space, seeding, draw):
    work = space.load(f"""{SUPPORT}
inner = memoize(lambda: {draw})
outer = memoize(lambda: inner() + {draw})
def script(number):
    {seeding}(number)
    return inner(), inner(), outer(), {draw}
""")
    with keepwarm.configure(mode="off"):
        expected = [work.script(1), work.script(2)]
    assert [work.script(1), work.script(2)] == expected
    with keepwarm.configure(mode="require"):
        assert [work.script(1), work.script(2)] * 2 == expected * 2


@global_generators
def test_seeding_inside_a_call_lasts_after_a_hit(space, outcome, seeding, draw):
    source = f"{SUPPORT}\ndef draw(): return {draw}\nf = memoize(lambda: {seeding}(3) or draw())"
    work = space.load(source)
    first, after = work.f(), work.draw()
    for _ in range(3):
        assert (outcome(work.f), work.draw()) == (("hit", first), after)


def test_a_generator_that_is_put_back_is_left_alone(define, space):
    f = define("old = random.getstate(); seed(1); y = uniform(0, 1); random.setstate(old)", SUPPORT)
    f()
    random.seed(5)
    state = random.getstate()
    assert f.is_cached() and f() is None and random.getstate() == state


FRESH = [
    "random.Random().random()",
    "random.SystemRandom().random()",
    "numpy.random.default_rng().random()",
    "numpy.random.RandomState().rand()",
    "os.urandom(4)",
    "urandom(4)",
    "uuid.uuid4()",
    "secrets.token_hex()",
    "random.seed() or random.random()",
]
SEEDED = [
    "random.Random(x).random()",
    "(r := random.Random()).seed(x) or r.random()",
    "copy.deepcopy(random.Random(x)).random()",
    "numpy.random.default_rng(x).random()",
    "numpy.random.RandomState(x).rand()",
    "copy.deepcopy(numpy.random.default_rng(x)).random()",
    "tempfile.TemporaryDirectory().cleanup()",
]


@pytest.mark.parametrize("draw", FRESH)
def test_fresh_randomness_is_not_stored_unless_accepted(define, refusal, outcome, draw):
    message = refusal(define(f"return {draw}", SUPPORT))
    assert "at work.py:" in message and 'accept="randomness"' in message
    f = define(f"return {draw}", SUPPORT, "accept='randomness'")
    value = f()
    assert outcome(f) == ("hit", value)
    assert not define(f"return {draw}", SUPPORT).is_cached()


@pytest.mark.parametrize("draw", SEEDED)
def test_a_generator_with_a_seed_is_stored(define, draw):
    f = define(f"return {draw}", SUPPORT)
    f()
    assert f.is_cached()


def test_global_generators_with_no_seed_give_new_values_and_warn_once(project):
    source = """
        import keepwarm, random, numpy
        python = keepwarm.memoize(lambda: random.random(), name="python")
        array = keepwarm.memoize(lambda: numpy.random.rand(), name="array")
        kept = keepwarm.memoize(lambda: numpy.random.rand() + 1, name="kept", accept="randomness")
        outer = keepwarm.memoize(lambda: kept(), name="outer")
        print(*(len({f() for _ in range(5)}) for f in (python, array, outer)))
    """
    project.write("main.py", source)
    done = project.run()
    assert done.stdout.split() == ["5", "5", "1"]
    assert done.stderr.count("which has no seed") == done.stderr.count("is not cached") == 2


def test_torch(project):
    pytest.importorskip("torch")
    source = """
        import keepwarm, os, sys
        _model = None
        def model():
            global _model
            if _model is None:
                import torch
                _model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
                _model.load_state_dict({k: v * 0 + 1 for k, v in _model.state_dict().items()})
            return _model
        @keepwarm.memoize
        def predict(x):
            import torch
            (batch,) = torch.utils.data.DataLoader(torch.ones(2) * x, batch_size=2)
            return model()(batch).item()
        @keepwarm.memoize
        def untrained():
            import torch
            return torch.nn.Linear(2, 1).bias.item()
        @keepwarm.memoize
        def product():
            import torch
            return str((torch.ones(2, 2) @ torch.ones(2, 2)).dtype)
        print(predict(1), predict(2), product(), "torch" in sys.modules)
        if os.environ.get("MORE"):
            import torch
            with torch.autocast("cpu"):
                print(product())
            print(untrained() != untrained())
            for _ in range(2):
                torch.manual_seed(0)
                print(untrained(), torch.rand(1).item())
            print(keepwarm.stats().hits)
    """
    project.write("main.py", source)
    done = project.run(MORE=1)
    first, autocast, differ, cold, warm, hits = done.stdout.splitlines()
    assert (first, autocast) == ("7.0 11.0 torch.float32 True", "torch.bfloat16")
    assert (differ, cold, hits) == ("True", warm, "1")
    assert done.stderr.count("is not cached") == done.stderr.count("untrained is not cached") == 1
    assert project.output() == "7.0 11.0 torch.float32 False"


def test_a_draw_by_another_thread_is_not_charged_to_code_that_cannot_draw(define):
    support = "ASKED, DONE, END = (threading.Semaphore(0) for _ in range(3))"
    f = define("ASKED.release(); DONE.acquire()", support, "ignore=['ASKED', 'DONE']")
    work = f.__wrapped__.__globals__

    def draw():
        work["ASKED"].acquire()
        work["random"].random()
        work["DONE"].release()
        work["END"].acquire()

    work["threading"].Thread(target=draw, daemon=True).start()
    f()
    work["END"].release()
    assert f.is_cached()


@pytest.mark.parametrize("draw", [random.random, functools.partial(random.uniform, 0, 1)])
def test_a_draw_through_an_argument_counts_while_other_threads_run(draw):
    f, end = keepwarm.memoize(lambda draw: draw()), threading.Event()
    threading.Thread(target=end.wait, daemon=True).start()
    random.seed(0)
    assert f(draw) != f(draw)
    end.set()
