"""The programs that jax_start.py times. Run as: jax_workloads.py WORKLOAD CACHE

It prints the seconds from the end of the imports to the first result. CACHE is `keepwarm`, or
`jax` for plain `jax.jit` with whatever JAX_COMPILATION_CACHE_DIR says.
"""

import gc
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

LAYERS, WIDTH, HEADS, HIDDEN, VOCABULARY, LENGTH, BATCH = 12, 64, 4, 128, 256, 32, 2
RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8


def rms_norm(x, gain):
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * gain


def rotate(x):
    half = x.shape[-1] // 2
    angle = jnp.arange(x.shape[1])[:, None] * 10000.0 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angle)[:, None], jnp.sin(angle)[:, None]
    a, b = x[..., :half], x[..., half:]
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


def block(layer, x):
    batch, length, _ = x.shape
    h = rms_norm(x, layer["g1"])
    q, k, v = ((h @ layer[name]).reshape(batch, length, HEADS, -1) for name in ("wq", "wk", "wv"))
    scores = jnp.einsum("bqhd,bkhd->bhqk", rotate(q), rotate(k)) / (WIDTH // HEADS) ** 0.5
    scores = jnp.where(jnp.tril(jnp.ones((length, length), bool)), scores, -1e9)
    mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
    x = x + mixed.reshape(batch, length, WIDTH) @ layer["wo"]
    h = rms_norm(x, layer["g2"])
    return x + (jax.nn.silu(h @ layer["w1"]) * (h @ layer["w3"])) @ layer["w2"]


def loss_of(params, tokens):
    x = params["embed"][tokens[:, :-1]]
    for layer in params["layers"]:
        x = block(layer, x)
    log_p = jax.nn.log_softmax(rms_norm(x, params["g"]) @ params["embed"].T)
    return -jnp.take_along_axis(log_p, tokens[:, 1:, None], -1).mean()


def adam_step(params, state, tokens):
    loss, grads = jax.value_and_grad(loss_of)(params, tokens)
    t = state["t"] + 1
    m = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, state["m"], grads)
    v = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, state["v"], grads)

    def update(p, m, v):
        return p - RATE * (m / (1 - BETA1**t)) / (jnp.sqrt(v / (1 - BETA2**t)) + EPSILON)

    return jax.tree.map(update, params, m, v), {"m": m, "v": v, "t": t}, loss


def transformer():
    """An unrolled pre-norm transformer's training step. NumPy makes the arguments."""
    rng = np.random.default_rng(0)

    def weights(*shape):
        return (rng.standard_normal(shape) * 0.02).astype("float32")

    def layer():
        gains = {name: np.ones(WIDTH, "float32") for name in ("g1", "g2")}
        attention = {name: weights(WIDTH, WIDTH) for name in ("wq", "wk", "wv", "wo")}
        up = {name: weights(WIDTH, HIDDEN) for name in ("w1", "w3")}
        return gains | attention | up | {"w2": weights(HIDDEN, WIDTH)}

    layers = [layer() for _ in range(LAYERS)]
    params = {"embed": weights(VOCABULARY, WIDTH), "g": np.ones(WIDTH, "float32"), "layers": layers}
    zeros = jax.tree.map(np.zeros_like, params)
    tokens = rng.integers(0, VOCABULARY, (BATCH, LENGTH + 1), dtype="int32")
    return adam_step, jax.device_put((params, {"m": zeros, "v": zeros, "t": np.int32(0)}, tokens))


def diffrax_gradient():
    """The gradient through an adaptive implicit solve of Robertson's stiff equations."""
    import diffrax

    def field(t, y, rates):
        slow, fast, medium = rates * jnp.stack([y[0], y[1] ** 2, y[1] * y[2]])
        return jnp.stack([medium - slow, slow - fast - medium, fast])

    def final_amount(rates, start):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Kvaerno5(),
            t0=0.0,
            t1=1.0,
            dt0=1e-4,
            y0=start,
            args=rates,
            stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-6),
        )
        return solution.ys[0, 0]

    arguments = np.float32([0.04, 3e7, 1e4]), np.float32([1, 0, 0])
    return jax.grad(final_amount), jax.device_put(arguments)


WORKLOADS = {"transformer": transformer, "diffrax": diffrax_gradient}

if __name__ == "__main__":
    workload, cache = sys.argv[1:]
    if cache == "keepwarm":
        from keepwarm.jax import jit
    else:
        jit = jax.jit
    function, arguments = WORKLOADS[workload]()
    gc.collect()  # Otherwise the imports' garbage is charged to whichever side trips over it.
    started = time.perf_counter()
    result = jax.block_until_ready(jit(function)(*arguments))
    print(time.perf_counter() - started, jax.tree.leaves(result)[-1].tolist(), sep="\n")
