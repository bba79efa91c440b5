"""Makes a library hold the code of its recursive calls, so that it can be stored.

Numba makes such a call through a variable, which it fills in with the address of code in some
other library, and only if it has compiled that in this process.
"""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, imputils
from numba.core.codegen import JITCodeLibrary
from numba.core.lowering import Lower

from keepwarm.numba._entry import CYCLE_PREFIX
from keepwarm.numba._internals import hooks


def declare_hooks() -> None:
    hooks.replace(Lower, "_lower_call_RecursiveCall", _lower_call)
    hooks.replace(JITCodeLibrary, "_optimize_final_module", _keep_called_back)


def _keep_called_back(original: Any, library: Any) -> None:
    """LLVM drops a callee that it has inlined, as it sees no use in a call through a variable."""
    module = library._final_module
    variables = {variable.name for variable in module.global_variables}
    for function in module.functions:
        if CYCLE_PREFIX + function.name in variables and function.linkage.name == "linkonce_odr":
            function.linkage = "weak_odr"
    original(library)


def _lower_call(original: Any, lower: Any, callee: Any, call: Any, signature: Any) -> Any:
    """A call to another signature, which is finished by now, is linked like any other call."""
    finished = callee.dispatcher_type.dispatcher.overloads.get(signature.args)
    if finished is None or finished.fndesc.uid != callee.get_overloads(signature.args).uid:
        return original(lower, callee, call, signature)
    context, builder = lower.context, lower.builder
    values = lower.fold_call_args(callee, signature, call.args, call.vararg, call.kws)
    context.add_linking_libs([finished.library])
    function = context.declare_function(builder.module, finished.fndesc)
    # Numba's own call cannot be inlined either, which decides how `fastmath` rounds.
    status, value = context.call_conv.call_function(
        builder, function, signature.return_type, signature.args, values, attrs=("noinline",)
    )
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return imputils.fix_returning_optional(context, builder, signature, status, value)
