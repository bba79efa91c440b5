"""What only OpenCL has: arrays on a device, explicit kernels, and stored binaries."""

import cmath
import os

import numpy as np
import pytest

from keepwarm.kernel import KernelError, fuse, jit, prange
from keepwarm.kernel.opencl import barrier, global_id, group_id, local_array, local_id, local_size
from tests.kernel.oracle import defined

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


@pytest.fixture
def queue():
    return cl.CommandQueue(cl.create_some_context(interactive=False))


def test_the_devices_limits_are_checked_before_the_driver_meets_them(queue):
    @jit(target="opencl")
    def pair(x, n):
        a, b = local_array(n, x.dtype), local_array(n, x.dtype)
        a[local_id(0)], b[local_id(0)] = 1, 2
        barrier()
        x[global_id(0)] = a[0] + b[0]

    x, device = np.zeros(8), queue.device
    pair.launch(x, device.local_mem_size // 16, global_size=8, local_size=8)
    assert x.tolist() == [3] * 8
    for n in device.local_mem_size // 16 + 1, 2**60:
        with pytest.raises(KernelError, match="bytes in all"):
            pair.launch(x, n, global_size=8, local_size=8)
    too_many = 2 * device.max_work_group_size
    with pytest.raises(ValueError, match="has at most"):
        pair.launch(x, 8, global_size=too_many, local_size=too_many)
    with pytest.raises(ValueError, match="cannot count"):
        pair.launch(x, 8, global_size=(2**32, 2**32))
    with pytest.raises(KernelError, match="holds at most"):
        fuse(lambda a: a + 1, target="opencl")(np.broadcast_to(1.0, device.max_mem_alloc_size))


def test_more_numbers_than_a_kernel_has_parameters_for(queue):
    names = [f"a{k}" for k in range(63)]
    function = defined(f"def f(k, x, s, {', '.join(names)}): return k * x + s + {'+'.join(names)}")
    given = np.int8(-3), np.float32(1.5), np.True_, *np.arange(63.0 * 4).reshape(63, 4)
    assert fuse(function, target="opencl")(*given).tolist() == function(*given).tolist()
    count = queue.device.max_parameter_size // 8 + 1
    lines = "".join(f" s += t[{k}][0]\n" for k in range(count))
    total = jit(defined(f"def f(t):\n s = 0.0\n{lines} return s"), target="opencl")
    with pytest.raises(KernelError, match="bytes of parameters"):
        total(tuple(np.ones((count, 1))))


def shift(x, y):
    for i in prange(len(x)):
        y[i] = x[i] + 1


def in_sub_buffers(queue, host, gap):
    whole, size = cl_array.to_device(queue, host), len(host) - gap
    regions = (whole.base_data.get_sub_region(8 * start, 8 * size) for start in (0, gap))
    return whole, *(cl_array.Array(queue, size, float, data=each) for each in regions)


def in_shared_memory(queue, host, gap):
    allocator = pytest.importorskip("pyopencl.tools").SVMAllocator(queue.context, queue=queue)
    whole = cl_array.to_device(queue, host, allocator=allocator)
    later = cl.SVM(np.asarray(whole.base_data.buf)[8 * gap :])
    return whole, whole[:-gap], cl_array.Array(queue, len(host) - gap, float, data=later)


@pytest.mark.parametrize("place", [in_sub_buffers, in_shared_memory])
def test_fuse_sees_overlap_across_handles_to_one_memory(queue, place):
    gap, start = queue.device.mem_base_addr_align // 64, np.arange(70_000.0) % 7
    whole, x, y = place(queue, start, gap)
    fuse(lambda a: a + 1)(x, out=y)
    queue.finish()
    assert (whole.get()[gap:] == start[:-gap] + 1).all()


@pytest.mark.parametrize("place", [in_sub_buffers, in_shared_memory])
def test_a_kernel_sees_overlap_across_handles_to_one_memory(queue, place):
    gap, start = queue.device.mem_base_addr_align // 64, np.arange(70_000.0) % 7
    whole, x, y = place(queue, start, gap)
    jit(shift, target="opencl")(x, y)
    queue.finish()
    shift(start[:-gap], start[gap:])
    assert (whole.get() == start).all()


def test_one_host_memory_behind_two_handles_is_refused(queue):
    host = np.arange(9.0)
    buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    with pytest.raises(KernelError, match="same memory"):
        jit(shift, target="opencl")(cl_array.Array(queue, 8, float, data=buffer), host[1:])


def test_only_the_elements_of_a_view_are_copied(monkeypatch):
    sizes, real = [], cl.Buffer
    monkeypatch.setattr(cl, "Buffer", lambda *a, **k: (sizes.extend(a[2:]), real(*a, **k))[1])
    kernel, fused = jit(shift, target="opencl"), fuse(lambda a, b: a + b, target="opencl")
    for source, target in [
        (np.s_[:, 0], np.s_[:, 500]),
        (np.s_[::-1, 3], np.s_[::-1, 3]),
        (np.s_[:-1, 7], np.s_[1:, 7]),
        (np.s_[::2, 7], np.s_[:0:-2, 7]),
    ]:
        got, wanted = np.arange(32_000.0).reshape(32, -1), np.arange(32_000.0).reshape(32, -1)
        kernel(got[source], got[target])
        shift(wanted[source], wanted[target])
        fused(got[source], got[:1, 1], out=got[target])
        np.add(wanted[source], wanted[:1, 1], out=wanted[target])
        assert (got == wanted).all()
    assert max(sizes) < 300


def test_no_option_from_the_environment_changes_arithmetic(monkeypatch):
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-cl-fast-relaxed-math")
    fused = fuse(lambda a: (a + 1e16 - 1e16, np.isnan(a)), target="opencl")
    lost, is_nan = fused(np.array([1, np.nan]))
    assert (lost[0], is_nan[1]) == (0, True)
    assert os.environ["PYOPENCL_BUILD_OPTIONS"] == "-cl-fast-relaxed-math"
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-mad-enable")
    with pytest.raises(KernelError, match="POCL_EXTRA_BUILD_FLAGS has -cl-mad-enable"):
        jit(lambda a: a * 7, target="opencl")(1.0)
