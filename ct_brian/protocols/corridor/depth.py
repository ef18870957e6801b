"""The protocol `corridor-depth`: how long the traces of two hidden layers hold what they take in (section IV-A)."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from ct_brian import Claim, Outcome, Plot, Result, Task, rows_of
from ct_brian.discrete import ValueNetwork, summarise_rule
from ct_brian.protocols.corridor.claims import CAUSALITY
from ct_brian.protocols.corridor.figures import band
from ct_brian.protocols.corridor.learning import CorridorProtocol, by_seed
from ct_brian.protocols.corridor.task import Corridor, LearningSettings, first_weights
from ct_brian.protocols.intervals import Interval, claim
from ct_brian.style import BLUE, GREY, ORANGE, legend_below, new_figure, plain

AGES = {
    "age_lower": ("lower hidden layer", BLUE),
    "age_upper": ("upper hidden layer", ORANGE),
    "age_output": ("output", GREY),
}


class Depth(CorridorProtocol):
    """Do higher layers hold their traces longer? The paper expects it, and does not test it."""

    columns = ("rule", "seed", "episode")
    per_rule = CorridorProtocol.per_rule | {"eta_upper"}

    class Settings(LearningSettings):
        eta_upper: Annotated[float, Field(ge=0)] = 16
        """The learning rate of the upper hidden layer, which is as wide as the lower."""

    def run(self, task: Task) -> Outcome:
        settings, seed = self.settings_for(task["rule"]), task["seed"]
        corridor, (lower, output) = Corridor(settings), first_weights(settings, seed)
        upper = np.random.default_rng([seed, 1]).uniform(-1, 1, (settings.hidden, settings.hidden))
        network = ValueNetwork(
            self.rules[task["rule"]],
            (lower.shape[1], settings.hidden, settings.hidden),
            rates=(settings.eta_hidden, settings.eta_upper, settings.eta_output),
            discount=corridor.discount,
            weights=[lower, upper, output],
            normalise=settings.normalise,
        )
        episode, rows = corridor.inputs(), []
        ends = sorted(
            {1, settings.episodes, *range(settings.evaluate_every, settings.episodes, settings.evaluate_every)}
        )
        for start, end in zip([0, *ends], ends, strict=False):
            network.learn([episode], 1, passes=end - start)
            outputs = network.outputs(episode)
            ages = dict(zip(AGES, mean_ages(network, outputs), strict=True))
            rows += rows_of(ages | corridor.errors(outputs[-1][:, 0]), episode=end)
        return Outcome(rows)

    def figures(self, results: Result) -> Iterator[Plot]:
        figure, axes = new_figure(len(self.rules), 2, panel=(4.4, 3.3))
        for (ages, errors), label in zip(axes, self.rules, strict=True):
            for metric, (name, colour) in AGES.items():
                band(ages, results.rows(metric, rule=label), "episode", color=colour, marker="o", label=name)
            band(errors, results.rows("global_error", rule=label), "episode", color=GREY, marker="o")
            ages.set(title=plain(label), xlabel="episode", ylabel="mean age of a trace's content (steps)", yscale="log")
            errors.set(title=plain(label), xlabel="episode", ylabel="mean error from the ideal value", yscale="log")
        legend_below(figure)
        yield Plot("depth", figure, "How long each layer's traces hold what they take in, as the value is learnt.")

    def claims(self, results: Result) -> Iterator[Claim]:
        if not (label := self.papers_rules().get(CAUSALITY)) or results.rows("age_lower", rule=label).empty:
            return

        def lead(episode: int) -> pd.Series:
            lower, upper = (by_seed(results, age, rule=label, episode=episode) for age in ("age_lower", "age_upper"))
            return np.log(upper / lower)

        last = self.settings.episodes
        for statement, what, logarithms in (
            ("The upper hidden layer holds its traces longer", f"upper over lower at episode {last}", lead(last)),
            ("Learning increases its lead", "that ratio over the one at episode 1", lead(last) - lead(1)),
        ):
            interval = Interval.of_mean(logarithms)
            yield claim(statement, f"{what}: {Interval(*np.exp(interval))}", interval.exceeds(0))

    def notes(self, results: Result) -> Iterator[str]:
        yield (
            "The age is how many steps ago, on average, a trace took in what it holds: the step, less the readout of "
            "the rule with the step as its input. It is measured with frozen weights, and means that only for a rule "
            "that averages its input. The intervals are 95%, by Student's t on the logarithms."
        )


def mean_ages(network: ValueNetwork, outputs: list[np.ndarray]) -> list[float]:
    """For each layer, the age of its traces' content, in steps, averaged over neurons and steps."""
    steps, every = np.arange(len(outputs[0]), dtype=float), np.hstack(outputs)
    spans = np.maximum(np.concatenate(network.spans), np.ptp(every, axis=0)).clip(1e-12)
    ages = steps.mean() - summarise_rule(network.rule, steps, every / spans).mean[:, 0]
    return [float(layer.mean()) for layer in np.split(ages, np.cumsum([layer.shape[1] for layer in outputs[:-1]]))]
