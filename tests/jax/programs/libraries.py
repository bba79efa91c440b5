"""Small training loops, as each library's users write them."""

import os

import jax
import jax.numpy as jnp
import numpy as np
from harness import jit, main, scenario

# isort: split
import diffrax
import equinox as eqx
import flax.linen as nn
import optax
from flax import nnx
from flax.training.train_state import TrainState
from jaxtyping import Array, Float

X = np.linspace(0, 1, 6, dtype="float32").reshape(3, 2)


def cached(jitted):
    """The library's own jit, which under `enable()` needs no more."""
    return jitted if os.environ.get("JIT") else jit(jitted)


class Network(nn.Module):
    width: int
    activation: object = nn.relu

    @nn.compact
    def __call__(self, x):
        return self.activation(nn.Dense(self.width)(x)) * 1.5


@scenario
def linen_train_state():
    network = Network(2)
    optimizer = optax.chain(optax.clip(9.0), optax.adam(optax.cosine_decay_schedule(0.1, 9)))

    @jit
    def step(state, x):
        grads = jax.grad(lambda params: state.apply_fn(params, x).sum())(state.params)
        return state.apply_gradients(grads=grads)

    params = jit(network.init)(jax.random.key(1), X)
    state = TrainState.create(apply_fn=network.apply, params=params, tx=optimizer)
    for _ in range(3):
        state = step(state, X)
    return state, state.tx is optimizer, state.apply_fn == network.apply


class Model(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(2, 2, rngs=rngs, kernel_init=nnx.initializers.ones)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.linear(x)) * 1.5


@scenario
def nnx_updates_in_place():
    model = Model(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    @cached
    @nnx.jit
    def step(model, optimizer, x):
        loss, grads = nnx.value_and_grad(lambda model: model(x).sum())(model)
        optimizer.update(model, grads)
        return loss

    losses = [step(model, optimizer, X) for _ in range(3)]
    model.eval()
    return losses, step(model, optimizer, X), nnx.state(model)


@scenario
def nnx_split_and_merge():
    graph, state = nnx.split(Model(nnx.Rngs(0)))

    @jit
    def forward(graph, state, x):
        model = nnx.merge(graph, state)
        return model(x), nnx.split(model)

    first, (graph, state) = forward(graph, state, X)
    return first, forward(graph, state, X)


class Affine(eqx.Module):
    weight: Float[Array, "..."]
    activation: object
    name: str = eqx.field(static=True, default="affine")

    def __call__(self, x: Float[Array, "..."]):
        return self.activation(x @ self.weight) * 1.5


@scenario
def equinox_filter_jit():
    model, optimizer = Affine(jnp.eye(2), jax.nn.silu), optax.sgd(0.1, momentum=0.9)
    state = optimizer.init(eqx.filter(model, eqx.is_array))

    @cached
    @eqx.filter_jit
    def step(model, state, x):
        grads = eqx.filter_grad(lambda model: model(x).sum())(model)
        updates, state = optimizer.update(grads, state)
        return eqx.apply_updates(model, updates), state

    for _ in range(3):
        model, state = step(model, state, X)
    return model.weight, model.activation is jax.nn.silu, sorted(vars(model))


@scenario
def equinox_error():
    check = cached(eqx.filter_jit(lambda x: eqx.error_if(x, x.sum() < 0, "below 0") * 1.5))
    try:
        check(-X)
    except eqx.EquinoxRuntimeError as error:
        return check(X), "below 0" in str(error)
    return "no error"


@scenario
def diffrax_solution():
    term = diffrax.ODETerm(lambda t, y, rate: -rate * y * 1.5)

    @jit
    def solve(rate):
        return diffrax.diffeqsolve(term, diffrax.Euler(), 0, 1, 0.25, 1.0, rate)

    solution = solve(0.5)
    return solution.ys, solution.result == diffrax.RESULTS.successful


main()
