"""Neurons that are made to fire at given time steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from brian2 import TimedArray, ms, second

from ct_brian.catalog.build import build_neurons
from ct_brian.catalog.models import Neuron, load_neuron

# The input times its duration. It takes the neurons that ship from rest to twice their threshold or more.
PULSE = 40 * ms

_ELECTRODE = """
pulse_step : 1
pulses_given : 1
schedule_row : integer (constant)
"""
_NEXT_PULSE = """
pulse_step = schedule(pulses_given*second, schedule_row)
pulses_given += int(t_in_timesteps == pulse_step)
"""


def with_output(neuron: Neuron, tau: Any, jump: float) -> Neuron:
    """The neuron with this decay and step of its output, where it has the parameters `tau_o` and `jump`."""
    wanted = {"tau_o": tau, "jump": jump}
    return neuron.with_parameters({name: value for name, value in wanted.items() if name in neuron.parameters})


def imposed(tau: Any, jump: float = 1.0) -> Neuron:
    """The neuron that fires at every pulse, with this output."""
    return with_output(load_neuron("imposed"), tau, jump)


def columns(sequences: Sequence[np.ndarray], filler: float) -> np.ndarray:
    """Sequences of any lengths side by side, each followed by at least one `filler`."""
    table = np.full((max(map(len, sequences)) + 1, len(sequences)), float(filler))
    for column, sequence in enumerate(sequences):
        table[: len(sequence), column] = sequence
    return table


def stimulated(
    neuron: Neuron,
    trains: Sequence[np.ndarray],
    rows: np.ndarray,
    dt: Any,
    *,
    name: str,
    pulse: Any = PULSE,
    extra: str = "",
    each_step: str = "",
    namespace: Mapping[str, Any] | None = None,
    varying: Mapping[str, Any] | None = None,
) -> Any:
    """A group whose neuron k gets a pulse of input, one step long, at each of the sorted steps `trains[rows[k]]`.

    `each_step` holds further statements for the start of every step. The rest is passed to `build_neurons`.
    """
    constants = {"schedule": TimedArray(columns(trains, -1), dt=1 * second, name=f"{name}_schedule")}
    group = build_neurons(
        neuron,
        len(rows),
        I="pulse_height*int(t_in_timesteps == pulse_step)",
        extra=_ELECTRODE + extra,
        namespace={**constants, "pulse_height": float(pulse / dt), **(namespace or {})},
        varying=varying,
        dt=dt,
        name=name,
    )
    group.schedule_row = rows
    group.run_regularly(_NEXT_PULSE + each_step, when="start", name=f"{name}_electrode")
    return group
