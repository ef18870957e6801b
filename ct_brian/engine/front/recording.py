"""Monitors. Compiled code fills arrays of a fixed size, which are emptied into Brian2's growing ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ct_brian.engine import ir
from ct_brian.engine.front.events import event_list
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.statements import Statements
from ct_brian.engine.ir import LANE, ZERO, Buffer, Expr
from ct_brian.engine.ops import Attachment, Loop, Op, Store

_STAGED_VALUES = 1 << 16  # for each variable: large enough to make emptying rare, small enough to stay in cache


class Stage(Attachment):
    """Rows on their way into a monitor. `widths` gives the values in a row, for each of the monitor's variables."""

    def __init__(self, monitor: Any, widths: Mapping[str, int], least_rows: int = 1) -> None:
        self._monitor = monitor
        self._variables = {name: monitor.variables[name] for name in widths}
        self._length = monitor.variables["N"].get_value()
        self._rows = least_rows + _STAGED_VALUES // max([1, *widths.values()])
        self._used = Buffer.zeros("used", 1, np.int64)
        self.buffers = {
            name: Buffer.zeros("staged", self._rows * width, self._variables[name].dtype)
            for name, width in widths.items()
        }
        self._tables = [
            (variable, self.buffers[name].array.reshape((self._rows, widths[name])[: variable.ndim]))
            for name, variable in self._variables.items()
        ]
        self.row = ir.load(self._used)

    def store(self, name: str, index: Expr, value: Expr) -> Store:
        return Store(self.buffers[name], index, ir.cast(value, self.buffers[name].kind))

    def loop(self, runner: Any, rows: Expr, once: tuple[Store, ...] = (), **fields: Any) -> Loop:
        """A loop that adds so many rows."""
        return Loop(
            owner=runner.name,
            clock=runner.clock,
            once=(*once, Store(self._used, ZERO, self.row + rows)),
            full=ir.compare("greater", self.row + rows, ir.parameter("rows", self._rows)),
            make_room=self.give,
            **fields,
        )

    def give(self) -> None:
        used = int(self._used.array[0])
        if used:
            start = int(self._length[0])
            self._monitor.resize(start + used)
            for variable, table in self._tables:
                variable.get_value()[start:] = table[:used]
            self._length[0], self._used.array[0] = start + used, 0


def _time(runner: Any, program: Program) -> Expr:
    return ir.load(program.buffer(runner.clock.variables["t"]))


def state_monitor(runner: Any, program: Program) -> list[Op]:
    indices = program.buffer(runner.variables["_indices"])
    code = Statements(runner, program, ir.load(indices, LANE), program.limit(indices))
    names = sorted(runner.template_kwds["_recorded_variables"])
    stage = Stage(runner, dict.fromkeys(names, len(indices)) | {"t": 1})
    program.attachments.append(stage)
    width = ir.parameter("lanes", len(indices))
    cell = stage.row * width + LANE
    stores = tuple(stage.store(name, cell, code.temporaries[f"_to_record_{name}"]) for name in names if name != "t")
    once = (stage.store("t", stage.row, _time(runner, program)),)
    return [stage.loop(runner, ir.literal(1), once, stop=width, stores=stores)]


def _source_range(runner: Any) -> range:
    return range(*(int(runner.variables[name].get_value()) for name in ("_source_start", "_source_stop")))


def event_monitor(runner: Any, program: Program) -> list[Op]:
    space = program.buffer(runner.template_kwds["eventspace_variable"])
    neurons = _source_range(runner)
    ops, count, neuron = event_list(runner, space, neurons)
    code = Statements(runner, program, neuron, neurons.stop)
    names = sorted(runner.template_kwds["record_variables"])
    stage = Stage(runner, dict.fromkeys(names, 1), least_rows=len(space))
    program.attachments.append(stage)
    stores = [stage.store(name, stage.row + LANE, code.temporaries[f"_to_record_{name}"]) for name in names]
    tally = program.buffer(runner.variables["count"])
    own = neuron - ir.parameter("offset", neurons.start)
    stores.append(Store(tally, own, ir.load(tally, own) + 1))
    return [*ops, stage.loop(runner, count, stop=count, stores=tuple(stores), independent=False)]


def rate_monitor(runner: Any, program: Program) -> list[Op]:
    neurons = _source_range(runner)
    ops, count, _ = event_list(runner, program.buffer(runner.variables["_spikespace"]), neurons)
    stage = Stage(runner, {"t": 1, "rate": 1})
    program.attachments.append(stage)
    rate = count / ir.parameter("dt", runner.clock.dt_) / ir.parameter("neurons", len(neurons))
    once = (stage.store("t", stage.row, _time(runner, program)), stage.store("rate", stage.row, rate))
    return [*ops, stage.loop(runner, ir.literal(1), once, stop=ZERO)]
