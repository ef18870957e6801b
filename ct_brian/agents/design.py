"""What an agent is made of and how it learns, apart from what it has learnt."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from brian2 import get_dimensions, second
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from ct_brian.catalog.models import Neuron, Rule
from ct_brian.catalog.quantities import Duration, to_text
from ct_brian.catalog.schema import Schema
from ct_brian.catalog.worlds import Ranges, World
from ct_brian.discrete.layers import activation
from ct_brian.errors import InputError
from ct_brian.sequences import Array, as_sequence

MAX_CELLS = 100_000
MAX_RECURRENT = 2_000
_MOST_FIELDS, _DEFAULT_CELLS = 12, 1296
_FEWEST_STEPS = 10
_Rate = Annotated[float, Field(ge=0)]


class Learning(Schema):
    """How an agent learns. A closed loop takes other values without being built again."""

    critic_rate: _Rate
    actor_rate: _Rate
    hidden_rate: _Rate = 0
    """Of a recurrent agent's hidden neurons."""
    trace_speed: Annotated[float, Field(gt=0)] = 1
    """Multiplies the right-hand sides of the rule: a causality trace's gain, or one over an eligibility trace's tau."""
    exploration: _Rate = 1
    """The SD of the noise in the input of each action's neuron."""
    exploration_time: Duration = "100 ms"
    """The correlation time of that noise."""


DEFAULT_LEARNING: dict[bool, dict[str, Any]] = {
    False: {
        "critic_rate": 3,
        "actor_rate": 30,
    },
    True: {"critic_rate": 0.12, "actor_rate": 0.28, "hidden_rate": 1.6, "trace_speed": 0.91},
}
"""By whether the agent is recurrent: what `actor-critic-tuning` finds for causality in swing-up and in t-maze."""


class Design(Schema):
    """The network of an agent, and the observations and actions that it was made for."""

    rule: Rule
    neuron: Neuron
    recurrent: bool
    size: int = Field(ge=1)
    """The hidden neurons of a recurrent agent, or else the receptive fields along each observation."""
    dt: Duration
    observations: Ranges
    periodic: list[str]
    actions: Ranges

    @property
    def hidden(self) -> int:
        """The number of hidden neurons."""
        return self.size if self.recurrent else self.size ** len(self.observations)

    @property
    def inputs(self) -> int:
        """The inputs of a recurrent agent: one for each observation, and two for an angle."""
        return len(self.observations) + len(self.periodic)

    @property
    def lag(self) -> Any:
        """The neurons' time constant, or one step for those that have none."""
        return max(self.neuron.parameters.get("tau", 0 * second), self.dt)

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Of each matrix of weights, indexed [neuron, input]."""
        loops = {"inputs": (self.hidden, self.inputs), "feedback": (self.hidden, self.hidden), "bias": (1, 1)}
        return {"critic": (1, self.hidden), "actor": (len(self.actions), self.hidden)} | (
            loops if self.recurrent else {}
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = activation(self.neuron).limits
        if not (-1e6 < low < high < 1e6 and (self.recurrent or low >= 0)):
            raise InputError(
                f"{self.neuron.origin}: the output of '{self.neuron.label}' runs from {low:.3g} to {high:.3g}. "
                "An action needs one with limits, and a receptive field one that is never negative, such as a sigmoid."
            )
        if self.rule.spiking:
            raise InputError(f"{self.rule.origin}: the rule '{self.rule.label}' needs spikes, and the agent has none.")
        if self.recurrent and self.size > MAX_RECURRENT:
            raise InputError(f"size is {self.size:,}, and a recurrent agent has at most {MAX_RECURRENT:,} neurons.")
        if not self.recurrent and self.size < 2:
            raise InputError("size is 1, and an agent needs at least 2 receptive fields along each observation.")
        if self.hidden > MAX_CELLS:
            raise InputError(
                f"{self.size} receptive fields along each of the observations {', '.join(self.observations)} make "
                f"{self.hidden:,} neurons, and the limit is {MAX_CELLS:,}. Observe less, or make the agent recurrent."
            )
        return self

    def checked(self, weights: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The weights as arrays, if they are finite and have this design's shapes."""
        matrices = {name: as_sequence(matrix, f"weights['{name}']") for name, matrix in weights.items()}
        if (shapes := {name: matrix.shape for name, matrix in matrices.items()}) != self.shapes:
            raise InputError(f"The weights have the shapes {shapes}, where this agent needs {self.shapes}.")
        return matrices

    def require_fit(self, world: World) -> None:
        """Refuses a world with other observations or actions than the agent's, in any order, or too quick for it."""
        for kind in ("observations", "actions"):
            own, theirs = getattr(self, kind), getattr(world, kind)
            place = f"The {kind} of the world '{world.label}' do not fit the agent"
            if own.keys() != theirs.keys():
                raise InputError(f"{place}: it has {', '.join(theirs)}, and the agent has {', '.join(own)}.")
            for name, ends in own.items():
                same_unit = get_dimensions(ends[0]) == get_dimensions(theirs[name][0])
                if not (same_unit and np.allclose(_floats(ends), _floats(theirs[name]), rtol=1e-6, atol=0)):
                    raise InputError(f"{place}: '{name}' runs {_span(theirs[name])}, and the agent's {_span(ends)}.")
        for key in ("duration", "horizon"):
            if getattr(world, key) < _FEWEST_STEPS * self.dt * (1 - 1e-9):
                raise InputError(
                    f"dt is {to_text(self.dt)}, and the {key} of the world '{world.label}' only "
                    f"{to_text(getattr(world, key))}, which is under {_FEWEST_STEPS} steps. Give a smaller dt."
                )
        for name in sorted(set(self.periodic) ^ set(world.periodic)):
            raise InputError(f"The observation '{name}' is periodic in only one of the agent and '{world.label}'.")


def default_size(world: World, recurrent: bool) -> int:
    """16 recurrent neurons; or 12 fields along each observation, fewer where there are more than two of those."""
    along = int(_DEFAULT_CELLS ** (1 / len(world.observations)) + 1e-9)
    return 16 if recurrent else min(_MOST_FIELDS, max(along, 3))


def _floats(ends: tuple[Any, Any]) -> list[float]:
    return [float(end) for end in ends]


def _span(ends: tuple[Any, Any]) -> str:
    return f"from {to_text(ends[0])} to {to_text(ends[1])}"
