"""The protocol `stdp-data`: each rule against measured weight changes."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from ct_brian import (
    Claim,
    InputError,
    InputFile,
    Outcome,
    Plot,
    Protocol,
    Result,
    Task,
    errors_at,
    rows_of,
)
from ct_brian.protocols.intervals import Interval, claim
from ct_brian.protocols.stdp import data_figures
from ct_brian.protocols.stdp.bench import spike_steps, step_note
from ct_brian.protocols.stdp.comparison import (
    Comparison,
    FitSettings,
    FittedRule,
    after_fit,
    for_dataset,
    require_enough,
)
from ct_brian.protocols.stdp.curves import curves_of
from ct_brian.protocols.stdp.datasets import PUBLISHED, Dataset, published, read_dataset
from ct_brian.protocols.stdp.inner import inner_courses, inner_figure
from ct_brian.protocols.stdp.ranges import describe, short
from ct_brian.protocols.stdp.settings import pairs_of, unused_keys
from ct_brian.protocols.stdp.stimulation import own_run
from ct_brian.style import styles

DEFAULT = ("sjostrom2001", "wang2005")
Published = Literal["sjostrom2001", "sjostrom2001-train", "markram1997", "egger1999", "zilberter2009", "wang2005"]
_SEARCH = ("tau_bounds", "scale_bounds", "starts", "evaluations")


class Data(Protocol):
    """Each rule on each data set, as written and fitted. Errors are mean squares in units of the SEM."""

    columns = ("rule", "neuron", "dataset", "condition")

    class Settings(FitSettings):
        data: list[InputFile] = []  # noqa: RUF012
        """Your own tables, each named by its file's stem."""
        datasets: list[Published] | None = None
        """The published data sets. By default sjostrom2001 and wang2005, unless `data` is given."""
        fit: bool = True
        """Whether to fit, or only to run each rule as its file has it."""

    per_rule = Settings.model_fields.keys() - {"data", "datasets"}

    def prepare(self) -> None:
        names = self.settings.datasets
        if names is None:
            names = [] if self.settings.data else DEFAULT
        self.datasets = {name: published(name) for name in names}
        for path in self.settings.data:
            if path.stem in self.datasets:
                raise InputError(f"data: two data sets are named '{path.stem}'. Rename {path}.")
            self.datasets[path.stem] = read_dataset(path)
        if not self.datasets:
            raise InputError(f"datasets: choose from {', '.join(PUBLISHED)}, or give a table as 'data'.")
        for name, data in self.datasets.items():
            with errors_at(name):
                spike_steps(data.patterns, self.settings)
            if any(self.settings_for(label).fit for label in self.rules):
                require_enough(data)
        self.pairs = pairs_of(self.rules, self.neurons)

    def unused(self) -> dict[str, str]:
        unused = unused_keys(self.rules.values(), self.pairs.values(), self.settings)
        if not any(self.settings_for(label).fit for label in self.rules):
            unused |= dict.fromkeys(_SEARCH, "Nothing is fitted. Set fit=true.")
        for label, rule in self.rules.items():
            replaced = [rule.variants.get(name, {}).keys() for name in self.datasets]
            for name in set(rule.parameters).intersection(*replaced):
                unused[f"{label}.{name}"] = "The rule's variant with the data set's name replaces it. Edit its file."
        return unused

    def tasks(self) -> list[Task]:
        return [
            {"rule": rule, "neuron": neuron, "dataset": name} for rule, neuron in self.pairs for name in self.datasets
        ]

    def run(self, task: Task) -> Outcome:
        data, neuron = self.datasets[task["dataset"]], self.pairs[task["rule"], task["neuron"]]
        rule, settings = for_dataset(self.rules[task["rule"]], data), self.settings_for(task["rule"])
        comparison = Comparison(rule, neuron, data, settings)
        written = comparison.as_written()
        arrays: dict[str, Any] = {"published": written.change, "noise": written.sem}
        metrics, notes = {"error_published": data.error(written.change)}, []
        if settings.fit:
            fit = comparison.fitted()
            metrics |= {"error_fit": fit.error, "error_loo": fit.error_left_out, "converged": fit.converged}
            metrics |= {"parameters": len(fit.parameters)}
            metrics |= {f"fitted_{name}": float(value) for name, value in fit.parameters.items()}
            arrays |= {"fit": fit.predicted, "loo": fit.left_out, "noise": fit.noise, **_described(fit)}
            rule, settings, notes = fit.rule, after_fit(settings, fit.rule), fit.notes
            comparison = Comparison(rule, neuron, data, settings)
        metrics["step_error"] = comparison.step_error()
        rows = rows_of(metrics)
        for row, label in enumerate(data.labels):
            found = {f"predicted_{key}": arrays[key][row] for key in ("published", "fit", "loo") if key in arrays}
            found |= {"predicted_sem": arrays["noise"][row]} if rule.is_random or neuron.is_random else {}
            rows += rows_of({"measured": data.change[row], "sem": data.sem[row], **found}, condition=label)
        if drawn := [one.pattern() for curve in curves_of(data) for one in curve.conditions]:
            arrays["curves"] = comparison.changes(drawn)
        if task["dataset"] == next(iter(self.datasets)):
            with own_run():
                arrays |= inner_courses(rule, neuron, settings.suited_to(rule, neuron))
        notes = [f"{task['rule']} on {data.name}: {note}" for note in (*notes, *step_note(metrics["step_error"]))]
        return Outcome(rows, arrays, notes)

    def files(self, results: Result) -> dict[str, str]:
        files: dict[str, str] = {}
        for task in results.tasks:
            if "rule_file" in (arrays := results.arrays(**task)[0]):
                parts = [task["rule"], *[task["neuron"]] * (len(self.neurons) > 1), task["dataset"]]
                stem = re.sub(r"[^\w.+-]", "_", "-".join(parts))
                while f"fitted/{stem}.toml" in files:
                    stem += "_"
                files[f"fitted/{stem}.toml"] = str(arrays["rule_file"])
        return files

    def figures(self, results: Result) -> Iterator[Plot]:
        for name, data in self.datasets.items():
            if any(task["dataset"] == name for task in results.tasks):
                yield from data_figures.curves(results, data, self.rules)
                yield data_figures.predictions(results, data, self.rules)
        if results.values("error_fit").size:
            yield data_figures.errors(results, self.datasets, self.rules)
        first = next(iter(self.datasets))
        found = {task["rule"]: results.arrays(**task)[0] for task in results.tasks[::-1] if task["dataset"] == first}
        if found:
            which = f"at the parameters fitted to {first}" if self.settings.fit else "as its file has it"
            yield inner_figure(
                {label: found[label] for label in self.rules if label in found}, styles(self.rules), which
            )

    def tables(self, results: Result) -> dict[str, pd.DataFrame]:
        errors, parameters = [], []
        for data in self.datasets.values():
            tasks = [task for task in results.tasks if task["dataset"] == data.name]
            left_out = _left_out(results, data)
            best = min(left_out.values(), key=np.mean, default=None)
            for task in tasks:
                found = {metric: results.values(metric, **task) for metric in (*data_figures.ERRORS, "converged")}
                errors.append(task | {metric: values[0] for metric, values in found.items() if values.size})
                if (own := left_out.get((task["rule"], task["neuron"]))) is not None:
                    errors[-1]["error_loo less the best"] = "" if own is best else str(Interval.of_mean(own - best))
                    titles = ("parameters", "standard errors", "at a bound", "not fixed by the data")
                    parameters.append(
                        task | dict(zip(titles, results.arrays(**task)[0]["found"].tolist(), strict=True))
                    )
        tables = {"Mean squared error in SEMs, with 95% intervals of differences": errors, "Fitted": parameters}
        return {title: pd.DataFrame(rows) for title, rows in tables.items() if rows}

    def claims(self, results: Result) -> Iterator[Claim]:
        for data in self.datasets.values():
            errors = _left_out(results, data)
            # An STDP rule that was not fitted would be too easy to beat.
            rivals = [case for case in errors if self.rules[case[0]].spiking and self.rules[case[0]].bounds]
            best = min(rivals, key=lambda case: errors[case].mean(), default=None)
            for case in (case for case in errors if best and not self.rules[case[0]].spiking):
                assert best is not None
                lead, neuron = Interval.of_mean(errors[best] - errors[case]), f" ({case[1]} neuron)"
                yield claim(
                    f"{case[0]} predicts unseen points of {data.name} better than the best rule with spikes"
                    + neuron * (len(self.neurons) > 1),
                    f"leave-one-out error {errors[case].mean():.3g}, against {errors[best].mean():.3g} for {best[0]}; "
                    f"a lead of {lead} over {len(data.sem)} points",
                    lead.exceeds(),
                )

    def notes(self, results: Result) -> Iterator[str]:
        for name, data in self.datasets.items():
            source = f"{PUBLISHED[name]}. " if name in PUBLISHED and name in (self.settings.datasets or DEFAULT) else ""
            yield f"{name}: {source}Predicting no change at all gives an error of {data.error(0 * data.change):.3g}."
            yield from (f"{name}: {doubt}" for doubt in data.doubts)


def _described(fit: FittedRule) -> dict[str, np.ndarray]:
    errors = ", ".join(map(short, fit.standard_errors.values()))
    found = [describe(fit.parameters), errors, ", ".join(fit.at_bound), ", ".join(fit.not_fixed)]
    return {"found": np.array(found), "rule_file": np.array(fit.rule.to_toml())}


def _left_out(results: Result, data: Dataset) -> dict[tuple[str, str], np.ndarray]:
    """The squared error at each point left out of the fit, by rule and neuron."""
    tasks = ((task, results.arrays(**task)[0]) for task in results.tasks if task["dataset"] == data.name)
    return {
        (task["rule"], task["neuron"]): data.squared_errors(found["loo"]) for task, found in tasks if "loo" in found
    }
