"""What only a fresh process can show: its flags, JAX's own cache, `enable()` and other JAXes."""

SOLVE = """
import sys, jax, jax.numpy as jnp, numpy as np, keepwarm

def solve(x):
    print("traced")
    return jnp.linalg.solve(jnp.diag(x), jnp.sin(x) * 0 + 6)

X = np.float32([1, 2, 3])
"""
RIGHT = "[6. 3. 2.]"


def test_executable_from_jaxs_own_cache_is_never_stored(project):
    project.write("work.py", SOLVE)
    project.write(
        "main.py",
        """
        from work import *
        from keepwarm.jax import jit, load, save

        if sys.argv[1] == "fill":
            jax.jit(solve)(X)
        elif sys.argv[1] == "store":
            save(jax.jit(solve).lower(X).compile(), "solve.kw")
            print(jit(solve)(X))
        else:
            print(jit(solve)(X), load("solve.kw")(X))
        """,
    )
    own = {"JAX_COMPILATION_CACHE_DIR": "own", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0}
    project.run("main.py", "fill", **own)
    assert any((project.folder / "own").iterdir())
    assert project.output("main.py", "store", **own).endswith(RIGHT)
    assert project.output("main.py", "use") == f"{RIGHT} {RIGHT}"


def test_other_flags_or_devices_miss_and_a_saved_file_refuses_them(project):
    project.write("work.py", SOLVE)
    project.write(
        "main.py",
        """
        from work import *
        from keepwarm.jax import *

        try:
            print(load("solve.kw")(X))
        except FileNotFoundError:
            jit(solve)(X)
            save(compile_lowered(jit(solve).lower(X)), "solve.kw")
        except LoadError as error:
            print(error)
        print(keepwarm.explain(jit(solve), X))
        """,
    )
    project.run()
    assert project.output().splitlines() == [RIGHT, "hit"]
    refusal, miss = project.output(XLA_FLAGS="--xla_cpu_enable_fast_math=true").splitlines()
    assert "XLA flags" in refusal and miss == "miss: the XLA flags changed"
    refusal, miss = project.output(JAX_NUM_CPU_DEVICES=2).splitlines()
    assert "device layout" in refusal and "the devices changed" in miss


def test_saved_file_keeps_the_order_of_its_devices(project):
    project.write(
        "main.py",
        """
        import os, jax, numpy as np
        from keepwarm.jax import load, save

        mesh = jax.sharding.Mesh(jax.devices()[::-1], "x")
        x = jax.device_put(np.arange(4), jax.NamedSharding(mesh, jax.P("x")))
        if os.path.exists("add.kw"):
            print([(s.device.id, s.data.item()) for s in load("add.kw")(x).addressable_shards])
        else:
            save(jax.jit(lambda x: x + x.sum()).lower(x).compile(), "add.kw")
        """,
    )
    project.run(JAX_NUM_CPU_DEVICES=4)
    assert project.output(JAX_NUM_CPU_DEVICES=4) == "[(3, 6), (2, 7), (1, 8), (0, 9)]"


def test_run_caches_jax_jit_and_leaves_jax_numpy_alone(project):
    project.write("work.py", SOLVE)
    project.write(
        "main.py",
        """
        import cloudpickle
        from jax import jit
        from work import *

        for _ in range(2):
            result = jit(solve)(X)
        power = jax.jit(static_argnums=1)(lambda x, n: x**n)
        print(result, cloudpickle.loads(cloudpickle.dumps(power))(2, 3))
        print(jnp.where(X > 1, X, 0).sum(), type(power) is type(jnp.where.__globals__["clip"]))
        print(keepwarm.stats().misses)
        """,
    )
    expected = [f"{RIGHT} 8", "5.0 True"]
    command = ("-m", "keepwarm", "run", "main.py")
    assert project.output(*command).splitlines() == ["traced", *expected, "2"]
    assert project.output(*command).splitlines() == [*expected, "0"]


def test_enable_reaches_a_jit_that_was_imported_before(project):
    project.write(
        "main.py",
        """
        from jax import jit
        import jax, keepwarm
        from keepwarm.jax._adopt import install

        keepwarm.enable(), install()
        trees = []

        def flatten(x):
            trees.append(jax.tree.structure({"a": x}))
            return [x]

        leaves = jit(flatten)(1)
        print(list(trees[0].unflatten(leaves)), keepwarm.stats().misses_by_reason, jit is jax.jit)
        """,
    )
    done = project.run()
    assert (done.stdout, done.stderr) == ("['a'] {'uncacheable': 1} True\n", "")


def test_unknown_jax_falls_back_on_public_routes(project):
    project.write("work.py", SOLVE)
    project.write(
        "main.py",
        """
        import os
        from work import *

        jax.__version__ = "9.0.0"
        from keepwarm.jax import compile_lowered, jit, load, save

        hits = []
        jax.monitoring.register_event_listener(lambda name: hits.append(name.endswith("_hits")))
        if not os.path.exists("solve.kw"):
            save(compile_lowered(jit(solve).lower(X)), "solve.kw")
        print(load("solve.kw")(X), jit(solve)(X), sum(hits))
        assert not any("_internals." in name for name in sys.modules)
        """,
    )
    cold, warm = project.run(), project.run()
    assert cold.stdout.endswith(f"{RIGHT} {RIGHT} 0\n")
    assert warm.stdout == f"traced\n{RIGHT} {RIGHT} 1\n"
    assert warm.stderr.count("does not know JAX 9.0.0") == 1


def test_without_jax_the_error_gives_the_install_command(project):
    done = project.run(
        "-c", "import sys; sys.modules['jax'] = None; import keepwarm.jax", check=False
    )
    assert "MissingExtraError" in done.stderr and '"keepwarm[jax]"' in done.stderr


def test_jaxs_old_copy_of_an_array_is_not_stored_under_its_new_content(project):
    project.write(
        "main.py",
        """
        import sys, jax, numpy as np
        from keepwarm.jax import jit

        class Model:
            weights = np.zeros(1)

        offset, layers = np.zeros(1), {"a": [np.zeros(1, int)]}
        readers = [lambda x: x + offset, lambda x: x + layers["a"][0], lambda x: x + Model.weights]
        earlier = [jax.make_jaxpr(lambda x: read(x))(1.0) for read in readers * int(sys.argv[1])]
        offset[:] = layers["a"][0][:] = Model.weights[:] = 9
        print([jit(read)(1.0).item() for read in readers])
        """,
    )
    project.run("main.py", 1, PYTHONWARNINGS="ignore")
    for mode in ("on", "require"):
        assert project.output("main.py", 0, KEEPWARM_MODE=mode) == "[10.0, 10.0, 10.0]"


def test_a_script_may_read_the_clock_around_a_trace_but_not_inside_one(project):
    project.write(
        "main.py",
        """
        import time, jax, jax.numpy as jnp
        from keepwarm.jax import jit

        def plain(x):
            print("plain")
            return jax.nn.softmax(jnp.sin(x))

        def stamped(x):
            print("stamped")
            return x + time.time()

        started = time.time()
        jit(plain)(jnp.ones(3))
        jit(stamped)(jnp.ones(3))
        """,
    )
    first, second = project.run("main.py"), project.run("main.py")
    assert (first.stdout.split(), second.stdout.split()) == (["plain", "stamped"], ["stamped"])
    assert first.stderr.count("reads the time of day") == 1
