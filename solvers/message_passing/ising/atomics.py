"""Operations on an entry of an int64 array that threads share. All threads see them in one order.

What a thread wrote before one of them is visible to a thread that has seen its effect.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _entry(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def read(typing_context: Any, array: Any, at: Any) -> Any:
    return types.int64(array, types.int64), lambda *site: site[1].load_atomic(_entry(*site), "seq_cst", 8)


def _update(operation: str) -> Any:
    """Combine an entry with a value, and return what the entry was."""

    def update(typing_context: Any, array: Any, at: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            entry = _entry(context, builder, signature, values)
            return builder.atomic_rmw(operation, entry, values[2], "seq_cst")

        return types.int64(array, types.int64, types.int64), lower

    return intrinsic(update)


add, raise_to = _update("add"), _update("max")
