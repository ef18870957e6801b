"""Delays for the values that continuous equations read from the source group.

A tap, one for each pair of neuron and delay that is in use, fetches its value from the history, and synapses read the
taps through an index that stays fixed. With one delay for all, the taps are the neurons themselves.
"""

from collections.abc import Mapping
from string import Template
from typing import Any

import brian2 as b2
import numpy as np
from brian2.core.variables import Constant

from ct_brian.language.history import DelayedSignal, History, delayed, fill
from ct_brian.language.schedule import CodeBlock
from ct_brian.language.scope import INDEX, GroupRange, in_cpp

# A standalone program has a tap for each synapse.
_STANDALONE = Template("""{
    const size_t taps = $uniform ? $element.size() : $synaptic_pre.size();
    $source.resize(taps); $lag.resize(taps); $read.resize(taps); $tap.resize($uniform ? 0 : taps);
    for (size_t k = 0; k < taps; k++) {
        $source[k] = $uniform ? k : $synaptic_pre[k];
        $lag[k] = (int)($delay[$uniform ? 0 : k]/$dt + 0.5);
        if (!$uniform) $tap[k] = k;
    }
    $resize
}""")


class DelayLine(History):
    """The history of a Synapses' source, read with the `delay` of each synapse."""

    def __init__(self, owner: b2.Synapses, label: str, clock: b2.Clock, signals: Mapping[str, DelayedSignal]) -> None:
        super().__init__(owner, label, GroupRange.of(owner.source), clock, signals, "delay")
        self.maybe_set = False  # all that can be known of the delays before a standalone program has run
        self.uniform = True
        for name in ("read", "source", "lag", "tap"):
            self.arrays.add_dynamic_array(self._name(name), size=0, dtype=np.int32)
        for name, signal in signals.items():
            self.arrays.add_dynamic_array(delayed(name), size=0, dimensions=signal.like.dim, dtype=signal.like.dtype)

    def in_use(self) -> bool:
        if self.standalone:
            return self.maybe_set
        return bool(self.extremes()[1] / self.clock.dt_ + 0.5 >= 1)

    def never_instant(self) -> bool:
        if self.standalone:
            return self.maybe_set
        return bool(self.extremes()[0] / self.clock.dt_ + 0.5 >= 1)

    def shape(self) -> Any:
        return super().shape(), self.in_use(), self.uniform, len(self._array("tap"))

    def prepare(self, now: float, may_change: bool, in_run: bool) -> None:
        """Fit the history and the taps to the delays, the synapses and dt as they are now."""
        self.fit(now, may_change)
        if self.in_use() and self.standalone:
            self.uniform = self._set_taps_standalone()
        elif self.in_use():
            self._array("tap").read_only = self._array("tap").constant = not may_change  # so that synapses may sleep
            self.uniform = self._set_taps(in_run)
        for name in self.signals:
            self.arrays.indices[delayed(name)] = INDEX["pre"] if self.uniform else self._name("tap")

    def _set_taps(self, in_run: bool) -> bool:
        lags, width = self.lags(), len(self.end.group)
        uniform = bool(lags.min() == lags.max())
        if uniform:
            pairs = int(lags[0]) * width + np.arange(width)
        else:
            keys = lags.astype(np.int32) * width + self.arrays["_synaptic_pre"].get_value()
            if self._array("tap") not in self.arrays.owner._registered_variables:
                self.arrays.owner.register_variable(self._array("tap"))
            if self._has_taps_for(keys):
                return False
            pairs, taps = np.unique(keys, return_inverse=True)
            fill(self._array("tap"), taps)
            if in_run:  # keep spare taps, because a change in their number needs new code
                room = len(self._array("lag"))
                pairs = np.resize(pairs, room if len(pairs) <= room else min(2 * len(pairs), len(keys)))
        fill(self._array("source"), pairs % width)
        fill(self._array("lag"), pairs // width)
        for variable in [self._array("read"), *(self.arrays[delayed(name)] for name in self.signals)]:
            variable.resize(len(pairs))
        return uniform

    def _has_taps_for(self, keys: np.ndarray) -> bool:
        """Whether each synapse already reads the tap of its lag and source. That is quicker to see than to sort."""
        tap, lag, source = (self._array(name).get_value() for name in ("tap", "lag", "source"))
        if len(tap) != len(keys) or tap.max() >= len(lag):
            return False
        return np.array_equal((lag * len(self.end.group) + source)[tap], keys)

    def _set_taps_standalone(self) -> bool:
        uniform = bool(self.arrays["delay"].scalar)
        code = _STANDALONE.substitute(
            {name: in_cpp(self._array(name)) for name in ("element", "read", "source", "lag", "tap")},
            delay=in_cpp(self.arrays["delay"]),
            synaptic_pre=in_cpp(self.arrays["_synaptic_pre"]),
            resize=" ".join(f"{in_cpp(self.arrays[delayed(name)])}.resize(taps);" for name in self.signals),
            uniform=int(uniform),
            dt=repr(self.clock.dt_),
        )
        self.arrays.device.insert_code("main", code)
        return uniform

    def reading(self) -> list[CodeBlock]:
        group, bindings = self.end.group, self.bindings("_read")
        bindings.bind("_lag", self._array("lag")).bind("_source", self._array("source"))
        if not self.standalone:
            bindings.bind("N", Constant("N", len(self._array("lag"))))
        elif not self.uniform:
            group = self.arrays.owner
        return self.fetching(group, bindings, [], "_source")
