"""Neurons that are made to fire at given time steps."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np
from brian2 import Clock, NeuronGroup, TimedArray, ms

from ct_brian import Model, Neuron, build_neurons, load_neuron, using_device

AnyModel = TypeVar("AnyModel", bound=Model)

X = "o_midway_pre + pulse_on_post*(o_pre - o_midway_pre)"
"""The presynaptic output at the time of each change of the postsynaptic one.

A jump happens at the end of its step, and a decay on average in the middle. Reading x there makes a trace's error of
second order in dt, where the end of the step alone is 0.005 off for time constants of 5 ms.
"""


@dataclass(frozen=True)
class PulseTimes:
    """For each row, the sorted steps of its pulses. `paces` gives each step's length in dt, where steps are uneven."""

    steps: Sequence[np.ndarray]
    paces: TimedArray | None = None


@dataclass(frozen=True)
class Addition:
    """What an experiment adds to a neuron: equations, code to run before each step, constants, and an input."""

    equations: str = ""
    code: str = ""
    constants: Mapping[str, Any] = field(default_factory=dict)
    input: str = ""

    def __add__(self, other: "Addition") -> "Addition":
        return Addition(
            f"{self.equations}\n{other.equations}",
            f"{self.code}\n{other.code}",
            {**self.constants, **other.constants},
            " + ".join(filter(None, (self.input, other.input))),
        )


def own_run(device: str | None = None) -> AbstractContextManager[None]:
    """A new device, by default of the enclosing kind, seeded from it. A standalone device can run only one network."""
    return using_device(device, seed=int(np.random.randint(2**31)))


def counted(name: str, steps: Sequence[np.ndarray], dt: Any) -> Addition:
    """The variable `NAME_on`, which is 1 in the steps that the neuron's row of `steps` lists and 0 otherwise."""
    return Addition(
        f"{name}_on : 1\n{name}_count : 1",
        f"{name}_on = int(t_in_timesteps == {name}_steps({name}_count*dt, table_row))\n{name}_count += {name}_on",
        {f"{name}_steps": table(steps, -1, dt)},
    )


def table(sequences: Sequence[np.ndarray], filler: float, interval: Any) -> TimedArray:
    """Sequences of any lengths side by side, each followed by `filler` for ever."""
    values = np.full((max(map(len, sequences)) + 1, len(sequences)), float(filler))
    for column, sequence in enumerate(sequences):
        values[: len(sequence), column] = sequence
    return TimedArray(values, dt=interval)


def with_output(neuron: Neuron, tau: Any, jump: float) -> Neuron:
    """The neuron with this decay and step of its output, where it has the parameters `tau_o` and `jump`."""
    wanted = {"tau_o": tau, "jump": jump}
    return neuron.with_parameters({name: value for name, value in wanted.items() if name in neuron.parameters})


def imposed(tau: Any, jump: float) -> Neuron:
    """The neuron that fires at every pulse, with this output."""
    return with_output(_imposed(), tau, jump)


def is_imposed(neuron: Neuron) -> bool:
    """Whether this is that neuron."""
    return neuron.parsed == _imposed().parsed and not neuron.refractory and not neuron.initial


@cache
def _imposed() -> Neuron:
    return load_neuron("imposed")


def paced(model: AnyModel, suffix: str) -> AnyModel:
    """The model on a clock of its own, whose step lasts `own_pace` of Brian2's and whose time is `own_time`.

    Both names take the `suffix`. The copy uses the default method, which follows a linear equation exactly over a step
    of any length.
    """
    pace = f"own_pace{suffix}"
    parsed = model.parsed.substituted({"t": f"own_time{suffix}", "dt": f"{pace}*dt"})
    return model.with_parsed(parsed.scaled(pace).clock_driven(), method=None)


def stimulated(
    neuron: Neuron,
    times: PulseTimes,
    rows: np.ndarray,
    clock: Clock,
    decay: Any = None,
    *,
    pulse: Any = 1 * ms,
    addition: Addition = Addition(),
    has_output: bool = True,
    name: str = "after",
    **options: Any,
) -> Any:
    """A group whose neuron k gets pulses of input, each one step long, as row `rows[k]` of `times` says.

    If `rows` is indexed [neuron, copy], the group has copies, and `decay` may give each its own `tau_o`.
    Without `has_output`, only the spikes are of use.
    """
    electrode = Addition("table_row : integer (constant)", "", {"pulse_height": float(pulse / clock.dt)})
    pulses, fires_at_each = counted("pulse", times.steps, clock.dt), is_imposed(neuron)
    if fires_at_each:  # so the table, which is slow, need be read only at its spikes
        equations = f"{pulses.equations}\npulse_due : 1"
        pulses = Addition(equations, "pulse_on = int(t_in_timesteps == pulse_due)", pulses.constants)
        options["reset"] = "pulse_count += 1\npulse_due = pulse_steps(pulse_count*dt, table_row)"
    electrode += pulses + Addition(input="pulse_height*pulse_on")
    if not has_output:
        neuron = neuron.with_parsed(neuron.parsed.declared("o"))
    if times.paces is not None:
        electrode += Addition("own_pace : 1\nown_time : second", "own_time += own_pace*dt\nown_pace = pace_of_row")
        neuron = paced(neuron, "")
    whole = electrode + addition
    group = build_neurons(
        neuron,
        len(rows),
        I=whole.input,
        extra=whole.equations,
        copies=rows.shape[1] if rows.ndim == 2 else None,
        varying=None if decay is None else {"tau_o": decay},
        namespace=whole.constants,
        clock=clock,
        name=name,
        **options,
    )
    group.table_row = rows.ravel()
    if fires_at_each:
        group.pulse_due = pulses.constants["pulse_steps"].values[0, rows.ravel()]
    if times.paces is not None:
        group.set_states({"own_pace": 1, "own_time": -clock.dt})
        pacer = NeuronGroup(len(times.steps), "pace : 1", clock=clock, name=f"{name}_pacer")
        pacer.namespace["paces"] = times.paces
        pacer.run_regularly("pace = paces(t, i)", when="groups", order=-2, name=f"{name}_paces")
        group.variables.add_reference("pace_of_row", pacer, "pace", index="table_row")
        group.contained_objects.append(pacer)
    # After the synapses' step, which so sees the pulse and the pace of the step that the neurons last took.
    group.run_regularly(whole.code, when="groups", order=-1, name=f"{name}_electrode")
    return group


def presynaptic(
    tau: Any, times: PulseTimes, rows: np.ndarray, clock: Clock, decay: Any = None, *, has_output: bool = True
) -> Any:
    """Presynaptic neurons with imposed spikes. `o` steps up by 1 at each, and `o_midway` is `o` half a step later."""
    times = times if has_output else PulseTimes(times.steps)
    step = "dt" if times.paces is None else "own_pace*dt"
    midway = Addition("o_midway : 1", f"o_midway = o*exp(-{step}/(2*tau_o))" * has_output)
    return stimulated(imposed(tau, 1), times, rows, clock, decay, addition=midway, has_output=has_output, name="before")
