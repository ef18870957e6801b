"""One rule against one data set: at its file's parameters, fitted, and with each point left out of the fit in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import AfterValidator, PositiveInt

from ct_brian import Duration, InputError, Neuron, Rule, load_neuron, load_rule, to_text, using_device
from ct_brian.protocols.stdp import fitting
from ct_brian.protocols.stdp.bench import Measured, ParameterSets, measure, step_error, step_note
from ct_brian.protocols.stdp.crossings import can_jump
from ct_brian.protocols.stdp.datasets import Dataset, load_dataset
from ct_brian.protocols.stdp.patterns import Pattern
from ct_brian.protocols.stdp.ranges import Ranges
from ct_brian.protocols.stdp.settings import BenchSettings, filters_spikes, neuron_for, signals_read
from ct_brian.protocols.stdp.strides import StridedBench, can_stride

MIN_FITTED = 3
# In SEMs, root mean square, how far the search's model may be from the bench: for its minimum to count at all, and to
# count without a correction (or this share of the fit's own distance from the data, if that is more).
_AGREEMENT, _CLOSE = 0.5, 0.1
_CORRECTIONS = 3
_AT_BOUND = 5e-3
_LOOSE = 0.25  # a standard error of this share of a range gives a 95% interval as wide as the range


def _rising(bounds: tuple[Any, Any]) -> tuple[Any, Any]:
    if bounds[0] >= bounds[1]:
        raise InputError("give the least value first, then a greater one.")
    return bounds


class FitSettings(BenchSettings):
    """What a fit may vary beside the parameters in the rule's `[bounds]`, and how hard it tries."""

    settle: Duration | None = "1 s"
    """The time from a pattern's last spike until the rule is read."""
    scale: float | None = None
    """The factor from the readout to the weight change, without a fit. By default the rule's, or 1."""
    tau_bounds: Annotated[tuple[Duration, Duration], AfterValidator(_rising)] = ("1 ms", "200 ms")
    """The bounds of `tau_pre` and `tau_post`, which are fitted for a rule that reads their signal."""
    scale_bounds: Annotated[tuple[float, float], AfterValidator(_rising)] = (0, 1000)
    """The bounds of the factor from readout to weight change, which is fitted for a rule without on_pre or on_post."""
    starts: PositiveInt = 3
    """The starting points of each fit."""
    evaluations: PositiveInt = 60
    """The most steps from each starting point."""


@dataclass(frozen=True)
class FittedRule:
    """A rule fitted to measurements. Errors are mean squares in units of the SEM.

    Attributes:
        rule: The rule at the fitted parameters, to run or to `save`.
        data: The measurements.
        parameters: The fitted values, with their units.
        standard_errors: Theirs, from the slopes at the fit.
        at_bound: The parameters that the fit left at one of their bounds.
        not_fixed: Those that the data do not fix: the 95% interval is as wide as the bounds, or the standard error
            is greater than the value.
        predicted: The relative change in each condition.
        left_out: The same, each from a fit that has not seen that condition.
        noise: The standard error of `predicted`, for models with noise.
        converged: The share of all these fits that converged.
        notes: What else to know before trusting the fit.
    """

    rule: Rule
    data: Dataset
    parameters: dict[str, Any]
    standard_errors: dict[str, Any]
    at_bound: list[str]
    not_fixed: list[str]
    predicted: np.ndarray
    left_out: np.ndarray
    noise: np.ndarray
    converged: float
    notes: list[str]

    @property
    def error(self) -> float:
        """The mean squared error of the fit to all points, in units of the SEM."""
        return self.data.error(self.predicted)

    @property
    def error_left_out(self) -> float:
        """The mean squared error of the leave-one-out predictions, in units of the SEM."""
        return self.data.error(self.left_out)


class Comparison:
    """Fits one rule to one data set.

    The search uses the quick `StridedBench`. The errors and predictions that it reports come from the plain bench.
    """

    def __init__(self, rule: Rule, neuron: Neuron, data: Dataset, settings: FitSettings) -> None:
        self._rule, self._neuron, self._data = rule, neuron, data
        self._settings: Any = settings.suited_to(rule, neuron)
        self._signals = [name for name in signals_read(rule) if name == "tau_pre" or filters_spikes(neuron)]
        self._ranges = Ranges([*rule.bounds.values(), *[settings.tau_bounds] * len(self._signals)])

    def as_written(self) -> Measured:
        """Each condition's relative change at the file's parameters."""
        change, sem = self._on_bench(ParameterSets())
        return Measured(self._settings.scale * change[:, 0], abs(self._settings.scale) * sem[:, 0])

    def fitted(self) -> FittedRule:
        """The fit to all the data, and the fits with one point left out."""
        rule, data, settings = self._rule, self._data, self._settings
        scales = (settings.scale, settings.scale) if rule.spiking else settings.scale_bounds
        folds = fitting.folds_of(data.change, data.sem, scales)
        fits, found, gap, offset = self._corrected(folds, self._search(folds))
        is_faithful = self._distance(gap, found) <= _AGREEMENT
        converged = np.array([fit.converged for fit in fits])
        idle = np.array([fold.is_idle(fit.predicted) for fold, fit in zip(folds, fits, strict=True)])
        point, scale = fits[0].point, float(folds[0].scale(fits[0].predicted))
        if not is_faithful and scale:  # the factor, at least, can be set right on the bench
            factor = float(folds[0].scale(found.change[:, 0] / scale)) / scale
            found, scale = Measured(found.change * [factor, 1], found.sem * [factor, 1]), factor * scale
        shares = fitting.standard_errors(
            self._predictor(fine=True, offset=offset), folds[0], point, self._widths(fine=True)
        )

        values, errors = self._ranges.values(point), self._ranges.spans(point, shares[:-1])
        places, own = list(point), len(rule.bounds)
        pairing = dict(zip(self._signals, values[own:], strict=True)) | ({} if rule.spiking else {"scale": scale})
        if not rule.spiking:
            values, errors = [*values, scale], [*errors, abs(scale) * shares[-1]]
            places.append(0 if scale in scales else 0.5)
        names = [*rule.bounds, *(f"pairing_{name}" if name in rule.parameters else name for name in pairing)]
        at_bound = [name for name, place in zip(names, places, strict=True) if min(place, 1 - place) < _AT_BOUND]
        limits = [_LOOSE] * len(point) + [0.5]
        loose = zip(names, values, errors, shares, limits, strict=False)
        not_fixed = [name for name, value, error, share, limit in loose if share > limit or error > abs(value)]
        written = {name: to_text(value) for name, value in pairing.items()}
        fitted = rule.with_parameters(dict(zip(rule.bounds, values, strict=False))).model_copy(
            update={"pairing": rule.pairing | written, "variants": {}, "summary": _fitted_summary(rule, data)}
        )
        return FittedRule(
            fitted,
            data,
            dict(zip(names, values, strict=True)),
            dict(zip(names, errors, strict=True)),
            at_bound,
            [name for name in not_fixed if name not in at_bound],
            found.change[:, 0],
            found.change[:, 1],
            found.sem[:, 0],
            float(converged.mean() * is_faithful),
            _faults(converged, idle, is_faithful, bool(names), data.labels),
        )

    def changes(self, patterns: Sequence[Pattern]) -> np.ndarray:
        """The approximate relative changes for other patterns, at the file's parameters, to draw as curves."""
        rule, neuron, settings = self._rule, self._neuron, self._settings
        if can_stride(rule, ()) and not self._draws_numbers:
            found = StridedBench(rule, neuron, patterns, settings).changes(ParameterSets(), fine=True)
        else:
            found = measure(rule, neuron, patterns, settings, relative=True).change
        return settings.scale * found[:, 0]

    def step_error(self) -> float:
        """See `bench.step_error`."""
        return step_error(self._rule, self._neuron, self._data.patterns, self._settings)

    @property
    def _draws_numbers(self) -> bool:
        return self._rule.parsed.without_noise().is_random

    @cached_property
    def _jumps(self) -> bool:
        """Whether the search's model may jump with a parameter other than a delay."""
        return self._draws_numbers or (can_jump(self._rule.parsed) if self._strided is None else self._strided.can_jump)

    def _widths(self, *, fine: bool) -> np.ndarray:
        """Each parameter's finite-difference step. That of a delay spans two time steps, as delays are rounded."""
        rough, bounds = fitting.ROUGH_AT_LAST if fine else fitting.ROUGH, list(self._rule.bounds)
        widths = np.full(len(self._ranges), rough if self._jumps else fitting.SMOOTH)
        if self._rule.delay in bounds:
            place = bounds.index(self._rule.delay)
            span = self._ranges.spans(0 * widths, 1 + 0 * widths)[place]
            widths[place] = max(widths[place], min(float(2 * self._settings.dt / span), 0.25))
        return widths

    @cached_property
    def _strided(self) -> StridedBench | None:
        rule = self._rule
        return (
            StridedBench(rule, self._neuron, self._data.patterns, self._settings)
            if can_stride(rule, rule.bounds)
            else None
        )

    def _search(self, folds: list[fitting.Fold]) -> list[fitting.Fit]:
        rule, settings = self._rule, self._settings
        if not len(self._ranges):
            return [fitting.Fit(np.empty(0), self._predictor(fine=True)(np.empty((1, 0)))[0], 0, True)] * len(folds)
        written = [rule.parameters[name] for name in rule.bounds] + [getattr(settings, key) for key in self._signals]
        fits = fitting.fit_folds(
            self._predictor(fine=False),
            folds,
            self._ranges.point(written),
            starts=settings.starts,
            evaluations=settings.evaluations,
            widths=self._widths(fine=False),
            race=can_jump(rule.parsed) or rule.delay in rule.bounds,
            jumps=self._jumps,
        )
        is_final = (self._strided is None or self._strided.is_exact) and not self._jumps
        return fits if is_final else self._refined(folds, fits, 0)

    def _corrected(
        self, folds: list[fitting.Fold], fits: list[fitting.Fit]
    ) -> tuple[list[fitting.Fit], Measured, np.ndarray, np.ndarray]:
        """The fits that do best on the bench, what `_checked` gives for them, and the offset on the search's model.

        What that model lacks at the best fit, it lacks nearby too. So the search goes on with the difference added.
        """
        offset, tried = np.zeros(len(self._data.sem)), []
        while True:
            found, gap = self._checked(folds, fits)
            tried.append((fits, found, gap, offset))
            close = min(_CLOSE * max(np.sqrt(self._data.error(found.change[:, 0])), 1), _AGREEMENT)
            if self._distance(gap, found) <= close or len(tried) > _CORRECTIONS or not len(self._ranges):
                return min(tried, key=lambda one: self._data.error(one[1].change[:, 0]))
            offset = offset + gap[:, 0] / (folds[0].scale(fits[0].predicted) or 1)
            fits = self._refined(folds, fits, offset)

    def _refined(self, folds: list[fitting.Fold], fits: list[fitting.Fit], offset: Any) -> list[fitting.Fit]:
        reached = [(fold, fit.point) for fold, fit in zip(folds, fits, strict=True)]
        predict, widths = self._predictor(fine=True, offset=offset), self._widths(fine=True)
        return fitting.descend_together(predict, reached, self._settings.evaluations, widths, jumps=self._jumps)

    def _checked(self, folds: list[fitting.Fold], fits: list[fitting.Fit]) -> tuple[Measured, np.ndarray]:
        """Each condition's change on the plain bench, and by how much that exceeds the search's prediction.

        Both have two columns: under the fit to all points, and under the fit that left the condition out.
        """
        rows = np.arange(len(self._data.sem))
        owners = np.column_stack([0 * rows, 1 + rows])
        scales = np.array([fold.scale(fit.predicted) for fold, fit in zip(folds, fits, strict=True)])[owners]
        change, sem = self._on_bench(self._sets(np.array([fit.point for fit in fits])[owners]))
        searched = np.array([fit.predicted for fit in fits])[owners, rows[:, None]]
        return Measured(scales * change, np.abs(scales) * sem), scales * (change - searched)

    def _distance(self, gap: np.ndarray, found: Measured) -> float:
        """The RMS gap between search and bench for the full fit, in SEMs, less what the bench's noise explains."""
        beyond = np.maximum(np.abs(gap) - 3 * found.sem, 0)
        return float(np.sqrt(np.mean((beyond[:, 0] / self._data.sem) ** 2)))

    def _predictor(self, *, fine: bool, offset: Any = 0) -> fitting.Predict:
        conditions, repeats = len(self._data.sem), self._settings.noise_repeats if self._draws_numbers else 1

        def predict(points: np.ndarray) -> np.ndarray:
            if self._strided is None:
                return self._on_bench(self._sets(points)).change.T
            changes = self._strided.searched(self._sets(np.repeat(points, repeats, axis=0)), fine=fine)
            return changes.reshape(conditions, len(points), repeats).mean(axis=2).T + offset

        return predict

    def _on_bench(self, sets: ParameterSets) -> Measured:
        if self._strided is not None and self._strided.is_exact:
            change = self._strided.changes(sets, fine=False)
            if np.isfinite(change).all():  # or else the bench says what diverged, and when
                return Measured(change, 0 * change)
        return measure(self._rule, self._neuron, self._data.patterns, self._settings, sets, relative=True)

    def _sets(self, points: np.ndarray) -> ParameterSets:
        values, own = self._ranges.values(points), len(self._rule.bounds)
        of_rule, decays = zip(self._rule.bounds, values, strict=False), zip(self._signals, values[own:], strict=True)
        return ParameterSets(points.shape[-2], dict(of_rule), dict(decays))


def _fitted_summary(rule: Rule, data: Dataset) -> str:
    return f"{rule.label}, fitted to {data.name}" + (f". {rule.summary}" if rule.summary else "")


def _faults(
    converged: np.ndarray, idle: np.ndarray, is_faithful: bool, has_parameters: bool, labels: list[str]
) -> list[str]:
    faults = []
    if not has_parameters:
        faults.append("nothing was fitted. Name the parameters that may vary in the rule's [bounds].")
    if not is_faithful:
        faults.append(
            "the fit did not converge: the long time steps of the search do not follow this rule. The errors are "
            "right for the parameters shown, but other parameters may do better."
        )
    if idle[0] and has_parameters:
        faults.append("the best fit found predicts no change at all, so it says nothing about the parameters.")
    elif not converged[0]:
        faults.append("the fit did not converge. Raise 'evaluations', or narrow the rule's [bounds].")
    if stopped := [labels[row] for row in np.flatnonzero(~(converged | idle)[1:])]:
        faults.append(f"{len(stopped)} of the leave-one-out fits did not converge (without {'; '.join(stopped)}).")
    if (flat := np.count_nonzero((idle & ~converged)[1:])) and not idle[0]:
        faults.append(f"{flat} of the leave-one-out fits predict no change at all, and have no slope to follow.")
    return faults


def require_enough(data: Dataset) -> None:
    """Refuses a table too short to fit and to test the fit."""
    if len(data.sem) < MIN_FITTED:
        raise InputError(f"{data.name}: a fit needs {MIN_FITTED} conditions or more. Add some, or set fit=false.")


def fit_rule(
    rule: str | Path | Rule,
    data: str | Path | pd.DataFrame,
    *,
    neuron: str | Path | Neuron = "imposed",
    device: str | None = None,
    seed: int = 0,
    **settings: Any,
) -> FittedRule:
    """Fits a rule to measured weight changes, as `stdp-data` does.

    Examples:
        >>> fit = fit_rule("pair-stdp", "wang2005")
        >>> round(fit.error, 1), fit.rule.save("fitted.toml")
        (8.9, None)

    Args:
        rule: A rule, its name or its file. Its `[bounds]` name the parameters to vary.
        data: The name of a published data set, or a table of your own as a file or a DataFrame.
        neuron: The postsynaptic neuron.
        device: As for `ct-brian run`. The engine by default.
        seed: Seeds the noise of a model that has any.
        **settings: Those of `stdp-data`, such as `dt`, `epsp`, `tau_bounds` and `starts`.
    """
    dataset, checked = load_dataset(data), FitSettings.parse(settings, "settings")
    require_enough(dataset)
    rule = for_dataset(load_rule(rule), dataset)
    neuron = neuron_for(rule, load_neuron(neuron))
    with using_device(device, seed=seed):
        fit = Comparison(rule, neuron, dataset, checked).fitted()
        error = Comparison(fit.rule, neuron, dataset, after_fit(checked, fit.rule)).step_error()
    return replace(fit, notes=[*fit.notes, *step_note(error), *dataset.doubts])


def for_dataset(rule: Rule, data: Dataset) -> Rule:
    """The rule with the parameters of its variant that has the data set's name, if it has one."""
    return rule.with_parameters(rule.variants.get(data.name, {}))


def after_fit(settings: FitSettings, fitted: Rule) -> FitSettings:
    """The settings, less those that a fit has replaced."""
    return settings.model_copy(update=dict.fromkeys(fitted.pairing.keys() & {"tau_pre", "tau_post", "scale"}))
