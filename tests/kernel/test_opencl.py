"""What only OpenCL has: arrays on a device, explicit kernels, and stored binaries."""

import cmath

import numpy as np
import pytest

from keepwarm.kernel import KernelError, jit, prange
from keepwarm.kernel.opencl import barrier, global_id, group_id, local_array, local_id, local_size

cl = pytest.importorskip("pyopencl")
cl_array = pytest.importorskip("pyopencl.array")
pytestmark = pytest.mark.usefixtures("opencl")


@jit(target="opencl")
def saxpy(a, x, y):
    for i in prange(x.shape[0]):
        y[i] += a * x[i]


@jit(target="opencl")
def group_sums(x, sums):
    me, width = local_id(0), local_size(0)
    shared = local_array(width, x.dtype)
    shared[me] = x[global_id(0)]
    while width > 1:
        width //= 2
        barrier()
        if me < width:
            shared[me] += shared[me + width]
    if me == 0:
        sums[group_id(0)] = shared[0]


def test_device_arrays_stay_on_their_queue():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    x, y = (cl_array.to_device(queue, np.arange(10.0)) for _ in range(2))
    saxpy(2.0, x[2:5], y[7:])
    saxpy(1.0, np.ones(2), y)
    assert y.get().tolist() == [1, 2, 2, 3, 4, 5, 6, 11, 14, 17]


def test_local_memory_and_barriers():
    x, sums = np.arange(64, dtype="i4"), np.zeros(4, "i4")
    group_sums.launch(x, sums, global_size=64, local_size=16)
    assert sums.tolist() == x.reshape(4, 16).sum(1).tolist()
    with pytest.raises(IndexError, match="size 60"):
        group_sums.launch(x[:60], sums, global_size=64, local_size=16)
    assert "__local int *" in group_sums.source(x, sums)
    with pytest.raises(ValueError, match="must divide"):
        group_sums.launch(x, sums, global_size=64, local_size=7)
    with pytest.raises(KernelError, match=r"kernel\.launch"):
        group_sums(x, sums)


@pytest.mark.parametrize(
    "function", [lambda x: x, lambda x: np.zeros(3)[0], lambda x: cmath.sqrt(x[0])]
)
def test_what_only_c_has_is_refused(function):
    with pytest.raises(KernelError, match="OpenCL"):
        jit(function, target="opencl")(np.ones(2))


def test_binaries_are_stored_and_a_fork_is_refused(project):
    project.write(
        "main.py",
        """
        import os, keepwarm
        from keepwarm.kernel import KernelError, jit

        f = jit(lambda a: a * 2.5, target="opencl")
        print(f(2), keepwarm.stats().hits, flush=True)
        if not os.fork():
            try:
                f(2)
            except KernelError as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
        """,
    )
    assert [project.output(), project.output()] == ["5.0 0\nTrue", "5.0 1\nTrue"]
