"""Recordings of ten channels whose edges are known, under the shared input that real ones have.

Each scene takes a random generator, and returns the recording, the signs of its edges as [source, target], and what
`infer` is told.
"""

from functools import partial

import numpy as np
from scipy import signal
from scipy.ndimage import gaussian_filter1d

SIZE, SECONDS = 10, 600
MS = np.arange(SECONDS * 1000) / 1000
NONE = np.zeros((SIZE, SIZE), int)


def smooth_noise(rng, steps, length=SECONDS * 1000):
    """Gaussian noise with a standard deviation of 1, which forgets in `steps` steps."""
    decay = np.exp(-1 / steps)
    return signal.lfilter([(1 - decay**2) ** 0.5], [1, -decay], rng.standard_normal(length))


def dead_time(times, gap=0.002):
    times = np.sort(times)
    return times[np.diff(times, prepend=-1) > gap]


def fire(rng, gain=None, rate=None):
    """A train whose rate is `rate`, or one from 2 to 20 Hz, times the gain in each millisecond."""
    clock = np.append(0, np.cumsum(np.ones(len(MS)) if gain is None else gain)) / 1000
    count = rng.poisson((rate or 2 * 10 ** rng.random()) * clock[-1])
    return dead_time(np.interp(np.sort(rng.uniform(0, clock[-1], count)), clock, np.append(MS, SECONDS)))


def excite(rng, source, target, share, latency=0.0025, spread=0.0005):
    caused = source[rng.random(len(source)) < share]
    return dead_time(np.append(target, caused + rng.normal(latency, spread, len(caused))))


def inhibit(rng, source, target, share, first=0.0015, last=0.007):
    silenced = np.searchsorted(source, target - first) > np.searchsorted(source, target - last)
    return target[~(silenced & (rng.random(len(target)) < share))]


def steady(rng):
    return [fire(rng) for _ in range(SIZE)]


def responses(rng, rise, onsets, gains=1.0, latencies=(0.02, 0.04)):
    since = np.arange(round(10_000 * rise)) / 1000 / rise
    pulses = np.zeros(len(MS))
    pulses[np.round(onsets * 1000).astype(int)] = gains
    evoked = signal.oaconvolve(pulses, 0.12 / rise * since * np.exp(1 - since))[: len(MS)]
    return [fire(rng, 1 + np.roll(evoked, round(1000 * rng.uniform(*latencies)))) for _ in range(SIZE)]


def stimulus(rng):
    return responses(rng, 0.012, np.arange(SECONDS - 1))


def rhythm(rng, hertz, depth=0.8):
    phase = 2 * np.pi * hertz * np.cumsum(1 + 0.1 * smooth_noise(rng, 4000 / hertz)) / 1000
    return [fire(rng, 1 + depth * np.cos(phase + rng.uniform(0, 2 * np.pi))) for _ in range(SIZE)]


def ripples(rng):
    starts = np.zeros(len(MS))
    starts[rng.integers(len(MS), size=SECONDS // 2)] = 1
    since = np.arange(-60, 61) / 1000
    envelope = 10 * np.exp(-0.5 * (since / 0.018) ** 2)
    shapes = [envelope * (1 + 0.7 * np.cos(2 * np.pi * 150 * since + rng.uniform(0, np.pi))) for _ in range(SIZE)]
    return [fire(rng, 1 + signal.oaconvolve(starts, shape, "same")) for shape in shapes]


def states(rng):
    gain = gaussian_filter1d(np.where(smooth_noise(rng, 800) > -0.2, 1.7, 0.05), 8)
    return [fire(rng, np.roll(gain, rng.integers(30))) for _ in range(SIZE)]


def synchrony(rng, spread):
    events = fire(rng, rate=3)
    return [excite(rng, events, train, 0.2, 0, spread) for train in steady(rng)]


def bursts(rng):
    trains = steady(rng)
    for _ in range(2):
        trains = [excite(rng, train, train, 0.45, 0.005, 0.0007) for train in trains]
    return trains


def regular(rng):
    return [np.cumsum(rng.gamma(30, 1 / 30 / rate, round(SECONDS * rate))) for rate in rng.uniform(10, 40, SIZE)]


def one_electrode(rng):
    """A spike within 1.5 ms after another is lost."""
    trains = [fire(rng, rate=20) for _ in range(SIZE)]
    kept = dead_time(np.concatenate(trains), 0.0015)
    return [train[np.isin(train, kept)] for train in trains]


def wired(background, forward=0.0, back=0.0):
    """The first five units each act on one of the others, and may be acted on in turn. Negative shares inhibit."""

    def scene(rng):
        trains, signs = background(rng), NONE.copy()
        for unit in range(SIZE // 2):
            for share, source, target in ((forward, unit, unit + 5), (back, unit + 5, unit)):
                if share:
                    trains[target] = (excite if share > 0 else inhibit)(rng, trains[source], trains[target], abs(share))
                    signs[source, target] = np.sign(share)
        return trains, signs, {}

    return scene


def slow_excitation(rng):
    """Responses that begin after 2 ms and decay in 10 ms, as through a slow synaptic current."""
    trains, signs = steady(rng), NONE.copy()
    for unit in range(SIZE // 2):
        caused = trains[unit][rng.random(len(trains[unit])) < 0.08]
        trains[unit + 5] = dead_time(np.append(trains[unit + 5], caused + 0.002 + rng.exponential(0.01, len(caused))))
        signs[unit, unit + 5] = 1
    return trains, signs, {}


def sharp_stimulus(rng):
    """Responses that rise in 4 ms, of units that then pause, so that their own spikes do not cluster."""
    return [dead_time(train, 0.015) for train in responses(rng, 0.004, np.arange(SECONDS - 1), 0.5)]


def clicks(rng):
    onsets = np.cumsum(rng.uniform(0.3, 0.6, 1200)).round(3)
    return responses(rng, 0.001, onsets, rng.gamma(4, 0.1, 1200), (0.01, 0.015)), NONE, {"stimuli": onsets}


def chains_and_forks(rng):
    trains, signs = steady(rng), NONE.copy()
    for source, target, latency in ((0, 1, 0.002), (1, 2, 0.002), (3, 4, 0.0015), (3, 5, 0.004), (6, 7, 0.002)):
        trains[target], signs[source, target] = excite(rng, trains[source], trains[target], 0.3, latency), 1
    return trains, signs, {}


SPIKES = {
    "independent": wired(steady),
    "stimulus": wired(stimulus),
    "sharp stimulus": wired(sharp_stimulus),
    "clicks, onsets given": clicks,
    "theta": wired(partial(rhythm, hertz=8)),
    "gamma": wired(partial(rhythm, hertz=45)),
    "ripples": wired(ripples),
    "up and down states": wired(states),
    "synchrony, 1 ms": wired(partial(synchrony, spread=0.001)),
    "synchrony, 3 ms": wired(partial(synchrony, spread=0.003)),
    "one electrode": wired(one_electrode),
    "weak excitation": wired(steady, 0.02),
    "slow excitation": slow_excitation,
    "excitation, stimulus": wired(stimulus, 0.05),
    "excitation, gamma": wired(partial(rhythm, hertz=45), 0.05),
    "excitation, bursts": wired(bursts, 0.2),
    "excitation, regular firing": wired(regular, 0.2),
    "inhibition, up and down states": wired(states, -0.7),
    "reciprocal": wired(steady, 0.2, 0.04),
    "feedback inhibition": wired(steady, 0.1, -0.7),
    "chains and forks": chains_and_forks,
}

STEPS = 20_000


def low_pass(values, steps):
    return signal.lfilter([1 / steps], [1, 1 / steps - 1], values, axis=0)


def calcium(rng, memory=15, share=0.0, noise=0.2, rise=False):
    """Cells with a shared gain, each through an indicator of its own, at 30 frames a second."""
    gain, signs = np.exp(smooth_noise(rng, memory, STEPS) - 0.5), NONE.copy()
    spikes = rng.poisson(gain[:, None] / 30, (STEPS, SIZE))
    if share:
        spikes[2:, 5:] += rng.binomial(spikes[:-2, :5], share)
        signs[range(5), range(5, 10)] = 1
    cells = [tau * low_pass(column, tau) for column, tau in zip(spikes.T, rng.uniform(8, 50, SIZE), strict=True)]
    cells = [low_pass(cell, rng.uniform(1, 4)) for cell in cells] if rise else cells
    return np.transpose(cells) + noise * rng.standard_normal((STEPS, SIZE)), signs, {"dt": 1 / 30}


def filtered(rng, through, noise=0.0):
    """Every channel holds one shared signal and one of its own, behind a filter of its own."""
    mixed = [smooth_noise(rng, 2, STEPS) for _ in range(SIZE)] + smooth_noise(rng, 2, STEPS)
    values = np.transpose([through(channel, rng.random()) for channel in mixed])
    return values / values.std(axis=0) + noise * rng.standard_normal(values.shape), NONE, {}


def first_order(values, place):
    return low_pass(values, 2 + 20 * place)


def butterworth(values, place, apply=signal.sosfilt):
    return apply(signal.butter(4, 0.15 + 0.4 * place, output="sos"), values)


def oscillation(rng, hertz, width):
    pole = np.exp((2j * hertz - width) * np.pi / 1000)
    wave = signal.lfilter([1], [1, -pole], rng.standard_normal(STEPS))
    shared = (np.outer(wave / wave.std(), np.exp(2j * np.pi * rng.random(SIZE)))).real
    return shared + low_pass(rng.standard_normal((STEPS, SIZE)), 4) * 2, NONE, {}


def band_limited(rng):
    """A rhythm of 35 to 55 Hz that reaches each channel with a phase of its own, over a 1/f background."""
    wave = signal.hilbert(
        signal.sosfiltfilt(signal.butter(2, (35, 55), "band", fs=1000, output="sos"), rng.standard_normal(STEPS))
    )
    shared = np.outer(wave / wave.std(), np.exp(2j * np.pi * rng.random(SIZE))).real
    return shared + sum(low_pass(rng.standard_normal((STEPS, SIZE)), tau) * tau**0.5 for tau in (2, 10, 50)), NONE, {}


def evoked(rng):
    onsets = np.arange(100, STEPS - 200, 200)
    values = low_pass(rng.standard_normal((STEPS, SIZE)), 3)
    values[onsets[:, None] + rng.integers(10, 18, SIZE), range(SIZE)] += 3
    return values, NONE, {"stimuli": onsets / 1000}


def coupled(rng, links, shared=0.0, delay=3):
    """Leaky channels that take in each other's outputs, with these weights by source and target."""
    weights = np.zeros((SIZE, SIZE))
    weights[tuple(np.transpose(list(links)))] = list(links.values())
    values = rng.standard_normal((STEPS, SIZE)) + shared * rng.standard_normal((STEPS, 1))
    for step in range(delay, STEPS):
        values[step] += 0.6 * values[step - 1] + values[step - delay] @ weights
    return values, np.sign(weights).astype(int), {}


SIGNALS = {
    "calcium, slow shared drive": calcium,
    "calcium, fast shared drive": partial(calcium, memory=1),
    "calcium, unequal rise times": partial(calcium, memory=2, noise=0.05, rise=True),
    "unequal low-pass filters": partial(filtered, through=first_order),
    "the same, with noise after them": partial(filtered, through=first_order, noise=0.2),
    "unequal Butterworth filters": partial(filtered, through=butterworth, noise=0.001),
    "unequal zero-phase filters": partial(
        filtered, through=partial(butterworth, apply=signal.sosfiltfilt), noise=0.001
    ),
    "theta, unequal phases": partial(oscillation, hertz=8, width=2),
    "gamma, unequal phases": partial(oscillation, hertz=45, width=10),
    "band-limited gamma, unequal phases": band_limited,
    "evoked potentials, onsets given": evoked,
    "calcium, excitation": partial(calcium, share=0.3),
    "both signs, shared noise": partial(coupled, links={(0, 1): 0.2, (2, 3): -0.2, (4, 5): 0.1}, shared=0.7),
    "the same, one step apart": partial(coupled, links={(0, 1): 0.3, (2, 3): -0.3}, shared=0.4, delay=1),
    "reciprocal signals": partial(coupled, links={(0, 1): 0.15, (1, 0): 0.15, (2, 3): 0.15, (3, 2): -0.15}),
    "chains of signals": partial(coupled, links={(0, 1): 0.4, (1, 2): 0.4, (3, 4): 0.4, (3, 5): 0.4}),
}


def tally(inference, signs, method="trace"):
    """The numbers of false edges and of true ones. An edge with the wrong sign is false."""
    evidence = inference.methods[method]
    found = evidence.found(inference.alpha)
    return int((found & (evidence.sign != signs)).sum()), int((found & (evidence.sign == signs)).sum())
