"""Known edges, against which scores are judged."""

import re
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ct_brian.errors import InputError
from ct_brian.recordings.choice import label, stem
from ct_brian.recordings.data import listed
from ct_brian.recordings.variables import variables_of

_SOURCES, _TARGETS = ("source", "pre", "from", "sender", "src"), ("target", "post", "to", "receiver", "dst")


def read_truth(source: Any, names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """1 or 0 as [source, target] and NaN where unknown, with notes, from rows of source, target and perhaps weight.

    Pairs that are not listed count as unconnected, unless the list marks some pair with a weight of 0.

    Examples:
        >>> truth, notes = read_truth(pd.DataFrame({"source": ["a"], "target": ["b"]}), ["a", "b"])
        >>> truth.tolist()
        [[nan, 1.0], [0.0, nan]]
    """
    sources, targets, weights = _columns(source, names)
    places = {name: place for place, name in enumerate(names)}
    truth = np.full((len(names), len(names)), np.nan if (weights == 0).any() else 0.0)
    for first, second, weight in zip(sources, targets, weights, strict=True):
        if first in places and second in places:
            truth[places[first], places[second]] = np.abs(np.sign(weight))
    np.fill_diagonal(truth, np.nan)
    unknown = [name for name in dict.fromkeys([*sources, *targets]) if name not in places]
    notes = [f"truth names {listed(unknown)}, but the channels analysed are {listed(names)}."] if unknown else []
    for value, what in ((1, "connected"), (0, "unconnected")):
        if not (truth == value).any():
            raise InputError(" ".join([f"there is no {what} pair among the channels, and so no AUROC.", *notes]))
    return truth, notes


def _columns(source: Any, names: Sequence[str]) -> tuple[list[str], list[str], np.ndarray]:
    if not isinstance(source, str | PathLike | pd.DataFrame | np.ndarray | dict):
        source = pd.DataFrame(list(source))
    variables = variables_of(source, _SOURCES + _TARGETS)
    matrices = {name: value for name, value in variables.items() if getattr(value, "ndim", 0) == 2}
    edges = [value for name, value in matrices.items() if len(variables) == 1 or re.search("edge|truth", stem(name))]
    if len(variables) == 1 and not edges:  # one row
        edges = [np.atleast_2d(*variables.values())]
    if edges:
        columns = list(edges[0].T)
    else:
        by_stem = {re.sub(r"s$|ids?$", "", stem(name)): name for name in variables}
        ends = [by_stem[word] for words in (_SOURCES, _TARGETS) for word in words if word in by_stem]
        order = [*ends, *(name for name in variables if name not in ends)] if len(ends) == 2 else list(variables)
        columns = [variables[name] for name in order]
        if len(ends) < 2 and not isinstance(source, pd.DataFrame) and set(order[:2]) <= set(names):
            columns = [np.array([name, *variables[name]], object) for name in order]  # the header is the first edge
    if len(columns) not in (2, 3) or len({np.shape(column) for column in columns}) > 1:
        raise InputError("give an edge list: rows of source, target and, if you like, a weight or 0.")
    try:
        weights = np.asarray(columns[2], float) if len(columns) == 3 else np.ones(len(columns[0]))
    except ValueError as error:
        raise InputError(f"the third column must hold numbers, with 0 for no edge ({error}).") from error
    return [label(name) for name in columns[0]], [label(name) for name in columns[1]], weights
