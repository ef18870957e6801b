"""`on_pre` and `on_post`: which synapses a spike reaches, when, and what runs on them."""

import weakref
from typing import Any

import numpy as np

from ct_brian.engine import internals
from ct_brian.engine.changes import note_only_read
from ct_brian.engine.front.code import Code
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.statements import Statements
from ct_brian.engine.ir import LANE, POST, PRE
from ct_brian.engine.ops import Op, Pathway
from ct_brian.errors import InputError

_BLOCK = 1 << 22  # delays that are converted at once, to bound the temporary memory
_LONGEST_DELAY = 10**7  # steps


def delay_steps(runner: Any) -> np.ndarray:
    """The delay of each synapse in steps, or one delay if all are equal.

    Before Brian2 2.11, `restore` takes synapses away or adds them, but leaves the delays of spikes as they are.
    """
    synapses = len(runner.synapse_sources)
    delays = internals.delays(runner).get_value()[:synapses]
    note_only_read(internals.delays(runner))
    if len(delays) == 0 or delays.min() == delays.max():
        delays = delays[:1] if len(delays) else np.zeros(1)
    elif len(delays) < synapses:
        raise InputError(
            f"'{runner.name}' has {synapses} synapses but {len(delays)} delays, as this Brian2 does not restore "
            "the delays of spikes. Make the same synapses, with their delays, before restore()."
        )
    dt = runner.source.clock.dt_
    if not (delays.min() / dt > -1.5 and delays.max() / dt < _LONGEST_DELAY):
        raise InputError(f"The delays of '{runner.name}' must be from 0 to {_LONGEST_DELAY:,} time steps.")
    steps = np.empty(len(delays), np.int32)
    for start in range(0, len(delays), _BLOCK):
        steps[start : start + _BLOCK] = delays[start : start + _BLOCK].astype(np.float64) / dt + 0.5
    return steps


def pathway(code: Code, program: Program) -> list[Op]:
    runner = code.runner
    sources = program.buffer(runner.synapse_sources)
    return [
        Pathway(
            **code.place,
            runner=weakref.proxy(runner),
            space=program.buffer(runner.source.variables[runner.eventspace_name]),
            neurons=range(runner.spikes_start, runner.spikes_stop),
            side=PRE if runner.prepost == "pre" else POST,
            sources=sources,
            targets=program.buffer(runner.synapse_targets),
            delays=delay_steps(runner),
            stores=Statements(code, program, LANE, len(sources)).stores(shared=False),
        )
    ]
