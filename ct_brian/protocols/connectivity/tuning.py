"""The methods that `motifs` and `network` compare, as `infer` runs them when told nothing and when tuned."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from ct_brian import InputError, Rule
from ct_brian.inference import TRACE, Analysis, Evidence, Options, auroc
from ct_brian.recordings import Recording

DEFAULT, TUNED = "default", "tuned"
NOTE = (
    f"'{DEFAULT}' is what ct-brian infer does when told nothing, and '{TRACE}' is the test that gives its edges. "
    f"'{TUNED}' knows the delay. A method then takes the best of its default and twelve settings, by AUROC on other "
    "networks than those shown: for a rule's traces and the regression, four scales by three lags around the delay; "
    "for Granger causality, four steps around the delay by three orders."
)
_SCALES, _LAGS = (0.1, 0.3, 1.0, 3.0), (0.5, 1.0, 1.5)
_STEPS, _ORDERS = (0.25, 0.5, 1.0, 2.0), (1, 2, 4)

Setting = dict[str, Any]
"""Keywords of `infer`."""


class Methods:
    """Results hold NaN for a channel that was silent."""

    def __init__(self, rules: Mapping[str, Rule], dt: float) -> None:
        self._rules, self._dt = list(rules.values()), dt
        noise = np.random.default_rng(0).standard_normal((200, 2))
        self._analysis(noise, {})  # refuses a rule that cannot run

    def tuned(self, recordings: Sequence[Recording], truths: Sequence[np.ndarray], delay: float) -> dict[str, Setting]:
        """For each method, the setting under which these recordings' edges stand out best from their other pairs."""
        truth = np.concatenate([off_diagonal(each) for each in truths]) != 0

        def near(share: float) -> float:
            return max(round(share * delay / self._dt), 1) * self._dt

        traces = [{"scale": scale, "delay": near(share)} for scale, share in product(_SCALES, _LAGS)]
        granger = [{"granger_step": near(share), "order": order} for share, order in product(_STEPS, _ORDERS)]
        best: dict[str, tuple[float, Setting]] = {}
        for setting in [{}, *traces, *granger]:
            try:
                found = [self.evidence(recording, setting, edges=False) for recording in recordings]
            except InputError:  # too many weights for so short a recording
                continue
            for method in found[0]:
                area = auroc(lowest_if_missing(np.concatenate([off_diagonal(e[method].score) for e in found])), truth)
                if area > best.get(method, (-1,))[0]:
                    best[method] = area, setting
        return {TRACE: {"delay": delay}} | {method: setting for method, (_, setting) in best.items()}

    def evidence(self, recording: Recording, setting: Setting, *, edges: bool = True) -> dict[str, Evidence]:
        """What the methods find. Without `edges`, only those that this setting tunes."""
        analysis = self._analysis(recording, setting | {"granger": "delay" not in setting})
        if edges:
            methods = dict(analysis.run().methods)
        elif "order" in setting:
            methods = {"granger": analysis.baselines()["granger"]}
        else:
            methods = analysis.traces() | analysis.baselines()
        places = np.ix_(*[np.isin(recording.names, analysis.names)] * 2)

        def widened(matrix: np.ndarray) -> np.ndarray:
            wide = np.full((len(recording.names),) * 2, np.nan)
            wide[places] = matrix
            return wide

        return {method: Evidence(*map(widened, vars(found).values())) for method, found in methods.items()}

    def compared(self, recording: Recording, tuned: Mapping[str, Setting]) -> dict[tuple[str, str], Evidence]:
        """What each method finds, by method and by `DEFAULT` or `TUNED`."""
        found = {(method, DEFAULT): each for method, each in self.evidence(recording, {}).items()}
        runs = {"": {method: each for (method, _), each in found.items()}}  # methods often share a setting
        for method, setting in tuned.items():
            if method not in runs.get(key := described(setting), ()):
                runs[key] = self.evidence(recording, setting, edges=method == TRACE)
            found[method, TUNED] = runs[key][method]
        return found

    def _analysis(self, recording: Any, setting: Setting) -> Analysis:
        return Analysis(recording, self._rules, Options(dt=self._dt, **setting))


def described(setting: Setting) -> str:
    """A setting in words."""
    times = ("delay", "granger_step")
    return ", ".join(
        f"{key} {value * 1e3:g} ms" if key in times else f"{key} {value:g}" for key, value in setting.items()
    )


def off_diagonal(matrix: np.ndarray) -> np.ndarray:
    """The entries for pairs of different channels, along the last axis."""
    return matrix[..., ~np.eye(matrix.shape[-1], dtype=bool)]


def lowest_if_missing(scores: np.ndarray) -> np.ndarray:
    """Scores in which a silent neuron's pairs rank last."""
    return np.where(np.isnan(scores), np.nanmin(scores) - 1, scores)
