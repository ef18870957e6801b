import pickle
import tomllib
from pathlib import Path

import pytest
from brian2 import ms, mV, nA
from hypothesis import given, settings
from hypothesis import strategies as st

import ct_brian as ct
from ct_brian.catalog.files import shipped
from ct_brian.catalog.quantities import to_quantity, to_text
from ct_brian.errors import InputError

CAUSALITY = shipped("rule")["causality"].read_text()
LAG = shipped("neuron")["lag"].read_text()


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_bytes(text.encode())
        return ct.load_model(tmp_path / "mine.toml")

    return load


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in ("rule", "neuron") for name in shipped(kind)])
def test_every_shipped_model_loads_and_travels(kind, name):
    model = ct.load_model(name)
    assert (model.kind, model.label) == (kind, name)
    assert model.summary
    assert model.source
    assert pickle.loads(pickle.dumps(model)) == model


def test_a_file_from_windows_reads_the_same(load):
    assert load("\ufeff" + CAUSALITY.replace("\n", "\r\n")).equations == ct.load_model("causality").equations


def test_an_equation_may_run_over_lines_with_remarks(load):
    rule = load(CAUSALITY.replace("*(x - c)", "  # note: it's the rate\n   *(x - c)"))
    assert [line.text for line in rule.lines] == ["dc/dt = gain*abs(do_post/dt) *(x - c) : 1 (clock-driven)"]


def test_a_variant_changes_parameters_and_label(load, tmp_path):
    load(CAUSALITY + "\n[variants.eager]\ngain = 4\n")
    eager = ct.load_model(f"{tmp_path}/mine.toml:eager")
    assert (eager.label, eager.parameters) == ("mine:eager", {"gain": 4})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(x - c)", "(x - cc)", "equations, line 1: 'cc' is not defined. Did you mean 'c'"),
        ("(x - c)", "(in - c)", "'in' is a reserved word. What a trace takes in is called 'x'"),
        ("(x - c)", "(x - c", "brackets do not pair up"),
        ("(x - c)", "(x \N{SECTION SIGN} c)", "Use ASCII"),
        ("abs(", "fabs(", "Did you mean 'abs'"),
        (" : 1 (clock-driven)", "", "line 1: the equation has no unit"),
        ("dc/dt", "a = 2\ndc/dt", "line 1: the equation has no unit"),
        ("dc/dt", "c : 1\ndc/dt", "line 2: 'c' is defined twice"),
        ("dc/dt", "x = 2 : 1\ndc/dt", "the protocol supplies 'x'"),
        ("readout", "readuot", "readuot: unknown key. Did you mean 'readout'"),
        ('"c"', '"d"', "readout: the equations define no 'd'"),
        ("gain = 1 ", "gain = 20 ms", "not valid TOML.*line 10"),
        ("gain = 1 ", 'gain = "20 mss"', "parameters.gain: '20 mss' is not.*Did you mean 'ms'"),
        ("gain = 1 ", "gain = nan ", "not finite"),
        ("gain = 1 ", "gain = 1\nms = 2 ", "'ms' already names"),
        ("[0.01, 10]", "[10, 0.01]", "bounds.gain: give the least value first"),
        ("format = 1", "format = 2", "reads format 1, not 2"),
    ],
)
def test_a_mistake_is_placed_and_mended(load, old, new, message):
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        load(CAUSALITY.replace(old, new, 1))


@pytest.mark.parametrize(
    "code",
    ["__import__('os')", "open('f')", "exp.__class__", "exp(1).real", "[1][0]", "(lambda: 1)()", "(y := 1)", "9**9**9"],
)
@pytest.mark.parametrize(
    "text",
    [
        CAUSALITY.replace("(x - c)", "CODE"),
        CAUSALITY.replace(": 1 ", ": CODE "),
        CAUSALITY.replace("gain = 1 ", 'gain = "CODE" '),
        CAUSALITY.replace("readout", 'on_pre = "c += 1; c = CODE"\nreadout'),
        CAUSALITY.replace("readout", 'on_post = "CODE"\nreadout'),
        CAUSALITY + '[initial]\nc = "CODE"',
        'threshold = "CODE"\n' + LAG,
        'threshold = "u > 1"\nreset = "u = CODE"\n' + LAG,
        'threshold = "u > 1"\nrefractory = "CODE"\n' + LAG,
    ],
    ids=["equation", "unit", "parameter", "on_pre", "on_post", "initial", "threshold", "reset", "refractory"],
)
def test_only_arithmetic_gets_through(load, text, code):
    with pytest.raises(InputError, match=r"mine\.toml, "):
        load(text.replace("CODE", code))


@pytest.mark.parametrize(
    ("text", "value"),
    [("20 ms", 20 * ms), ("20*ms", 20 * ms), ("2e1ms", 20 * ms), ("1e-3", 0.001), ("-2 nA/mV", -2 * nA / mV)],
)
def test_quantities_as_people_type_them(text, value):
    assert to_quantity(text) == value


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.floats(-1e9, 1e9, allow_subnormal=False), st.sampled_from([1, ms, mV, 1 / ms, nA / mV, mV / ms]))
def test_a_written_quantity_reads_back_to_the_bit(number, unit):
    assert to_quantity(to_text(number * unit)) == number * unit


@pytest.mark.parametrize("name", [*shipped("rule"), *shipped("neuron")])
def test_a_saved_model_reads_back_whole(name, tmp_path):
    model = ct.load_model(name)
    model.save(tmp_path / f"{name}.toml")
    assert ct.load_model(tmp_path / f"{name}.toml").model_dump() == model.model_dump()
    with pytest.raises(InputError, match="overwrite=True"):
        model.save(tmp_path / f"{name}.toml")


@pytest.mark.parametrize(
    ("equations", "kind"),
    [
        ("dc/dt = abs(do/dt)*(x - c) : 1", "rule"),
        ("dc/dt = 1/second : 1", "rule"),
        ("do/dt = (x - o)/ms : 1", "rule"),
        ("ms*do/dt + o = I : 1", "neuron"),
    ],
)
def test_the_equations_tell_a_rule_from_a_neuron(load, equations, kind):
    assert load(f'equations = "{equations}"').kind == ct.load_model(equations).kind == kind


RELEASED = Path(__file__).with_name("format_1")


def test_model_files_of_the_first_release_open_whole():
    for path in sorted(RELEASED.glob("*.toml")):
        written, model = tomllib.loads(path.read_text()), ct.load_model(path)
        held = model.model_dump(mode="json")
        for key in written.keys() - {"format", "parameters", "bounds", "variants"}:
            assert held[key] == written[key]
        assert model.parameters == {name: to_quantity(value) for name, value in written["parameters"].items()}
        assert (held["bounds"].keys(), held["variants"].keys()) == (
            written.get("bounds", {}).keys(),
            written.get("variants", {}).keys(),
        )
    assert ct.matching_parameters(RELEASED / "pair-stdp.toml", "pair-stdp")["a_plus"] == 0.0076
