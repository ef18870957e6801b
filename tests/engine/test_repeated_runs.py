"""A run of an unchanged network builds nothing again, and whatever did change takes effect."""

import gc
import subprocess
import sys
import weakref

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from brian2.utils import caching
from engine_support import assert_same, state_of

import ct_brian as ct
from ct_brian.catalog.devices import isolated
from ct_brian.engine import build, internals, simulation
from ct_brian.engine.passes import limits


def network_of():
    model = "dv/dt = (level*drive(t) + I + borrowed - v)/tau : 1\nI : 1\ntau : second (constant)\nborrowed : 1 (linked)"
    pool = b2.NeuronGroup(2, "x : 1", name="pool")
    cells = b2.NeuronGroup(
        30, model, threshold="v > 1", reset="v = low", method="exact", namespace={"low": 0}, name="cells"
    )
    links = b2.Synapses(cells, cells, "w : 1\nI_post = 0.01*w*v_pre : 1 (summed)", on_pre="v += 0.01*w", name="links")
    links.connect(p=0.5)
    cells.borrowed = b2.linked_var(pool, "x", index=np.arange(30) % 2)
    cells.v, cells.tau, links.w, links.delay = "rand()", 1 * ms, "rand()", "rand()*ms"
    return b2.Network(pool, cells, links, b2.SpikeMonitor(cells, name="spikes"))


def through_a_view(network, names):
    view = names.setdefault("view", network["links"].delay_[:])
    view += 1e-3


def through_a_view_of_a_view(network, names):
    if "view" not in names:
        names["view"] = network["links"].delay[:][::2]
    elif names["trial"] == 6:
        names.pop("view")[:] = 1.7 * ms


def through_the_array(network, names):
    if "array" not in names:
        names["array"] = getattr(network["links"], "pre", network["links"]).variables["delay"].get_value()
    names["array"] += 3e-4


CHANGES = {
    "nothing": lambda network, names: None,
    "state": lambda network, names: network.set_states({"cells": {"tau": 2 * ms}, "pool": {"x": [0, 0.3]}}),
    "a restore": lambda network, names: network.restore(),
    "a constant": lambda network, names: names.update(level=names["level"] + 0.2),
    "a constant of the group": lambda network, names: network["cells"].namespace.update(low=names["trial"] / 9),
    "a TimedArray": lambda network, names: names.update(drive=b2.TimedArray([1.0 + names["trial"]], ms)),
    "delays": lambda network, names: setattr(network["links"], "delay", "delay + 0.3*ms"),
    "delays, through a view": through_a_view,
    "delays, through a view of a view": through_a_view_of_a_view,
    "delays, through the variable's array": through_the_array,
    "synapses, and then a restore": lambda network, names: (
        network.restore() if names["trial"] == 6 else network["links"].connect(j="i")
    ),
    "synapses": lambda network, names: network["links"].connect(j="i"),
    "dt": lambda network, names: setattr(b2.defaultclock, "dt", b2.defaultclock.dt / 2),
    "activity": lambda network, names: setattr(network["links"], "active", not network["links"].active),
    "the schedule": lambda network, names: setattr(network["links"].pre, "when", ["start", "end"][names["trial"] % 2]),
    "code": lambda network, names: setattr(network["links"].pre, "code", f"v += 0.0{names['trial']}"),
    "a threshold": lambda network, names: network["cells"].events.update(spike=f"v > 0.{names['trial']}"),
    "a monitor": lambda network, names: network.add(b2.StateMonitor(network["cells"], "v", 0)),
}


def trials(device, change):
    with isolated(device, seed=0):
        network, names = network_of(), {"level": 1.5, "drive": b2.TimedArray([1.0], ms)}
        network.store()
        for names["trial"] in range(5, 8):
            network.run(2 * ms, namespace=names)
            change(network, names)
        return state_of(sorted(network.objects, key=lambda obj: obj.name))


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_runs_takes_effect(change, monkeypatch):
    builds, translate = [], simulation.translate_network
    monkeypatch.setattr(simulation, "translate_network", lambda *args: builds.append(1) or translate(*args))
    assert_same(trials("strict", CHANGES[change]), trials("numpy", CHANGES[change]), 1e-12)
    if change in ("nothing", "state", "a restore"):
        assert len(builds) == 1


def test_short_and_long_runs_in_turn_keep_a_machine_each(monkeypatch):
    def phases(device):
        with isolated(device, seed=0):
            network = network_of()
            network["links"].summed_updaters["I_post"].active = False  # so that the weights can be kept as records
            for duration in [0.3, 2.1] * 3:
                network.run(duration * ms, namespace={"level": 1.5, "drive": drive})
            return state_of(sorted(network.objects, key=lambda obj: obj.name))

    builds, translate, drive = [], simulation.translate_network, b2.TimedArray([1.0], ms)
    monkeypatch.setattr(simulation, "translate_network", lambda *args: builds.append(1) or translate(*args))
    monkeypatch.setattr(limits, "FEWEST_UNCACHED", 1)
    monkeypatch.setattr(limits, "LONG_RUN", 20)
    assert_same(phases("strict"), phases("numpy"), 1e-12)
    assert len(builds) == 2


def test_a_cable_takes_a_new_resistance_without_a_new_machine(monkeypatch):
    def voltages(device):
        with isolated(device):
            model = "Im = -v*msiemens/cm**2 : amp/meter**2\nI : amp (point current)"
            cell = b2.SpatialNeuron(b2.Cylinder(b2.um, n=20, length=400 * b2.um), model, method="euler")
            network, cell.I[0] = b2.Network(cell), 0.1 * b2.nA
            for resistance in (50, 400, 100):
                cell.Ri = resistance * b2.ohm * b2.cm
                network.run(1 * ms, namespace={})
            return cell.v_[:]

    builds, translate = [], simulation.translate_network
    monkeypatch.setattr(simulation, "translate_network", lambda *args: builds.append(1) or translate(*args))
    np.testing.assert_allclose(voltages("strict"), voltages("numpy"), rtol=1e-9)
    assert len(builds) == 1


@pytest.mark.parametrize("change", [*(name for name in CHANGES if name.startswith("delays")), "dt"])
def test_continuous_delays_follow_a_change_between_runs(change):
    def trace(device):
        with isolated(device, seed=0):
            cells = ct.NeuronGroup(5, "o = sin(2*pi*100*Hz*t + i) : 1")
            links = ct.Synapses(cells, cells, "dc/dt = (o_pre - c)/ms : 1 (clock-driven)", name="links")
            links.connect()
            links.delay = "rand()*ms"
            network, names = b2.Network(cells, links), {}
            for names["trial"] in range(5, 9):
                network.run(2 * ms, namespace={})
                CHANGES[change](network, names)
            return links.c[:]

    np.testing.assert_allclose(trace("strict"), trace("numpy"), rtol=1e-10)


def stamped(count=5):
    """Synapses that sum the times at which spikes reach them."""
    cells = b2.NeuronGroup(5, "", threshold="t_in_timesteps % 7 == i", reset="", name="cells")
    links = b2.Synapses(cells, cells, "total : second", on_pre="total += t", name="links")
    links.connect(f"j < {count}")
    links.delay = "(i + j)*0.1*ms"
    return b2.Network(cells, links), links


def test_delays_follow_a_view_from_before_the_device_was_selected():
    def totals(device):
        with isolated("numpy"):
            network, links = stamped()
            view = links.delay_[:]
            b2.set_device(device)
            for _ in range(3):
                network.run(2 * ms, namespace={})
                view += 3e-4
            return links.total_[:].copy()  # from Brian2 2.10 on, a view does not keep its memory alive

    np.testing.assert_allclose(totals("ct_brian"), totals("runtime"), rtol=1e-12)


def test_unchanged_delays_are_not_looked_through_again(monkeypatch):
    looks, steps = [], build.delay_steps
    monkeypatch.setattr(build, "delay_steps", lambda runner: looks.append(1) or steps(runner))
    with isolated("strict"):
        network, links = stamped()
        for _ in range(3):
            network.run(1 * ms, namespace={})
            gc.collect()  # garbage from setting the delays and from the first run still holds their array
        looks.clear()
        network.run(1 * ms, namespace={})
        assert not looks
        links.delay[0] = 1 * ms
        network.run(1 * ms, namespace={})
        assert len(looks) == 1


def test_a_delay_in_an_equation_needs_no_new_machine(monkeypatch):
    builds, translate = [], simulation.translate_network
    monkeypatch.setattr(simulation, "translate_network", lambda *args: builds.append(1) or translate(*args))
    with isolated("strict"):
        cells = ct.NeuronGroup(3, "o = sin(t/ms + i) : 1")
        links = ct.Synapses(cells, cells, "dc/dt = (o_post(t - lag) - c)/ms : 1 (clock-driven)\nlag : second")
        links.connect()
        links.lag = 1 * ms
        network = b2.Network(cells, links)
        for _ in range(4):
            network.run(1 * ms, namespace={})
    assert len(builds) == 1


def test_synapses_that_a_restore_leaves_without_delays_are_refused(tmp_path):
    with isolated("strict"):
        stamped()[0].store(filename=tmp_path / "state")
        network, links = stamped(count=3)
        network.restore(filename=tmp_path / "state")
        if len(internals.delays(links.pre)) == len(links):
            pytest.skip("this Brian2 restores the delays")
        with pytest.raises(ct.InputError, match="25 synapses but 15 delays"):
            network.run(1 * ms, namespace={})


def test_the_quick_cache_key_is_brian2s_own(monkeypatch):
    with isolated("strict"):
        network = network_of()
        variables = {**network["links"].variables, "level": b2.core.variables.Constant("level", 2.0)}
        arguments = variables, network["cells"].equations, 3 * ms, {"a"}, [1, None]
        quick = caching._hashable(arguments)
        monkeypatch.setattr(caching, "_hashable", internals._stock_key)
        assert caching._hashable is not internals._quick_key
        assert quick == caching._hashable(arguments)


def test_a_module_of_the_engine_can_be_the_first_import():
    subprocess.run([sys.executable, "-c", "import ct_brian.engine.internals"], check=True)  # as unpickling does


def test_a_kept_machine_keeps_nothing_alive():
    with isolated("strict"):
        network = network_of()
        network.add(b2.NetworkOperation(lambda: None))
        for _ in range(2):
            network.run(1 * ms, namespace={"level": 1, "drive": b2.TimedArray([1.0], ms)})
        alive = [weakref.ref(part) for part in (*network.objects, network["links"].variables["w"])]
        del network
        gc.collect()
        gc.collect()
        assert [part() for part in alive] == [None] * len(alive)
