"""Scripts that were written for cpp_standalone."""

import gc
import subprocess
import sys
import weakref

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms, mV

import ct_brian as ct
from ct_brian.catalog.devices import isolated
from ct_brian.engine.backend.cache import machine_code
from ct_brian.errors import InputError


@pytest.fixture(params=[True, False], ids=["built on run", "built later"])
def device(request):
    with isolated("strict"):
        b2.get_device().activate(build_on_run=request.param, strict=True)
        yield b2.get_device()


@pytest.fixture
def later():
    with isolated("strict"):
        b2.get_device().activate(build_on_run=False, strict=True)
        yield b2.get_device()


def decaying(size=1):
    cell = b2.NeuronGroup(size, "dv/dt = -v/tau : 1\ntau : second (constant)", method="exact")
    cell.v, cell.tau = 1, 5 * ms
    return cell


def test_a_sweep_starts_each_point_afresh_and_compiles_nothing(device):
    cell = decaying(2)
    monitor = b2.StateMonitor(cell, "v", True)
    b2.Network(cell, monitor).run(10 * ms)
    device.build(run=False)
    kernels = machine_code.cache_info().currsize
    for tau in (10 * ms, [20, 100] * ms):
        device.run(run_args={cell.tau: tau})
        np.testing.assert_allclose(cell.v[:], np.exp(-10 * ms / tau))
        assert monitor.v.shape == (2, 100)
    device.run()
    np.testing.assert_allclose(cell.v[:], np.exp(-2))
    assert machine_code.cache_info().currsize == kernels


@pytest.mark.parametrize("seeded", [False, True])
def test_random_values_and_connections_are_drawn_again_unless_seeded(device, seeded):
    if seeded:
        b2.seed(3)
    cells = b2.NeuronGroup(30, "dv/dt = xi/sqrt(ms) : 1\nx : 1", method="euler")
    cells[:20].x = "x + rand()"
    links = b2.Synapses(cells, cells, "w : 1\nu : 1")
    links.connect(p=0.3)
    links.w, links.u = 2, "1 + i + x_post"
    b2.Network(cells, links).run(1 * ms)
    outcomes, own_draws = [], set()
    for _ in range(3):
        outcomes.append((tuple(cells.v[:]), tuple(cells.x[:]), tuple(links.j[:])))
        assert 0 < cells.x[:].max() < 1 and (links.w[:] == 2).all()
        np.testing.assert_allclose(links.u[:], 1 + links.i[:] + links.x_post[:])
        assert 200 < len(links) == links.N_incoming_post.sum() < 340
        device.run()
        own_draws.add(np.random.rand())
    assert [len(set(column)) for column in zip(*outcomes, strict=True)] == [1 if seeded else 3] * 3
    assert len(own_draws) == 3


def test_all_that_happens_between_runs_happens_again(later):
    def script(first):
        source = b2.SpikeGeneratorGroup(1, [0], [1] * ms)
        cell = b2.NeuronGroup(1, "dv/dt = (gain*drive(t) - v)/ms : 1", method="euler")
        link = b2.Synapses(source, cell, on_pre="v += 1", delay=2 * ms)
        link.connect()
        monitor = b2.StateMonitor(cell, "v", 0)
        network, drive = b2.Network(source, cell, link, monitor), b2.TimedArray(first, 3 * ms)
        b2.defaultclock.dt = 0.1 * ms
        network.run(2 * ms, namespace={"gain": 1, "drive": drive})
        cell.v, monitor.active, b2.defaultclock.dt = "2*v", False, 0.05 * ms
        source.set_spikes([0, 0], [2.5, 3] * ms)
        network.run(2 * ms, namespace={"gain": 3, "drive": drive})
        monitor.active = True
        network.run(2 * ms, namespace={"gain": 1, "drive": drive})
        return monitor, drive

    with isolated("numpy"):
        expected = [script(values)[0].v[0] for values in ([1.0, 2.0], [5.0, 0.0])]
    later.activate(build_on_run=False)
    monitor, drive = script([1.0, 2.0])
    later.build(run_args={drive: [5.0, 0.0]})
    np.testing.assert_allclose(monitor.v[0], expected[1])
    later.run()
    np.testing.assert_allclose(monitor.v[0], expected[0])


def test_the_languages_histories_start_afresh_too(device):
    cells = ct.NeuronGroup(2, "tau*do/dt = 1 - o : 1\ntau : second\nI : 1", method="euler")
    model = "dc/dt = |do_post/dt|*(o_pre - c) : 1 (clock-driven)\nI_post = c : 1 (summed)"
    links = ct.Synapses(cells, cells, model, delay=1 * ms)
    links.connect()
    cells.tau = 2 * ms
    monitor = ct.StateMonitor(cells, "I", 0)
    b2.Network(cells, links, monitor).run(4 * ms)
    first = monitor.I[0]
    device.run(run_args={cells.tau: 9 * ms})
    assert 0 < monitor.I[0, -1] < first[-1] / 2
    device.run()
    np.testing.assert_array_equal(monitor.I[0], first)


def test_arguments_may_be_set_before_what_depends_on_them(later):
    cell = b2.NeuronGroup(1, "v : volt\ngate : 1")
    later.apply_run_args()
    cell.gate = "v/mV + 1"
    b2.run(1 * ms)
    later.run(run_args={cell.v: 4 * mV})
    assert cell.gate[0] == pytest.approx(5)


ON_A_POOL = """
import multiprocessing, brian2 as b2, ct_brian
from brian2 import Hz, ms

def point(device, network, tau):
    b2.devices.device_module.active_device = device
    device.run(run_args={network["cell"].tau: tau})
    return float(network["cell"].v[0]), int(network["spikes"].num_spikes)

if __name__ == "__main__":
    b2.set_device("ct_brian", build_on_run=False, strict=True)
    cell = b2.NeuronGroup(1, "dv/dt = -v/tau : 1\\ntau : second (constant)\\nn : 1", method="exact", name="cell")
    source = b2.PoissonGroup(200, 1000*Hz)
    link = b2.Synapses(source, cell, on_pre="n += 1", delay=1*ms)
    link.connect()
    cell.v, cell.tau = "1", 1*ms
    network = b2.Network(source, cell, link, b2.SpikeMonitor(source, name="spikes"))
    network.run(10*ms)
    with multiprocessing.Pool(1) as pool:
        for pair in pool.starmap(point, [(b2.get_device(), network, tau*ms) for tau in (5, 10)]):
            print(*pair)
"""


def test_a_script_can_go_to_another_process(tmp_path):
    (tmp_path / "sweep.py").write_text(ON_A_POOL)
    printed = subprocess.run([sys.executable, tmp_path / "sweep.py"], check=True, capture_output=True).stdout
    ends, spikes = np.array(printed.split(), float).reshape(2, 2).T
    np.testing.assert_allclose(ends, np.exp([-2, -1]))
    np.testing.assert_allclose(spikes, 2000, rtol=0.15)


AFTER_OTHER_GROUPS = """
import gc, pickle, weakref
import brian2 as b2, ct_brian as ct

b2.set_device("ct_brian", build_on_run=False, strict=True)
old = b2.NeuronGroup(1, "v : 1")
outlived, proxy = old.variables["v"], [weakref.proxy(old)]
del old
gc.collect()
cell = ct.build_neurons("lag", 1, I="1", name="cell")
network = b2.Network(cell, ct.build_synapses("causality", cell, cell, x="1", name="link"))
network.run(1*b2.ms)
device, copy, gone = pickle.loads(pickle.dumps((b2.get_device(), network, proxy)))
assert gone == [None]
b2.devices.device_module.active_device = device
device.run(run_args={copy["cell"].u: 1})
print(copy["cell"].u[0], copy["link"].c[0])
"""


def test_groups_of_models_can_be_pickled_with_a_device_that_has_had_others():
    """In a process of its own, since a device takes along every group that other tests have left alive."""
    printed = subprocess.run([sys.executable, "-c", AFTER_OTHER_GROUPS], check=True, capture_output=True).stdout
    assert np.array(printed.split(), float) == pytest.approx([1, 0])


def test_what_cannot_be_repeated_is_refused(device):
    cell = decaying()
    with pytest.raises(InputError, match="there has been none"):
        device.run()
    network = b2.Network(cell)
    network.store()
    network.run(1 * ms)
    for run_args, cause in [({"tau": 1}, "must be a variable"), ({cell.tau: [1, 2] * ms}, "shape"), (["a=1"], "dict")]:
        with pytest.raises(InputError, match=cause):
            device.run(run_args=run_args)
    with pytest.raises(b2.DimensionMismatchError):
        device.run(run_args={cell.tau: 1})
    with pytest.raises(InputError, match="insert_code"):
        device.insert_code("main", "v[0] = 1;")
    network.restore()
    with pytest.raises(InputError, match="calls restore"):
        device.run()


def test_an_ordinary_script_is_not_kept_alive_or_repeated_by_halves():
    with isolated("strict"):
        cell = decaying()
        link = b2.Synapses(cell, cell, "w : 1")
        link.connect()
        link.w = "rand()"
        network = b2.Network(cell, link)
        network.run(1 * ms)
        alive = weakref.ref(link)
        network.remove(link)
        del link
        locals()  # forgets the copy that Brian2 looked at
        gc.collect()
        assert alive() is None
        with pytest.raises(InputError, match="no longer exist"):
            b2.device.run()
        network.run(1 * ms)
        with pytest.raises(InputError, match=r"several runs.*build_on_run=False"):
            b2.device.run()


def with_cpp(body, code="double y = 2*x; return y;"):
    function = b2.Function(body, arg_units=[1], return_unit=1)
    function.implementations.add_implementation("cpp", f"double f(double x) {{ {code} }}")
    return {"f": function}


def unwritten(x):
    raise NotImplementedError


@pytest.mark.parametrize("body", [lambda x: 0 * x, lambda x: x, lambda x: None, lambda x: np.nan, unwritten, None])
def test_the_placeholder_of_a_cpp_function_is_never_run(device, body):
    cell = b2.NeuronGroup(2, "y : 1", namespace=with_cpp(body))
    with pytest.raises(InputError, match="'f' has code for cpp"):
        cell.y = "f(i)"
    cell.run_regularly("y = f(y)")
    with pytest.raises(b2.BrianObjectException) as caught:
        b2.Network(cell).run(1 * ms)
    assert isinstance(caught.value.__cause__, InputError)


def test_a_python_body_must_agree_with_cpp_code_that_is_one_expression(device):
    cell = b2.NeuronGroup(2, "y : 1", namespace=with_cpp(lambda x: x + 1, "return 2*exp(x);"))
    with pytest.raises(InputError, match="gives other numbers"):
        cell.y = "f(i)"
    cell.namespace.update(with_cpp(lambda x: x, "return x;"))
    cell.y = "f(i)"
    b2.Network(cell).run(0 * ms)
    assert list(cell.y) == [0, 1]


def test_a_cpp_function_with_a_true_python_body_runs(device):
    cell = b2.NeuronGroup(2, "y : 1", namespace=with_cpp(lambda x: 2 * x))
    cell.run_regularly("y = f(i + 3)")
    b2.Network(cell).run(1 * ms)
    assert list(cell.y) == [6, 8]
