"""The protocol `actor-critic`: each rule learns each world, at its own pace and at others, with nothing retuned."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from ct_brian import Claim, InputError, Outcome, Plot, Result, Task, matching_parameters, rows_of, same_equations
from ct_brian.agents import ActorCritic, ClosedLoop
from ct_brian.protocols.acting import figures, verdicts
from ct_brian.protocols.acting.base import TUNED, Acting, AgentSettings, setting

_Rate = Annotated[float, Field(ge=0)]
_Factor = Annotated[float, Field(gt=0)]


class Comparison(Acting):
    """Do causality traces work where actions are learnt by trial and error, and in a recurrent network that does so?"""

    columns = ("task", "rule", "stretch", "stretch_fast", "seed")
    per_rule = Acting.per_rule | {setting(name, recurrent) for recurrent, names in TUNED.items() for name in names}

    class Settings(AgentSettings):
        stretches: list[_Factor] = Field([1])
        """How many times slower the world runs. The controls and the figures of single agents take the first."""
        regions: Annotated[list[_Factor], Field(min_length=2, max_length=2)] | None = None
        """A further run, with one stretch in the world's `slow` regions and one in the others."""
        tests: int = Field(default=10, ge=1, le=1_000_000)
        """The trials after learning, with frozen weights and without noise, that give `test_success`."""
        critic_rate: _Rate | None = None
        """This and those below are by default as `ActorCritic` has them, tuned for causality."""
        actor_rate: _Rate | None = None
        trace_speed: _Factor | None = None
        rnn_critic_rate: _Rate | None = None
        rnn_actor_rate: _Rate | None = None
        rnn_hidden_rate: _Rate | None = None
        rnn_trace_speed: _Factor | None = None

    def prepare(self) -> None:
        super().prepare()
        regions = self.settings.regions
        self.paces = list(dict.fromkeys([(each, each) for each in self.settings.stretches] + [tuple(regions or ())]))
        self.paces = [pace for pace in self.paces if pace]
        if not self.paces:
            raise InputError("stretches: give at least one, or else 'regions'.")
        for world in self.worlds.values():
            for pace in self.paces:
                world.stretches(pace)

    def tasks(self) -> Iterator[Task]:
        for task, label in self.pairs():
            for slow, fast in self.paces if self.settings_for(label).learns == "all" else self.paces[:1]:
                yield {"task": task, "rule": label, "stretch": slow, "stretch_fast": fast}

    def run(self, task: Task) -> Outcome:
        name, label, pace = task["task"], task["rule"], (task["stretch"], task["stretch_fast"])
        loop = ClosedLoop(self._tuned(name, label, 0), self.worlds[name])
        rows, notes = [], []
        arrays: dict[str, Any] = {}
        rewards = np.full((len(self.seeds), self.limit(name)), np.nan)
        for seed, curve in zip(self.seeds, rewards, strict=True):
            agent = self._tuned(name, label, seed)
            history = self.train(loop, agent, seed, pace)
            curve[: len(history.rewards)] = history.rewards
            metrics = {
                "solved": history.solved,
                "trials_to_solve": history.solved_after,
                "diverged": bool(history.divergence),
            }
            if history.divergence:
                notes.append(f"Seeds marked 'diverged' count as not solved. {history.divergence}")
            else:
                test = loop.run(agent, self.settings.tests, stretch=pace, frozen=True, explore=False, seed=_other(seed))
                metrics["test_success"] = test.successes.sum() / self.settings.tests
                if not arrays and pace == self.paces[0] and self.settings_for(label).learns == "all":
                    arrays = figures.portrait(self._tuned(name, label, seed), agent, loop.world, pace, seed)
                    arrays["solved"] = history.solved
            rows += rows_of(metrics, seed=seed)
        return Outcome(rows, arrays | {"rewards": rewards}, list(dict.fromkeys(notes)))

    def _tuned(self, task: str, label: str, seed: int) -> ActorCritic:
        recurrent, settings = self.worlds[task].needs_memory, self.settings_for(label)
        tuned = {name: getattr(settings, setting(name, recurrent)) for name in TUNED[recurrent]}
        return self.agent(task, label, seed, {name: value for name, value in tuned.items() if value is not None})

    def figures(self, results: Result) -> Iterator[Plot]:
        yield from figures.curves(results, self.worlds, list(self.rules))
        yield from figures.portraits(results, self.worlds, list(self.rules))

    def tables(self, results: Result) -> Mapping[str, pd.DataFrame]:
        return {"Seeds that solved each task, and their trials": verdicts.table(results, self._limits())}

    def claims(self, results: Result) -> Iterator[Claim]:
        return verdicts.claims(results, self._limits(), {label: self._kind_of(label) for label in self.rules})

    def notes(self, results: Result) -> Iterator[str]:
        yield verdicts.NOTE
        for name, world in self.worlds.items():
            yield (
                f"A seed has solved {name} after {world.streak} successes in a row, with its noise on, within "
                f"{self.limit(name)} trials. It stops there."
                if world.success
                else f"The world {name} has no condition 'success', so no seed can solve it. See the rewards instead."
            )

    def _limits(self) -> dict[str, int]:
        return {task: self.limit(task) for task in self.worlds}

    def _kind_of(self, label: str) -> str:
        """The part that a rule plays in the claims, by its equations. A trace of at most a time step is none."""
        rule, learns = self.rules[label], self.settings_for(label).learns
        plain: Any = rule.model_copy(update={"smoothing": None})
        if learns != "all":
            return learns
        if same_equations(plain, "causality"):
            return "smoothed" if rule.smoothing else "causality"
        if parameters := matching_parameters(plain, "eligibility"):
            return "eligibility" if parameters["tau"] > self.settings.dt else "no-trace"
        return "other"


def _other(seed: int) -> int:
    """A seed for the test, so that its trials are not the first that the agent learnt from."""
    return (seed + 2**31) % 2**32
