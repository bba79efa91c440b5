"""PyTorch's modes, its global generators, and weights that are drawn only to be overwritten."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from keepwarm._observe.rules import differing

if TYPE_CHECKING:
    from keepwarm._observe.wrapping import Function, Target

_DEFAULTS = {
    "default dtype": "torch.float32",
    "default device": "cpu",
    "grad mode": True,
    "inference mode": False,
    "matmul precision": "highest",
    "deterministic algorithms": False,
    **{f"autocast on {device}": False for device in ("cpu", "cuda", "mps", "xpu")},
}
_INITIALISERS = (
    "kaiming_normal_ kaiming_uniform_ normal_ orthogonal_ trunc_normal_ uniform_ xavier_normal_ "
    "xavier_uniform_"
)


def settings() -> dict[str, object]:
    torch = sys.modules["torch"]
    try:
        precision = torch.get_float32_matmul_precision()
    except RuntimeError:  # It was set for each back end apart.
        precision = torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.fp32_precision
    now = {
        "default dtype": str(torch.get_default_dtype()),
        "default device": str(torch.get_default_device()),
        "grad mode": torch.is_grad_enabled(),
        "inference mode": torch.is_inference_mode_enabled(),
        "matmul precision": precision,
        "deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
    }
    for device in ("cpu", "cuda", "mps", "xpu"):
        is_on = torch.is_autocast_enabled(device)
        now[f"autocast on {device}"] = is_on and torch.get_autocast_dtype(device)
    return differing(now, _DEFAULTS)


def _bytes_of(state: Any) -> bytes:
    import ctypes

    return ctypes.string_at(state.data_ptr(), state.numel())


def generator_state() -> object:
    torch = sys.modules["torch"]
    devices = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    # One that has drawn nothing is as its seed left it, whether or not CUDA has started.
    drawn = {
        at: _bytes_of(each.get_state()) for at, each in enumerate(devices) if each.get_offset()
    }
    return torch.initial_seed(), _bytes_of(torch.default_generator.get_state()), drawn


def is_unseeded() -> bool:
    """It starts from a seed of 64 random bits, and people choose small ones."""
    return bool(sys.modules["torch"].initial_seed() >= 1 << 40)


def restore(state: Any, was_seeded: bool) -> None:
    torch = sys.modules["torch"]
    seed, on_cpu, on_devices = state
    if was_seeded:
        torch.manual_seed(seed)
    torch.default_generator.set_state(torch.frombuffer(bytearray(on_cpu), dtype=torch.uint8))
    for at, each in on_devices.items():
        torch.cuda.set_rng_state(torch.frombuffer(bytearray(each), dtype=torch.uint8), at)


class _Initialised:
    """Tensors that were filled by one unbroken run of draws, and the generator at its two ends."""

    def __init__(self) -> None:
        self.tensors: dict[int, int] = {}
        """Each one's id, and the address of its data."""
        self.before: object = None
        self.after: object = None


_initialised = _Initialised()


def _initialising(original: Function) -> Function:
    def watched(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        run, before = _initialised, generator_state()
        result = original(tensor, *args, **kwargs)
        if (after := generator_state()) != before:
            if before != run.after or not run.tensors:
                run.before, run.tensors = before, {}
            run.after, run.tensors[id(tensor)] = after, tensor.data_ptr()
        return result

    return watched


def _loading(original: Function) -> Function:
    from keepwarm._observe.generator_hooks import pass_over

    def load_state_dict(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = _initialised
        held = dict(self.named_parameters(remove_duplicate=False)) if run.tensors else {}
        result = original(self, *args, **kwargs)
        loaded = [each for name, each in held.items() if name not in result.missing_keys]
        ids, addresses = set(map(id, loaded)), {each.data_ptr() for each in loaded}
        run.tensors = {
            k: at for k, at in run.tensors.items() if k not in ids and at not in addresses
        }
        if held and not run.tensors:
            pass_over({"torch": run.before}, {"torch": run.after})
        return result

    return load_state_dict


def _starting_to_load_data(original: Function) -> Function:
    """A DataLoader draws a seed for its workers even if it has none."""
    from keepwarm._observe.generator_hooks import pass_over

    def watched(self: Any, loader: Any) -> None:
        torch, before = sys.modules["torch"], generator_state()
        twin = torch.Generator().set_state(torch.default_generator.get_state())
        original(self, loader)
        torch.empty((), dtype=torch.int64, device="cpu").random_(generator=twin)
        drew_only_that = torch.equal(twin.get_state(), torch.default_generator.get_state())
        if drew_only_that and not loader.num_workers:
            pass_over({"torch": before}, {"torch": generator_state()})

    return watched


def hooks() -> Iterator[Target]:
    from keepwarm._observe.generator_hooks import seeding, setting_state

    for module in ("torch", "torch.random"):
        yield module, "", "manual_seed", seeding("torch")
        yield module, "", "seed", seeding("torch")
        yield module, "", "set_rng_state", setting_state("torch")
    for name in _INITIALISERS.split():
        yield "torch.nn.init", "", name, _initialising
    yield "torch.nn.modules.module", "Module", "load_state_dict", _loading
    yield "torch.utils.data.dataloader", "_BaseDataLoaderIter", "__init__", _starting_to_load_data
