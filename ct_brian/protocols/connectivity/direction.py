"""Pairs of neurons in which A drives B: how often does each trace, and each baseline, say so?"""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from brian2 import Clock, Network, second
from pydantic import Field

from ct_brian import (
    BaseSettings,
    Claim,
    Delay,
    Duration,
    InputError,
    Neuron,
    Outcome,
    Plot,
    Protocol,
    Result,
    Rule,
    Task,
    build_synapses,
    rows_of,
    same_equations,
    simulate,
)
from ct_brian.inference import correlation_lead, granger_lead
from ct_brian.protocols.connectivity import direction_report, simulation
from ct_brian.protocols.connectivity.direction_report import RAW, UNFILTERED
from ct_brian.protocols.connectivity.simulation import WARM_UP, Drive

_GRANGER_MODELS = ((0.002, 4), (0.005, 4), (0.01, 2), (0.01, 4))  # step in seconds, and order
_CORRELATION_LAGS = (0.001, 0.005, 0.015, 0.04)  # seconds beyond the delay
_FEWEST_STEPS = 250
_TRIALS_AT_ONCE = 10  # few enough to stay in the processor's cache


class Direction(Protocol):
    """Each task runs all trials at all delays as one network."""

    class Settings(BaseSettings):
        drives: list[Drive] = Field(default=["gaussian", "pulses"], min_length=1)
        """The kinds of independent input that both neurons get."""
        delays: list[Delay] = Field(default=["0 ms", "1 ms", "10 ms", "30 ms"], min_length=1)
        """The delays from A to B. The traces see their inputs as late, in both directions."""
        taus: list[Duration] = Field(default=["20 ms", "10 ms", "40 ms"], min_length=1)
        """The time constants of a dynamic neuron, and of the filter before a static one. Figures take the first."""
        durations: list[Duration] = Field(default=["2 s", "8 s", "32 s"], min_length=1)
        """The lengths of a trial."""
        trials: int = Field(default=200, ge=2)
        """The independent pairs in each condition."""
        weight: float = Field(default=2, gt=0)
        """The weight from A to B."""
        bias: float = 0
        """A steady input to B alone, which skews its sigmoid output."""
        dt: Duration = "1 ms"
        """The time step."""

    columns = ("rule", "neuron", "drive", "delay_ms", "tau_ms", "duration_s", "seed")

    def prepare(self) -> None:
        settings = self.settings
        shortest = max(_FEWEST_STEPS * max(float(settings.dt), 1e-3), 4 * float(max(settings.delays)))
        if float(min(settings.durations)) < shortest:
            raise InputError(f"durations: with this dt and these delays, a trial must last at least {shortest:g} s.")
        neurons, mend = settings.trials * (1 + len(settings.delays)), "Set fewer trials, and more --seeds."
        simulation.check_size(neurons, float(max(settings.durations)), float(settings.dt), mend)
        self._variants = {}
        for label, neuron in self.neurons.items():
            self._variants[label] = (neuron, True)
            if not neuron.dynamic:
                self._variants[label + UNFILTERED] = (neuron, False)

    def tasks(self) -> Iterable[Task]:
        settings = self.settings
        taus, durations = _distinct(settings.taus, 1e3), _distinct(settings.durations, 1)
        axes = product(self._variants.items(), dict.fromkeys(settings.drives), taus, durations, self.seeds)
        return [
            {"neuron": label, "drive": drive, "tau_ms": tau, "duration_s": duration, "seed": seed}
            for (label, (_, lagged)), drive, tau, duration, seed in axes
            if lagged or tau == taus[0]  # without a lag, tau means nothing
        ]

    def run(self, task: Task) -> Outcome:
        delays_ms, trials = _distinct(self.settings.delays, 1e3), self.settings.trials
        pairs = _Pairs(*self.neuron_and_drive(task), task["drive"], np.array(delays_ms) / 1e3, self.settings)
        causes, effects = pairs.outputs()
        margins = pairs.trace_margins(self.rules, causes, effects)
        margins = {label: margin.reshape(trials, -1).T for label, margin in margins.items()}
        margins |= _baseline_margins(causes, effects, np.array(delays_ms) / 1e3, float(self.settings.dt))

        rows = []
        for label, margin in margins.items():
            for delay, trial_margins in zip(delays_ms, margin, strict=True):
                accuracy, low, high = direction_report.accuracy_of(np.sign(trial_margins))
                metrics = {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high}
                metrics["d_prime"] = trial_margins.mean() / (trial_margins.std(ddof=1) or np.inf)
                rows += rows_of(metrics, rule=label, delay_ms=delay)
        signs = np.sign(list(margins.values())).astype(np.int8)
        return Outcome(rows, {"rules": np.array(list(margins)), "delays": np.array(delays_ms), "signs": signs})

    def neuron_and_drive(self, task: Task) -> tuple[Neuron, np.ndarray]:
        """Every kind of neuron gets the same random numbers, so that their trials are matched."""
        neuron, lagged = self._variants[task["neuron"]]
        dynamic, dt, lag = neuron.dynamic, float(self.settings.dt), task["tau_ms"] / 1e3 * lagged
        if dynamic and "tau" in neuron.parameters:
            neuron = neuron.with_parameters({"tau": lag * second})
        shape = (simulation.steps_for(task["duration_s"], dt), 2 * self.settings.trials)
        rng = np.random.default_rng([task["seed"], shape[0], round(task["tau_ms"] * 1e3), *task["drive"].encode()])
        return neuron, simulation.make_drive(task["drive"], shape, dt, rng, lag=lag, filtered=not dynamic)

    def _report(self, results: Result) -> direction_report.Report:
        return direction_report.Report(results, _distinct(self.settings.taus, 1e3)[0], self.rules)

    def figures(self, results: Result) -> Iterable[Plot]:
        return self._report(results).figures()

    def claims(self, results: Result) -> Iterable[Claim]:
        return self._report(results).claims()

    def tables(self, results: Result) -> Mapping[str, pd.DataFrame]:
        return self._report(results).tables()

    def notes(self, results: Result) -> Iterable[str]:
        return direction_report.NOTES


class _Pairs:
    """One cause for each trial, and a copy of its effect for each delay."""

    def __init__(self, neuron: Neuron, drive: np.ndarray, kind: str, delays: np.ndarray, settings: Any) -> None:
        self._dt, trials = float(settings.dt), settings.trials
        self._duration = len(drive) * settings.dt
        clock = Clock(settings.dt)
        self._causes = simulation.driven(neuron, drive[:, :trials], clock, trials)
        self._effects = simulation.driven(neuron, drive[:, trials:] + settings.bias, clock, trials, len(delays))
        self._delays = np.tile(delays, trials)
        self._each = dict.fromkeys("ij", np.arange(trials))  # arrays need no generated code
        rest = simulation.resting_output(neuron, kind)
        coupling = simulation.couple(self._causes, self._effects, self._each, settings.weight, self._delays, rest)
        self._network = Network(self._causes, self._effects, coupling)

    def outputs(self) -> tuple[np.ndarray, np.ndarray]:
        """A first run, for the baselines and for the mean and spread of each output. It leaves the state as it was."""
        monitors = [simulation.recorder(group) for group in (self._causes, self._effects)]
        self._network.add(monitors)
        self._network.store()
        simulate(self._network, self._duration)
        causes, effects = (simulation.recorded(monitor, self._dt) for monitor in monitors)
        self._network.restore(restore_random_state=True)
        self._network.remove(monitors)
        return causes, effects

    def trace_margins(self, rules: Mapping[str, Rule], causes: np.ndarray, effects: np.ndarray) -> dict[str, Any]:
        """The same run with every rule on synapses both ways. A margin is the score of A to B less that of B to A."""
        traces = {label: (rule, True) for label, rule in rules.items()}
        if printed := [rule for rule in rules.values() if same_equations(rule, "causality")]:
            traces[RAW] = printed[0], False
        moments = [(outputs.mean(axis=1), outputs.std(axis=1)) for outputs in (causes, effects)]
        sides = [(self._causes, self._effects, *moments[0]), (self._effects, self._causes, *moments[1])]
        built = {label: [self._traces(*trace, *side) for side in sides] for label, trace in traces.items()}
        self._network.add(list(built.values()))
        simulate(self._network, self._duration)

        margins: dict[str, Any] = {}
        for label, (forward, backward) in built.items():
            result = "readout" if traces[label][0].is_running_sum else "total"
            margins[label] = np.asarray(forward.state(result)[:] - backward.state(result)[:])
        return margins

    def _traces(self, rule: Rule, centred: bool, source: Any, target: Any, mean: np.ndarray, spread: np.ndarray) -> Any:
        extra = "centre : 1 (constant)\nreach : 1 (constant)"
        if not rule.is_running_sum:
            extra += "\ndtotal/dt = readout/second : 1 (clock-driven)"
        synapses = build_synapses(
            rule,
            source,
            target,
            connect=self._each,
            x="int(t >= warm_up)*(o_pre - centre)*reach",
            extra=extra,
            namespace={"warm_up": WARM_UP * second},
            clock=source.clock,
        )
        pre = synapses.i[:]
        synapses.centre = mean[pre] * centred
        synapses.reach = 1 / np.where(spread > 0, spread, np.inf)[pre]
        synapses.delay = self._delays * second
        return synapses


def _baseline_margins(causes: np.ndarray, effects: np.ndarray, delays: np.ndarray, dt: float) -> dict[str, np.ndarray]:
    """Each baseline's margins as [delay, trial]."""
    margins = np.zeros((2, len(_GRANGER_MODELS), len(delays), len(causes)))
    for (copy, delay), first in product(enumerate(delays), range(0, len(causes), _TRIALS_AT_ONCE)):
        trials = slice(first, first + _TRIALS_AT_ONCE)
        pairs = causes[trials], effects[copy :: len(delays)][trials]
        for option, ((step, order), lag) in enumerate(zip(_GRANGER_MODELS, _CORRELATION_LAGS, strict=True)):
            margins[0, option, copy, trials] = granger_lead(*pairs, order, max(round(step / dt), 1))
            margins[1, option, copy, trials] = correlation_lead(*pairs, max(round((delay + lag) / dt), 1))
    return {"granger": _cross_validated(margins[0]), "cross-correlation": _cross_validated(margins[1])}


def _cross_validated(margins: np.ndarray) -> np.ndarray:
    """From [option, delay, trial], each half of the trials under the option that does best on the other half."""
    chosen = np.empty(margins.shape[1:])
    for half in (0, 1):
        best = np.sign(margins[..., 1 - half :: 2]).sum(axis=2).argmax(axis=0)
        chosen[:, half::2] = margins[best, np.arange(len(best)), half::2]
    return chosen


def _distinct(times: Iterable[Any], per_second: float) -> list[float]:
    return list(dict.fromkeys(round(float(time) * per_second, 9) for time in times))
