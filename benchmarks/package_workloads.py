"""A small, ordinary use of each package for `packages.py`. Each sets `result`."""

NUMBA = {
    "awkward": """
        import awkward as ak, numba
        @numba.njit
        def sums(events, builder):
            for event in events:
                total = 0.0
                for particle in event:
                    total += particle.pt * np.cosh(particle.eta)
                builder.real(total)
            return builder
        @numba.njit
        def hardest(events):
            out = np.zeros(len(events))
            for i, event in enumerate(events):
                for particle in event:
                    out[i] = max(out[i], particle.pt)
            return out
        flat = ak.zip({"pt": rng.random(600), "eta": rng.random(600)})
        events = ak.unflatten(flat, np.full(200, 3))
        result = [sums(events, ak.ArrayBuilder()).snapshot().to_numpy(), hardest(events)]
    """,
    "clifford": """
        from clifford.g3 import e1, e2, e3
        rotor = (0.3 * (e1 ^ e2)).exp()
        result = (rotor * (e1 + 2 * e3) * ~rotor).value
    """,
    "datashader": """
        import datashader as ds, pandas as pd
        frame = pd.DataFrame(rng.random((5000, 3)), columns=["x", "y", "z"])
        canvas = ds.Canvas(50, 50)
        result = [canvas.points(frame, "x", "y", ds.mean("z")), canvas.line(frame, "x", "y")]
    """,
    "galois": """
        import galois
        field = galois.GF(2**8)
        matrix = field.Random((6, 6), seed=1)
        result = np.array(np.linalg.inv(matrix) @ matrix**3)
    """,
    "numbagg": """
        import numbagg
        x = rng.random((20, 100))
        result = [
            numbagg.move_mean(x, window=5)[:, -1],
            numbagg.nanstd(x, axis=1),
            numbagg.move_exp_nanmean(x, alpha=0.2)[:, -1],
        ]
    """,
    "pytensor": """
        import pytensor, pytensor.tensor as pt
        x, w = pt.matrix("x"), pt.vector("w")
        loss = pt.log1p(pt.exp(x @ w)).sum()
        slope = pytensor.function([x, w], pytensor.grad(loss, w), mode="NUMBA")
        result = slope(rng.random((20, 4)), rng.random(4))
    """,
    "quantecon": """
        import quantecon as qe
        chain = qe.tauchen(7, 0.9, 0.1)
        game = qe.game_theory.NormalFormGame(rng.random((3, 3, 2)))
        result = np.concatenate([
            chain.stationary_distributions[0],
            chain.simulate(50, random_state=0),
            *qe.game_theory.lemke_howson(game),
            [qe.gini_coefficient(rng.random(100))],
        ])
    """,
    "sparse": """
        import sparse
        a = sparse.random((60, 60), density=0.1, random_state=0)
        result = ((a @ a.T) + a)[5:40].sum(axis=0).todense()
    """,
    "stumpy": """
        import stumpy
        result = stumpy.stump(rng.standard_normal(2000).cumsum(), m=50)
    """,
}
JAX = {
    "blackjax": """
        import blackjax, jax, jax.numpy as jnp
        nuts = blackjax.nuts(lambda x: -jnp.sum(x**2) / 2, 0.5, jnp.ones(3))
        step, state = jax.jit(nuts.step), nuts.init(jnp.zeros(3))
        for key in jax.random.split(jax.random.key(0), 20):
            state, _ = step(key, state)
        result = state.position
    """,
    "keras": """
        import keras
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(16, activation="relu") for _ in range(3)]
        model = keras.Sequential([keras.Input((8,)), *layers, keras.layers.Dense(1)])
        model.compile("adam", "mse")
        x = rng.random((64, 8), "f4")
        model.fit(x, x.sum(1), epochs=2, verbose=0)
        result = model.predict(x, verbose=0)
    """,
    "numpyro": """
        import jax, numpyro, numpyro.distributions as dist
        from numpyro.infer import MCMC, NUTS
        def model(y):
            mean = numpyro.sample("mean", dist.Normal(0, 1))
            numpyro.sample("y", dist.Normal(mean, 1), obs=y)
        mcmc = MCMC(NUTS(model), num_warmup=50, num_samples=50, progress_bar=False)
        mcmc.run(jax.random.key(0), rng.random(20))
        result = mcmc.get_samples()["mean"]
    """,
    "optax": """
        import jax, jax.numpy as jnp, optax
        x = jnp.asarray(rng.random((32, 16), "f4"))
        weights = [jnp.asarray(rng.normal(size=(16, 16)) / 4, "f4") for _ in range(12)]
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-2))
        def loss(weights):
            h = x
            for w in weights:
                h = jax.nn.gelu(h @ w) + h
            return optax.l2_loss(h, x).mean()
        @jax.jit
        def step(weights, state):
            updates, state = optimizer.update(jax.grad(loss)(weights), state, weights)
            return optax.apply_updates(weights, updates), state
        state = optimizer.init(weights)
        for _ in range(10):
            weights, state = step(weights, state)
        result = weights
    """,
}
# Quick parts of the tests that these packages install.
TEST_SUITES = {
    "optax": ["optax.transforms._clipping_test", "optax.transforms._combining_test"],
    "quantecon": [
        "quantecon.game_theory.tests.test_lemke_howson",
        "quantecon.markov.tests.test_gth_solve",
        "quantecon.optimize.tests.test_root_finding",
        "quantecon.optimize.tests.test_scalar_max",
    ],
}
