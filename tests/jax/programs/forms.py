"""Plain JAX. Each scenario must start warm, and must see an edit of the number that it holds."""

import collections
import dataclasses
import datetime
import enum
import functools
import logging
import os
import pathlib
import threading
import time
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from harness import jit, main, scenario, traced
from jax.experimental import checkify, io_callback

X = np.arange(1, 4, dtype="float32")


@scenario
def lapack():
    return jit(lambda x: jnp.linalg.solve(jnp.diag(x) + 1.5, x))(X)


@scenario
def sort():
    return jit(lambda x: jnp.sort(-x * 1.5))(X)


@scenario
def typed_keys_and_weak_outputs():
    step = jit(lambda key: (jax.random.split(key), jax.random.normal(key) * 1.5, 2.0))
    keys, *rest = step(jax.random.key(0))
    return step(keys[0]), rest


@scenario
def donation():
    given = jnp.asarray(X) + 0
    return jit(lambda x: x * 1.5, donate_argnums=0)(given), given.is_deleted()


@scenario
def unused_argument():
    return jit(lambda x, y: (x, y)[int(1.5) - 1] + 1)(X, X * 2)


@scenario
def jit_option():
    given = jnp.asarray(X) + 0
    return jit(lambda x: x + 3, donate_argnums=(0,) * (1.5 > 2))(given), given.is_deleted()


@scenario
def compiler_options():
    return jit(lambda x: x / 1.5, compiler_options={"xla_cpu_enable_fast_math": False})(X)


@scenario
def already_jitted():
    jitted = jax.jit(lambda x, n: x**n * 1.5, static_argnames="n")
    return (jitted if jit is jax.jit else jit(jitted))(X, n=2)


@scenario
def partial_and_transformations():
    def loss(scale, x):
        return (jax.checkpoint(jnp.sin)(x) * scale).sum()

    return jit(jax.vmap(jax.grad(functools.partial(loss, 1.5))))(X)


class Mode(enum.Enum):
    SLOW = 1.5


@dataclasses.dataclass(frozen=True)
class Config:
    mode: Mode
    names: frozenset


@scenario
def static_object():
    config = Config(Mode.SLOW, frozenset("abc"))
    return jit(lambda x, config: x * config.mode.value, static_argnums=-1)(X, config)


class Scaler:
    factor = 1.5

    @functools.partial(jit, static_argnums=0)
    def apply(self, x):
        return x * self.factor


@scenario
def method():
    return Scaler().apply(X), jit(Scaler().apply)(X + 1)


@scenario
def local_namedtuple():
    Pair = collections.namedtuple("Pair", "left right")
    result = jit(lambda x: Pair(x, {"b": x * 1.5, "a": None}))(X)
    return result, type(result) is Pair


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: jax.Array
    activation: object = dataclasses.field(metadata={"static": True})


@scenario
def closure_in_the_tree():
    layer = Layer(X, lambda x: x * 1.5)
    step = jit(lambda layer: Layer(layer.activation(layer.weight), layer.activation))
    result = step(step(layer))
    return result, result.activation is layer.activation


@scenario
def closure_made_by_the_trace():
    def initial(x):
        rate = 1.5
        return Layer(x, lambda y: y * rate)

    layer = jit(initial)(X)
    return jit(lambda layer: layer.activation(layer.weight))(layer)


class Box:
    def __init__(self, value):
        self.value = value


jax.tree_util.register_pytree_node(
    Box, lambda box: ((box.value,), None), lambda _, values: Box(values[0] * 1.5)
)


@scenario
def pytree_registration():
    return jit(lambda box: box.value + 4)(Box(X))


@jax.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, slope: (slope * 1.5,))


@scenario
def custom_vjp():
    return jit(jax.grad(lambda x: jax.nn.relu(clipped(x)).sum()))(X)


@jax.jit
def jitted_helper(x):
    return x - 1.5


@scenario
def helper_that_ran_before():
    return jitted_helper(X), jit(lambda x: jitted_helper(x) * 2)(X)


@scenario
def closed_over_arrays():
    on_device = jnp.zeros(5000, jnp.bfloat16).at[4000].set(1.5)
    on_host = np.arange(5000, dtype="float32")
    key = jax.random.key(7)
    return jit(lambda x: (x[0] * on_device * on_host).sum() + jax.random.uniform(key))(X)


@scenario
def environment_variable():
    os.environ["SCALE"] = "1.5"
    return jit(lambda x: x * float(os.environ["SCALE"]) + 5)(X)


@scenario
def file():
    np.save("weights.npy", X * 1.5)
    return jit(lambda x: x * np.load("weights.npy"))(X)


@jax.jit
def reads_offset(x):
    return x + float(os.getenv("OFFSET"))


@scenario
def variable_read_by_a_helper_that_ran_before():
    os.environ["OFFSET"] = "1.5"
    reads_offset(X)
    return jit(lambda x: reads_offset(x) * 6)(X)


@functools.lru_cache
def read_rate():
    return float(pathlib.Path("rate.txt").read_text())


@scenario
def lru_cache_filled_before():
    pathlib.Path("rate.txt").write_text("1.5")
    read_rate()
    return jit(lambda x: x * read_rate() + 7)(X)


TABLE = None
MEMO = {}


def table():
    global TABLE
    if TABLE is None:
        TABLE = X * float(os.environ["TABLE"])
    return TABLE


@scenario
def lazy_global():
    os.environ["TABLE"] = "1.5"
    return jit(lambda x: x * table() + 8)(X), jit(lambda x: x * table() + 9)(X)


TRACES = []
CALLS = 0


@scenario
def call_counter():
    def counted(x):
        global CALLS
        CALLS += 1
        return x * 1.5 + 10

    return jit(counted)(X), jit(counted)(X[1:])


@scenario
def configuration_context():
    with jax.default_prng_impl("rbg" if 1.5 > 2 else "threefry2x32"):
        return jit(lambda seed: jax.random.bits(jax.random.key(seed), (2,)))(3)


FACTOR = jax.make_user_context(1)


@scenario
def user_context():
    with FACTOR(1.5):
        return jit(lambda x: x * FACTOR.value + 11)(X)


@scenario
def debug_print():
    def noisy(x):
        jax.debug.print("first {x} 1.5", x=x, ordered=True)
        jax.debug.print("second {x}", x=x + 1, ordered=True)
        return x

    noisy = jit(noisy)
    return noisy(X), noisy(X * 2)


LOSSES, ACCURACIES = [], []


@scenario
def callbacks_write_to_live_state():
    local = []

    def step(x):
        jax.debug.callback(ACCURACIES.append, x[0] * 1.5)
        jax.debug.callback(lambda value: LOSSES.append(value), x[1])
        io_callback(lambda value: local.append(value), None, x[2], ordered=True)

    jit(step)(X)
    jax.effects_barrier()
    return [[float(value) for value in each] for each in (LOSSES, ACCURACIES, local)]


class Meter:
    def __init__(self):
        self.lock = threading.Lock()
        self.total = 0.0

    def add(self, value):
        with self.lock:
            self.total += float(value)


@scenario
def callback_is_one_of_two_equal_objects():
    meters = {"train": Meter(), "test": Meter()}
    jit(lambda x: jax.debug.callback(meters["test"].add, x.sum() * 1.5))(X)
    jax.effects_barrier()
    return {name: meter.total for name, meter in meters.items()}


@traced
def checked():
    def positive(x):
        checkify.check((x < 0).all(), "not below 1.5: {}", x)
        return x

    return jit(checkify.checkify(positive))(X)[0].get().partition(" (")[0]


class Trainer:
    def step(self, x):
        return x * 1.5 + 15

    def fit(self):
        started = time.time()
        return jit(self.step)(X), time.time() >= started


@scenario
def clock_that_the_trace_does_not_read():
    return Trainer().fit()


@traced
def another_thread_draws():
    asked, drawn, done = (threading.Semaphore(0) for _ in range(3))

    def load():
        while asked.acquire() and not done.acquire(blocking=False):
            np.random.rand()
            drawn.release()

    def step(x):
        asked.release()
        drawn.acquire()
        return x * 1.5 + 16

    threading.Thread(target=load).start()
    try:
        return jit(step)(X)
    finally:
        done.release()
        asked.release()


def scaled(x):
    return x * scaled.factor


scaled = jit(scaled)
scaled.factor = 1.5


@scenario
def attribute_of_the_jitted_function():
    return scaled(X)


@scenario
def patched_function_of_jax():
    with mock.patch.object(jax.nn, "relu", lambda x: x * 1.5 + 20):
        return jit(lambda x: jax.nn.relu(x))(X)


@scenario
def patch_that_only_the_library_reaches():
    with mock.patch("jax._src.nn.initializers._compute_fans", lambda *given: (1.5, 1)):
        return jit(lambda key: jax.nn.initializers.he_normal()(key, (2, 2)))(jax.random.key(0))


@scenario
def member_added_to_a_class_of_jax():
    with mock.patch.object(jax.ShapeDtypeStruct, "factor", lambda self: 1.5, create=True):
        return jit(lambda x: x * jax.eval_shape(jnp.sin, x).factor() + 21)(X)


@scenario
def library_function_put_in_the_place_of_another():
    with mock.patch.object(jax.nn, "relu", jax.nn.gelu if 1.5 > 2 else jax.nn.silu):
        return jit(lambda x: jax.nn.relu(x) + 22)(X)


@scenario
def library_function_given_other_defaults():
    with mock.patch.object(jax.nn, "elu", functools.partial(jax.nn.elu, alpha=1.5)):
        return jit(lambda x: jax.nn.elu(-x))(X)


@scenario
def new_derivative_of_a_library_function():
    with mock.patch.object(jax.nn.relu, "jvp"):
        jax.nn.relu.defjvps(lambda tangent, result, x: tangent * 1.5)
        return jit(jax.grad(lambda x: jax.nn.relu(x)))(2.0)


@scenario
def print_that_the_log_level_switches_on():
    log = logging.getLogger("training")
    log.setLevel(logging.DEBUG if 1.5 > 2 else logging.INFO)

    def step(x):
        if log.isEnabledFor(logging.DEBUG):
            jax.debug.print("{}", x)
        return x + 23

    return jit(step)(X)


@traced
def global_set_for_the_caller():
    def step(x):
        global WIDTH
        WIDTH = len(x)
        return x * 1.5 + 24

    return jit(step)(X), WIDTH


@traced
def list_that_the_trace_adds_to():
    def step(x):
        TRACES.append(x.shape)
        return x * 1.5 + 27

    return jit(step)(X), TRACES


@traced
def cell_set_for_the_caller():
    width = None

    def step(x):
        nonlocal width
        width = len(x)
        return x * 1.5 + 25

    return jit(step)(X), width


@traced
def callback_writes_to_a_view():
    history = np.zeros((2, 3))

    def step(x):
        row = history[1]
        jax.debug.callback(lambda value: np.copyto(row, value), x * 1.5 + 26)

    jit(step)(X)
    jax.effects_barrier()
    return history.tolist()


@traced
def generator_without_a_seed():
    return jit(lambda x: x * 1.5 + 17 * (np.random.default_rng().random() < 1))(X)


@scenario
def date():
    return jit(lambda x: x * 1.5 + 18 * (datetime.date.today().year > 0))(X)


@scenario
def global_random_state():
    np.random.seed(int(1.5))
    return jit(lambda x: x * np.random.rand())(X), np.random.rand()


@traced
def clock():
    return jit(lambda x: x * 1.5 + 12 * (time.time() > 0))(X)


@traced
def state_that_the_trace_changes():
    generator = np.random.default_rng(int(1.5))
    return jit(lambda x: x * generator.random())(X), generator.random()


@traced
def captured_by_the_trace():
    trees = []

    def flat(x):
        leaves, tree = jax.tree.flatten({"a": x * 1.5})
        trees.append(tree)
        return leaves

    leaves = jit(flat)(X)
    return trees[0].unflatten(leaves)


@traced
def no_key():
    scales = (each for each in [1.5])
    return jit(lambda x: x * next(scales) + 13)(X)


@traced
def own_primitive():
    from jax.extend.core import Primitive
    from jax.interpreters import mlir

    primitive = Primitive("scale")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, mlir.lower_fun(lambda x: x * 1.5 + 14, False))
    return jit(lambda x: primitive.bind(x))(X)


@traced
def class_made_by_the_trace():
    return jit(lambda x: collections.namedtuple("Result", "value")(x * 1.5))(X)


@traced
def callback_holds_a_list_of_the_trace():
    def step(x):
        seen = [1.5]
        jax.debug.callback(lambda value: print(seen.append(1), len(seen), seen[0]), x)

    return jit(step)(X)


main()
