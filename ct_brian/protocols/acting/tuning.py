"""The protocol `actor-critic-tuning`: the same search for each rule's rates, at the world's own pace."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import qmc

from ct_brian import InputError, Outcome, Plot, Result, Task, rows_of
from ct_brian.agents import ClosedLoop
from ct_brian.protocols.acting.base import TUNED, Acting, AgentSettings, setting
from ct_brian.style import legend_below, new_figure, plain, styles

UNSOLVED = 2
"""A seed that does not solve the world costs so many times the limit on its trials."""
_Range = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=2, max_length=2)]


class Tuning(Acting):
    """Every rule tries the same candidates on the first seeds, and its best ones on the other seeds too."""

    columns = ("task", "rule", "candidate", "seed")

    class Settings(AgentSettings):
        candidates: int = Field(default=48, ge=1, le=10_000)
        """The sets of values to try, spread evenly over the logarithms of the ranges."""
        first_seeds: int = Field(default=2, ge=1)
        """The seeds on which every candidate runs."""
        finalists: int = Field(default=8, ge=1)
        """The candidates that run on all seeds."""
        critic_rate: _Range = Field([0.1, 10])
        actor_rate: _Range = Field([1, 300])
        trace_speed: _Range = Field([0.1, 30])
        rnn_critic_rate: _Range = Field([0.003, 1])
        rnn_actor_rate: _Range = Field([0.03, 10])
        rnn_hidden_rate: _Range = Field([0.1, 30])
        rnn_trace_speed: _Range = Field([0.1, 30])

    def prepare(self) -> None:
        super().prepare()
        if len(self.seeds) < self.settings.first_seeds:
            raise InputError(f"first_seeds is {self.settings.first_seeds}, and the run has only {len(self.seeds)}.")

    def tasks(self) -> Iterator[Task]:
        return ({"task": task, "rule": label} for task, label in self.pairs())

    def run(self, task: Task) -> Outcome:
        name, label, first = task["task"], task["rule"], self.settings.first_seeds
        loop, candidates = ClosedLoop(self.agent(name, label, 0, {}), self.worlds[name]), self._candidates(name)
        rows, costs = [], np.zeros(len(candidates))

        def attempt(number: int, seeds: list[int]) -> None:
            for seed in seeds:
                history = self.train(loop, self.agent(name, label, seed, candidates.loc[number].to_dict()), seed)
                cost = history.solved_after or UNSOLVED * self.limit(name)
                metrics = {"cost": cost, "solved": history.solved, "diverged": bool(history.divergence)}
                rows.extend(rows_of(metrics, candidate=number, seed=seed))
                # Among those that solve nothing, the one with more successes goes on.
                costs[number] += cost - history.successes.sum() / self.limit(name) * (not history.solved)

        for number in range(len(candidates)):
            attempt(number, self.seeds[:first])
        finalists = np.argsort(costs, kind="stable")[: self.settings.finalists]
        for number in finalists.tolist():
            attempt(number, self.seeds[first:])
        return Outcome(rows, arrays={"best": finalists[np.argmin(costs[finalists])]})

    def _candidates(self, task: str) -> pd.DataFrame:
        recurrent = self.worlds[task].needs_memory
        low, high = np.log([getattr(self.settings, setting(name, recurrent)) for name in TUNED[recurrent]]).T
        places = qmc.Halton(len(low), scramble=False).random(self.settings.candidates + 1)[1:]
        values = pd.DataFrame(np.exp(low + places * (high - low)), columns=TUNED[recurrent])
        return values.map(lambda value: float(f"{value:.2g}"))

    def tables(self, results: Result) -> dict[str, pd.DataFrame]:
        rows: dict[str, list[dict]] = {}
        for task, arrays in zip(results.tasks, results.arrays(), strict=True):
            name, best = task["task"], int(arrays["best"])
            recurrent, axes = self.worlds[name].needs_memory, {"task": name, "rule": task["rule"], "candidate": best}
            values = {setting(key, recurrent): value for key, value in self._candidates(name).loc[best].items()}
            solved = results.values("solved", **axes)
            scores = {"solved": f"{solved.sum():.0f} of {len(solved)}", "cost": results.values("cost", **axes).mean()}
            rows.setdefault(name, []).append({"rule": task["rule"]} | values | scores)
        return {f"The best settings for {name}": pd.DataFrame(found) for name, found in rows.items()}

    def notes(self, results: Result) -> Iterator[str]:
        yield (
            f"The cost is the mean number of trials to solve the world, with {UNSOLVED} times the limit for a seed "
            "that does not. Give the best settings to 'actor-critic', and run that on other seeds."
        )

    def figures(self, results: Result) -> Iterator[Plot]:
        looks = styles(self.rules, markers=True)
        for number, name in enumerate(self.worlds):
            candidates, costs = self._candidates(name), results.rows("cost", task=name)
            figure, (axes,) = new_figure(1, candidates.shape[1], panel=(3.1, 3.3), sharey=True)
            for label, rows in costs.groupby("rule", sort=False):
                means = rows.groupby("candidate")["value"].mean()
                for axis, key in zip(axes, candidates, strict=True):
                    axis.loglog(candidates[key][means.index], means, **looks[label] | {"linestyle": ""}, alpha=0.7)
                    axis.set_xlabel(setting(key, self.worlds[name].needs_memory))
            axes[0].set_ylabel(f"cost in {plain(name)} (trials)")
            legend_below(figure)
            yield Plot(f"tuning-{number + 1}", figure, f"The cost of each candidate in {name}, against each setting.")
