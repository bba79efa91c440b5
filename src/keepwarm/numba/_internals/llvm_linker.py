"""Links object code through llvmlite, where keepwarm cannot do it alone. Numba is not imported."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from llvmlite import binding

from keepwarm.numba._internals.symbols import READER

_engines: list[object] = []


@functools.cache
def _start() -> None:
    if binding.llvm_version_info[0] < 20:
        binding.initialize()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()


def link(code: bytes, provided: Mapping[str, int]) -> Callable[[str], int]:
    """Gives what finds a symbol's address. An engine for each entry keeps their symbols apart."""
    _start()
    module = binding.parse_assembly(f"declare void @{READER}()")
    target = binding.Target.from_triple(binding.get_process_triple())
    engine = binding.create_mcjit_compiler(module, target.create_target_machine(jit=True))
    # Numba's own reader would import Numba. Mapped here, ours is hidden from Numba's engine.
    engine.add_global_mapping(module.get_function(READER), provided[READER])
    engine.remove_module(module)  # Or it would be compiled.
    _engines.append((engine, module))
    for symbol, address in provided.items():
        if symbol != READER:
            binding.add_symbol(symbol, address)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    find: Callable[[str], int] = engine.get_global_value_address
    return find
