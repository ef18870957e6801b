"""A ring buffer with the past values of some variables of one group, and the code that writes and reads it.

Each step writes one row. Sample number n, counted from 1, is in row n % rows.
"""

import math
from collections.abc import Mapping
from string import Template
from typing import Any, NamedTuple

import brian2 as b2
import numpy as np
from brian2.core.variables import Constant, Variable
from brian2.groups.group import Group

from ct_brian.errors import InputError
from ct_brian.language.schedule import CodeBlock, ScheduledCode
from ct_brian.language.scope import Bindings, GroupRange, Span, in_cpp, is_standalone, size_in_cpp, title

MAX_HISTORY = 2**30  # values kept of one variable
# So that a delay can be made longer later, this much is kept without need: in seconds, and at most in values.
RESERVE, MAX_RESERVE = 0.1, 2**20

_SCALARS = {
    "count": np.int64,  # the number of the newest sample
    "first": np.int32,  # the number of the sample that stands for all time before the start
    "rows": np.int32,
    "spacing": np.float64,  # the dt of the samples
    "begun": np.bool_,  # whether the next two have been set since the trial began
    "began": np.float64,  # the time at which it did
    "known_from": np.float64,  # the earliest time of which the values were kept
}

# A standalone program learns its delays only as it runs, so it sizes the arrays itself.
_STANDALONE = Template("""{
    const size_t width = $width;
    double longest = 0;
    for (size_t k = 0; k < $delays; k++) {
        const double steps = $delay[k]/$dt + 0.5;
        if (!(steps >= 0.5 && (std::max(steps, $asked) + 1)*width <= $limit)) {
            std::cerr << "$title: a delay is negative, or too long to keep." << std::endl;
            return 1;
        }
        longest = std::max(longest, floor(steps));
    }
    const double reserve = std::max($asked, std::min($reserve, floor($most/(width + 1.0))));
    if ($count[0] == 0 && !($forgot && longest > 0)) {
        $rows[0] = (int)std::max(longest, reserve) + 1;
        $spacing[0] = $dt;
    } else if ($count[0] == 0 || longest >= $rows[0] || $spacing[0] != $dt || $write.size() != width) {
        std::cerr << "$title: a delay reaches back to values that were not kept, or dt has changed. Call "
                  << "keep_history() before the first run, or reset_derivatives() in between." << std::endl;
        return 1;
    }
    $write.resize(width);
    $element.resize(width);
    for (size_t k = 0; k < width; k++) $element[k] = k;
    $resize
}""")


class DelayedSignal(NamedTuple):
    """Something to delay: a variable of the group, or an array of its changes that the owner holds."""

    code: str
    like: Variable
    is_change: bool


def _least_and_most(delays: np.ndarray) -> tuple[float, float]:
    return delays.min(initial=np.inf), delays.max(initial=0)


class History:
    """The past of the signals that are sampled on one clock. `delay` names the owner's array of delays.

    It is written also while its owner is switched off, so that the past is true when that is switched on again.
    """

    most_blocks = 4

    def __init__(
        self,
        owner: Group,
        label: str,
        end: GroupRange,
        clock: b2.Clock,
        signals: Mapping[str, DelayedSignal],
        delay: str,
    ) -> None:
        self.arrays = owner.variables
        self.end = end
        self.is_own = end.variables is owner.variables
        self.label = label
        self.clock = clock
        self.signals = dict(signals)
        self.delay = delay
        self.asked = 0.0  # seconds that the user wants kept
        self.is_kept = False  # whether it is written in this run
        for name, dtype in _SCALARS.items():
            self.arrays.add_array(self._name(name), size=1, dtype=dtype, scalar=True)
        for name in ("write", "element"):
            self.arrays.add_dynamic_array(self._name(name), size=0, dtype=np.int32, unique=True)
        for name, signal in signals.items():
            self.arrays.add_dynamic_array(_history(name), size=0, dimensions=signal.like.dim, dtype=signal.like.dtype)
        _Record(owner, f"record_{label}", self, most=2)
        self.recall = _Recall(owner, f"recall_{label}", self, most=self.most_blocks)

    def _name(self, name: str) -> str:
        return f"_{self.label}_{name}"

    def _array(self, name: str) -> Variable:
        return self.arrays[self._name(name)]

    @property
    def standalone(self) -> bool:
        return is_standalone(self.arrays)

    def lags(self) -> np.ndarray:
        """The delays in steps, rounded as Brian2 rounds the delay of a spike."""
        return np.floor(self.arrays[self.delay].get_value() / self.clock.dt_ + 0.5)

    def extremes(self) -> tuple[float, float]:
        """The least and the longest delay. The engine keeps them for as long as no delay can have changed."""
        delay = self.arrays[self.delay]
        changes = getattr(delay.device, "changes", None)
        return changes.derived(delay, _least_and_most) if changes else _least_and_most(delay.get_value())

    def in_use(self) -> bool:
        """Whether anything is read from it."""
        return True

    def never_instant(self) -> bool:
        return True

    def reading(self) -> list[CodeBlock]:
        raise NotImplementedError

    def read_for_reading(self) -> list[Span]:
        return []

    def has_values(self) -> bool:
        return self.is_kept if self.standalone else self._array("count").item() > 0

    def reset(self) -> None:
        for name, value in {"count": 0, "begun": False, "first": int(not self.recall.looped)}.items():
            self._array(name).set_value(value)
        self.is_kept &= not self.standalone

    def fit(self, now: float, may_change: bool) -> None:
        """Make room for the delays, the group and dt as they are now. With `may_change`, a delay may come later."""
        had_values = self.has_values()
        if not self._array("begun").item():
            elapsed = 0 if self.standalone else self._array("count").item() * self._array("spacing").item()
            for name, value in {"begun": True, "began": now - elapsed, "known_from": now - elapsed}.items():
                self._array(name).set_value(value)
        if not had_values:
            self._array("first").set_value(int(not self.recall.looped))
        self.is_kept = had_values or may_change or self.asked > 0 or self.in_use()
        if not self.standalone:
            self._fit_here(now)
        elif self.is_kept:
            self._fit_standalone(forgot=not had_values and now > self._array("began").item())

    def _reserve(self) -> tuple[float, float]:
        """In steps: the history that `keep_history` has asked for, and the default reserve."""
        return float(math.ceil(self.asked / self.clock.dt_)), float(math.ceil(RESERVE / self.clock.dt_))

    def _fit_here(self, now: float) -> None:
        (least, most), width = self.extremes(), len(self.end.group)
        if not (least >= 0 and most < np.inf):
            raise InputError(
                f"{title(self.arrays.owner)}: a delay is negative or not finite. Set delays of 0*ms or more."
            )
        if not self.is_kept:
            return
        longest, (asked, reserve) = np.floor(most / self.clock.dt_ + 0.5), self._reserve()
        rows = int(max(longest, asked, min(reserve, MAX_RESERVE // (width + 1)))) + 1
        if rows * width > MAX_HISTORY:
            raise InputError(
                f"{title(self.arrays.owner)}: a delay of {max(most, self.asked) * b2.second} is "
                f"{rows - 1} steps, and for {width} neurons that is more than the {MAX_HISTORY} values that can be "
                "kept. Check the delay's unit, or raise dt."
            )
        count, old_rows = self._array("count").item(), self._array("rows").item()
        intact = count > 0 and all(len(self.arrays[_history(name)]) == old_rows * width for name in self.signals)
        self._require_past(now, longest * self.clock.dt_, old_rows if intact else 0)
        fill(self._array("element"), np.arange(width))
        self._array("write").resize(width)
        if not intact:
            self._array("count").set_value(0)
            for name in self.signals:
                self.arrays[_history(name)].resize(rows * width)
        elif rows <= old_rows and self._array("spacing").item() == self.clock.dt_:
            return
        else:
            self._resample(rows, width)
        self._array("rows").set_value(rows)
        self._array("spacing").set_value(self.clock.dt_)

    def _require_past(self, now: float, delay: float, rows: int) -> None:
        spacing = self._array("spacing").item()
        known_from = max(self._array("known_from").item(), now - rows * spacing)
        if max(self._array("began").item(), now - delay) < known_from - 0.51 * max(spacing, self.clock.dt_):
            raise InputError(
                f"{title(self.arrays.owner)}: at t = {now * b2.second}, a delay of {delay * b2.second} reaches back to "
                f"values that were not kept; those of the last {(now - known_from) * b2.second} were. Call "
                "keep_history(longest_delay) before the first run, or reset_derivatives() now to start from the "
                "present values."
            )
        self._array("known_from").set_value(known_from)

    def _resample(self, rows: int, width: int) -> None:
        """Fit the history to a new length or dt. Before the oldest row, the variables are taken to be constant."""
        count, first, old_rows, spacing = (self._array(name).item() for name in ("count", "first", "rows", "spacing"))
        kept = np.arange(max(count - old_rows + 1, first), count + 1)
        ages = np.ceil(np.arange(rows, -1, -1) * self.clock.dt_ / spacing - 1e-6).astype(int)
        for name, signal in self.signals.items():
            history = self.arrays[_history(name)]
            past = history.get_value().reshape(old_rows, width)[kept % old_rows]
            if signal.is_change:  # the next one to be measured starts at the last sample, so they count back from that
                new = np.diff(past.cumsum(axis=0)[(len(kept) - 1 - ages).clip(0)], axis=0)
            else:
                new = past[(len(kept) - ages[:-1]).clip(0)]
            fill(history, np.roll(new, 1, axis=0).ravel())
        self._array("count").set_value(rows)

    def _fit_standalone(self, forgot: bool) -> None:
        names = {name: in_cpp(self._array(name)) for name in ("count", "rows", "spacing", "write", "element")}
        histories = [in_cpp(self.arrays[_history(name)]) for name in self.signals]
        asked, reserve = self._reserve()
        code = _STANDALONE.substitute(
            names,
            delay=in_cpp(self.arrays[self.delay]),
            delays=size_in_cpp(self.arrays[self.delay]),
            width=size_in_cpp(self.end.variables["_synaptic_pre" if self._of_synapses else "i"]),
            resize=" ".join(f"{history}.resize({names['rows']}[0]*width);" for history in histories),
            dt=repr(self.clock.dt_),
            asked=asked,
            reserve=reserve,
            forgot=int(forgot),
            most=MAX_RESERVE,
            limit=MAX_HISTORY,
            title=title(self.arrays.owner),
        )
        self.arrays.device.insert_code("main", code)

    @property
    def _of_synapses(self) -> bool:
        return isinstance(self.end.group, b2.Synapses)

    @property
    def element(self) -> str:
        """Code for the index of an element of the group. In a Synapses, `i` is that of its source."""
        return "_element" if self._of_synapses else "i"

    def shape(self) -> Any:
        """What the code depends on. While it stays the same, new delays need no new code."""
        return self.is_kept, [len(self.arrays[name(signal)]) for signal in self.signals for name in (_history, delayed)]

    def bindings(self, index: str) -> Bindings:
        """Short names for the arrays, with the history seen through the index `_write` or `_read`."""
        bindings = self.end.group._bindings() if self.is_own and index == "_write" else Bindings()
        width = self.end.variables["N"] if self._of_synapses else Constant("_width", len(self.end.group))
        bindings.bind("_width", width)
        for name in ("count", "first", "rows", "spacing", "element", index[1:]):
            bindings.bind(f"_{name}", self._array(name))
        for name, signal in self.signals.items():
            bindings.bind(_history(name), self.arrays[_history(name)], index)
            bindings.borrow(self.arrays, [delayed(name)] if index == "_read" else [signal.code] * signal.is_change)
        return bindings

    def writing(self, count: bool, sample: str) -> list[CodeBlock]:
        group, bindings = self.end.group, self.bindings("_write")
        aim = ["_count += 1"] * count + [f"_row = (({sample}) % _rows)*_width", f"_write = _row + {self.element}"]
        store = [f"{_history(name)} = {signal.code}" for name, signal in self.signals.items()]
        return [CodeBlock(group, aim, bindings), CodeBlock(group, store, bindings)]

    def fetching(self, group: Group, bindings: Bindings, before: list[str], source: str) -> list[CodeBlock]:
        """Reads `_lag` steps back. Until a delay has passed, it stays on the first sample, and sees no change."""
        aim = [
            "_head = _count % _rows",
            "_known = _count - _first",
            *before,
            "_row = _head - _lag + (_lag - _known)*int(_lag > _known)",
            f"_read = (_row + _rows*int(_row < 0))*_width + {source}",
        ]
        fetch = [
            f"{delayed(name)} = {_history(name)}" + ("*int(_lag < _count)" if signal.is_change else "")
            for name, signal in self.signals.items()
        ]
        return [CodeBlock(group, aim, bindings), CodeBlock(group, fetch, bindings)]


def delayed(name: str) -> str:
    return f"_delayed_{name.lstrip('_')}"


def _history(name: str) -> str:
    return f"_history_{name.lstrip('_')}"


def fill(variable: Variable, values: np.ndarray) -> None:
    variable.resize(len(values))
    variable.set_value(values)


class _HistoryCode(ScheduledCode):
    def __init__(self, owner: Group, label: str, history: History, most: int) -> None:
        super().__init__(owner, label, history.clock, most=most)
        self.history = history
        self.runs_in_pauses = True

    def buffers(self) -> list[Span]:
        return [Span(self.history.arrays[_history(name)]) for name in self.history.signals]


class _Record(_HistoryCode):
    def reads(self) -> list[Span]:
        history, end = self.history, self.history.end
        signals = history.signals.values()
        changes = [Span(history.arrays[signal.code], end.start, end.stop) for signal in signals if signal.is_change]
        values = [signal.code for signal in signals if not signal.is_change]
        return changes + (self.owner._spans(values) if history.is_own else end.spans(values))

    def writes(self) -> list[Span]:
        return self.buffers()

    def blocks(self) -> list[CodeBlock]:
        return self.history.writing(not self.history.recall.looped, "_count") if self.history.is_kept else []


class _Recall(_HistoryCode):
    def reads(self) -> list[Span]:
        return self.buffers() + self.history.read_for_reading()

    def writes(self) -> list[Span]:
        return [Span(self.history.arrays[delayed(name)]) for name in self.history.signals]

    def can_run_first(self) -> bool:
        return self.history.in_use() and self.history.never_instant()

    def blocks(self) -> list[CodeBlock]:
        history = self.history
        if not history.is_kept:
            return []
        # In a loop the present value is not known yet. The value from before any sum is the history before the start.
        early = history.writing(True, "_count*int(_count > 1)") if self.looped else []
        return early + (history.reading() if history.in_use() else [])
