"""Branch-free exp and log for kernels: they vectorise, and give the same bits on every machine.

They use only correctly rounded operations, and keep within `rounding.FUNCTION_ERROR`: each series is cut
where its tail is below UNIT / 4, and evaluating it costs under 4 UNIT. Stored models and certificates depend
on these exact bits, so the formulas are part of the certificate format.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from solvers.numerics.arrays import Floats
from solvers.numerics.compiled import helper, kernel

# log 2 in two parts; the first has 32 bits, so its product with an exponent is exact.
LOG2_HIGH = float.fromhex("0x1.62e42fee00000p-1")
LOG2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
LOG2_INVERSE = float.fromhex("0x1.71547652b82fep+0")
ROUNDER = 1.5 * 2.0**52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, arguments: builder.fma(*arguments)


@intrinsic
def reinterpret(typing_context: Any, value: Any) -> Any:
    """The bits of a float64 as an int64, or the reverse."""
    target = types.int64 if value == types.float64 else types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target))

    return target(value), generate


@helper
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = coefficients[0]
    for k in range(1, len(coefficients)):
        value = fma(value, x, coefficients[k])
    return value


@helper
def exp(x: float) -> float:
    """e^x for x ≤ 709. Below −708.4, where e^x < TINY, it is zero."""
    shifted = fma(x, LOG2_INVERSE, ROUNDER)
    exponent = shifted - ROUNDER
    rest = fma(exponent, -LOG2_LOW, fma(exponent, -LOG2_HIGH, x))
    value = _polynomial(EXP_SERIES, rest) * reinterpret((reinterpret(shifted) + 1023) << 52)
    return 0.0 if x < -708.4 else value


@helper
def _log_near_one(excess: float, exponent: float) -> float:
    """log(1 + excess) + exponent·log 2, for 1 + excess between √½ and √2, from the series of atanh."""
    ratio = excess / (2.0 + excess)
    square = ratio * ratio
    # 2·ratio = excess − excess·ratio, which keeps the leading term exact.
    correction = ratio * fma(square, _polynomial(_ATANH_SERIES, square), -excess)
    return fma(exponent, LOG2_HIGH, excess + fma(exponent, LOG2_LOW, correction))


@helper
def log(x: float) -> float:
    """The natural log of a finite x ≥ 0."""
    subnormal = x < 2.0**-1022
    bits = reinterpret(x * 2.0**54 if subnormal else x)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = reinterpret(bits - (exponent << 52))
    value = _log_near_one(mantissa - 1.0, np.int32(exponent) - (54.0 if subnormal else 0.0))
    return -np.inf if x == 0.0 else value


@helper
def log1p(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1."""
    halve = x > 0.4140625
    return _log_near_one(fma(x, 0.5, -0.5) if halve else x, 1.0 if halve else 0.0)


@kernel
def _fill_logs(values: Floats, logs: Floats) -> None:
    for k in range(len(values)):
        logs[k] = log(values[k])


def logs_of(values: Floats) -> Floats:
    """The logs of a flat array of finite non-negative numbers."""
    logs = np.empty(len(values))
    _fill_logs(np.require(values, np.float64, ["C", "W"]), logs)
    return logs
