"""Random models on the engine, with every pass switched on, and on Brian2's numpy target."""

from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
from brian2 import ms
from engine_support import assert_matches_numpy, every_pass
from random_models import RandomModel

from ct_brian.engine.backend import optimise
from ct_brian.engine.backend.machine import Machine
from ct_brian.engine.ops import Loop, Routine, Schedule
from ct_brian.engine.passes.relocation import Relocated

PASSES = ["queue_spikes", "choose_layouts", "fuse", "collect_terms", "hoist_neuron_terms", "hoist_constant_terms"]
PASSES += ["share_terms"]
PASSES += ["check_before_writing", "let_quiet_synapses_sleep", "pack_records", "pack_neuron_tables", "prefetch"]
KERNELS = [f"rows {sides}" for sides in ("fixed unit", "unit fixed", "unit unit", "gathered fixed", "fixed gathered")]
KERNELS += ["single synapses", "no synapses", "shared only", "rows side by side", "relocated", "on_pre", "on_post"]
KERNELS += ["masked"]
KERNELS += [f"threads on {work}" for work in ("neurons", "rows", "spikes")]
KERNELS += [
    "asleep at the end",
    "asleep on a decay",
    "mark_arrivals",
    "wake_everything",
    "choose_events",
    "collect_events",
]


def kinds_of(op):
    if isinstance(op, Routine):
        yield op.name
    if not isinstance(op, Loop):
        return
    if op.wiring:
        strides = op.rows and f"rows {op.rows.pre_stride} {op.rows.post_stride}"
        yield strides or ("single synapses" if op.size else "no synapses")
        yield from ["shared only"] * (not op.stores) + ["rows side by side"] * bool(op.rows and op.rows.family)
    if op.delivers:
        yield "on_" + op.delivers.side.op
        yield from {expr.op for expr in op.nodes} & {"masked"}
    if len(op.parts) > 1:
        yield "threads on " + ("spikes" if op.delivers else "rows" if op.rows else "neurons")
    if op.skips_rows and not op.lazy:
        yield "asleep at the end"
    if any(buffer.name == "at start" and buffer.array.any() for buffer in op.reads):
        yield "asleep on a decay"


@pytest.fixture
def reached(monkeypatch):
    """How often each pass changed a schedule, and each kind of kernel was in one."""
    counts, close = Counter(), Machine.close

    def counted(name, apply):
        def wrapper(work, *args, **options):
            before = list(work.step if isinstance(work, Schedule) else work)
            result = apply(work, *args, **options)
            counts[name] += before != (work.step if result is None else result)
            return result

        return wrapper

    def count_and_close(machine):
        counts.update({kind for op in machine.schedule.step for kind in kinds_of(op)})
        counts["relocated"] += any(isinstance(copy, Relocated) for copy in machine.schedule.copies)
        close(machine)

    for name in PASSES:
        monkeypatch.setattr(optimise, name, counted(name, getattr(optimise, name)))
    monkeypatch.setattr(Machine, "close", count_and_close)
    return counts


def check(seed):
    """One model in seven keeps the sizes at which passes switch on."""
    with nullcontext() if seed % 7 == 6 else every_pass(), np.errstate(all="ignore"):
        try:
            assert_matches_numpy(RandomModel(seed), [5 * ms, 4 * ms], 1e-10, threads=1 + seed % 3)
        except Exception as error:
            error.add_note(f"in RandomModel({seed})")
            raise


FEW = [*range(14), 29]  # the last is the first whose synapses are packed as records
LONG = [pytest.param(range(first, first + 100), marks=pytest.mark.long) for first in range(100, 1100, 100)]
LONG += [pytest.param(range(30), marks=pytest.mark.long)]


@pytest.mark.parametrize("seeds", [FEW, *LONG], ids=lambda seeds: f"{len(seeds)} from {seeds[0]}")
def test_random_models_agree_with_numpy_and_reach_every_pass_and_kernel(seeds, reached):
    for seed in seeds:
        check(seed)
    print({name: reached[name] for name in (*PASSES, *KERNELS)})
    assert [name for name in (*PASSES, *KERNELS) if not reached[name]] == []
