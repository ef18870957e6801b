"""Random numbers as a hash of a key, the call in the model, the time and the element.

Having no state, they vectorise, and do not depend on threads or on how a run is cut into pieces.
The hash is the output function of SplitMix64 (Steele, Lea and Flood 2014), with Stafford's constants.
"""

import math

from ct_brian.engine.backend.compiler import inlined
from ct_brian.engine.backend.intrinsics import bits, floor, real, shift_down, sqrt, truncate, wrapping_fma
from ct_brian.engine.backend.maths import cos_of_turns, plain_log

_STRIDE, _FIRST, _SECOND = (n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_ONE_BITS = 0x3FF << 52


@inlined
def _hash(start: int, index: int) -> int:
    z = wrapping_fma(index, _STRIDE, start)
    z = wrapping_fma(z ^ shift_down(z, 30), _FIRST, 0)
    z = wrapping_fma(z ^ shift_down(z, 27), _SECOND, 0)
    return z ^ shift_down(z, 31)


@inlined
def stream(key: int, site: int, time: float) -> int:
    return _hash(_hash(_hash(key, site), bits(time)), site)


@inlined
def uniform(start: int, index: int) -> float:
    return real(shift_down(_hash(start, index), 12) | _ONE_BITS) - 1.0


@inlined
def normal(start: int, index: int) -> float:
    """By the Box-Muller transform."""
    radius = sqrt(-2.0 * plain_log(1.0 - uniform(start, 2 * index), 0.0))
    return radius * cos_of_turns(uniform(start, 2 * index + 1))


@inlined
def poisson(start: int, index: int, mean: float) -> int:
    """By inversion for a small mean, and by Hormann's transformed rejection (1993) for a large one."""
    if mean < 10.0:
        rest, chance, count = uniform(start, index), math.exp(-mean), 0
        while rest >= chance and chance > 0.0:
            rest -= chance
            count += 1
            chance *= mean / count
        return count
    own, draws = _hash(start, index), 0
    b = 0.931 + 2.53 * sqrt(mean)
    a = 0.02483 * b - 0.059
    while True:
        u, v = uniform(own, draws) - 0.5, uniform(own, draws + 1)
        draws += 2
        margin = 0.5 - abs(u)
        k = floor((2.0 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2.0):
            return truncate(k)
        if k >= 0.0 and (margin >= 0.013 or v <= margin):
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b)
            if math.log(height) <= k * math.log(mean) - mean - math.lgamma(k + 1.0):
                return truncate(k)
