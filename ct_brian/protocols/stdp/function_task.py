"""A neuron whose input weights learn by any rule, and so change what the neuron does.

Each weight lies between 0 and 1. At short intervals it moves by `rate` times the rule's signal, less a steady `drift`.
The signal is the change of the readout or, for a rule that forgets, perhaps its time integral.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from brian2 import Clock, Hz, Network, Quantity, SpikeMonitor, get_dimensions, get_unit, ms, second
from pydantic import Field, NonNegativeInt, PositiveFloat
from scipy.stats import norm

from ct_brian import Duration, Neuron, Rate, Rule, build_neurons, build_synapses, simulate
from ct_brian.protocols.stdp.settings import SignalSettings, signals_read
from ct_brian.protocols.stdp.stimulation import imposed, with_output

Test = Literal["competition", "latency", "correlation"]

START = 0.5
"""Every weight's starting value."""
EVENT, SPREAD, BURST, BURST_RATE = 200 * ms, 15 * ms, 20 * ms, 100 * Hz
"""For `latency`: the time between events, the deviation of the inputs' latencies, and each input's burst."""
FLICKER = 20 * ms
"""For `correlation`: each input's rate is drawn anew this often. The first half of the inputs share theirs."""

_SYNAPSE, _UPDATE, _PILOT = 5 * ms, 10 * ms, 4 * second
_EVENT_DRIVE = 0.4  # of the usual, since an event's inputs all come at once
_WEIGHTS = """
weight : 1
last_readout : 1
signal_total : 1
weight_total : 1
learning_rate : 1
learning_drift : Hz
integrates : 1 (constant)
"""
_LEARN = """
readout_now = {readout}/readout_unit
signal_now = integrates*readout_now*update_interval/second + (1 - integrates)*(readout_now - last_readout)
last_readout = readout_now
signal_total += signal_now
weight = clip(weight + learning_rate*signal_now - learning_drift*update_interval, 0, 1)
weight_total += weight
"""


class TaskSettings(SignalSettings):
    """The neuron's inputs, and how long it learns."""

    dt: Duration = "0.5 ms"
    """The time step."""
    inputs: int = Field(default=200, ge=6, le=100_000)
    """The inputs of each neuron."""
    input_rate: Rate = "15 Hz"
    """Their mean rate, except in `latency`."""
    drive: PositiveFloat = 3
    """The neuron's mean input if every weight were 1. The neurons that ship keep firing above 1."""
    duration: Duration = "60 s"
    """How long the weights learn. With slower input they get as many times longer."""
    competition_duration: Duration = "240 s"
    """The same for `competition`, where only chance tells the inputs apart."""
    pace: PositiveFloat = 0.05
    """How far the weights spread in the first second, if the rule is not tuned. Tuning starts here."""
    networks: int = Field(default=8, ge=2, le=10_000)
    """Independent neurons on which the tuned rule is tested."""
    rounds: NonNegativeInt = 3
    """The rounds of tuning. With 0, each rule runs as its file has it."""
    candidates: int = Field(default=16, ge=2, le=10_000)
    """The settings that each rule tries in each round."""


@dataclass(frozen=True)
class Learners:
    """Ways to turn one rule into changes of the weights. Each array has a value for each."""

    parameters: Mapping[str, Any]
    integrates: np.ndarray
    pace: np.ndarray
    imbalance: np.ndarray
    """What is left of the signal's mean, in units of its spread in one second. NaN: there is no drift."""
    rate: Any = None
    drift: Any = None
    """These two follow from the others, in a run with frozen weights."""

    def __len__(self) -> int:
        return len(self.pace)

    def only(self, index: int) -> "Learners":
        chosen = slice(index, index + 1)
        arrays = {name: value[chosen] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, parameters={name: values[chosen] for name, values in self.parameters.items()}, **arrays)


@dataclass(frozen=True)
class Learnt:
    """What each network did. Arrays are indexed [network, learner], and weights then by input."""

    learners: Learners
    weights: np.ndarray
    """The mean over the last quarter of the run, so that weights which only wander come out in the middle."""
    rates: np.ndarray
    """The neuron's, in Hz: first with frozen weights, then in that last quarter."""
    latencies: np.ndarray
    """Likewise, in ms from an event's middle to the first spike. An event without a spike counts as its end."""


def latencies_of(inputs: int) -> np.ndarray:
    """The inputs' latencies in units of `SPREAD`: the quantiles of a normal distribution, the earliest first."""
    return norm.ppf((np.arange(inputs) + 0.5) / inputs)


def learn(
    rule: Rule,
    neuron: Neuron,
    test: Test,
    learners: Learners,
    settings: TaskSettings,
    networks: int,
    *,
    slowness: float = 1,
    loudness: float = 1,
) -> Learnt:
    """Runs every learner on the same inputs. `slowness` stretches their time course, and `loudness` their rate."""
    clock, size, copies = Clock(settings.dt), settings.inputs, len(learners)
    inputs = _inputs(test, settings, networks, clock, slowness, loudness, "tau_pre" in signals_read(rule))
    rule, of_cells, of_synapses = _placed(rule, learners.parameters)
    declared = [f"{name} : {get_unit(get_dimensions(values))!r} (constant)" for name, values in of_cells.items()]
    cells = build_neurons(
        with_output(neuron, settings.tau_post, settings.jump),
        networks,
        I="synaptic_input",
        extra="\n".join(["synaptic_input : 1", *declared]),
        copies=copies,
        namespace={"input_kept": float(np.exp(-settings.dt / _SYNAPSE))},
        clock=clock,
    )
    cells.set_states({name: np.tile(np.asarray(values), networks) for name, values in of_cells.items()}, units=False)
    cells.run_regularly("synaptic_input *= input_kept", when="after_groups")
    charge = settings.dt / -np.expm1(-float(settings.dt / _SYNAPSE))
    height = settings.drive / float(size * settings.input_rate * charge) * (_EVENT_DRIVE if test == "latency" else 1)
    interval = max(settings.steps(_UPDATE), 1) * settings.dt
    sources = np.arange(networks * size)
    synapses = build_synapses(
        rule,
        inputs,
        cells,
        connect={"i": sources, "j": sources // size},
        reward="1" if rule.reads_reward else None,
        extra=_WEIGHTS,
        on_pre="synaptic_input_post += input_height*weight",
        varying=of_synapses,
        namespace={"input_height": height},
        clock=clock,
    )
    readout = synapses.name_of(rule.readout)
    unit = Quantity(1.0, dim=synapses.variables[readout].dim)
    synapses.namespace.update({"readout_unit": unit, "update_interval": interval})
    synapses.run_regularly(_LEARN.format(readout=readout), dt=interval, when="end")
    synapses.set_states({"weight": START, "integrates": np.tile(learners.integrates, networks * size)})
    spikes = SpikeMonitor(cells)
    network, event = Network(inputs, cells, synapses, spikes), slowness * EVENT

    def run(duration: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For a whole number of events: the signal's rate, the mean weights, the neuron's rate, and its latency."""
        begin, events = network.t, max(round(float(duration / event)), 1)
        synapses.set_states({"signal_total": 0, "weight_total": 0})
        simulate(network, events * event)
        span, updates = float(events * event), round(float(network.t / interval)) - round(float(begin / interval))
        totals = (np.asarray(synapses.state(name)[:]) for name in ("signal_total", "weight_total"))
        signal, weights = (total.reshape(networks, size, copies).transpose(0, 2, 1) for total in totals)
        late = spikes.t[:] >= begin
        cell, phase = spikes.i[:][late], np.asarray((spikes.t[:][late] - begin) / event)
        first = np.ones((len(cells), events))
        np.minimum.at(first, (cell, phase.astype(int)), phase % 1)
        rate, latency = np.bincount(cell, minlength=len(cells)) / span, (first.mean(axis=1) - 0.5) * float(event / ms)
        return signal / span, weights / updates, rate.reshape(networks, copies), latency.reshape(networks, copies)

    run(_PILOT / 4)
    signal, _, *before = run(slowness * _PILOT)
    if learners.rate is None:
        learners = _calibrated(learners, signal)
    synapses.learning_rate = np.tile(learners.rate, networks * size)
    synapses.learning_drift = np.tile(learners.drift, networks * size) * Hz
    learning = slowness * (settings.competition_duration if test == "competition" else settings.duration)
    run(0.75 * learning)
    _, weights, *after = run(0.25 * learning)
    return Learnt(learners, weights, *map(np.array, zip(before, after, strict=True)))


def _placed(rule: Rule, parameters: Mapping[str, Any]) -> tuple[Rule, dict[str, Any], dict[str, Any]]:
    """The rule, and which parameters the neurons hold and which the synapses.

    What depends on the neuron alone is computed once for all its synapses, so they hold no more than they must.
    """
    if all(len(values) == 1 for values in parameters.values()):
        return rule.with_parameters({name: values[0] for name, values in parameters.items()}), {}, {}
    if rule.spiking or rule.parsed.values or rule.parsed.lookups:
        return rule, {}, dict(parameters)
    moved = rule.parsed.substituted({name: f"tried_{name}_post" for name in parameters})
    return rule.with_parsed(moved), {f"tried_{name}": values for name, values in parameters.items()}, {}


def _calibrated(learners: Learners, signal: np.ndarray) -> Learners:
    """Scales each rule's signal by its own spread between synapses, so that no rule's units favour it."""
    mean, spread = signal.mean(axis=(0, 2)), signal.std(axis=2).mean(axis=0) * np.sqrt(float(_PILOT))
    rate = learners.pace / np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)
    drift = np.nan_to_num(rate * mean - learners.pace * learners.imbalance)
    return replace(learners, rate=rate, drift=drift)


def _inputs(
    test: Test, settings: TaskSettings, networks: int, clock: Clock, slowness: float, loudness: float, has_output: bool
) -> Any:
    """Poisson neurons, whose rates follow the test. Each uses up a random `wait`, so it draws only when it fires."""
    size, rate = settings.inputs, loudness * settings.input_rate
    constants = {"mean_rate": rate, "burst_rate": BURST_RATE, "event": slowness * EVENT, "burst": slowness * BURST}
    rates = {
        "competition": "mean_rate",
        "latency": "burst_rate*int(abs(t % event - own_time) < burst/2)",
        "correlation": "mean_rate*level",
    }
    neuron = imposed(settings.tau_pre, 1)
    inputs = build_neurons(
        neuron if has_output else neuron.with_parsed(neuron.parsed.declared("o")),
        networks * size,
        I="-wait",
        extra="wait : 1\nown_time : second (constant)\nlevel : 1\nleader : integer (constant)\ndrawn : 1",
        reset="wait -= log(1 - rand())",
        namespace=constants,
        clock=clock,
    )
    inputs.wait = "-log(1 - rand())"
    inputs.run_regularly(f"wait -= {rates[test]}*dt", when="groups", order=-1)
    index = np.arange(networks * size)
    if test == "latency":
        inputs.own_time = slowness * (EVENT / 2 + SPREAD * latencies_of(size)[index % size])
    if test == "correlation":
        inputs.leader = np.where(index % size < size // 2, index - index % size, index)
        inputs.variables.add_reference("leaders_draw", inputs, "drawn", index="leader")
        flicker = Clock(max(settings.steps(slowness * FLICKER), 1) * settings.dt)
        inputs.run_regularly("drawn = 2*rand()", when="start", clock=flicker)
        inputs.run_regularly("level = leaders_draw", when="start", order=1, clock=flicker)
    return inputs


def as_written(rule: Rule, settings: TaskSettings) -> Learners:
    """The rule at its file's parameters, with no drift. One that forgets is integrated."""
    parameters = {name: np.ones(1) * rule.parameters[name] for name in rule.bounds}
    return Learners(
        parameters, np.array([float(not rule.is_running_sum)]), np.array([settings.pace]), np.array([np.nan])
    )


def around(best: Learners, rule: Rule, count: int, width: float, rng: np.random.Generator) -> Learners:
    """`best`, and others whose values lie about `width` times a factor of two away, within the rule's bounds."""

    def factors() -> np.ndarray:
        return 2 ** (width * np.append(0, rng.standard_normal(count - 1)))

    parameters = {}
    for name, limits in rule.bounds.items():
        values = np.asarray(best.parameters[name]) * factors()
        values[1:] = np.clip(values[1:], float(limits[0]), float(limits[1]))
        parameters[name] = Quantity(values, dim=get_dimensions(limits[0]))
    integrates = np.repeat(best.integrates, count)
    imbalance = np.repeat(best.imbalance, count) + 0.3 * np.log2(factors())
    if width == 1:  # the first round also tries the other reading of a trace, and a drift that balances the signal
        integrates[1::2] = 0
        imbalance[2:] = np.where(np.arange(2, count) % 8 < 2, np.nan, 0.3 * np.log2(factors()[2:]))
    return Learners(parameters, integrates, best.pace * factors(), imbalance)
