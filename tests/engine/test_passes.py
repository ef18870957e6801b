"""Each pass takes effect where it should, and leaves the results as they were."""

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from engine_support import LEARNING, assert_matches_numpy, assert_same, schedule_of, simulate, synapse_loops

from ct_brian.engine import ir
from ct_brian.engine.backend import emit
from ct_brian.engine.ops import Loop
from ct_brian.engine.passes import limits

PATTERNS = {
    "all to all": (lambda n, rng: np.nonzero(np.ones((n, n))), ("fixed", "unit")),
    "no autapses": (lambda n, rng: np.nonzero(1 - np.eye(n)), ("fixed", "unit")),
    "blocks": (lambda n, rng: np.nonzero(np.kron(np.eye(4), np.ones((n // 4, n // 4)))), ("fixed", "unit")),
    "by target": (lambda n, rng: np.nonzero(np.ones((n, n)))[::-1], ("unit", "fixed")),
    "all to two": (lambda n, rng: np.nonzero(np.ones((n, 2))), ("unit", "fixed")),
    "one to one": (lambda n, rng: (np.arange(n), np.arange(n)), ("unit", "unit")),
    "random": (lambda n, rng: rng.integers(n, size=(2, n * n // 3)), ("gathered", "fixed")),
    "very sparse": (lambda n, rng: rng.integers(n, size=(2, 2 * n)), None),
}


def learning(pattern, size=40, method="euler"):
    def build():
        rng = np.random.default_rng(0)
        equations = "du/dt = (I - u + sin(t/ms + i))/tau : 1\no = 1/(1 + exp(-held)) : 1\nheld : 1\nI : 1\ntau : second"
        group = b2.NeuronGroup(size, equations, method="euler", name="group")
        group.tau = rng.uniform(2, 5, size) * ms
        group.run_regularly("held = u", when="end")
        synapses = b2.Synapses(group, group, LEARNING.replace("u_post", "held_post"), method=method, name="synapses")
        sources, targets = PATTERNS[pattern][0](size, rng)
        synapses.connect(i=sources, j=targets)
        synapses.w = rng.normal(0, 1 / size, len(synapses))
        return [group, synapses, b2.StateMonitor(synapses, ["c", "o_pre"], [0, 7, len(synapses) - 1])]

    return build


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_layout_is_chosen_and_right(pattern):
    loop = synapse_loops(learning(pattern))[0]
    assert (loop.rows and (loop.rows.pre_stride, loop.rows.post_stride)) == PATTERNS[pattern][1]
    assert_matches_numpy(learning(pattern), [2 * ms, 2 * ms], 1e-12)


def test_sorting_in_blocks_is_right(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK", 700)
    monkeypatch.setattr(limits, "MOST_ALIGNED", 0)
    (loop,) = synapse_loops(learning("random", 80))
    assert loop.rows.count > 2 * 80
    assert_matches_numpy(learning("random", 80), 2 * ms, 1e-12)


def test_sum_trace_and_weight_share_one_pass_without_per_neuron_work():
    (loop,) = synapse_loops(learning("all to all"))
    assert {store.buffer.name for store in loop.stores} == {"I", "c", "w"}
    source = emit.loop_kernel(loop).source
    assert source.count("independent_lanes(") == source.count("for lane") > 0
    assert not {"exp", "tanh", "divide"} & {expr.op for expr in loop.nodes if expr.varies & ir.Varies.ELEMENT}


def test_terms_that_never_change_are_computed_once_and_again_after_python_wrote():
    def build():
        group = b2.NeuronGroup(9, "dv/dt = (1 - v)/tau : 1\ntau : second (constant)", method="exact")
        group.tau = "(1 + i)*ms"
        return [group, b2.NetworkOperation(lambda: setattr(group, "tau", group.tau[:] * 2), dt=10 * ms)]

    schedule = schedule_of(build)
    assert "exp" in {expr.op for expr in schedule.setup[0].nodes}
    assert "exp" not in {expr.op for op in schedule.step if isinstance(op, Loop) for expr in op.nodes}
    assert_matches_numpy(build, 25 * ms, 1e-12)


@pytest.mark.parametrize("pattern", ["all to all", "by target", "random"])
def test_threads_do_not_change_a_bit(pattern):
    assert_same(*(simulate(learning(pattern, 600), 2 * ms, threads=threads) for threads in (1, 3)))


def test_python_sees_and_sets_sorted_synapses_in_their_own_order():
    def build():
        objects = learning("random")()

        def shift():
            objects[1].w = np.roll(objects[1].w[:], 1)

        return [*objects, b2.NetworkOperation(shift, dt=10 * ms)]

    assert synapse_loops(build)[0].rows.pre_stride == "gathered"
    assert_matches_numpy(build, 21 * ms, 1e-12)


def test_a_link_to_the_groups_own_variable_reads_the_old_values():
    def build():
        group = b2.NeuronGroup(50, "dv/dt = (left - v)/ms : 1\nleft : 1 (linked)", method="euler")
        group.left = b2.linked_var(group, "v", index=np.roll(np.arange(50), 1))
        group.v = "i**2"
        return [group]

    assert_matches_numpy(build, 2 * ms, 1e-13)


def test_single_precision_is_close_to_double():
    def single():
        b2.prefs.core.default_float_dtype = np.float32
        return learning("random")()

    state = simulate(single, 4 * ms)
    assert state[1, "c"].dtype == np.float32
    assert_same(state, simulate(learning("random"), 4 * ms, device="numpy"), 1e-5)


def test_synapses_that_are_wired_alike_share_one_pass():
    def build():
        group, first, monitor = learning("random")()
        model = "dq/dt = (o_pre - q)/ms : 1 (clock-driven)"
        second = b2.Synapses(group, group, model, method="euler", name="twin")
        second.connect(i=first.i[:], j=first.j[:])
        return [group, first, second, monitor]

    (loop,) = synapse_loops(build)
    assert {store.buffer.name for store in loop.stores} == {"I", "c", "w", "q"}
    assert_matches_numpy(build, 2 * ms, 1e-12)


@pytest.mark.parametrize("pattern", ["all to all", "random"])
def test_a_runge_kutta_step_of_a_linear_synapse_is_collected(pattern):
    (euler,), (rk4,) = (synapse_loops(learning(pattern, method=method)) for method in ("euler", "rk4"))
    assert ir.cost(rk4.nodes) < 1.5 * ir.cost(euler.nodes)
    assert_matches_numpy(learning(pattern, method="rk4"), 4 * ms, 1e-12)


def test_a_constant_is_stored_in_single_precision_synapses():
    def build():
        b2.prefs.core.default_float_dtype = np.float32
        group = b2.NeuronGroup(10, "v : 1")
        synapses = b2.Synapses(group, group, "w : 1")
        synapses.connect()
        synapses.run_regularly("w = 0.3")
        return [group, synapses]

    assert_matches_numpy(build, 0.1 * ms, 0)


def test_the_time_of_an_inactive_group_is_not_taken_for_a_constant():
    def build():
        source, target = b2.NeuronGroup(9, "o = sin(i*t/ms) : 1", dt=0.5 * ms), b2.NeuronGroup(9, "I : 1")
        source.active = False
        synapses = b2.Synapses(source, target, "I_post = o_pre : 1 (summed)")
        synapses.connect()
        return [target, source, synapses]

    assert assert_matches_numpy(build, 2 * ms, 1e-12)[0, "I"].all()


def test_collecting_terms_keeps_out_a_nan_that_a_flag_switches_off():
    def build():
        group = b2.NeuronGroup(20, "on : boolean\ndv/dt = 1/ms : 1", method="euler")
        model = "dc/dt = (int(on_post)*log(w)*v_post - c)/ms : 1 (clock-driven)\nw : 1"
        synapses = b2.Synapses(group, group, model, method="rk4")
        synapses.connect()
        group.on, synapses.w = "i > 0", "j"
        return [group, synapses]

    with np.errstate(all="ignore"):
        assert np.isfinite(assert_matches_numpy(build, 1 * ms, 1e-12)[1, "c"]).all()


def test_no_term_fails_for_a_neuron_without_synapses():
    def build():
        source, target = b2.NeuronGroup(300, "o : 1"), b2.NeuronGroup(20, "column : integer")
        model = "dc/dt = (o_pre - c*rate(t, column_post))/ms : 1 (clock-driven)"
        namespace = {"rate": b2.TimedArray(np.ones((3, 2)), ms)}
        synapses = b2.Synapses(source, target, model, method="euler", namespace=namespace)
        synapses.connect("j != 10")
        source.o[3], target.column[10], synapses.c = 1, -1, 1
        return [source, target, synapses]

    assert_matches_numpy(build, 1 * ms, 1e-12)


def test_an_output_is_computed_once_for_all_who_read_it_between_two_changes():
    def build():
        model = "du/dt = (sin(t/ms + i) - u)/ms : 1\no = tanh(u) : 1\nfirst : 1\nother : 1\nlate : 1"
        cells = b2.NeuronGroup(40, model, method="euler")
        cells.run_regularly("first = o", when="start", order=0)
        watcher = b2.StateMonitor(cells, "first", [0, 1], when="start", order=1)  # keeps the loops apart
        cells.run_regularly("other = 2*o + first", when="start", order=2)
        cells.run_regularly("first = 0", when="start", order=3)
        cells.run_regularly("late = o", when="end")
        return [cells, watcher]

    loops = [op for op in schedule_of(build).step if isinstance(op, Loop)]
    assert sum(any(expr.op == "tanh" for expr in op.nodes) for op in loops) == 2  # before u moves, and after
    assert_matches_numpy(build, 2 * ms)
