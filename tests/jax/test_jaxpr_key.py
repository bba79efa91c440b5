"""Under `keepwarm run`, what JAX traces by itself is not lowered again, and is never mixed up."""

RUN = ("-m", "keepwarm", "run")
LOWERINGS = """
import sys, jax, jax.numpy as jnp, numpy as np
lowered = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: "jaxpr_to_mlir" in event and lowered.append(event)
)
jit = getattr(jax.jit, "__keepwarm_original__", jax.jit)
x = np.array([[4, 1], [2, 3]], "f4")
"""
# They have one name, and each differs from the one before it in a single detail.
NEARLY_ALIKE = """
key = jax.random.key(1)
for f in [
    lambda x: 1 / (x * 0.0),
    lambda x: 1 / (x * -0.0),
    lambda x: x - x.T[0],
    lambda x: x.T[0] - x,
    lambda x: x.sum(0),
    lambda x: x.sum(1),
    lambda x: (x / 3).astype(jnp.bfloat16),
    lambda x: (x / 3).astype(jnp.float16),
    lambda x: x * np.array([1, 2], "f4"),
    lambda x: x * np.array([1, 3], "f4"),
    lambda x: jax.lax.scan(lambda c, v: (c + v, c), x[0], x)[1],
    lambda x: jax.lax.scan(lambda c, v: (c + v, c), x[0], x, reverse=True)[1],
    lambda x: jax.lax.cond(x[0, 0] > 0, lambda: 1, lambda: 2),
    lambda x: jax.lax.cond(x[0, 0] > 0, lambda: 3, lambda: 2),
    lambda x: jnp.linalg.cholesky(jax.nn.relu(x)),
    lambda x: jax.random.bits(key, (2,)),
]:
    print(repr(jit(f)(x)))
with jax.threefry_partitionable(False):
    print(jit(f)(x))
print(bool(lowered))
"""
OUTSIDE_THE_JAXPR = """
from jax.extend.core import Primitive
from jax.interpreters.mlir import lower_fun, register_lowering
rule = lower_fun(lambda x, **_: getattr(jnp, sys.argv[1])(x), multiple_results=False)
mine = Primitive("mine")
mine.def_abstract_eval(lambda x: x)
register_lowering(mine, rule)
print(jit(mine.bind)(x[0, 0]))
print(jit(lambda x: jax.pure_callback(getattr(np, sys.argv[1]), x, x))(x[0, 0]))
if sys.argv[1] == "sqrt":
    register_lowering(jax.lax.exp_p, rule)
print(jax.lax.logistic(np.float32(-4)).item() > 0.3)
"""


def test_programs_that_are_nearly_alike_each_load_their_own_code(project):
    project.write("main.py", LOWERINGS + NEARLY_ALIKE)
    right = project.output()
    assert project.output(*RUN, "main.py") == right
    assert project.output(*RUN, "main.py") == right.removesuffix("True") + "False"


def test_lowering_rules_and_callbacks_of_the_users_are_followed(project):
    project.write("main.py", LOWERINGS + OUTSIDE_THE_JAXPR)
    assert project.output(*RUN, "main.py", "square") == "16.0\n16.0\nFalse"
    assert project.output(*RUN, "main.py", "sqrt") == "2.0\n2.0\nTrue"
