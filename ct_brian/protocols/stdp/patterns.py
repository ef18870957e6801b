"""The spike times of the standard plasticity protocols."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from brian2 import Hz, Quantity, have_same_dimensions, ms, second

from ct_brian import InputError, errors_at, like, to_quantity

MAX_SPIKES = 10**6
_LEAD_STEPS = 2  # before the first spike: derivatives and the readout's starting value are taken there


@dataclass(frozen=True, eq=False)
class Pattern:
    """One condition: the sorted spike times on each side of a synapse, in seconds."""

    pre: np.ndarray
    post: np.ndarray
    epsp: Any = None
    holding: float | None = None
    clamp: Any = None
    """These three take the place of the settings with their names."""

    def opening(self, duration: float) -> "Pattern":
        """The spikes of the first `duration` seconds."""
        end = min([*self.pre[:1], *self.post[:1]], default=0.0) + duration
        return replace(self, pre=self.pre[self.pre < end], post=self.post[self.post < end])

    def steps(self, dt: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each side's spikes as the nearest time steps, in a run that starts just before the first of them."""
        first = min([*self.pre[:1], *self.post[:1]], default=0.0)
        sides = []
        for side, times in (("presynaptic", self.pre), ("postsynaptic", self.post)):
            # Halves all go upward, whatever their last bits, so that repetitions stay alike.
            steps = np.floor((times - first) / float(dt) + 0.500001).astype(np.int64) + _LEAD_STEPS
            for index in np.flatnonzero(np.diff(steps) == 0):
                raise InputError(
                    f"the {side} spikes at {times[index] * 1e3:g} and {times[index + 1] * 1e3:g} ms fall into one "
                    f"time step of {float(dt / ms):g} ms. Drop one, or take a smaller dt."
                )
            sides.append(steps)
        return sides[0], sides[1]


def spike_times(
    pre: Any,
    post: Any,
    *,
    repeats: int = 1,
    rate: Any = 1 * Hz,
    sweeps: int = 1,
    period: Any = 10 * second,
    epsp: Any = None,
    holding: float | None = None,
    clamp: Any = None,
) -> Pattern:
    """Any spikes, in any order and at any offset from zero. The other patterns take the same keywords.

    Examples:
        >>> bursts = spike_times([0]*ms, [10]*ms, repeats=5, rate=20*Hz, sweeps=15, period=10*second)

    Args:
        pre: The presynaptic times, such as `[0, 20]*ms` or `["0 ms", "20 ms"]`. A side may be empty.
        post: The postsynaptic times. One that coincides with a presynaptic spike counts as just after it.
        repeats: How often the whole is given.
        rate: The repetitions a second.
        sweeps: How often that burst of repetitions is given.
        period: The time from the start of one sweep to the start of the next.
        epsp: The size of the EPSP, in place of the setting.
        holding: The steady input, in place of the setting.
        clamp: The clamped potential, in place of the setting.
    """
    for name, count in (("repeats", repeats), ("sweeps", sweeps)):
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name}: {count!r} is not a whole number above zero.")
    hertz, apart = _positive("rate", rate, 1 * Hz), _positive("period", period, 10 * second)
    if sweeps > 1 and (repeats - 1) / hertz >= apart:
        raise InputError(f"period: a burst of {repeats} at {hertz:g} Hz outlasts a sweep of {apart:g} s.")
    sides = []
    for side, given in (("pre", pre), ("post", post)):
        with errors_at(side):
            once = _seconds(given)
            if max(once.size, 1) * repeats * sweeps > MAX_SPIKES:
                raise InputError(f"more than the limit of {MAX_SPIKES:,} spikes.")
            burst = (np.arange(repeats)[:, None] / hertz + once).ravel()
            times = np.sort((np.arange(sweeps)[:, None] * apart + burst).ravel())
            for time in times[1:][np.diff(times) < 1e-9]:
                cause = "is given twice" if len(set(once)) < once.size else "falls on one of another repetition"
                raise InputError(f"the spike at {time * 1e3:g} ms {cause}. A neuron fires one spike at a time.")
        sides.append(times)
    sizes = [None if size is None else to_quantity(size) for size in (epsp, clamp)]
    return Pattern(sides[0], sides[1], sizes[0], None if holding is None else like(holding, 1), sizes[1])


def pairing(delta: Any, *, repeats: int = 1, rate: Any = 1 * Hz, **more: Any) -> Pattern:
    """A presynaptic spike, and a postsynaptic one `delta` later: before it, if `delta` is negative.

    Examples:
        >>> pattern = pairing(10*ms, repeats=5, rate=20*Hz)
    """
    return spike_times([0 * ms], [delta], repeats=repeats, rate=rate, **more)


def frequency(rate: Any, delta: Any = 10 * ms, *, repeats: int = 60, **more: Any) -> Pattern:
    """A train of pairings at this rate.

    Examples:
        >>> pattern = frequency(20*Hz, -10*ms)
    """
    return pairing(delta, repeats=repeats, rate=rate, **more)


def triplet(order: str, before: Any, after: Any, *, repeats: int = 60, rate: Any = 1 * Hz, **more: Any) -> Pattern:
    """One spike between two of the other side, which come `before` earlier and `after` later.

    `order` is `"pre-post-pre"` or `"post-pre-post"`.

    Examples:
        >>> pattern = triplet("post-pre-post", 5*ms, 15*ms)
    """
    if order not in ("pre-post-pre", "post-pre-post"):
        raise InputError(f"order: {order!r} is neither 'pre-post-pre' nor 'post-pre-post'.")
    gaps = _seconds([before, after])
    if (gaps < 0).any():
        raise InputError("A triplet's 'before' and 'after' are distances from its middle spike: give no sign.")
    outer, middle = gaps * [-1, 1] * second, [0] * ms
    pre, post = (outer, middle) if order == "pre-post-pre" else (middle, outer)
    return spike_times(pre, post, repeats=repeats, rate=rate, **more)


def quadruplet(interval: Any, gap: Any = 5 * ms, *, repeats: int = 60, rate: Any = 1 * Hz, **more: Any) -> Pattern:
    """A post-pre pair, and a pre-post pair whose middle comes `interval` after the first pair's, or before it.

    The spikes of each pair are `gap` apart.

    Examples:
        >>> pattern = quadruplet(20*ms)
    """
    later, half = _seconds([interval, gap]) * [1, 0.5]
    return spike_times(
        [half, later - half] * second, [-half, later + half] * second, repeats=repeats, rate=rate, **more
    )


def _positive(name: str, value: Any, example: Any) -> float:
    with errors_at(name):
        if (number := float(like(value, example))) <= 0:
            raise InputError("must be above zero.")
    return number


def _seconds(times: Any) -> np.ndarray:
    if isinstance(times, Quantity) and have_same_dimensions(times, second) and np.isfinite(times).all():
        return np.asarray(times, dtype=float).ravel()
    listed = times if isinstance(times, list | tuple) or np.ndim(times) else [times]
    return np.array([float(like(time, 10 * ms)) for time in listed])
