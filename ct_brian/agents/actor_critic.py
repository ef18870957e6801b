"""A continuous actor-critic (Doya 2000) with any rule as its trace, feed-forward or recurrent."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ct_brian.agents.design import DEFAULT_LEARNING, Design, Learning, default_size
from ct_brian.agents.loop import AnyWorld, ClosedLoop, History, model_of
from ct_brian.agents.stand_ins import HeldStates
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_neuron, load_rule
from ct_brian.catalog.models import Neuron, Rule
from ct_brian.catalog.worlds import Stretch
from ct_brian.errors import DivergedError, InputError, errors_at
from ct_brian.recurrent.elman_layer import first_weights
from ct_brian.recurrent.storage import StrPath, load_arrays, save_arrays
from ct_brian.sequences import Array, as_sequence

_KIND = "actor-critic"
_FIRST_WEIGHT = 0.1  # not zero, as a causality trace takes in nothing while its neuron's output stands still


class ActorCritic:
    """An agent for worlds with these observations and actions, and what it has learnt.

    Examples:
        >>> agent = ActorCritic("swing-up", rule="causality")
        >>> needed = agent.learn("swing-up", trials=200, until_solved=True).solved_after
        >>> success_rate = agent.act("swing-up", trials=10).successes.mean()

    Args:
        world: A world's name, its file, a loaded world or a `GymWorld`.
        rule: The trace on every connection that learns: a rule's name, its file, or a loaded rule.
        neuron: The hidden neurons and those of the actions. Their output needs limits, as a sigmoid has.
        recurrent: Whether the hidden layer is recurrent and learns, or is a fixed grid of receptive fields.
            By default it is recurrent if the world `needs_memory`.
        size: The recurrent neurons, 16 by default; or the fields along each observation, by default up to 12.
        dt: The time step of agent and world.
        seed: Seeds the first weights, and the noise of each later call.
        **learning: Any of `Learning`: the rates, `trace_speed`, `exploration` and `exploration_time`.

    Attributes:
        weights: Matrices indexed [neuron, input]: `critic` and `actor`, and in a recurrent agent also `inputs`,
            `feedback` and the critic's `bias`.
        learning: The rates and the noise.
    """

    def __init__(
        self,
        world: AnyWorld,
        rule: str | Path | Rule = "causality",
        neuron: str | Path | Neuron = "lag",
        *,
        recurrent: bool | None = None,
        size: int | None = None,
        dt: Any = "10 ms",
        seed: int = 0,
        **learning: Any,
    ) -> None:
        model = model_of(world)
        recurrent = model.needs_memory if recurrent is None else recurrent
        if learning.get("hidden_rate") and not recurrent:
            raise InputError("hidden_rate: receptive fields do not learn. It is for an agent with recurrent=True.")
        network = {"rule": load_rule(rule), "neuron": load_neuron(neuron), "recurrent": recurrent, "dt": dt}
        network["size"] = default_size(model, recurrent) if size is None else size
        fit = {key: getattr(model, key) for key in ("observations", "periodic", "actions")}
        self.design = Design.parse(network | fit, f"An agent for '{model.label}'")
        self.design.require_fit(model)
        self.learning = Learning.parse(DEFAULT_LEARNING[self.design.recurrent] | learning, "ActorCritic")
        self._random = random = np.random.default_rng(seed)
        shapes = self.design.shapes
        self.weights: dict[str, Array] = {
            name: _FIRST_WEIGHT * random.uniform(-1, 1, shapes[name]) for name in ("critic", "actor")
        }
        if recurrent:
            self.weights["inputs"], self.weights["feedback"] = first_weights(*shapes["inputs"][::-1], random)
            self.weights["bias"] = np.zeros(shapes["bias"])
        self.ranges: dict[str, Array] = {}

    def learn(
        self,
        world: AnyWorld,
        trials: int,
        *,
        until_solved: bool = False,
        stretch: Stretch = 1,
        record: bool = False,
        device: str | None = None,
    ) -> History:
        """Learns by trial and error. If that diverges, the agent stays as it was before the call.

        Args:
            world: Any world with the agent's observations and actions.
            trials: The most trials.
            until_solved: Whether to stop once the world's streak of successes is complete.
            stretch: How many times slower the world runs. A pair gives that in its `slow` regions and in the others.
            record: Whether the history gets a `recording` of every step.
            device: Where to run. By default the engine.
        """
        return self._run(world, trials, record, device, stretch=stretch, until_solved=until_solved)

    def act(
        self,
        world: AnyWorld,
        trials: int = 1,
        *,
        explore: bool = False,
        stretch: Stretch = 1,
        record: bool = False,
        device: str | None = None,
    ) -> History:
        """As `learn`, but with frozen weights and, unless `explore`, without noise."""
        return self._run(world, trials, record, device, stretch=stretch, frozen=True, explore=explore)

    def values(self, observations: ArrayLike) -> Array:
        """The critic's value of each state, held until the neurons have settled, in units of the `value_scale`.

        Args:
            observations: A row for each state, in SI units and in the order of `design.observations`.
        """
        if self.design.recurrent:
            raise InputError("A recurrent agent's value depends on its past. Read it from act(..., record=True).")
        states = as_sequence(observations, "observations", len(self.design.observations))
        with using_device():
            history = ClosedLoop(self, HeldStates(self.design, states), record=True).run(self, len(states), frozen=True)
        assert history.recording is not None
        return history.recording.groupby("trial")["value"].last().to_numpy()

    def _run(self, world: AnyWorld, trials: int, record: bool, device: str | None, **options: Any) -> History:
        with using_device(device):
            loop = ClosedLoop(self, world, record=record)
            history = loop.run(self, trials, seed=int(self._random.integers(2**31)), **options)
        if history.divergence:
            raise DivergedError(history.divergence)
        return history

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Writes the weights, the rule, the neuron and the rates to a versioned NumPy archive."""
        weights = self.design.checked(self.weights)
        description = {
            "design": self.design.model_dump(mode="json"),
            "learning": self.learning.model_dump(mode="json"),
            "ranges": {name: values.tolist() for name, values in self.ranges.items()},
        }
        save_arrays(path, _KIND, {"description": json.dumps(description), **weights}, overwrite)

    @classmethod
    def load(cls, path: StrPath, *, seed: int = 0) -> Self:
        """Reads what `save` wrote. `seed` seeds the noise from here on."""
        agent, text = cls.__new__(cls), str(load_arrays(path, _KIND, ["description"])["description"])
        try:
            description = json.loads(text)
            design, learning = description["design"], description["learning"]
            agent.ranges = {name: np.array(values, dtype=float) for name, values in description["ranges"].items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: the description of its agent is damaged: {error}") from error
        agent.design, agent.learning = Design.parse(design, str(path)), Learning.parse(learning, str(path))
        weights = load_arrays(path, _KIND, agent.design.shapes)
        with errors_at(str(path)):
            agent.weights = agent.design.checked(weights)
        agent._random = np.random.default_rng(seed)
        return agent
