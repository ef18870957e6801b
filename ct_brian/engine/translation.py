"""From a network's objects to the schedule that every back end starts from."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import brian2 as b2

from ct_brian.engine import internals
from ct_brian.engine.front.objects import translate
from ct_brian.engine.front.program import Program
from ct_brian.engine.ir import LANE, Buffer
from ct_brian.engine.noise import Noise
from ct_brian.engine.ops import Callback, Loop, Op, Pathway, Schedule, UnsupportedError


@dataclass
class Translation:
    schedule: Schedule
    compiled: list[str]  # the names of the compiled objects
    fallbacks: dict[str, str]  # the reason, for each object that Brian2 runs
    draws: bool  # whether compiled code uses random numbers
    buffers: dict[Any, Buffer]  # for each of Brian2's variables that compiled code uses
    is_reusable: bool  # whether any change before a later run shows in `relied_on`, `delays` or the code objects
    delays: dict[Any, Pathway]  # for each variable that holds delays
    relied_on: list[Any]  # the variables that can grow, or whose values were taken as fixed


Vet = Callable[[list[Op]], None]


def translate_network(objects: list[b2.BrianObject], noise: Noise, vet: Vet) -> Translation:
    """`vet` sees the operations of each object, and raises `UnsupportedError` if the back end cannot run them."""
    program = Program(noise, has_callbacks=any(internals.runs_python(obj) for obj in objects))
    ops, compiled, fallbacks = _translate_all(objects, program, vet)
    if fallbacks and not program.has_callbacks and program.reads_globals:
        program = Program(noise, has_callbacks=True)  # what falls back may change the globals of what does not
        ops, compiled, fallbacks = _translate_all(objects, program, vet)
    _check_indices(ops, program)

    ticking = frozenset(buffer for buffer in program.buffers.values() if buffer.name in ("t", "timestep"))
    relied_on = [variable for variable, buffer in program.buffers.items() if variable.dynamic or buffer.fixed]
    return Translation(
        Schedule(ops, program.copies, ticking),
        compiled,
        fallbacks,
        draws=program.random_sites > 0,
        buffers=program.buffers,
        is_reusable=program.is_reusable,
        delays={internals.delays(op.runner): op for op in ops if isinstance(op, Pathway)},
        relied_on=[*relied_on, *program.constants],
    )


def _run(obj: b2.BrianObject) -> None:
    obj.run()


def _translate_all(
    objects: list[b2.BrianObject], program: Program, vet: Vet
) -> tuple[list[Op], list[str], dict[str, str]]:
    ops: list[Op] = []
    compiled, fallbacks = [], {}
    for obj in objects:
        callback, copies = (
            Callback(owner=obj.name, clock=obj.clock, run=partial(_run, weakref.proxy(obj))),
            len(program.copies),
        )
        if internals.runs_python(obj):
            ops.append(callback)
        elif internals.code_objects(obj):
            try:
                own = translate(obj, program)
                vet(own)
            except UnsupportedError as reason:
                del program.copies[copies:]
                own, fallbacks[obj.name] = [callback], str(reason)
            else:
                compiled.append(obj.name)
            ops += own
    return ops, compiled, fallbacks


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
