"""The table and the verdicts of `actor-critic`, each with its interval."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ct_brian import Claim, Result
from ct_brian.inference import wilson_interval
from ct_brian.protocols.intervals import Interval, claim

NOTE = (
    "Intervals are 95%: Wilson's for a share of seeds, and the bootstrap's for a mean number of trials. In a mean, a "
    "seed that does not solve the task counts with the limit on trials. Rules are compared seed by seed."
)
_CONDITION = ["task", "stretch", "stretch_fast"]
_RIVALS = {
    "eligibility": ("no-trace", "outputs"),
    "causality": ("no-trace", "eligibility", "outputs"),
    "smoothed": ("no-trace", "eligibility", "causality", "outputs"),
    "other": ("no-trace", "eligibility", "causality", "outputs"),
}
_RESAMPLES, _FEWEST_SEEDS = 10_000, 5


def pace_text(slow: float, fast: float) -> str:
    """A condition in words."""
    return f"stretch {slow:g}" if slow == fast else f"stretches {slow:g} and {fast:g}"


def bootstrap(values: pd.Series) -> Interval:
    """The mean, with its percentile interval. A few values give an interval without ends."""
    sample = values.to_numpy()
    if len(sample) < _FEWEST_SEEDS:
        return Interval(sample.mean(), -np.inf, np.inf)
    draws = np.random.default_rng(0).multinomial(len(sample), np.full(len(sample), 1 / len(sample)), _RESAMPLES)
    return Interval(sample.mean(), *np.percentile(draws @ sample / len(sample), [2.5, 97.5]))


def _by_seed(results: Result, limits: Mapping[str, int]) -> pd.DataFrame:
    """A row for each agent, with its metrics and with `trials`, which is the limit if it solved nothing."""
    axes = [*_CONDITION, "rule", "seed"]
    agents = results.rows("solved")[axes].merge(
        results.table.pivot(index=axes, columns="metric", values="value").reset_index()
    )
    agents = agents.reindex(columns=[*axes, "solved", "diverged", "trials_to_solve", "test_success"])
    return agents.assign(trials=agents["trials_to_solve"].fillna(agents["task"].map(limits)))


def _share(solved: pd.Series) -> tuple[str, Interval]:
    share = Interval(solved.mean(), *wilson_interval(solved.sum(), len(solved)))
    return f"{solved.sum():.0f} of {len(solved)} ({share.low:.0%} to {share.high:.0%})", share


def _trials(interval: Interval, sign: str = "") -> str:
    return f"{interval.mean:{sign}.1f} ({interval.low:{sign}.1f} to {interval.high:{sign}.1f})"


def table(results: Result, limits: Mapping[str, int]) -> pd.DataFrame:
    """For each task, pace and rule: the seeds that solved it or diverged, their trials, and their test."""
    rows = []
    for (task, slow, fast), agents in _by_seed(results, limits).groupby(_CONDITION, sort=False):
        for rule, own in agents.groupby("rule", sort=False):
            scores = {"solved": _share(own["solved"])[0], "mean trials": _trials(bootstrap(own["trials"]))}
            scores |= {
                "test success": f"{own['test_success'].fillna(0).mean():.0%}",
                "diverged": f"{own['diverged'].sum():.0f}",
            }
            rows.append({"task": task, "pace": pace_text(slow, fast), "rule": rule} | scores)
    return pd.DataFrame(rows)


def claims(results: Result, limits: Mapping[str, int], kinds: Mapping[str, str]) -> Iterator[Claim]:
    """Whether each trace solves each task, and needs fewer trials than its rivals. `kinds` tells what each label is."""
    for (task, slow, fast), agents in _by_seed(results, limits).groupby(_CONDITION, sort=False):
        case = f"{task} at {pace_text(slow, fast)}"
        trials = agents.pivot(index="seed", columns="rule", values="trials")
        for rule, own in agents.groupby("rule", sort=False):
            measured, share = _share(own["solved"])
            if kinds[rule] == "nothing":
                yield Claim(
                    f"{rule}, which learns nothing, solves {case} in no seed", measured, not own["solved"].any()
                )
            if kinds[rule] not in _RIVALS:
                continue
            yield claim(f"{rule} solves {case} in most seeds", measured, share.exceeds(0.5))
            for rival in (label for label in kinds if label in trials and kinds[label] in _RIVALS[kinds[rule]]):
                more = bootstrap(trials[rule] - trials[rival])
                fewer = True if more.high < 0 else False if more.low > 0 else None
                yield claim(f"{rule} beats {rival} in {case}", f"{_trials(more, '+')} trials", fewer)
