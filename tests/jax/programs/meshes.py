"""On four devices."""

import jax
import jax.numpy as jnp
import numpy as np
from harness import jit, main, scenario
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

X = np.arange(16, dtype="float32").reshape(4, 4)
DEVICES = np.array(jax.devices())
LINE, REVERSED = Mesh(DEVICES, "x"), Mesh(DEVICES[::-1], "x")
GRID = Mesh(DEVICES.reshape(2, 2), ("x", "y"))


def shards(array):
    return array, [(each.device.id, each.data.tolist()) for each in array.addressable_shards]


@scenario
def device_order():
    double = jit(lambda x: x * 2)
    meshes = (LINE, REVERSED, Mesh(DEVICES[[3, 1]], "x"))
    return [shards(double(jax.device_put(X, NamedSharding(mesh, P("x"))))) for mesh in meshes]


@scenario
def argument_shardings():
    square = jit(lambda x: x @ x.T)
    specs = (P("x", "y"), P("y"), P())
    return [shards(square(jax.device_put(X, NamedSharding(GRID, spec)))) for spec in specs]


@scenario
def sharding_options():
    def negate(x):
        return -x

    rows = NamedSharding(GRID, P("x"))
    outputs = (NamedSharding(GRID, spec) for spec in (P(None, "y"), P("y")))
    return [shards(jit(negate, in_shardings=rows, out_shardings=each)(X)) for each in outputs]


@scenario
def shard_map_with_a_collective():
    total = jax.shard_map(lambda x: jax.lax.psum(x, "x"), mesh=LINE, in_specs=P("x"), out_specs=P())
    return shards(jit(total)(X))


@scenario
def mesh_in_context():
    place = jit(lambda x: jax.lax.with_sharding_constraint(x + 1, P("x")))
    results = []
    for mesh in (LINE, REVERSED):
        with jax.set_mesh(mesh):
            results.append(shards(place(X)))
    return results


@scenario
def explicit_axes():
    with jax.set_mesh(Mesh(DEVICES, "x", axis_types=(AxisType.Explicit,))):
        keys = jax.device_put(jax.random.split(jax.random.key(0), 4), P("x"))
        draw = jit(lambda keys: (jax.vmap(jax.random.normal)(keys), keys))
        return draw(keys), draw(keys)


@scenario
def single_devices():
    add = jit(lambda x: x + 3)
    with jax.default_device(DEVICES[2]):
        by_default = add(X)
    return (
        add(X),
        by_default,
        add(jax.device_put(X, DEVICES[1])),
        add(jax.device_put(X, DEVICES[3])),
    )


@scenario
def closed_over_sharded_array():
    def times(mesh):
        weights = jax.device_put(jnp.ones((4, 400)), NamedSharding(mesh, P("x")))
        return jit(lambda x: (x[0, 1] * weights).sum(1))(X)

    return [shards(times(mesh)) for mesh in (LINE, REVERSED)]


main()
