"""From a network's objects to the optimised schedule of one run."""

from dataclasses import dataclass
from typing import Any

import brian2 as b2

from ct_brian.engine import internals
from ct_brian.engine.backend import foreign
from ct_brian.engine.front.objects import translate
from ct_brian.engine.front.program import Program
from ct_brian.engine.ir import LANE, Buffer, Expr
from ct_brian.engine.noise import Noise
from ct_brian.engine.ops import Callback, Loop, Op, Schedule, UnsupportedError
from ct_brian.engine.passes.fuse import fuse
from ct_brian.engine.passes.hoist import hoist_constant_terms, hoist_neuron_terms
from ct_brian.engine.passes.layout import choose_layouts
from ct_brian.engine.passes.linear import collect_terms
from ct_brian.engine.passes.parts import ThreadLimit, cut_into_parts
from ct_brian.engine.passes.silence import let_silent_synapses_sleep

_RARE = 100  # steps between calls of Python, from which it pays to keep state in another form meanwhile


@dataclass
class Plan:
    schedule: Schedule
    compiled: list[str]  # the names of the compiled objects
    fallbacks: dict[str, str]  # the reason, for each object that Brian2 runs
    draws: bool  # whether compiled code uses random numbers
    extents: dict[Any, tuple[int, int]]  # of the variables that can grow, such as those of synapses

    def is_stale(self) -> bool:
        """Whether Python has added or removed synapses or spikes, so that arrays may have moved."""
        return any(_extent(variable) != extent for variable, extent in self.extents.items())


def _extent(variable: Any) -> tuple[int, int]:
    return variable.size, getattr(variable, "resizes", 0)


def make_plan(objects: list[b2.BrianObject], noise: Noise, threads: ThreadLimit, keep_apart: bool) -> Plan:
    program = Program(noise, has_callbacks=any(internals.runs_python(obj) for obj in objects))
    ops, compiled, fallbacks = _translate_all(objects, program)
    if fallbacks and not program.has_callbacks and _foreign_calls(ops):
        program = Program(noise, has_callbacks=True)  # what falls back may change the globals of what does not
        ops, compiled, fallbacks = _translate_all(objects, program)
    _check_indices(ops, program)

    schedule = Schedule(ops, program.attachments)
    ticking = frozenset(buffer for buffer in program.buffers.values() if buffer.name in ("t", "timestep"))
    _optimise(schedule, ticking, threads, keep_apart)
    extents = {variable: _extent(variable) for variable in program.buffers if getattr(variable, "dynamic", False)}
    for variable in extents:
        variable.device = b2.get_device()  # which counts the resizes, also of what was made before it was selected
    return Plan(schedule, compiled, fallbacks, program.random_sites > 0, extents)


def _translate_all(objects: list[b2.BrianObject], program: Program) -> tuple[list[Op], list[str], dict[str, str]]:
    ops: list[Op] = []
    compiled, fallbacks = [], {}
    for obj in objects:
        callback = Callback(owner=obj.name, clock=obj.clock, run=obj.run)
        if internals.runs_python(obj):
            ops.append(callback)
        elif internals.code_objects(obj):
            try:
                ops += _translate(obj, program)
                compiled.append(obj.name)
            except UnsupportedError as reason:
                ops.append(callback)
                fallbacks[obj.name] = str(reason)
    return ops, compiled, fallbacks


def _foreign_calls(ops: list[Op]) -> list[Expr]:
    return [expr for op in ops if isinstance(op, Loop) for expr in op.nodes if expr.op == "foreign"]


def _translate(obj: b2.BrianObject, program: Program) -> list[Op]:
    attached = len(program.attachments)
    try:
        ops = translate(obj, program)
        for call in _foreign_calls(ops):
            foreign.address(call)
    except UnsupportedError:
        del program.attachments[attached:]
        raise
    return ops


def _check_indices(ops: list[Op], program: Program) -> None:
    """Refuse a bad index before the first step. Compiled code checks too, for indices that change on the way."""
    if any(isinstance(op, Callback) for op in ops):
        return
    written = frozenset().union(*(op.writes for op in ops))
    for op in ops:
        for buffer, indices in op.indices.items() if isinstance(op, Loop) and op.size else ():
            for index in (index.args[1] for index in indices if index.op == "require"):
                if (
                    index.op == "load"
                    and index.args == (LANE,)
                    and index.ref not in written
                    and program.limit(index.ref) > len(buffer)
                ):
                    raise IndexError(
                        f"In '{op.owner}', '{index.ref.name}' indexes '{buffer.name}' outside 0 to {len(buffer) - 1}."
                    )


def _optimise(schedule: Schedule, ticking: frozenset[Buffer], threads: ThreadLimit, keep_apart: bool) -> None:
    undisturbed = _python_is_rare(schedule.step)
    choose_layouts(schedule, threads, may_move=undisturbed)
    for improve in (fuse, collect_terms, hoist_neuron_terms, fuse):
        if not (keep_apart and improve is fuse):
            schedule.step = improve(schedule.step)
    if undisturbed:
        hoist_constant_terms(schedule, ticking)
        let_silent_synapses_sleep(schedule)
    for ops in (schedule.step, schedule.setup, schedule.settle):
        ops[:] = cut_into_parts(ops, threads)


def _python_is_rare(ops: list[Op]) -> bool:
    """Whether many steps pass between callbacks. Those on event clocks count as rare."""
    regular = [op for op in ops if isinstance(op.clock, b2.Clock)]
    finest = min((op.clock.dt_ for op in regular), default=0)
    return all(op.clock.dt_ >= _RARE * finest * (1 - 1e-9) for op in regular if isinstance(op, Callback))
