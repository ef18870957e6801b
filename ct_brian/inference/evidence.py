"""What `infer` returns: the edges, and each method's score for every ordered pair of channels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ct_brian.inference.statistics import auroc

DEFAULT_ALPHA = 0.05
TRACE = "trace"
"""The method whose test gives the edges."""


@dataclass(frozen=True)
class Evidence:
    """What one method found, each as [source, target] with NaN on the diagonal."""

    score: np.ndarray
    p_value: np.ndarray
    """Corrected for all pairs. NaN for a method that only ranks them."""
    sign: np.ndarray
    """1 for excitation and -1 for inhibition. NaN for a method that only ranks."""

    @classmethod
    def of(
        cls, score: np.ndarray, p_value: np.ndarray | float = np.nan, sign: np.ndarray | float = np.nan
    ) -> "Evidence":
        """These values, with the diagonal blanked."""
        blank = np.where(np.eye(len(score), dtype=bool), np.nan, 0.0)
        return cls(score + blank, p_value + blank, sign + blank)

    @property
    def tested(self) -> bool:
        """Whether the method has p-values."""
        return not np.isnan(self.p_value).all()

    def found(self, alpha: float) -> np.ndarray:
        """The pairs that pass the method's test."""
        return self.p_value <= alpha


@dataclass(frozen=True)
class Inference:
    """Who drives whom in one recording."""

    names: tuple[str, ...]
    edges: pd.DataFrame
    """A row for each edge, the surest first: `source`, `target`, `sign`, `latency` in seconds, `strength` with its 95%
    interval from `strength_low` to `strength_high`, and `p_value`."""
    correlograms: pd.DataFrame
    """A row for each edge and lag: `source`, `target`, `lag` in seconds, `observed`, and what is `expected` without
    the edge, with a band from `low` to `high` that holds 95% at each lag."""
    methods: Mapping[str, Evidence]
    alpha: float = DEFAULT_ALPHA
    truth: np.ndarray | None = None
    """1 or 0 as [source, target], and NaN where unknown."""
    notes: Sequence[str] = field(default_factory=list)

    @property
    def auroc(self) -> dict[str, float]:
        """Each method's area under the ROC curve; empty without `truth`."""
        if self.truth is None:
            return {}
        known = ~np.isnan(self.truth)
        return {name: auroc(found.score[known], self.truth[known]) for name, found in self.methods.items()}

    @property
    def pairs(self) -> pd.DataFrame:
        """A row for each source, target and method, with its `score`, `p_value`, `sign` and `edge`."""
        sources, targets = np.nonzero(~np.eye(len(self.names), dtype=bool))
        names = np.array(self.names, dtype=object)
        frames = [
            pd.DataFrame(
                {"source": names[sources], "target": names[targets], "method": method}
                | {metric: values[sources, targets] for metric, values in vars(evidence).items()}
                | {"edge": evidence.found(self.alpha)[sources, targets]}
            )
            for method, evidence in self.methods.items()
        ]
        return pd.concat(frames, ignore_index=True)

    @property
    def table(self) -> pd.DataFrame:
        """The long form of results.csv: source, target, method, metric, value."""
        pairs, axes = self.pairs, ["source", "target", "method"]
        pairs["edge"] = pairs["edge"].astype(float).where(pairs["p_value"].notna())
        measures = self.edges.drop(columns=["sign", "p_value"]).assign(method=TRACE)
        parts = [frame.melt(axes, var_name="metric").dropna() for frame in (pairs, measures)]
        areas = [("", "", method, "auroc", value) for method, value in self.auroc.items()]
        parts.append(pd.DataFrame(areas, columns=parts[0].columns))
        return pd.concat([part for part in parts if len(part)], ignore_index=True)


def partial_label(rule: str) -> str:
    """The name of a rule's partial trace; that of the signed trace is the partial trace.

    Examples:
        >>> partial_label("rise")
        'partial-rise'
    """
    return "partial" if rule == "signed" else f"partial-{rule}"
