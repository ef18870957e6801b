"""One pair's correlogram as it is tested, and what spike trains and signals each bring to that."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ct_brian.inference.background import Background
from ct_brian.inference.bank import Bank
from ct_brian.inference.correlograms import Correlograms

SIGNS = (1, -1)
DOUBT = 0.5
"""The relative error of what other edges, or the stimulus, explain."""


@dataclass(frozen=True)
class Pair:
    """A pair's correlogram at the lags that a test sees."""

    source: int
    target: int
    residual: np.ndarray
    """What is left of it without the parts in `explained`."""
    explained: np.ndarray
    """As [cause, lag], what the stimulus and other edges put into it."""
    noise: np.ndarray
    """The variance at each lag, if there is no edge."""
    dispersion: np.ndarray
    """For each trace, the factor by which bursts make its variance greater than `noise` says."""
    hidden: np.ndarray
    """Whether each lag says nothing of this direction, as the sorter or a response the other way shapes it."""

    @property
    def doubt(self) -> np.ndarray:
        """The variance at each lag that comes from errors in the shape of what is explained."""
        return np.square(DOUBT / 2 * self.explained).sum(axis=0)


class PairTest(ABC):
    """What spike trains and signals each bring to the search."""

    bank: Bank
    correlograms: Correlograms
    traces: np.ndarray
    """As [sign, trace], which traces are tried for each of `SIGNS`."""
    excluded: np.ndarray
    """As [source, target], the pairs that can have no edge."""

    def slower(self) -> "PairTest | None":
        """The same test with traces that suit slow responses, unless it has such traces itself."""
        return None

    @abstractmethod
    def screen(self) -> np.ndarray:
        """As [sign, source, target], the z-score of the best trace under `first_test`, with nothing explained."""

    @abstractmethod
    def pair(self, source: int, target: int, explained: np.ndarray) -> Pair:
        """One pair's correlogram, given the parts of it that other edges explain."""

    @abstractmethod
    def first_test(self, pair: Pair, sign: int) -> np.ndarray:
        """Each trace's z-score under a null hypothesis that is the same for all pairs."""

    @abstractmethod
    def z(self, pair: Pair, weights: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """The z-scores of weighted sums of the pair's residual that have these variances."""

    @abstractmethod
    def centre(self, pair: Pair, sign: int) -> np.ndarray:
        """The lags around zero that say nothing of the background when this sign is tested."""

    @abstractmethod
    def scatter(self, pair: Pair, level: np.ndarray) -> np.ndarray:
        """The variance at each lag of a correlogram whose mean is `level`."""

    @abstractmethod
    def exposure(self, source: int, target: int) -> float:
        """What the correlogram is divided by to give the effect of one spike or change of the source."""


def background_of(test: PairTest, pair: Pair, sign: int, own: np.ndarray) -> tuple[Background, np.ndarray, float]:
    """The pair's background, the lags that count for this direction, and the variance of the noise there.

    The lags in `own` may hold a response, and so are no witnesses of the background.
    """
    bank = test.bank
    kept = ~(test.centre(pair, sign) | pair.hidden)
    noise = float(pair.noise[kept].mean() * pair.dispersion.min())
    lags = range(bank.lags[0], bank.lags[-1] + 1)
    level = np.median(pair.residual)
    background = Background.fitted(lags, (pair.residual - level) / np.sqrt(noise + pair.doubt), kept & ~own)
    return background, kept & ((pair.doubt < 4 * noise) | (bank.lags >= 0)), noise
