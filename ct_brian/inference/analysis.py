"""Who drives whom in a recording: `ct.infer`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ct_brian.catalog.loading import load_rule, require_distinct_labels
from ct_brian.catalog.models import Rule
from ct_brian.errors import DivergedError, InputError, errors_at
from ct_brian.inference import baselines
from ct_brian.inference.edges import find_edges
from ct_brian.inference.evidence import TRACE, Evidence, Inference, partial_label
from ct_brian.inference.innovations import SignalTest
from ct_brian.inference.jitter import SHORTEST, SpikeTest
from ct_brian.inference.options import Options
from ct_brian.inference.pairs import PairTest
from ct_brian.inference.preparation import Grid, on_grid, require_steps, steps_to_fit
from ct_brian.inference.readouts import trace_scores
from ct_brian.inference.sampling import FilteredSpikes
from ct_brian.inference.stepping import prepared
from ct_brian.inference.strength import Edge
from ct_brian.recordings import read_recording, read_stimuli, read_truth

_BASELINES = ("regression", "correlogram", "granger")
_MOST_NAMED = 50
_NO_EDGE = "No pair passed the test. Weak responses need minutes of recording; the scores rank the pairs all the same."


def infer(
    recording: Any,
    *,
    rules: Sequence[str | Path | Rule] | str | Path | Rule = "signed",
    truth: Any = None,
    stimuli: Any = None,
    **settings: Any,
) -> Inference:
    """Lists the edges of a recording, each with its sign, latency, strength and p-value.

    Args:
        recording: A file or a Phy folder, an array of samples by channels, a list or dictionary of spike trains or
            signals, a pandas table, a Neo object, or a Brian2 spike or state monitor.
        rules: Rules to score the pairs with, by name or file. Each gives its mean trace and its partial trace.
        truth: Known edges, for `auroc`: a file, or rows of source, target and perhaps a weight.
        stimuli: When each stimulus or trial begins, as seconds or a file of them. What is locked to them is no edge.
        **settings: Those of `ct-brian infer`, such as `signals`, `time`, `unit`, `start`, `stop`, `dt` and `delay`.

    Returns:
        An `Inference`, with the tables `edges`, `pairs` and `table`, matrices in `methods`, `auroc` and `notes`.

    Examples:
        >>> a, b = np.sort(np.random.default_rng(0).uniform(0, 60, (2, 600)))
        >>> infer({"a": a, "b": np.sort(np.append(b, a[::4] + 0.003))}).edges[["source", "target", "sign"]]
          source target  sign
        0      a      b     1
    """
    options = Options.parse(settings, "infer")
    listed = [rules] if isinstance(rules, str | Path | Rule) else rules
    loaded = [load_rule(rule) for rule in listed]
    require_distinct_labels(loaded)
    return Analysis(recording, loaded, options, truth=truth, stimuli=stimuli).run()


class Analysis:
    """`infer` in two steps: this reads and checks everything, so that a fault shows before `run` does the long part."""

    def __init__(
        self, source: Any, rules: Iterable[Rule], options: Options, *, truth: Any = None, stimuli: Any = None
    ) -> None:
        start, stop, dt, delay = map(options.seconds, ("start", "stop", "dt", "delay"))
        recording = read_recording(source, options.choice())
        if stimuli is not None:
            with errors_at("stimuli"):
                recording = read_stimuli(stimuli, recording)
        self._options, self._delay = options, delay or 0.0
        sampled, notes = on_grid(recording, Grid(start, stop, dt, float(options.tau), options.scale))
        self._sampled, self.has_spikes = sampled, isinstance(sampled, FilteredSpikes)
        self.names = sampled.names
        what = f"{len(sampled.names):,} {'spike trains' if self.has_spikes else 'signals'}"
        length = sampled.usable_steps(0) * sampled.dt
        self._notes = [f"Analysed {what} over {length:.5g} s, in steps of {sampled.dt * 1e3:.4g} ms.", *notes]
        self._lag = max(round(self._delay / sampled.dt), 1)
        require_steps(sampled, self._lag, steps_to_fit(len(sampled.names)), f"a delay of {self._lag:,} steps")
        self._rules = {rule.label: prepared(rule, sampled.dt) for rule in rules}
        for label in self._rules.keys() & {TRACE, *_BASELINES}:
            raise InputError(f"A rule is labelled '{label}', like one of the methods. Rename its file.")
        self._truth = self._granger = None
        if truth is not None:
            with errors_at("truth"):
                self._truth, notes = read_truth(truth, sampled.names)
            self._notes += notes
        if options.shifts != Options().shifts:
            self._notes.append("shifts has no effect, as the null hypotheses have closed forms.")
        if options.granger:
            self._granger = baselines.granger_model(sampled, self._lag, options.seconds("granger_step"), options.order)
            self._notes.append(f"Granger looks back {self._granger[1]} x {self._granger[0].dt * 1e3:.4g} ms.")

    def run(self) -> Inference:
        """The edges, and the scores of all methods."""
        with threadpool_limits(1, user_api="blas"):  # each pair's matrices are small, and threads would only wait
            return self._run()

    def _run(self) -> Inference:
        sampled, alpha = self._sampled, self._options.alpha
        test: PairTest
        if isinstance(sampled, FilteredSpikes):
            test = SpikeTest(sampled, self._delay, alpha)
        else:
            test = SignalTest(sampled, self._delay)
        scores, p_values, signs, edges = find_edges(test, alpha)
        methods = {TRACE: Evidence.of(scores, p_values, signs), **self.traces(), **self.baselines()}
        tables = _edge_table(edges, p_values, sampled.names, test), _correlogram_table(edges, sampled.names, test)
        notes = [*self._notes, *[_NO_EDGE] * (not edges), *_test_notes(test, sampled.names)]
        return Inference(sampled.names, *tables, methods, alpha, self._truth, notes)

    def traces(self) -> dict[str, Evidence]:
        """The scores of each rule's partial and mean trace, and of the regression that the partial trace resembles."""
        try:
            *traces, change = trace_scores(self._sampled, [*self._rules.values(), baselines.Change()], self._lag)
        except DivergedError as error:
            named = " or ".join(f"'{label}'" for label in self._rules)
            raise DivergedError(f"The rule {named} diverged on this recording. {error}") from error
        scores: dict[str, np.ndarray] = {}
        for label, (mean, partial) in zip(self._rules, traces, strict=True):
            scores |= {partial_label(label): partial, label: mean}
        return {method: Evidence.of(score) for method, score in (scores | {"regression": change[1]}).items()}

    def baselines(self) -> dict[str, Evidence]:
        """What the correlogram and Granger causality find."""
        if isinstance(self._sampled, FilteredSpikes):
            found = {"correlogram": baselines.correlogram_test(self._sampled, self._lag)}
        else:
            found = {"correlogram": baselines.cross_correlation(self._sampled, self._lag)}
        return found | ({"granger": baselines.granger(*self._granger)} if self._granger else {})


def _edge_table(edges: list[Edge], p_values: np.ndarray, names: Sequence[str], test: PairTest) -> pd.DataFrame:
    width, numbers = test.correlograms.width, ["latency", "strength", "strength_low", "strength_high", "p_value"]
    rows = [
        (
            names[e.source],
            names[e.target],
            e.sign,
            e.latency * width,
            e.strength,
            *e.interval,
            p_values[e.source, e.target],
        )
        for e in edges
    ]
    table = pd.DataFrame(rows, columns=["source", "target", "sign", *numbers])
    return table.astype({"sign": int} | dict.fromkeys(numbers, float))


def _correlogram_table(edges: list[Edge], names: Sequence[str], test: PairTest) -> pd.DataFrame:
    lags, labels = test.bank.lags * test.correlograms.width, np.array(names, object)
    observed, expected, band = (
        np.ravel([getattr(e, name) for e in edges]) for name in ("observed", "expected", "band")
    )
    ends = {end: np.repeat(labels[[getattr(e, end) for e in edges]], len(lags)) for end in ("source", "target")}
    curves = {"observed": observed, "expected": expected, "low": expected - band, "high": expected + band}
    return pd.DataFrame(ends | {"lag": np.tile(lags, len(edges))} | curves)


def _test_notes(test: PairTest, names: Sequence[str]) -> Iterable[str]:
    first, last = (1e3 * test.correlograms.width * end(test.bank.traces)[0] for end in (min, max))
    yield f"Responses were sought that begin {first:.3g} to {last:.3g} ms after the source. Set delay for others."
    doubled = [f"'{names[one]}' and '{names[other]}'" for one, other in np.argwhere(np.triu(test.excluded))]
    if doubled:
        more = f"; and {len(doubled) - _MOST_NAMED:,} more pairs" if len(doubled) > _MOST_NAMED else ""
        yield (
            f"Likely double counts of one neuron, and so no edge: {'; '.join(doubled[:_MOST_NAMED])}{more}. They fire "
            f"within {SHORTEST * 1e3:g} ms of each other, which is too short for a synapse."
        )
