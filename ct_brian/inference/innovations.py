"""The test for signals: what the signed trace takes in once each channel's own dynamics are out of the way.

Each channel is reduced to its innovations, the changes that its own past does not predict. That undoes any filter of
its own, such as an indicator's decay. If one channel drives another, their innovations are unrelated up to the delay,
and related from then on. Shared input relates them at lag 0 and before it too.
"""

from collections.abc import Iterator

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from ct_brian.inference.bank import Bank
from ct_brian.inference.correlograms import Correlograms, check_size
from ct_brian.inference.pairs import SIGNS, Pair, PairTest
from ct_brian.inference.preparation import FEWEST_TRIALS, require_steps
from ct_brian.inference.sampling import WINDOW, ScaledSignals, centred, correlation_time
from ct_brian.inference.tails import poisson_z

_TAUS, _LATEST, _REACH = (0.5, 2.0, 6.0, 18.0), 12, 96  # in steps
_HIGHEST_ORDER, _STEPS_PER_WEIGHT = 24, 40
_CLIP = 5  # standard deviations
_POWER_BLOCK = 16
_PEAK, _BAND = 0.4, 2  # the log of the power that makes a rhythm, and the factor in frequency that it spoils each way
_UNLIKE = 0.5  # the standard deviation of the log of the ratio of two spectra
_STEEP = 6.5 * np.log(2)  # the fall of the log of the power in one octave: more than three poles give


class SignalTest(PairTest):
    """The test of these signals, around a conduction delay in seconds."""

    def __init__(self, signals: ScaledSignals, delay: float) -> None:
        signals = _coarse_enough(signals)
        size, middle = len(signals.names), round(delay / signals.dt)
        reach = min(_REACH, signals.steps // 4)
        latest, taus = min(_LATEST, reach // 4), [tau for tau in _TAUS if tau < reach / 4]
        first = max(middle - latest // 2, 1)
        self.bank = bank = Bank.spanning(first, first + latest - 1, taus, reach // 2, middle, reach)
        self.traces = np.ones((len(SIGNS), len(bank.traces)), bool)
        self.excluded = np.zeros((size, size), bool)
        check_size(size, bank.lags_needed, 24)
        self._filters = _whitening(signals)
        self._log_power = -2 * np.log(np.abs(scipy.fft.rfft(self._filters.T, 2 * len(bank.lags))))
        octaves = np.arange(1, len(bank.lags) // 2)
        falls = self._log_power[:, octaves] - self._log_power[:, 2 * octaves]
        self._cutoff_periods = np.where(
            falls.max(axis=1) > _STEEP, 2 * len(bank.lags) / octaves[falls.argmax(axis=1)], 0
        )
        self._correlate(signals)
        onsets = [np.exp(-np.abs(bank.lags - delay + 1) / tau) * (bank.lags < delay) for delay, tau in bank.traces]
        self._rises = bank.kernels - onsets * (bank.kernels.sum(axis=1) / np.sum(onsets, axis=1))[:, None]

    def _correlate(self, signals: ScaledSignals) -> None:
        size, lags = len(signals.names), self.bank.lags_needed
        length = scipy.fft.next_fast_len(5 * lags // 2, real=True)
        block = length - lags
        spectra, powers = np.zeros((length // 2 + 1, size, size), np.complex64), np.zeros((size, size))
        squares, fourths, steps = np.zeros(size), np.zeros(size), 0
        for values, usable in _innovations(signals, self._filters):
            padded = np.pad(values, ((0, -len(values) % block + lags), (0, 0)))
            blocks = sliding_window_view(padded, length, axis=0)[::block].transpose(2, 0, 1)
            spectra += scipy.fft.rfft(blocks[:block], length, axis=0).conj().mT @ scipy.fft.rfft(blocks, axis=0)
            power = np.add.reduceat(np.square(values, dtype=float), np.arange(0, len(values), _POWER_BLOCK))
            powers += power.T @ power / _POWER_BLOCK
            squares, fourths, steps = squares + power.sum(0), fourths + np.square(values**2).sum(0), steps + usable
        scale = np.outer(squares, squares)
        products = scipy.fft.irfft(spectra, length, axis=0)[:lags] / np.sqrt(scale).astype(np.float32)
        self.correlograms = Correlograms(np.ascontiguousarray(products.transpose(1, 2, 0)), signals.dt)
        # Channels that are loud at the same times correlate by chance more than the number of steps suggests.
        self._noise = np.maximum(powers / scale, 1 / steps)
        kurtosis = steps * fourths / squares**2
        self._events = steps / np.outer(kurtosis, kurtosis)

    def screen(self) -> np.ndarray:
        weights = self.bank.kernels / np.linalg.norm(self.bank.kernels, axis=1, keepdims=True)
        z = np.empty((len(SIGNS), *self._noise.shape))
        for source, noise in enumerate(self._noise):
            correlograms = self.bank.seen(self.correlograms.of(source)) / np.sqrt(noise)[:, None]
            plain, rises = correlograms @ weights.T, correlograms @ self._rises.T / np.linalg.norm(self._rises, axis=1)
            z[:, source] = [np.minimum(sign * plain, sign * rises).max(axis=1) for sign in SIGNS]
        return z

    def pair(self, source: int, target: int, explained: np.ndarray) -> Pair:
        residual = self.bank.seen(self.correlograms.of(source, target)) - explained.sum(axis=0)
        noise = np.full(len(residual), self._noise[source, target])
        return Pair(source, target, residual, explained, noise, np.ones(len(self.bank.traces)), self.bank.lags == 0)

    def first_test(self, pair: Pair, sign: int) -> np.ndarray:
        """Each trace's least z-score in up to three tests, whose noise includes the ringing of filters.

        They test the response itself, its rise above the lags just before it, and the response without any shared
        rhythm.
        """
        sums, powers = [self.bank.kernels, self._rises], self._log_power[[pair.source, pair.target]]
        peaks = np.flatnonzero((powers - np.minimum.accumulate(powers, axis=1)).min(axis=0) > _PEAK)
        if len(peaks):
            frequencies, lags = np.arange(powers.shape[1])[:, None], len(self.bank.lags)
            passed = gaussian_filter1d(1.0 - ((frequencies > peaks / _BAND) & (frequencies < peaks * _BAND)).any(1), 2)
            sums.append(scipy.fft.irfft(scipy.fft.rfft(self.bank.kernels, 2 * lags) * passed)[:, :lags])
        noise = pair.noise + (np.abs(self.bank.lags) <= 2 * _LATEST) * self._ringing(pair, len(peaks) > 0) ** 2
        return np.min([self.z(pair, sign * each, np.square(each) @ noise + 1e-300) for each in sums], axis=0)

    def _ringing(self, pair: Pair, rhythm: bool) -> float:
        """How far shared input may move the correlogram at positive lags, from how far it does before them.

        Whitening cannot undo a steep filter, whose stop band is lost in noise. What such channels share rings, and
        comes late by up to a period of the cutoff if their filters differ.
        """
        ends, lags = [pair.source, pair.target], self.bank.lags
        unlike, period = np.diff(self._log_power[ends], axis=0).std() / _UNLIKE, self._cutoff_periods[ends].max()

        def shared(last: float) -> float:
            most = np.abs(pair.residual[(lags >= -_LATEST) & (lags <= last)]).max(initial=0)
            return max(most - 2.5 * pair.noise[0] ** 0.5, 0)

        if period:
            return shared(min(period, _LATEST) if unlike > 1 else 0)
        return max(shared(0) * min(unlike / 3, 1) ** 2, shared(-1) * rhythm)

    def z(self, pair: Pair, weights: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Z-scores with Poisson tails on both sides, as rare large events make a product act like a count."""
        events = self._events[pair.source, pair.target]
        scale = (events / pair.noise[0]) ** 0.5
        excess = scale * weights @ pair.residual
        return poisson_z(np.abs(weights), np.full(weights.shape, events), excess, variance * scale**2)

    def centre(self, pair: Pair, sign: int) -> np.ndarray:
        return np.zeros(len(pair.residual), bool)

    def scatter(self, pair: Pair, level: np.ndarray) -> np.ndarray:
        return pair.noise

    def exposure(self, source: int, target: int) -> float:
        return 1.0


def _coarse_enough(signals: ScaledSignals) -> ScaledSignals:
    """Signals that are sampled far faster than they change are averaged, so that the lags tested reach as far."""
    outputs, whole = next(signals.windows(1), (np.zeros((2, 1)), slice(None)))
    factor = min(int(correlation_time(np.diff(outputs, axis=0)[whole]) / 4), signals.steps // 1000)
    coarse = signals.coarser(max(factor, 1))
    return coarse if factor * coarse.usable_steps(2) > signals.usable_steps(2) / 2 else signals  # gaps grow with steps


def _whitening(signals: ScaledSignals) -> np.ndarray:
    """As [lag, channel], the filters that leave what a channel's own past does not predict."""
    order = _HIGHEST_ORDER
    while order > 1 and signals.usable_steps(order) < max(_STEPS_PER_WEIGHT * order, signals.usable_steps(0) / 2):
        order -= 1
    require_steps(signals, order, _STEPS_PER_WEIGHT, "the test for edges")
    grams, stride = np.zeros((len(signals.names), order + 1, order + 1)), signals.steps // WINDOW + 1
    for outputs, whole in signals.windows(order):
        rows = np.arange(len(outputs) - order)[whole][::stride]
        for gram, channel in zip(grams, outputs.T, strict=True):
            lagged = centred(sliding_window_view(channel, order + 1)[rows, ::-1])
            gram += lagged.T @ lagged
    ridge = 1e-13 * grams[:, :1, :1] * np.eye(order) + 1e-300
    weights = np.linalg.solve(grams[:, 1:, 1:] + ridge, grams[:, 1:, :1])[..., 0]
    filters = np.hstack([np.ones((len(grams), 1)), -weights])
    left = np.einsum("ci,cij,cj->c", filters, grams, filters) / grams[:, 0, 0]
    return filters.T / np.sqrt(np.fmax(left, 1e-16))  # so that those of smooth signals do not underflow


def _innovations(signals: ScaledSignals, filters: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Each window's innovations, zero in gaps and less what is locked to the onsets, with its number of steps."""
    from scipy.signal import oaconvolve  # a fifth of the start-up time, which spike trains need not pay

    order, onsets = len(filters) - 1, np.round(signals.onsets / signals.dt).astype(int)
    span = int(np.median(np.diff(onsets))) + 1 if len(onsets) else 0

    def windows() -> Iterator[tuple[np.ndarray, ...]]:
        for first, outputs, whole in signals.placed_windows(order):
            rows = np.arange(len(outputs) - order)[whole]
            values = centred(oaconvolve(np.nan_to_num(outputs), filters, "valid", axes=0)[whole])
            latest = np.append(first - span, onsets)[np.searchsorted(onsets, first + rows, side="right")]
            yield rows, values, np.minimum(first + rows - latest, span)

    evoked, counts = np.zeros((span + 1, len(signals.names))), np.zeros((span + 1, 1))
    for _, values, since in windows() if span else ():
        np.add.at(evoked, since, values)
        np.add.at(counts, since, 1)
    evoked = np.where(counts >= FEWEST_TRIALS, evoked / np.maximum(counts, 1), 0)
    evoked[span] = 0
    for rows, values, since in windows():
        values -= evoked[since]
        limit = _CLIP * values.std(axis=0)  # so that one artefact does not outweigh the rest
        spread = np.zeros((rows[-1] + 1, values.shape[1]), np.float32)
        spread[rows] = centred(np.clip(values, -limit, limit))
        yield spread, len(rows)
