"""Calling a kernel from a compiled graph, without compiling the kernel again."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite.binding import add_symbol
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


@cache
def by_name(kernel: Any) -> Callable:
    """Wrap a kernel of one signature, so that Numba calls it as a function of a shared library.

    Otherwise each of the five functions that PyTensor nests around an op optimises its own copy of
    the kernel. A graph on disk holds only the name, which follows the kernel's source.
    """
    [compiled] = kernel.overloads.values()
    name = kernel.py_func.__qualname__
    result, kinds = compiled.signature.return_type, compiled.signature.args
    add_symbol(name, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @intrinsic
    def call_symbol(typing_context: Any, given: Any) -> tuple:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            convention, values = context.call_conv, cgutils.unpack_tuple(builder, arguments[0])
            kind = convention.get_function_type(result, kinds)
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            status, found = convention.call_function(builder, function, result, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return found

        return result(types.Tuple(kinds)), emit

    def call(*arguments: Any) -> Any:
        return kernel(*arguments)

    overload(call, strict=False)(lambda *_: lambda *arguments: call_symbol(arguments))
    return call
