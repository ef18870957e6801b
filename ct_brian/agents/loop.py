"""An agent and its world as one network, and what its trials came to."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import brian2
import numpy as np
import pandas as pd
from brian2 import Clock, Network, NetworkOperation, SpikeMonitor, StateMonitor, get_device
from brian2.devices.device import RuntimeDevice
from numpy.typing import NDArray

from ct_brian.agents.circuit import AgentCircuit
from ct_brian.agents.design import Design, Learning
from ct_brian.agents.stand_ins import StandIn
from ct_brian.catalog.loading import load_world
from ct_brian.catalog.simulation import simulate
from ct_brian.catalog.world_group import build_world
from ct_brian.catalog.worlds import Stretch, World
from ct_brian.errors import DivergedError, InputError
from ct_brian.sequences import Array, require_counts

AnyWorld = str | Path | World | StandIn

MAX_TRIALS = 1_000_000
MAX_RECORDED_STEPS = 20_000_000
PAUSE_IN_LAGS = 4
"""The world stands still so long before a trial, for the neurons to settle, and after it, for the last error to act."""
_RUNAWAY = 1e6
_STEPS_BETWEEN_LOOKS = 2000


class Agent(Protocol):
    """What a loop needs of an `ActorCritic`."""

    design: Design
    learning: Learning
    weights: dict[str, Array]
    ranges: dict[str, Array]


@dataclass(frozen=True)
class History:
    """What each trial of a run came to."""

    rewards: Array
    """The sum of each trial's rewards, undiscounted."""
    successes: NDArray[np.bool_]
    """Whether each trial met the world's condition `success`."""
    durations: Array
    """In seconds of the world's own time."""
    solved_after: int | None
    """The number of the trial that first completed the world's `streak` of successes, unless the run diverged."""
    divergence: str = ""
    """Why the run ended early, if it did."""
    recording: pd.DataFrame | None = field(default=None, repr=False)
    """If asked for, a row for each step: `trial`, `t_trial`, the observations and actions, `value` and `td_error`."""

    @property
    def solved(self) -> bool:
        """Whether the streak was completed."""
        return self.solved_after is not None


class ClosedLoop:
    """One network, built once, in which agents of one design take turns. Build it and run it on one device.

    Examples:
        >>> with ct.using_device():
        ...     loop = ClosedLoop(ActorCritic("swing-up"), "swing-up")
        ...     histories = [loop.run(ActorCritic("swing-up", seed=seed), 20, seed=seed) for seed in range(3)]

    Args:
        agent: One of the agents, for its design.
        world: A world's name, its file, a loaded world or a `GymWorld`.
        record: Whether each history gets a `recording`.
    """

    def __init__(self, agent: Agent, world: AnyWorld, *, record: bool = False) -> None:
        if not isinstance(get_device(), RuntimeDevice):
            raise InputError("An agent's trials are counted as it runs, which a standalone device cannot do.")
        self.design, self.world = agent.design, model_of(world)
        self.design.require_fit(self.world)
        pause = PAUSE_IN_LAGS * self.design.lag
        self._group = group = build_world(self.world, pause=pause, clock=Clock(self.design.dt), name="world*")
        self._circuit = circuit = AgentCircuit(self.design, group, self.world.value_scale)
        self._trials = SpikeMonitor(group, variables=["trial_reward", "trial_success", "t_trial", "trial_streak"])
        self._monitors = []
        if record:
            seen = dict.fromkeys(["trial_pace", "trial", "t_trial", *self.world.observations, *self.world.actions])
            self._monitors = [
                StateMonitor(source, names, record=0, when="before_groups")
                for source, names in ((group, list(seen)), (circuit.critic, ["o", "td_error"]))
            ]
        look = NetworkOperation(self._stop_if_done, dt=_STEPS_BETWEEN_LOOKS * self.design.dt)
        self.network = Network(group, look, self._trials, *circuit.objects, *self._monitors)
        if isinstance(world, StandIn):
            world.attach(group)
        self.network.store()

    def run(
        self,
        agent: Agent,
        trials: int,
        *,
        stretch: Stretch = 1,
        frozen: bool = False,
        explore: bool = True,
        until_solved: bool = False,
        seed: int = 0,
    ) -> History:
        """Lets the agent try so often, and gives it what it has learnt, unless it diverges: the history then says so.

        The result depends on the agent and the arguments alone, not on what ran in this loop before.

        Args:
            agent: It may differ from the loop's first in its weights and its `learning`.
            trials: The most trials.
            stretch: How many times slower the world runs. A pair gives that in its `slow` regions and in the others.
            frozen: Whether the weights stay as they are.
            explore: Whether the actions have their noise.
            until_solved: Whether to stop once the world's streak is complete.
            seed: Seeds the noise and the world.
        """
        if agent.design.model_dump() != self.design.model_dump():
            raise InputError("This loop was built for an agent with another rule, neuron, size or dt. Build a new one.")
        steps = self._most_steps(trials, stretch)
        self.network.restore()
        brian2.seed(seed)
        self._group.set_stretch(stretch)
        self._circuit.set_learning(agent.learning, frozen=frozen, explore=explore)
        self._circuit.load(agent.weights, agent.ranges)
        self._group.variables["trial_limit"].set_value(trials)
        if until_solved:
            self._group.variables["trial_goal"].set_value(self.world.streak)
        try:
            simulate(self.network, steps * self.design.dt)
            divergence = self._divergence()
        except DivergedError as error:
            divergence = self._divergence() or str(error)
        if not (frozen or divergence):
            agent.weights = {name: view.copy() for name, view in self._circuit.weights().items()}
            agent.ranges = {name: view.copy() for name, view in self._circuit.ranges().items()}
        return self._history(divergence)

    def _most_steps(self, trials: int, stretch: Stretch) -> int:
        require_counts(trials=trials)
        if trials > MAX_TRIALS:
            raise InputError(f"trials is {trials:,}, and the limit for one run is {MAX_TRIALS:,}.")
        longest = self.world.duration * max(self.world.stretches(stretch)) + 2 * PAUSE_IN_LAGS * self.design.lag
        steps = trials * (math.ceil(float(longest / self.design.dt)) + 4)  # the trial and its pauses are each rounded
        if self._monitors and steps > MAX_RECORDED_STEPS:
            raise InputError(f"To record {trials:,} trials may take over {MAX_RECORDED_STEPS:,} steps. Record fewer.")
        return steps

    def _now(self, name: str) -> Any:
        return self._group.variables[f"trial{name}"].get_value()[0]

    def _stop_if_done(self) -> None:
        """Ends the run once the trials are over or it has diverged.

        The network stops trying and learning by itself, so the result does not depend on when this is called.
        """
        enough = self._now("") >= self._now("_limit") or self._now("_streak") >= self._now("_goal")
        if (enough and self._now("_over") and not self._now("_wait")) or self._divergence():
            self.network.stop()

    def _divergence(self) -> str:
        if self._now("_broken"):
            return f"{self.world.origin}: an observation or the reward turned NaN or infinite. Check its equations."
        if not all(np.abs(weights).max() < _RUNAWAY for weights in self._circuit.weights().values()):
            return f"The weights ran away with the rule '{self.design.rule.label}'. Lower the learning rates."
        return ""

    def _history(self, divergence: str) -> History:
        logged = {name: np.array(self._trials.variables[name].get_value()) for name in self._trials.record_variables}
        sound = np.isfinite(logged["trial_reward"])
        complete = np.flatnonzero(logged["trial_streak"] >= self.world.streak)
        return History(
            logged["trial_reward"][sound],
            logged["trial_success"][sound],
            logged["t_trial"][sound],
            int(complete[0]) + 1 if len(complete) and not divergence else None,
            divergence,
            self._recording() if self._monitors else None,
        )

    def _recording(self) -> pd.DataFrame:
        world, critic = (
            pd.DataFrame({name: monitor.variables[name].get_value()[:, 0] for name in monitor.record_variables})
            for monitor in self._monitors
        )
        critic = critic.rename(columns={"o": "value"}) * self.world.value_scale
        moving = world.pop("trial_pace") > 0
        world = world.rename(columns={name: f"{name}_of_world" for name in critic})
        return world.join(critic)[moving].reset_index(drop=True)


def model_of(world: AnyWorld) -> World:
    """The world's equations, or those that stand for an environment."""
    return world.model if isinstance(world, StandIn) else load_world(world)
