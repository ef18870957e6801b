"""Random subsets of many ranges at once, for `connect`. Each result is the rows, and the places in them, in order."""

import math

import numpy as np

Chosen = tuple[np.ndarray, np.ndarray]

# Up to this length, and above this chance, Brian2's numpy target draws one number for each candidate.
_SHORT, _LIKELY = 1000, 0.25


def everything(lengths: np.ndarray) -> Chosen:
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def draws_for(length: int, chance: float) -> float:
    """About how many random numbers `by_chance` needs for one row."""
    return length if length <= _SHORT or chance > _LIKELY else length * chance + 10


def by_chance(lengths: np.ndarray, chances: np.ndarray) -> Chosen:
    """Each place with its row's chance. Where all rows are alike, the draws are those of Brian2's numpy target."""
    length, chance = int(lengths.max()), float(chances.max())
    alike = lengths.min() == length and chances.min() == chance
    if chance == 0 or length == 0:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if draws_for(length, chance) < length:
        return _by_jumps(len(lengths), length, chance) if alike else _along_a_line(lengths, chances)
    if alike and chance == 1:
        return everything(lengths)
    hits = np.random.rand(len(lengths), length) < chances[:, None]
    if not alike:
        hits &= np.arange(length) < lengths[:, None]
    cells = np.flatnonzero(hits)
    rows = cells // length
    return rows, cells - rows * length


def _along_a_line(lengths: np.ndarray, chances: np.ndarray) -> Chosen:
    """Sparse sampling for rows of unequal lengths or chances.

    Each place is an interval of width -log(1 - chance) on one line, and is chosen if a Poisson process of unit rate has
    a point in it.
    """
    widths = -np.log1p(-chances)
    bounds = np.concatenate([[0], np.cumsum(lengths * widths)])
    generator = np.random.default_rng(np.random.randint(2**63, dtype=np.int64))
    points = generator.standard_exponential(generator.poisson(bounds[-1]) + 1).cumsum()
    points *= bounds[-1] / points[-1]  # all but the last are now uniform on the line, and in order
    hits = np.diff(np.searchsorted(points[:-1], bounds))
    rows = np.repeat(np.arange(len(lengths)), hits)
    places = ((points[: len(rows)] - bounds[:-1].repeat(hits)) / widths.repeat(hits)).astype(np.int64)
    np.minimum(places, (lengths - 1).repeat(hits), out=places)  # against rounding
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (places[1:] != places[:-1]) | (rows[1:] != rows[:-1])
    return rows[is_new], places[is_new]


def _by_jumps(count: int, length: int, chance: float) -> Chosen:
    """The gaps between hits are geometric. A row takes them in batches, until they reach past its end."""

    def batch(rest: int) -> int:
        return math.ceil(rest * chance * 1.05) + 10

    usual, reach = batch(length), np.zeros(1, np.int64)
    starts, end, drawn, sums = [], 0, 0, reach.data
    for row in range(count):
        starts.append(start := end)
        end += usual
        while True:
            if end > drawn:  # draw no more than is sure to be used
                gaps = np.log(np.random.rand(end - drawn + usual * (count - 1 - row)))
                gaps *= 1 / np.log(1 - chance)
                reach = np.concatenate([reach, np.ceil(gaps.clip(1, length + 1, out=gaps), out=gaps).astype(np.int64)])
                np.cumsum(reach[drawn:], out=reach[drawn:])
                drawn, sums = len(reach) - 1, reach.data
            if (rest := length - (sums[end] - sums[start])) <= 0:
                break
            end += batch(rest)
    first = np.array(starts)
    hits = np.searchsorted(reach, reach[first] + length, side="right") - first - 1
    taken = np.repeat(first + 1 - (np.cumsum(hits) - hits), hits)
    taken += np.arange(len(taken))
    return np.repeat(np.arange(count), hits), reach[taken] - np.repeat(reach[first] + 1, hits)


def of_size(lengths: np.ndarray, sizes: np.ndarray) -> Chosen:
    """So many places of each row, all sets being equally likely. A row that takes most draws those that it leaves."""
    width, dense = max(1, int(lengths.max())), 2 * sizes > lengths
    rows = np.repeat(np.arange(len(sizes)), np.where(dense, lengths - sizes, sizes))
    cells = np.zeros(0, np.int64)
    while len(rows):  # draw with replacement, and draw again for each repeat
        new = np.sort(rows * width + (np.random.rand(len(rows)) * lengths[rows]).astype(np.int64))
        cells = np.sort(np.concatenate([cells, new]), kind="stable") if len(cells) else new
        repeated = np.concatenate([[False], cells[1:] == cells[:-1]])
        rows, cells = cells[repeated] // width, cells[~repeated]
    if dense.any():
        rows, places = everything(np.where(dense, lengths, 0))
        cells = np.setxor1d(cells, rows * width + places, assume_unique=True)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    return rows, cells - rows * width
