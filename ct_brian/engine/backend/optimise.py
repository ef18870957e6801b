"""The passes that prepare a schedule for the processor, in their order."""

import math

import brian2 as b2

from ct_brian.engine.machine import Options
from ct_brian.engine.ops import Callback, Op, Schedule
from ct_brian.engine.passes import limits
from ct_brian.engine.passes.checks import check_before_writing
from ct_brian.engine.passes.delivery import queue_spikes
from ct_brian.engine.passes.fuse import fuse
from ct_brian.engine.passes.hoist import hoist_constant_terms, hoist_neuron_terms
from ct_brian.engine.passes.layout import choose_layouts
from ct_brian.engine.passes.linear import collect_terms
from ct_brian.engine.passes.parts import cut_into_parts
from ct_brian.engine.passes.records import pack_neuron_tables, pack_records, prefetch
from ct_brian.engine.passes.share import share_terms
from ct_brian.engine.passes.sleep import let_quiet_synapses_sleep


def optimise(schedule: Schedule, options: Options) -> None:
    between_looks = 0 if options.watched else _steps_between_callbacks(schedule.step)
    undisturbed = between_looks >= limits.RARE
    queue_spikes(schedule, options.threads)
    choose_layouts(schedule, options, may_move=undisturbed)
    for improve in (fuse, collect_terms, hoist_neuron_terms, fuse):
        if not (options.timed and improve is fuse):
            schedule.step = improve(schedule.step)
    if undisturbed:
        hoist_constant_terms(schedule)
    schedule.step = check_before_writing(schedule.step)
    if not options.timed:
        schedule.step = share_terms(schedule.step)
    if undisturbed:
        let_quiet_synapses_sleep(schedule)
    for ops in (schedule.step, schedule.setup, schedule.settle):
        ops[:] = cut_into_parts(ops, options.threads)
    if between_looks >= limits.LONG_RUN:
        pack_records(schedule, options.length)
    pack_neuron_tables(schedule)
    schedule.step = prefetch(schedule.step)


def _steps_between_callbacks(ops: list[Op]) -> float:
    """Those on event clocks count as rare."""
    regular = [op for op in ops if isinstance(op.clock, b2.Clock)]
    finest = min((op.clock.dt_ for op in regular), default=0)
    return min((op.clock.dt_ / finest + 1e-6 for op in regular if isinstance(op, Callback)), default=math.inf)
