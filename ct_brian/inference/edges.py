"""The search for edges: each pair is tested by itself, against shared input and against the edges found before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from ct_brian.inference.pairs import DOUBT, SIGNS, Pair, PairTest, background_of
from ct_brian.inference.strength import Edge, measured, response_window
from ct_brian.inference.tails import corrected

_SHARE_BACK, _SHARE_SLOW = 0.3, 0.1  # of `alpha`
_EVEN = 0.3  # the part of a level that stays spread evenly over signs and traces
_MARGIN = 0.7  # how far a pair may fall short in the screen, and still get the whole test
_STANDS_OUT = 3.1  # a z-score


Found = dict[int, dict[int, Edge]]
"""Edges by target and source."""
_Two = tuple[int, int]


def find_edges(test: PairTest, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Edge]]:
    """Scores, p-values corrected for all pairs, traces and signs, and signs, as [source, target]; and the edges.

    A score is the mean of a pair's z-score in the screen and that in the whole test.

    Most of `alpha` is spread over all pairs. Some goes to slow responses, if they have a test of their own. The rest is
    spread over the ways back along the edges found, which are few and far likelier than other pairs to be connected.
    """
    slow, size = test.slower(), len(test.excluded)
    search = _Search(size, alpha)
    search.everywhere(test, 1 - _SHARE_BACK - _SHARE_SLOW * bool(slow))
    if slow:
        search.everywhere(slow, _SHARE_SLOW)
    listed = search.p_values <= alpha
    back, known = listed.T & ~listed, listed & listed.T & (search.screened < search.screened.T)
    like = [search.best[test][ends] for ends in map(tuple, np.argwhere(known)) if ends in search.best[test]]
    search.among(test, np.where(back, np.inf, -np.inf), back.sum(), _SHARE_BACK, like)
    edges = [edge for into in search.found.values() for edge in into.values()]
    edges.sort(key=lambda edge: (search.p_values[edge.source, edge.target], -search.z[edge.source, edge.target]))
    scores = np.where(test.excluded, 0, (search.screened + np.maximum(search.z, 0)) / 2)
    return scores, search.p_values, search.signs, edges


class _Search:
    """What is known of each pair so far, as [source, target]."""

    def __init__(self, size: int, alpha: float) -> None:
        self._alpha = alpha
        self.found: Found = defaultdict(dict)
        self.best: dict[PairTest, dict[_Two, _Two]] = defaultdict(dict)
        """For each test and edge, the indices of the sign and the trace that suit it best."""
        self.screened, self.z = np.full((2, size, size), -np.inf)
        self.p_values, self.signs = np.ones((size, size)), np.ones((size, size), int)

    def everywhere(self, test: PairTest, share: float) -> None:
        """Screens all pairs, and tests those that score higher in this screen than in any earlier one."""
        allowed = ~test.excluded & ~np.eye(len(self.z), dtype=bool)
        by_sign, tests = test.screen(), allowed.size - len(allowed)
        screened, signs = by_sign.max(axis=0), by_sign.argmax(axis=0)
        suited = allowed & (screened > self.screened)
        self.screened[suited] = screened[suited]
        rest = suited & ~self.among(test, np.where(suited, screened, -np.inf), tests, share)
        rest &= self.p_values > self._alpha
        p_values = corrected(screened, tests / share / _even(test).max(axis=1)[signs])
        self.z[rest], self.p_values[rest] = screened[rest], p_values[rest]
        self.signs[rest] = np.take(SIGNS, signs[rest])

    def among(
        self, test: PairTest, screened: np.ndarray, tests: int, share: float, like: Sequence[_Two] = ()
    ) -> np.ndarray:
        """Spends a share of the level on a family of pairs, the likeliest first. Returns which got the whole test.

        Edges of one recording resemble each other. So a first round finds the sure ones, at the part of the level that
        is even, and the rest of it goes to the signs and traces which suit those, and any in `like`. The sure edges say
        nothing of an unconnected pair's noise, so the level holds. Each edge found leaves its part to the other pairs,
        as in Holm's procedure.
        """
        even, judged, passed = _even(test), dict[_Two, tuple[int, np.ndarray]](), set[_Two]()

        def p_values(sign: int, z: np.ndarray, weights: np.ndarray) -> np.ndarray:
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.nan_to_num(ndtr(-z) * (tests - len(passed)) / share / weights[SIGNS.index(sign)], nan=np.inf)

        def one_round(weights: np.ndarray, level: float) -> bool:
            before, least = len(passed), -ndtri(level * share * weights.max() / max(tests - len(passed), 1)) - _MARGIN
            pairs = np.argwhere(screened >= least)
            for source, target in pairs[np.argsort(-screened[tuple(pairs.T)], kind="stable")].tolist():
                ends = source, target
                if ends in passed or (ends in judged and p_values(*judged[ends], weights).min() > level):
                    continue
                pair, sign, z = _judged(test, source, target, self.found)
                judged[ends], p_value, trace = (sign, z), p_values(sign, z, weights).min(), int(z.argmax())
                is_edge = source in self.found[target]
                if p_value <= level:
                    passed.add(ends)
                    self.best[test][ends] = SIGNS.index(sign), trace
                    if not is_edge or z.max() > self.z[ends]:
                        self.found[target][source] = measured(test, pair, sign, trace)
                        self._note(ends, sign, z, min(p_value, self.p_values[ends]))
            return len(passed) > before

        one_round(even, _EVEN * self._alpha)
        votes = even.copy()
        for place in (*like, *(self.best[test][ends] for ends in passed)):
            votes[place] += 1
        weights = _EVEN * even + (1 - _EVEN) * votes / votes.sum()
        while one_round(weights, self._alpha):
            pass
        tested = np.zeros(screened.shape, bool)
        for ends, (sign, z) in judged.items():
            tested[ends] = True
            if (p_value := min(p_values(sign, z, weights).min(), 1)) <= self.p_values[ends] > self._alpha:
                self._note(ends, sign, z, p_value)
        return tested

    def _note(self, ends: tuple[int, int], sign: int, z: np.ndarray, p_value: float) -> None:
        self.signs[ends], self.z[ends], self.p_values[ends] = sign, z.max(), p_value


def _even(test: PairTest) -> np.ndarray:
    """Uniform weights for the tests, as [sign, trace]: equal for the signs, and within each for its traces."""
    return test.traces / test.traces.sum(axis=1, keepdims=True) / len(SIGNS)


def _judged(test: PairTest, source: int, target: int, found: Found) -> tuple[Pair, int, np.ndarray]:
    """The pair with all that is explained, its likelier sign, and each trace's z-score in the whole test."""
    bank = test.bank
    explained = np.zeros((4, len(bank.lags)))
    indirect, way_back, echo_back, echo = explained
    for other, edge in found[target].items():  # a chain, or a common driver
        if other != source:
            indirect += bank.seen(_through(_excess(test, source, other), edge.response))
    if back := found[source].get(target):
        before = 2 * bank.lags_needed - 1 - len(bank.lags)
        way_back += bank.seen(np.pad(back.response, (before, 0))[::-1]) * test.exposure(target, source)
        echo_back += bank.seen(_through(_repeats(test, target), back.response)[::-1])
    pair = test.pair(source, target, explained)
    first = {sign: test.first_test(pair, sign) for sign in SIGNS}
    leading = max(SIGNS, key=lambda sign: first[sign].max())
    trace = int(first[leading].argmax())
    if first[leading][trace] < 2:
        return pair, leading, first[leading]

    # The source's bursts and pauses repeat a response on both sides of it, where it would pass for background.
    excess = pair.residual - np.median(pair.residual)
    lags = np.flatnonzero(response_window(leading * excess / np.sqrt(pair.noise.mean()), bank, trace))
    repeats = _repeats(test, source) / test.exposure(source, target)
    response = np.zeros(len(excess))
    overlap = repeats[len(repeats) // 2 + lags - lags[:, None]] + np.eye(len(lags))
    response[lags] = np.linalg.lstsq(overlap, excess[lags], rcond=0.1)[0]
    echo += bank.seen(_through(repeats, response))
    pair = test.pair(source, target, explained)

    if not back and (answer := _answer(test, pair)) is not None:
        pair = replace(pair, hidden=pair.hidden | bank.within(answer, -1))
    # A response has flanks of the other sign. Its own sign is that of the greater departure from the background.
    background, kept, noise = background_of(test, pair, 0, bank.own)
    weights = bank.kernels - background.predicting(bank.kernels, kept & ~bank.own)
    variance = noise * (np.square(weights).sum(axis=1) + background.variance(weights))
    sign = max(SIGNS, key=lambda sign: test.z(pair, sign * weights, variance).max())
    return pair, sign, _tested(test, pair, sign)


def _answer(test: PairTest, pair: Pair) -> int | None:
    """The trace that shows a response the other way, if one stands out, and is not the flank of a peak at lag 0."""
    bank = test.bank
    if -bank.lags[0] < bank.first:
        return None
    reverse = test.pair(pair.target, pair.source, np.zeros((0, len(bank.lags))))
    between = (np.abs(bank.lags) < bank.first) & ~reverse.hidden
    rises = bank.kernels - np.outer(bank.kernels.sum(axis=1), between / max(between.sum(), 1))
    rise = rises @ reverse.residual / np.sqrt(np.square(rises) @ reverse.noise) if between.any() else np.nan
    z = np.zeros(len(bank.traces))
    for sign in SIGNS:
        if not np.all(flank := sign * rise < 2):
            z = np.maximum(z, np.where(flank, 0, test.first_test(reverse, sign)))
    return int(z.argmax()) if z.max() > _STANDS_OUT else None


def _excess(test: PairTest, first: int, second: int) -> np.ndarray:
    correlogram = test.correlograms.of(first, second)
    return correlogram - np.median(correlogram)


def _repeats(test: PairTest, channel: int) -> np.ndarray:
    """How much more often than by chance a channel's spikes or changes come at each lag from another of its own."""
    repeats = _excess(test, channel, channel)
    repeats[len(repeats) // 2] = 0
    return repeats


def _through(correlogram: np.ndarray, response: np.ndarray) -> np.ndarray:
    """From the correlogram of A with B, and the response of C to B, what follows for that of A with C."""
    return np.convolve(correlogram, np.pad(response, (len(correlogram) - len(response), 0)), "same")


def _tested(test: PairTest, pair: Pair, sign: int) -> np.ndarray:
    """Each trace's z-score: the lower of that in the first test and that against the fitted background."""
    z = np.where(test.traces[SIGNS.index(sign)], test.first_test(pair, sign), -np.inf)
    if z.max() > 2:
        background, kept, noise = background_of(test, pair, sign, test.bank.within(int(z.argmax())))
        level = pair.residual - background.removed(pair.residual, kept) + pair.explained.sum(axis=0)
        pair = replace(pair, noise=np.maximum(pair.noise, test.scatter(pair, level * kept)))
        weights = sign * background.removed(test.bank.kernels, kept)
        # Lean less on the lags where much was taken out.
        parts = pair.explained[pair.explained.any(axis=1)]
        directions = background.removed(parts, kept)
        overlaps = directions @ parts.T + noise / DOUBT**2 * np.eye(len(parts))
        weights -= weights @ parts.T @ np.linalg.solve(overlaps, directions)
        variance = np.square(weights) @ pair.noise * pair.dispersion + noise * background.variance(weights)
        variance += np.square(DOUBT * weights @ pair.explained.T).sum(axis=1)
        variance += np.square(weights) @ pair.doubt
        z = np.minimum(z, test.z(pair, weights, variance))
    return z
