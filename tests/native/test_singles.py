import pytest

from keepwarm import KeepwarmError


def test_a_device_without_float64_returns_every_kind_of_float32(opencl, monkeypatch):
    import numpy as np
    import pyopencl as cl

    from keepwarm.kernel import jit, prange

    monkeypatch.setattr(cl.Device, "double_fp_config", property(lambda self: 0))

    @jit(target="opencl")
    def first(x):
        return x[0]

    @jit(target="opencl")
    def total(x):
        s = np.float32(0)
        for i in prange(x.shape[0]):
            s += x[i]
        return s

    for x in np.array([0, -0.0, 1.1, -3e38, 1e-45, -7e-40, np.inf, -np.inf], np.float32)[:, None]:
        assert np.float32(first(x)).tobytes() == x.tobytes()
    assert np.isnan(first(np.array([np.nan], np.float32)))
    assert total(np.ones(64, np.float32)) == 64
    with pytest.raises(KeepwarmError, match="uses float64"):
        first(np.ones(1))
