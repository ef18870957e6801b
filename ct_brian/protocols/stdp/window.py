"""The protocol `stdp-window`: what a pairing does to each rule, against the interval between its two spikes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from brian2 import ms
from pydantic import Field, PositiveInt

from ct_brian import (
    Claim,
    Duration,
    InputError,
    Neuron,
    Outcome,
    Plot,
    Protocol,
    Rate,
    Result,
    Rule,
    StateMonitor,
    Task,
    Time,
    same_equations,
)
from ct_brian.protocols.stdp import window_figures
from ct_brian.protocols.stdp.bench import Bench, measure, step_error, step_note
from ct_brian.protocols.stdp.closed_forms import Pairing, closed_form
from ct_brian.protocols.stdp.inner import inner_courses, inner_figure
from ct_brian.protocols.stdp.patterns import pairing
from ct_brian.protocols.stdp.settings import BenchSettings, filters_spikes, pairs_of, unused_keys
from ct_brian.protocols.stdp.stimulation import own_run
from ct_brian.style import styles

MAX_INTERVALS = 10_001
CLOSE = 0.002
_CHECKED = 9  # intervals at which the time step is halved
_SHOWN_STEPS = 2000  # the most samples of a time course


class Window(Protocol):
    """One pairing, or a train of them, at each of many intervals."""

    columns = ("rule", "neuron", "delta_ms")

    class Settings(BenchSettings):
        reach: Duration = "100 ms"
        """The longest interval on either side. An interval is the time from pre- to postsynaptic spike."""
        spacing: Duration = "2 ms"
        """The distance between intervals."""
        deltas: list[Time] | None = Field(default=None, min_length=1, max_length=MAX_INTERVALS)
        """The intervals themselves, in place of `reach` and `spacing`."""
        repeats: PositiveInt = 1
        """The number of pairings. The closed forms are for one."""
        rate: Rate = "1 Hz"
        """The pairings a second."""

    per_rule = Settings.model_fields.keys()

    def prepare(self) -> None:
        self.pairs = pairs_of(self.rules, self.neurons)
        for label in self.rules:
            _intervals_ms(self.settings_for(label))

    def unused(self) -> dict[str, str]:
        unused = unused_keys(self.rules.values(), self.pairs.values(), self.settings)
        own = [self.settings_for(label) for label in self.rules]
        if all(settings.deltas is not None for settings in own):
            unused |= dict.fromkeys(("reach", "spacing"), "The setting deltas takes its place.")
        if all(settings.repeats == 1 for settings in own):
            unused["rate"] = "One pairing has no rate. Set repeats too."
        return unused

    def tasks(self) -> list[Task]:
        return [{"rule": rule, "neuron": neuron} for rule, neuron in self.pairs]

    def _case(self, task: Task) -> tuple[Rule, Neuron, Any]:
        rule, neuron = self.rules[task["rule"]], self.pairs[task["rule"], task["neuron"]]
        return rule, neuron, self.settings_for(task["rule"]).suited_to(rule, neuron)

    def run(self, task: Task) -> Outcome:
        rule, neuron, settings = self._case(task)
        deltas = _intervals_ms(settings)
        patterns = [pairing(delta * ms, repeats=settings.repeats, rate=settings.rate) for delta in deltas]
        change, sem = (values[:, 0] for values in measure(rule, neuron, patterns, settings))
        shown = [int(np.argmin(np.abs(deltas - delta))) for delta in window_figures.SHOWN_MS]
        with own_run():
            courses = _courses(Bench(rule, neuron, [patterns[row] for row in shown], settings), settings)
        ending = courses["readout"][:, -max(len(courses["t"]) // 10, 2) :]
        is_noisy = rule.is_random or neuron.is_random
        restless = not is_noisy and bool(np.ptp(ending, axis=1).max() > 0.01 * np.abs(change).max())
        checked = np.union1d(np.linspace(0, len(deltas) - 1, _CHECKED).astype(int), [*shown, np.abs(change).argmax()])
        error = step_error(rule, neuron, [patterns[row] for row in checked], settings)
        notes = [f"{task['rule']} is still changing when it is read, so its window depends on 'settle'."] * restless
        metrics = {"change": change, "change_sem": sem} if is_noisy else {"change": change}
        with own_run():
            inner = inner_courses(rule, neuron, settings)
        return Outcome(
            pd.concat(pd.DataFrame({"delta_ms": deltas, "metric": name, "value": metrics[name]}) for name in metrics),
            {
                "shown_ms": deltas[shown],
                "step_error": np.array(error),
                **courses,
                **inner,
            },
            [*notes, *(f"{task['rule']}: {note}" for note in step_note(error))],
        )

    def exact(self, task: Task, deltas_ms: np.ndarray) -> np.ndarray | None:
        """The closed form at these intervals, where the task meets what it assumes."""
        rule, neuron, settings = self._case(task)
        settled = settings.settling_time >= 8 * max(settings.tau_pre, settings.tau_post)
        if settings.repeats > 1 or not settled or not filters_spikes(neuron):
            return None
        signals = Pairing(deltas_ms / 1e3, float(settings.tau_pre), float(settings.tau_post), settings.jump)
        return closed_form(rule, signals)

    def notes(self, results: Result) -> Iterator[str]:
        for label, neuron in self.neurons.items():
            if not filters_spikes(neuron):
                yield (
                    f"The neuron '{label}' has no parameters 'tau_o' and 'jump', so the settings 'tau_post' and 'jump' "
                    "do not shape its output. A rule reads what the neuron's own equations give after each 'pulse'."
                )

    def figures(self, results: Result) -> Iterator[Plot]:
        yield window_figures.windows(results, self.rules, self.exact)
        yield window_figures.time_courses(results, self.rules)
        found = {task["rule"]: results.arrays(rule=task["rule"])[0] for task in results.tasks}
        yield inner_figure(found, styles(self.rules), "as its file has it")

    def tables(self, results: Result) -> dict[str, pd.DataFrame]:
        rows = []
        for task in results.tasks:
            deltas, change = _window(results, task)
            exact = self.exact(task, deltas)
            extremes = {"greatest": change.max(), "at (ms)": deltas[change.argmax()], "least": change.min()}
            gap = np.nan if exact is None else np.abs(change - exact).max()
            moved = f"{float(results.arrays(**task)[0]['step_error']):.2%}"
            rows.append({**task, **extremes, "from the closed form": gap, "with half the step": moved})
        return {"Extremes and numerical error of each window": pd.DataFrame(rows)}

    def claims(self, results: Result) -> Iterator[Claim]:
        for task in results.tasks:
            if not same_equations(self.rules[task["rule"]], "causality"):
                continue
            deltas, change = _window(results, task)
            name = f"Eq. 1 ({task['rule']}, {task['neuron']} neuron)"
            if (exact := self.exact(task, deltas)) is not None:
                gap = np.abs(change - exact).max()
                yield Claim(f"{name} is within {CLOSE} of its closed form", f"at most {gap:.2g} away", gap <= CLOSE)
            leading, following = change[deltas > 0], change[deltas < 0]
            if leading.size and following.size:
                yield Claim(
                    f"{name} responds most when the presynaptic spike comes first, like STDP",
                    f"at most {leading.max():.3g} then, and {following.max():.3g} when it comes second",
                    leading.max() > following.max(),
                )
                yield Claim(
                    f"{name} turns negative when the presynaptic spike comes second, like STDP",
                    f"its least change there is {following.min():.3g}",
                    following.min() < 0,
                )


def _courses(bench: Bench, settings: Any) -> dict[str, np.ndarray]:
    """The signals and the change of the readout, in each pattern of the bench."""
    period, x = settings.dt * max((bench.steps - bench.rest) // _SHOWN_STEPS, 1), bench.synapses.name_of("x")
    monitor = StateMonitor(bench.synapses, [x, "o_post", "readout"], record=[0, 1], dt=period, name="shown")
    bench.network.add(monitor)
    bench.run()
    times = (monitor.t - bench.rest * settings.dt) / ms
    first = np.flatnonzero(times < 1e-9)[-1]
    recorded = {"x": getattr(monitor, x), "o": monitor.o_post, "readout": monitor.readout, "t": times}
    courses = {name: np.array(values)[..., first:] for name, values in recorded.items()}
    courses["readout"] -= courses["readout"][:, :1].copy()
    return courses


def _window(results: Result, task: Task) -> tuple[np.ndarray, np.ndarray]:
    rows = results.rows("change", **task)
    return rows["delta_ms"].to_numpy(), rows["value"].to_numpy()


def _intervals_ms(settings: Any) -> np.ndarray:
    """The sorted intervals. Each must be a whole number of steps, or results would stand under the wrong one."""
    if settings.deltas is None:
        count = int(float(settings.reach / settings.spacing) + 1e-9)
        if 2 * count + 1 > MAX_INTERVALS:
            raise InputError(f"spacing: that gives {2 * count + 1:,} intervals, over the limit of {MAX_INTERVALS:,}.")
        deltas = np.arange(-count, count + 1) * float(settings.spacing / ms)
    else:
        deltas = np.array([float(delta / ms) for delta in settings.deltas])
    dt = float(settings.dt / ms)
    for delta in deltas[np.abs(deltas / dt - np.round(deltas / dt)) > 1e-6]:
        key = "spacing" if settings.deltas is None else "deltas"
        raise InputError(f"{key}: the interval {delta:g} ms is not a whole number of time steps of {dt:g} ms.")
    return np.unique(np.round(deltas, 9))
