"""Worlds whose observations come from elsewhere than their own equations."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ct_brian.agents.design import Design
from ct_brian.catalog.loading import make_world
from ct_brian.catalog.quantities import unit_text
from ct_brian.catalog.worlds import World
from ct_brian.sequences import Array

_HELD_IN_LAGS = 12


class StandIn(ABC):
    """A `model` that only declares the observations and actions, and something that sets them in its group."""

    model: World

    @abstractmethod
    def attach(self, group: Any) -> None:
        """Adds to the group of the `model` whatever sets its observations."""


class HeldStates(StandIn):
    """Each trial shows the next row of an array, and nothing moves."""

    def __init__(self, design: Design, states: Array) -> None:
        self._states = np.vstack([states[:1], states])  # trials count from 1
        units = {name: unit_text(least) for name, (least, _) in (design.observations | design.actions).items()}
        self.model = make_world(
            "\n".join(f"{name} : {unit}" for name, unit in ({"reward": "1"} | units).items()),
            observations=design.observations,
            periodic=design.periodic,
            actions=design.actions,
            duration=_HELD_IN_LAGS * design.lag,
            horizon=_HELD_IN_LAGS * design.lag,
        )

    def attach(self, group: Any) -> None:
        for k, (name, column) in enumerate(zip(self.model.observations, self._states.T, strict=True)):
            unit = group.variables[name].dim
            group.variables.add_array(f"trial_state{k}", len(column), unit, values=column, index="trial")
            group.run_regularly(f"{name} = trial_state{k}", when="before_start")
