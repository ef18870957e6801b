"""The protocol `distal-reward`: how well each rule, tuned at one delay of the reward, does at the others."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from brian2 import Hz, second
from pydantic import Field, NonNegativeInt
from scipy.stats import binomtest, qmc

from ct_brian import Claim, Duration, InputError, Outcome, Plot, Protocol, Rate, Result, Rule, Task, rows_of
from ct_brian.protocols.intervals import Interval, claim
from ct_brian.protocols.stdp.ranges import Ranges, describe
from ct_brian.protocols.stdp.reward_task import TaskSettings, credit
from ct_brian.protocols.stdp.settings import unused_keys
from ct_brian.style import GREY, legend_below, new_figure, styles

RELIABLE = 0.9
MAX_STORED = 10**8


class DistalReward(Protocol):
    """Each rule is tuned at one delay, on spikes of their own, and then left alone."""

    uses = ("rules",)
    columns = ("rule", "stray_hz", "delay_s", "seed")

    class Settings(TaskSettings):
        delays: list[Duration] = Field(default=["0.1 s", "0.3 s", "1 s", "3 s", "10 s"], min_length=1)
        """From the neuron's spike to the reward."""
        strays: list[Rate] = Field(default=["0 Hz", "0.3 Hz", "3 Hz"], min_length=1)
        """Rates at which the neuron also fires at random. Each is a task of its own, with its own tuning."""
        tuned_at: Duration = "1 s"
        """The delay at which the rules are tuned."""
        candidates: NonNegativeInt = 12
        """The parameter sets that each rule tries, spread evenly over its `[bounds]`. With 0, none is tuned."""

    per_rule = Settings.model_fields.keys() - {"strays", "inputs"}

    def unused(self) -> dict[str, str]:
        unused = unused_keys(self.rules.values(), (), self.settings)
        for label, rule in self.rules.items():
            if self.settings_for(label).candidates:
                reason = "Tuning replaces it. Set candidates=0 too, or narrow the rule's [bounds]."
                unused |= {f"{label}.{name}": reason for name in rule.bounds}
        return unused

    def prepare(self) -> None:
        settings = self.settings
        for name in ("latency", "pause", "tuned_at", "delays"):
            for time in getattr(settings, name) if name == "delays" else [getattr(settings, name)]:
                if abs(float(time / settings.dt) - settings.steps(time)) > 1e-6 or not settings.steps(time):
                    raise InputError(f"{name}: {time} is not a whole number of time steps of {settings.dt}.")
        trials, synapses = settings.inputs * settings.turns, settings.inputs * settings.networks
        seconds = trials * settings.trial_steps(max(settings.tuned_at, *settings.delays)) * settings.dt
        spikes = float(seconds * max(synapses * settings.input_rate, settings.networks * max(settings.strays)))
        if max(spikes, trials * synapses * max(settings.candidates, 1)) > MAX_STORED:
            raise InputError(
                f"The task would hold over {MAX_STORED:,} spikes or readouts. Take fewer networks, and more --seeds."
            )

    def tasks(self) -> list[Task]:
        strays = sorted({float(rate / Hz) for rate in self.settings.strays})
        return [
            {"rule": rule, "stray_hz": hz, "seed": seed} for rule in self.rules for hz in strays for seed in self.seeds
        ]

    def run(self, task: Task) -> Outcome:
        rule, settings, stray = self.rules[task["rule"]], self.settings_for(task["rule"]), task["stray_hz"] * Hz
        chosen = _tuned(rule, settings, stray, np.random.default_rng([task["seed"], 0]))
        rows = []
        for delay in sorted({float(delay / second) for delay in settings.delays}):
            rng = np.random.default_rng([task["seed"], settings.steps(delay * second)])
            (got,) = credit(rule, settings, delay * second, stray, rng, chosen)
            metrics = {"accuracy": got.accuracy, "separation": got.separation, "strength": got.strength}
            rows += rows_of(metrics, delay_s=delay)
        untuned = settings.candidates and not chosen
        notes = [f"{task['rule']} was not tuned: its file gives no [bounds]."] if untuned else []
        return Outcome(rows, {"tuned": np.array([describe({key: one[0] for key, one in chosen.items()})])}, notes)

    def figures(self, results: Result) -> Iterator[Plot]:
        strays = sorted({task["stray_hz"] for task in results.tasks})
        chance = 1 / self.settings.inputs
        figure, grid = new_figure(2, len(strays), panel=(3.6, 2.8), sharex=True, sharey="row")
        for (top, bottom), stray in zip(grid.T, strays, strict=True):
            for index, (label, look) in enumerate(styles(self.rules, markers=True).items()):
                look["markersize"] = max(8 - 2 * index, 4)  # so that equal results do not hide each other
                found = self._summary(results, label, stray)
                top.plot(found.index, found["accuracy"], **look)
                top.fill_between(found.index, found["low"], found["high"], color=look["color"], alpha=0.15, lw=0)
                relative = found["relative"].where(found["low"] > chance)
                shown = relative.clip(1e-3, 1e3)
                bottom.plot(found.index, shown, **look)
                for delay in found.index[(relative < shown) | (relative > shown)]:
                    place = {"xy": (delay, shown[delay]), "xytext": (3, 6), "textcoords": "offset points"}
                    bottom.annotate(
                        f"off scale:\n{relative[delay]:.0e}", **place, ha="right", color=look["color"], fontsize="small"
                    )
            top.axhline(chance, color=GREY, linewidth=0.8, linestyle=":", label="chance")
            top.set(title=f"stray output spikes: {stray:g} Hz", ylim=(0, 1.03))
            bottom.set(xscale="log", yscale="log", xlabel="delay of the reward (s)")
            for axes in (top, bottom):
                axes.axvline(float(self.settings.tuned_at), color=GREY, linewidth=0.8, zorder=0, label="tuned here")
        grid[0, 0].set_ylabel("share of networks in which\nthe right synapse gains most")
        grid[1, 0].set_ylabel("its lead, relative to where tuned")
        legend_below(figure, min(2 * len(strays), 6))
        caption = (
            "Above: the share of networks in which the right synapse gains most, with its 95% interval. Below: how "
            "much more it gains than the others, which sets the learning rate that a rule needs. Values beyond 0.001 "
            "and 1000 are drawn at those limits, and none where the rule is at chance."
        )
        yield Plot("credit", figure, caption)

    def tables(self, results: Result) -> dict[str, pd.DataFrame]:
        rows = []
        for label, stray in _cases(results):
            tuned = dict.fromkeys(str(arrays["tuned"][0]) for arrays in results.arrays(rule=label, stray_hz=stray))
            accuracy = self._summary(results, label, stray)["accuracy"]
            by_delay = {f"{delay:g} s": value for delay, value in accuracy.items()}
            rows.append({"rule": label, "stray (Hz)": stray, "tuned to": "; ".join(tuned), **by_delay})
        return {"The share of networks in which the right synapse gains most, by delay": pd.DataFrame(rows)}

    def claims(self, results: Result) -> Iterator[Claim]:
        for label, stray in _cases(results):
            found = self._summary(results, label, stray)
            delay = found["accuracy"].idxmin()
            worst = Interval(*found.loc[delay, ["accuracy", "low", "high"]])
            yield claim(
                f"{label} credits the right synapse in {RELIABLE:.0%} of networks at every delay, "
                f"with stray spikes at {stray:g} Hz",
                f"at worst {worst.mean:.0%} ({worst.low:.0%} to {worst.high:.0%}), at {delay:g} s",
                worst.exceeds(RELIABLE),
            )

    def _summary(self, results: Result, label: str, stray: float) -> pd.DataFrame:
        """By delay: the accuracy with its interval, and the strength over that at the delay nearest the tuning's."""
        accuracy, strength = (
            results.rows(metric, rule=label, stray_hz=stray).groupby("delay_s")["value"]
            for metric in ("accuracy", "strength")
        )
        found = pd.DataFrame({"accuracy": accuracy.mean(), "relative": strength.mean()})
        counts = accuracy.size() * self.settings_for(label).networks
        intervals = [binomtest(round(p * n), n).proportion_ci() for p, n in zip(found["accuracy"], counts, strict=True)]
        found[["low", "high"]] = np.reshape(intervals, (-1, 2))
        if len(found):
            nearest = np.abs(np.log(found.index / float(self.settings.tuned_at))).argmin()
            found["relative"] /= abs(found["relative"].iloc[nearest])
        return found


def _cases(results: Result) -> list[tuple[str, float]]:
    """Each rule under each rate of stray spikes, a rate at a time."""
    return sorted(dict.fromkeys((task["rule"], task["stray_hz"]) for task in results.tasks), key=lambda case: case[1])


def _tuned(rule: Rule, settings: Any, stray: Any, rng: np.random.Generator) -> dict[str, Any]:
    """The candidate that best separates the right synapse, with each parameter as an array of one value."""
    if not rule.bounds or not settings.candidates:
        return {}
    points = qmc.LatinHypercube(len(rule.bounds), scramble=False, seed=0).random(settings.candidates)
    tried = dict(zip(rule.bounds, Ranges(list(rule.bounds.values())).values(points), strict=True))
    credits = credit(rule, settings, settings.tuned_at, stray, rng, tried)
    best = int(np.argmax([got.separation for got in credits]))
    return {name: values[best : best + 1] for name, values in tried.items()}
