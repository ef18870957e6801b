"""Elementary functions without branches or library calls, so that loops over them vectorise.

Each is a Taylor series on a reduced argument, and is within a few units in the last place.
"""

import math

from ct_brian.engine.backend.compiler import inlined
from ct_brian.engine.backend.intrinsics import bits, fma, polynomial, real, select

# Adding this rounds a float to a whole number, which is then found in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338000000000000
_LN2, _LN2_REST = 0.6931471805599453, 2.3190468138462996e-17
_HALF_PI, _HALF_PI_REST, _HALF_PI_LAST = 1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33
_LOG2_E, _TWO_OVER_PI = 1 / _LN2, 2 / math.pi
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_INF, _NAN = math.inf, math.nan

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(2, 14))
_LONG_SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11))
_SIN_SERIES = _LONG_SIN_SERIES[:8]
_COS_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(9))
_LOG_SERIES = tuple(2 / (2 * n + 1) for n in range(1, 11))


@inlined
def _split_exp(x: float, least: float) -> tuple[int, float]:
    """k and p such that exp(x) = 2**k * (1 + p)."""
    x = select(x < least, least, select(x > 710.0, 710.0, x))
    rounded = fma(x, _LOG2_E, _ROUNDER)
    k = _ROUNDER - rounded
    r = fma(k, _LN2_REST, fma(k, _LN2, x))
    return bits(rounded) - _ROUNDER_BITS, fma(r * r, polynomial(r, _EXP_SERIES), r)


@inlined
def exp(x: float) -> float:
    k, p = _split_exp(x, -746.0)
    half = real(((k >> 1) + 1023) << 52)  # two factors reach the ends of the range, where one would overflow
    return fma(p, half, half) * real((k - (k >> 1) + 1023) << 52)


@inlined
def expm1(x: float) -> float:
    k, p = _split_exp(x, -40.0)
    half = real((k + 1022) << 52)
    return select(k == 0, p, 2.0 * fma(half, p, half - 0.5))


@inlined
def exprel(x: float) -> float:
    return select(x == 0.0, 1.0, select(x == _INF, x, expm1(x) / x))


@inlined
def tanh(x: float) -> float:
    grown = expm1(select(abs(x) > 20.0, 40.0, 2.0 * abs(x)))
    return math.copysign(grown / (grown + 2.0), x)


@inlined
def log(x: float) -> float:
    tiny = x < 1e-300
    result = plain_log(select(tiny, x * 18014398509481984.0, x), select(tiny, 54.0, 0.0))  # 2**54 lifts a denormal
    return select(x > 0.0, select(x == _INF, x, result), select(x == 0.0, -_INF, _NAN))


@inlined
def plain_log(x: float, lifted: float) -> float:
    """The logarithm of x/2**lifted, for a positive x that is neither denormal nor infinite."""
    pattern = bits(x)
    k = (pattern - _SQRT_HALF_BITS) >> 52
    f = real(pattern - (k << 52)) - 1.0
    s = f / (2.0 + f)
    octaves = real(k + _ROUNDER_BITS) - _ROUNDER - lifted
    return fma(octaves, _LN2, fma(octaves, _LN2_REST, f - s * (f - s * s * polynomial(s * s, _LOG_SERIES))))


@inlined
def _quarter_turns(x: float, more: int) -> float:
    """sin(x + more*pi/2). Past 1e15 a float holds no phase to speak of; the result then only stays in range."""
    rounded = fma(x, _TWO_OVER_PI, _ROUNDER)
    k = _ROUNDER - rounded
    r = fma(k, _HALF_PI_LAST, fma(k, _HALF_PI_REST, fma(k, _HALF_PI, x)))
    r = select(abs(r) > 1.0, 1.0, r)
    square = r * r
    turns = bits(rounded) + more
    value = select(turns & 1 == 0, fma(r * square, polynomial(square, _SIN_SERIES), r), polynomial(square, _COS_SERIES))
    return select(turns & 2 == 0, value, -value)


@inlined
def sin(x: float) -> float:
    return _quarter_turns(x, 0)


@inlined
def cos(x: float) -> float:
    return _quarter_turns(x, 1)


@inlined
def cos_of_turns(turns: float) -> float:
    """cos(2*pi*turns) for 0 to 1 turns, as the sine of at most a quarter turn."""
    r = 2 * math.pi * (abs(turns - 0.5) - 0.25)
    return fma(r * (r * r), polynomial(r * r, _LONG_SIN_SERIES), r)
