"""How well scores match a known truth, and how sure a count of trials is."""

import numpy as np
from scipy.special import bdtr, ndtri


def roc_curve(scores: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates as the threshold falls. Tied scores make one diagonal stretch.

    Examples:
        >>> false_rate, true_rate = roc_curve(np.array([0.9, 0.5, 0.1]), np.array([True, False, True]))
    """
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    hits = np.append(0, np.cumsum(truth[order])[ends])
    false_alarms = np.append(0, ends + 1) - hits
    return false_alarms / false_alarms[-1], hits / hits[-1]


def auroc(scores: np.ndarray, truth: np.ndarray) -> float:
    """The chance that a true edge scores above a false one.

    Examples:
        >>> float(auroc(np.array([0.9, 0.5, 0.1]), np.array([True, False, True])))
        0.5
    """
    false_rate, true_rate = roc_curve(scores, truth)
    return float(np.trapezoid(true_rate, false_rate))


def wilson_interval(hits: float, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion. `hits` may be fractional, where a tie counts as half.

    Examples:
        >>> low, high = wilson_interval(8, 10)
    """
    z = float(ndtri(0.975))
    centre = (hits + z**2 / 2) / (trials + z**2)
    half = z * (hits * (trials - hits) / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def sign_test(first: np.ndarray, second: np.ndarray) -> float:
    """The one-sided p-value for `first` being above `second`, from the matched pairs that differ.

    Examples:
        >>> float(sign_test(np.array([2, 3, 4]), np.array([1, 1, 1])))
        0.125
    """
    wins, losses = np.count_nonzero(first > second), np.count_nonzero(first < second)
    return float(bdtr(losses, wins + losses, 0.5))
