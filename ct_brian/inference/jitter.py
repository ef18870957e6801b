"""The test for spike trains: what a trace takes in at its target's spikes, against interval jitter of the source.

Interval jitter cuts time into intervals, and moves each of the source's spikes to any place in its own. That keeps
whatever is slower than an interval. What a trace takes in is linear in the source's spikes, so its mean needs no
drawing: over all placements of the intervals, it is that of the correlogram smoothed by a triangle.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
import scipy.fft

from ct_brian.inference.bank import Bank
from ct_brian.inference.correlograms import Correlograms, Raster, check_size
from ct_brian.inference.pairs import SIGNS, Pair, PairTest
from ct_brian.inference.sampling import FilteredSpikes
from ct_brian.inference.tails import corrected, poisson_z
from ct_brian.recordings.data import within

SHORTEST = 0.75e-3
"""The seconds below which a lag is too short for a synapse."""
_DEAD_TIME = 2e-3  # the longest for which a sorter is taken to miss a second spike
_BRIEFEST = 5e-3
# In units of `tau`, which here is at least `_BRIEFEST` and five bins:
_TAUS, _LATEST, _INTERVAL, _REACH = (0.15, 0.4, 1.0), 1.2, 6, 10
_SLOW_TAU, _SLOW_SPAN = 2, 4
_NARROW_INTERVAL, _FEWEST_BUMPS = 2, 0.02
_OTHER_TRIALS = 8
_FEWEST_DOUBLED = 0.02


class SpikeTest(PairTest):
    """The test of these trains, around a conduction delay in seconds. `alpha` is the level for double counts."""

    def __init__(self, spikes: FilteredSpikes, delay: float, alpha: float) -> None:
        self._spikes, trains, raster = spikes, spikes.trains, spikes.raster
        seconds = max(spikes.tau, _BRIEFEST)
        width = max(spikes.dt / 2, seconds / 10)
        if tick := max(raster.tick(), spikes.resolution):  # each bin must hold as many of the clock's lags
            width = tick * max(2 * round((width / tick - 1.01) / 2) + 1, 1)
        tau, middle = max(seconds / width, 5), round(delay / width)
        self._short = int(SHORTEST / width)
        first, latest = max(self._short + 1, round(middle - tau * _LATEST / 2)), middle + round(tau * _LATEST / 2)
        taus, reach = [tau * share for share in _TAUS], round(tau * _REACH)
        latest = max(latest, round(tau * _LATEST), first)
        bank = Bank.spanning(first, latest, taus, round(tau), middle, reach)
        self._slow = Bank.spanning(first, latest, [tau * _SLOW_TAU], round(tau * _SLOW_SPAN), middle, reach)
        self._dead = round(_DEAD_TIME / width)

        check_size(len(trains), bank.lags_needed, 8)
        counts = np.empty((len(trains), len(trains), bank.lags_needed), np.int32)
        for unit, train in enumerate(trains):
            counts[unit] = raster.following(train, -width / 2, width, bank.lags_needed)
        self.correlograms = Correlograms(counts, width)
        self._locked = _locked(trains, raster, spikes.onsets, width, bank.lags_needed)

        self.jitter = _jitter(bank.lags, tau * _INTERVAL)
        """The matrix that turns a correlogram into its mean under jitter."""
        self._narrow: np.ndarray | None = None  # that of a shorter interval, if the recording calls for one
        # A synapse excites briefly and inhibits for milliseconds: the slowest traces look for inhibition alone.
        self._use(bank, np.array([[(sign < 0) == (each == max(taus)) for _, each in bank.traces] for sign in SIGNS]))
        self._spectra = np.array([self._spectrum(unit) for unit in range(len(trains))])
        self.excluded = self._doubled(alpha)
        if self._has_late_bumps(tau):
            self._narrow = _jitter(bank.lags, tau * _NARROW_INTERVAL)

    def _has_late_bumps(self, tau: float) -> bool:
        """Whether many pairs have a bump that passes the jitter, at lags too late for a synapse.

        Then shared input is that fast, and it puts such bumps at a synapse's lags as well.
        """
        size, lags = len(self._spectra), self.bank.lags
        centres = lags[self.bank.own].max() + tau * np.array([[0.4], [1.2], [2]])
        bumps = np.exp(-2 * ((lags - centres) / tau) ** 2)
        bumps -= bumps @ self.jitter
        count = 0
        for source in range(size):
            residual, _, noise, dispersion = self._parts(source, slice(None), 0)
            z = residual @ bumps.T / np.sqrt(noise @ np.square(bumps).T * dispersion.max(axis=1, keepdims=True))
            count += int((np.delete(z, source, axis=0).max(axis=1) > 3.5).sum())
        return count > max(_FEWEST_BUMPS * size**2, 1)

    def _use(self, bank: Bank, traces: np.ndarray) -> None:
        self.bank, self.traces = bank, traces
        self._weights = bank.kernels - bank.kernels @ self.jitter
        power = np.abs(scipy.fft.rfft(self._weights, len(bank.lags))) ** 2
        self._passed = power / power.sum(axis=1, keepdims=True)

    def slower(self) -> "SpikeTest":
        slow = copy(self)
        slow._use(self._slow, np.ones((len(SIGNS), len(self._slow.traces)), bool))
        slow.excluded, slow._narrow = self.excluded | slow._modulated(), None
        return slow

    def _modulated(self) -> np.ndarray:
        """The pairs of which either unit shows a drive that could make a slow response of the size seen.

        A bump of 10 ms that lies wholly after lag 0 may come from a stimulus that reaches one unit later. Such a drive
        also clusters a unit's own spikes, or makes it coincide with other units.
        """
        counts, apart = self.correlograms.values, np.arange(self.bank.lags_needed)
        far = apart > apart[-1] - self.bank.reach / 2
        level = counts[..., far].mean(axis=2) + 1 / far.sum()
        level = (level + level.T) / 2

        def surplus(seen: np.ndarray, lags: int, expected: np.ndarray, least: float) -> np.ndarray:
            share = seen / lags / expected - 1
            return share * (share * np.sqrt(expected / (1 / lags + 1 / far.sum())) > least)

        near = counts[..., 1 : self._dead // 2 + 1].sum(axis=2)
        drive = surplus(counts[..., 0] + near + near.T, self._dead // 2 * 2 + 1, level, 3)
        soon = (apart > self._dead) & (apart <= self._dead + self.bank.span / 3)
        np.fill_diagonal(drive, surplus(counts.diagonal()[soon].sum(axis=0), soon.sum(), level.diagonal(), 2))
        response = np.abs(counts[..., self.bank.lags[self.bank.own]].mean(axis=2) / level - 1)
        return np.maximum.outer(*[drive.max(axis=1)] * 2) > response / 2

    def _spectrum(self, unit: int) -> np.ndarray:
        """A train's power over that of a Poisson train. Bursts raise it, and with it the variance of a trace."""
        reach, count = self.bank.reach, len(self._spikes.trains[unit])
        own = np.roll(self.correlograms.of(unit, unit), reach + 1 - self.bank.lags_needed)[: 2 * reach + 1]
        excess = (own - own[: reach // 4].mean()) * np.hanning(len(own))
        return np.maximum(scipy.fft.rfft(scipy.fft.ifftshift(excess)).real / count, 0)

    def _parts(self, source: int, target: int | slice, explained: np.ndarray | float) -> tuple[np.ndarray, ...]:
        """The residual, what is locked to the stimulus, the noise and the dispersion, for one target or for all."""
        counts = self.bank.seen(self.correlograms.of(source, target))
        locked = np.zeros_like(counts) if self._locked is None else self.bank.seen(self._locked.of(source, target))
        locked -= locked @ self.jitter.T
        residual = counts - locked - explained
        smooth = counts @ self.jitter.T
        noise = np.maximum(residual @ self.jitter.T + locked + explained, smooth / 4) + 0.5 / counts.shape[-1]
        if self._locked is not None:
            noise *= 1 + 1 / min(_OTHER_TRIALS, len(self._spikes.onsets) - 1)
        dispersion = np.maximum(self._spectra[source] * self._spectra[target] @ self._passed.T, 1)
        return residual, locked, noise, dispersion

    def screen(self) -> np.ndarray:
        size = len(self._spectra)
        z, targets = np.empty((len(SIGNS), size, size)), np.arange(size)
        for source in range(size):
            residual, _, noise, dispersion = self._parts(source, slice(None), 0)
            excess, variance = residual @ self._weights.T, noise @ np.square(self._weights).T * dispersion
            for place, sign in enumerate(SIGNS):
                chosen = np.where(self.traces[place], sign * excess / np.sqrt(variance), -np.inf).argmax(axis=1)
                best = targets, chosen
                z[place, source] = poisson_z(sign * self._weights[chosen], noise, sign * excess[best], variance[best])
        return z

    def pair(self, source: int, target: int, explained: np.ndarray) -> Pair:
        residual, locked, noise, dispersion = self._parts(source, target, explained.sum(axis=0))
        lost = self._lost(residual + locked + explained.sum(axis=0))
        if lost.any():
            filling = (residual[~lost & (np.abs(self.bank.lags) < self.bank.reach / 3)].mean() - residual) * lost
            residual, noise = residual + filling, noise + np.maximum(filling @ self.jitter.T, 0)
        return Pair(source, target, residual, np.vstack([locked, explained]), noise, dispersion, lost)

    def _lost(self, counts: np.ndarray) -> np.ndarray:
        """The lags around zero at which the sorter missed spikes that overlap: most are gone, on both sides alike."""
        apart, level = np.abs(self.bank.lags), counts.mean()
        inside = counts[apart <= self._short]
        if not inside.sum() < min(0.4 * level * len(inside), level * len(inside) - 2 * (level * len(inside)) ** 0.5):
            return apart < 0
        last = self._short + 1  # the first lag that is only partly lost goes too
        while last < self._dead and counts[apart == last].mean() < 0.4 * level:
            last += 1
        return apart <= last - (counts[apart == last].mean() > 0.8 * level)

    def first_test(self, pair: Pair, sign: int) -> np.ndarray:
        """Each trace's z-score against interval jitter.

        Where a peak or trough straddles lag 0, an early response must also exceed the correlogram there.
        """
        bank = self.bank

        def z_of(weights: np.ndarray) -> np.ndarray:
            return self.z(pair, sign * weights, np.square(weights) @ pair.noise * pair.dispersion)

        z, middle = z_of(self._weights), (np.abs(bank.lags) <= self._short) & ~pair.hidden
        if self._narrow is not None and sign > 0:
            z = np.minimum(z, z_of(bank.kernels - bank.kernels @ self._narrow))
        around = middle | ((bank.lags < 0) & (bank.lags >= -bank.first - 1) & ~pair.hidden)
        excess = sign * (pair.residual - self.jitter @ pair.residual)
        if middle.any() and max(excess[lags].sum() / pair.noise[lags].sum() ** 0.5 for lags in (middle, around)) > 1.7:
            early = np.array([delay <= bank.first + 1 for delay, _ in bank.traces])
            rises = z_of(bank.kernels - np.outer(bank.kernels.sum(axis=1), middle / middle.sum()))
            z = np.where(early, np.minimum(z, rises), z)
        return z

    def z(self, pair: Pair, weights: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return poisson_z(weights, np.tile(pair.noise, (len(weights), 1)), weights @ pair.residual, variance)

    def centre(self, pair: Pair, sign: int) -> np.ndarray:
        """The lags around zero, if they depart with the other sign: in the background, they would feign a response."""
        short = np.abs(self.bank.lags) <= self._short
        shortfall = (self.jitter[short] @ pair.residual - pair.residual[short]).sum()
        return short & (sign * shortfall > 1.5 * pair.noise[short].sum() ** 0.5)

    def scatter(self, pair: Pair, level: np.ndarray) -> np.ndarray:
        return np.maximum(level, pair.noise / 4)

    def exposure(self, source: int, target: int) -> float:
        """The number of the source's spikes while the target was observed."""
        train, observed = self._spikes.trains[source], self._spikes.observed
        return max(within(train, observed[target]).sum(), 1) if observed else len(train)

    def _doubled(self, alpha: float) -> np.ndarray:
        """The pairs with a peak at lags too short for a synapse, which holds a fair share of one unit's spikes."""
        counts, short = self.correlograms.values, self._short
        near = counts[..., 1 : short + 1].sum(axis=2)
        inside, beside = counts[..., 0] + near + near.T, counts[..., short + 1 : 3 * short + 2].sum(axis=2)
        beside = 2 * np.maximum(beside, beside.T)  # at twice as many lags
        z = (inside - beside) / np.sqrt(inside + 2 * beside + 1)
        spikes = np.array([len(train) for train in self._spikes.trains])
        doubled = (inside - beside > _FEWEST_DOUBLED * np.minimum.outer(spikes, spikes)) & (
            corrected(z, z.size) <= alpha
        )
        return doubled & ~np.eye(len(spikes), dtype=bool) & (self.correlograms.width < 2 * SHORTEST)


def _jitter(lags: np.ndarray, interval: float) -> np.ndarray:
    triangle = np.maximum(1 - np.abs(lags - lags[:, None]) / interval, 0)
    return triangle / triangle.sum(axis=1, keepdims=True)


def _locked(
    trains: Sequence[np.ndarray], raster: Raster, onsets: np.ndarray, width: float, bins: int
) -> Correlograms | None:
    """The shift predictor: the mean correlogram with the source's spikes moved to the same place in nearby trials."""
    if len(onsets) < 2:
        return None
    others = min(_OTHER_TRIALS, len(onsets) - 1)
    shifts = [(step // 2 + 1) * (-1) ** step for step in range(others)]
    total = np.zeros((len(trains), len(trains), bins), np.float32)
    for unit, train in enumerate(trains):
        trials = np.maximum(np.searchsorted(onsets, train + bins * width / 2, side="right") - 1, 0)
        for shift in shifts:
            total[unit] += raster.following(
                train - onsets[trials] + onsets[(trials + shift) % len(onsets)], -width / 2, width, bins
            )
    return Correlograms(total / others, width)
