"""The protocol `stdp-function`: what each rule does to a neuron once its weights act."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pandas as pd
from brian2 import ms
from pydantic import Field

from ct_brian import Claim, InputError, Neuron, Outcome, Plot, Protocol, Result, Rule, Task, rows_of, using_device
from ct_brian.protocols.intervals import Interval, claim, replicates
from ct_brian.protocols.stdp import function_figures
from ct_brian.protocols.stdp.function_task import Learners, Learnt, TaskSettings, Test, around, as_written, learn
from ct_brian.protocols.stdp.ranges import describe
from ct_brian.protocols.stdp.settings import pairs_of, unused_keys

MAX_SYNAPSES = 10**7
MARGIN = 0.1
"""By how much of the weights' range a group must lead, to have won."""
_SILENT_HZ = 1


class Function(Protocol):
    """Each rule is tuned for each test, and then run with nothing retuned: on new inputs, and on changed ones."""

    columns = ("rule", "neuron", "test", "seed", "input", "network")

    class Settings(TaskSettings):
        tests: list[Test] = Field(default=list(get_args(Test)), min_length=1)
        """The questions to ask."""
        slowness: float = Field(default=10, gt=1, le=1000)
        """How many times slower the input of `latency` and `correlation` is in their second run."""

    def prepare(self) -> None:
        self.pairs, settings = pairs_of(self.rules, self.neurons), self.settings
        for neuron in (neuron for neuron in self.pairs.values() if not neuron.spiking):
            raise InputError(f"{neuron.origin}: this experiment counts spikes, and '{neuron.label}' fires none.")
        if settings.inputs * max(settings.networks, settings.candidates) > MAX_SYNAPSES:
            raise InputError(f"One run would hold over {MAX_SYNAPSES:,} synapses. Take fewer networks or candidates.")
        if not 0 < settings.input_rate * settings.dt <= 0.1 or settings.dt > 1 * ms:
            raise InputError("dt must be at most 1 ms, and input_rate above zero and at most a tenth of 1/dt.")

    def unused(self) -> dict[str, str]:
        unused = unused_keys(self.rules.values(), self.pairs.values(), self.settings)
        if not self.settings.rounds:
            unused["candidates"] = "Nothing is tuned. Set rounds above 0."
        if set(self.settings.tests) == {"competition"}:
            unused["slowness"] = "Only the tests latency and correlation are slowed."
            unused["duration"] = "This test takes competition_duration."
        elif "competition" not in self.settings.tests:
            unused["competition_duration"] = "These tests take duration."
        return unused

    def tasks(self) -> list[Task]:
        return [
            {"rule": rule, "neuron": neuron, "test": test, "seed": seed}
            for rule, neuron in self.pairs
            for test in dict.fromkeys(self.settings.tests)
            for seed in self.seeds
        ]

    def run(self, task: Task) -> Outcome:
        rule, neuron, test = self.rules[task["rule"]], self.pairs[task["rule"], task["neuron"]], task["test"]
        settings = self.settings.suited_to(rule, neuron)
        tuning, testing = np.random.default_rng(task["seed"]).spawn(2)
        chosen = _tuned(rule, neuron, test, settings, tuning)
        changed = {"doubled": {"loudness": 2}} if test == "competition" else {"slow": {"slowness": settings.slowness}}
        rows, arrays = [], {}
        for name, change in {"usual": {}, **changed}.items():
            with using_device(seed=int(testing.integers(2**31))):
                learnt = learn(rule, neuron, test, chosen, settings, settings.networks, **change)
            chosen, arrays[name] = learnt.learners, learnt.weights[:, 0]
            metrics = measures(test, learnt)
            for network in range(settings.networks):
                rows += rows_of(
                    {key: values[network, 0] for key, values in metrics.items()}, input=name, network=network
                )
        return Outcome(rows, {**arrays, "tuned": np.array(_described(chosen))})

    def figures(self, results: Result) -> Iterator[Plot]:
        yield function_figures.weights(results, self.rules, self.settings.slowness)
        if {"competition", "latency"} & {task["test"] for task in results.tasks}:
            yield function_figures.firing(results, self.rules, self.settings.slowness)

    def tables(self, results: Result) -> dict[str, pd.DataFrame]:
        tables: dict[str, list[Any]] = {}
        tuned, over = [], "seeds" if len(self.seeds) > 1 else "networks"
        for case in _cases(results):
            tuned.append(case | {"tuned to": "; ".join(str(found["tuned"]) for found in results.arrays(**case))})
            rows = results.table.merge(pd.DataFrame([case]))
            for name, own in rows.groupby("input", sort=False):
                found = {
                    key: str(Interval.of_mean(replicates(part))) for key, part in own.groupby("metric", sort=False)
                }
                row = {"rule": case["rule"], "neuron": case["neuron"], "input": name, **found}
                tables.setdefault(f"{case['test']}: means over the {over}, with 95% intervals", []).append(row)
        return {title: pd.DataFrame(rows) for title, rows in {**tables, "Tuning": tuned}.items()}

    def claims(self, results: Result) -> Iterator[Claim]:
        for case in _cases(results):
            who = case["rule"] + f" ({case['neuron']} neuron)" * (len(self.neurons) > 1)
            yield from _claims(results, case, who, self.settings.slowness)


def measures(test: Test, learnt: Learnt) -> dict[str, np.ndarray]:
    """The test's metrics, each indexed [network, learner]."""
    weights, third = learnt.weights, learnt.weights.shape[2] // 3
    rates = {"rate_before_hz": learnt.rates[0], "rate_hz": learnt.rates[1]}
    if test == "competition":
        weak, strong = (weights < 0.2).mean(axis=2), (weights > 0.8).mean(axis=2)
        middle = (np.abs(weights - 0.5) < 0.1).mean(axis=2)
        return {"two_peaks": np.minimum(weak, strong) - middle, "weak": weak, "strong": strong, **rates}
    if test == "latency":
        lead = weights[..., :third].mean(axis=2) - weights[..., -third:].mean(axis=2)
        before, after = learnt.latencies
        return {"lead": lead, "latency_before_ms": before, "latency_change_ms": after - before, **rates}
    half = weights.shape[2] // 2
    return {"lead": weights[..., :half].mean(axis=2) - weights[..., half:].mean(axis=2), **rates}


def _tuned(rule: Rule, neuron: Neuron, test: Test, settings: Any, rng: np.random.Generator) -> Learners:
    """Each round tries settings ever nearer to the best so far. A neuron that falls silent has failed."""
    best = as_written(rule, settings)
    for number in range(settings.rounds):
        with using_device(seed=int(rng.integers(2**31))):
            learnt = learn(rule, neuron, test, around(best, rule, settings.candidates, 0.6**number, rng), settings, 1)
        found = measures(test, learnt)
        has_failed = (found["rate_hz"] < _SILENT_HZ) | (found.get("latency_change_ms", -1) >= 0)
        # The spread is greatest for two peaks, and unlike their size it also ranks the settings that have none yet.
        score = learnt.weights.std(axis=2) if test == "competition" else found["lead"]
        best = learnt.learners.only(int(np.argmax(score - 2 * has_failed)))
    return best


def _described(chosen: Learners) -> str:
    values = {name: own[0] for name, own in chosen.parameters.items()} | {"pace": chosen.pace[0]}
    values |= {} if np.isnan(chosen.imbalance[0]) else {"imbalance": chosen.imbalance[0]}
    return f"{describe(values)}, by its {'integral' if chosen.integrates[0] else 'change'}"


def _cases(results: Result) -> list[dict[str, str]]:
    """Each rule in each test, a test at a time."""
    keys = ("rule", "neuron", "test")
    cases = [
        dict(zip(keys, case, strict=True)) for case in {tuple(task[key] for key in keys): 0 for task in results.tasks}
    ]
    return sorted(cases, key=lambda case: get_args(Test).index(case["test"]))


def _claims(results: Result, case: dict[str, str], who: str, slowness: float) -> Iterator[Claim]:
    def values(metric: str, name: str = "usual") -> np.ndarray:
        return replicates(results.rows(metric, input=name, **case))

    if case["test"] == "competition":
        peaks, usual, doubled = Interval.of_mean(values("two_peaks")), values("rate_hz"), values("rate_hz", "doubled")
        measured = f"the smaller outer fifth holds {peaks} more of the weights than the middle fifth"
        yield claim(f"{who}: the inputs compete, and their weights form two peaks", measured, peaks.exceeds())
        yield claim(
            f"{who}: when the input doubles, the neuron keeps firing, at less than twice the rate",
            f"from {Interval.of_mean(usual)} to {Interval.of_mean(doubled)} Hz",
            Interval.of_mean(2 * usual - doubled).exceeds(),
            Interval.of_mean(doubled).exceeds(_SILENT_HZ),
        )
        return
    for name, when in (("usual", ""), ("slow", f", with input {slowness:g} times slower")):
        lead = Interval.of_mean(values("lead", name))
        if case["test"] == "correlation":
            yield claim(f"{who}: a correlated group wins{when}", f"its weights lead by {lead}", lead.exceeds(MARGIN))
        else:
            change = values("latency_change_ms", name)
            fall = Interval.of_mean(-change)
            measured = (
                f"the earliest third leads the latest by {lead}; the latency moves by {Interval.of_mean(change)} ms"
            )
            yield claim(
                f"{who}: early inputs win, and the latency falls{when}", measured, lead.exceeds(MARGIN), fall.exceeds()
            )
