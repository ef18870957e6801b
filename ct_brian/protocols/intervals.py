"""Means with their 95% intervals, and verdicts that say no more than those."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import t as student

from ct_brian import Claim


class Interval(NamedTuple):
    """An estimate, with the ends of its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of_mean(cls, values: ArrayLike) -> "Interval":
        """By Student's t, for independent values. One value gives an interval without ends."""
        sample = np.asarray(values, dtype=float)
        count, mean = len(sample), float(sample.mean())
        half = float(student.ppf(0.975, count - 1) * sample.std(ddof=1) / np.sqrt(count)) if count > 1 else np.inf
        return cls(mean, mean - half, mean + half)

    def __str__(self) -> str:
        ends = "one value, so no interval" if np.isinf(self.high) else f"{self.low:.3g} to {self.high:.3g}"
        return f"{self.mean:.3g} ({ends})"

    def exceeds(self, bound: float = 0) -> bool | None:
        """Whether the true value is above the bound; `None` if the interval has values on both sides of it."""
        return True if self.low > bound else False if self.high <= bound else None


def replicates(rows: pd.DataFrame) -> np.ndarray:
    """The independent values among rows of results. With several seeds, those are the means of each."""
    by_seed = rows.groupby("seed")["value"].mean()
    return (by_seed if len(by_seed) > 1 else rows["value"]).to_numpy()


def claim(statement: str, measured: str, *parts: bool | None) -> Claim:
    """A claim that holds if all its parts do, and fails if one does. Otherwise the run cannot tell."""
    holds = False if False in parts else None if None in parts else True
    return Claim(statement, measured, holds, undecided=holds is None)
