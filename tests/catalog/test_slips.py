"""What a newcomer's first files and scripts are told, and what they are spared."""

from pathlib import Path

import pytest
from brian2 import Network, ms
from brian2.utils.logger import catch_logs

import ct_brian as ct

TWO = 'equations = """dw/dt = (u - w)/tau : 1\ndu/dt = (x - u)/tau : 1"""\n'
TAU = '[parameters]\ntau = "5 ms"\n'


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TWO + TAU, 'as in readout = "w"'),
        (TWO + TAU + 'readout = "w"', r"'readout' is a key of the file. Move it above \[parameters\]"),
        (TAU + TWO, r"'equations' is a key of the file. Move it above \[parameters\]"),
        (TAU, "equations: give them as text"),
        (TWO + 'tau = "5 ms"', r"tau: unknown key.*goes under \[parameters\]"),
        ('equations = """du/dt = (I - u)/tau : 1\no = tanh(u) : 1"""\n' + TAU, "this is a neuron, not a rule"),
    ],
)
def test_a_slip_in_a_rules_file(text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(ct.InputError, match=message):
        ct.load_rule("mine.toml")


def test_a_spiking_neuron_without_an_output_is_shown_one():
    with pytest.raises(ct.InputError, match="filtered spike train"):
        ct.make_neuron("dv/dt = (I - v)/(10*ms) : 1", threshold="v > 1", reset="v = 0")


def test_a_file_named_without_its_suffix_is_offered():
    Path("a.toml").touch()
    Path("b.py").touch()
    with pytest.raises(ct.InputError, match=r"Did you mean 'a\.toml'"):
        ct.load_rule("a")
    with pytest.raises(ct.InputError, match=r"Did you mean 'b\.py'"):
        ct.run_experiment("b")


def test_wrong_units_name_the_file_under_brian2s_own_run():
    def experiment(rule="mine.toml"):
        cells = ct.build_neurons("lag", 1, I="1")
        Network(cells, ct.build_synapses(rule, cells, cells)).run(ms)

    Path("mine.toml").write_text('equations = "du/dt = x/tau : 1"\n[parameters]\ntau = 20')
    with pytest.raises(ct.InputError, match=r"mine\.toml: .*variable 'u'.*as in tau = \"20 ms\""):
        ct.run_experiment(experiment, device="numpy", jobs=1)


@pytest.mark.parametrize(("drive", "warnings"), [("1", 0), ("sin(t/tau)", 1)])
def test_brian2_warns_of_a_scripts_tau_only_where_the_script_reads_it(drive, warnings):
    rule = ct.make_rule("dc/dt = (x - c)/tau : 1", parameters={"tau": 7 * ms})
    with ct.using_device("numpy"), catch_logs() as logged:
        cells = ct.build_neurons("lag", 1, I=drive)
        Network(cells, ct.build_synapses(rule, cells, cells)).run(ms, namespace={"tau": 3 * ms, "c": 0.5})
    assert len({message for _, name, message in logged if "resolution_conflict" in name}) == warnings


def test_a_rule_without_spikes_is_not_advised_to_be_event_driven():
    with ct.using_device("numpy"):
        cells = ct.build_neurons("lag", 1)
        with catch_logs(log_level=20) as logged:
            links = ct.build_synapses("dquiet/dt = (x - quiet)/ms : 1", cells, cells)
        Network(cells, links).run(0 * ms)
    assert not logged and "clock-driven" in links.equations["quiet"].flags


def test_connecting_copies_gives_no_warning():
    with catch_logs() as logged:
        cells = ct.build_neurons("lag", 3, copies=2)
        links = ct.build_synapses("causality", cells, cells, connect="i != j")
    Network(cells, links).run(0 * ms)
    assert (len(links), logged) == (12, [])
