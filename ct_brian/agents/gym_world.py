"""A Gymnasium environment in the place of a world. It runs in Python, between the compiled steps of the agent."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from brian2 import NetworkOperation, second

from ct_brian.agents.stand_ins import StandIn
from ct_brian.catalog.loading import make_world
from ct_brian.catalog.quantities import Duration
from ct_brian.catalog.schema import Schema
from ct_brian.errors import InputError

_UNBOUNDED = 1e30  # some environments give the greatest float32 in place of infinity
_MOST_STEPS = 100_000


class _Timing(Schema):
    step: Duration
    horizon: Duration


class GymWorld(StandIn):
    """An environment whose observations are `obs0`, `obs1`, ... and whose actions are `action0`, ...

    Examples:
        >>> cart = GymWorld("CartPole-v1", ranges={1: (-2, 2), 2: (-0.21, 0.21), 3: (-2, 2)})
        >>> history = ActorCritic(cart).learn(cart, trials=20)

    Args:
        environment: The name of a registered environment, or an environment. Its observations must be a `Box`. Its
            actions may be a `Box`, or `Discrete`: those share the range of one action equally, in their order.
        step: The time that one of its steps stands for.
        horizon: The time constant of the discount, so that gamma is `exp(-step/horizon)`.
        ranges: The least and the greatest value of an observation, by its index. One without bounds needs them.
        **keys: Other keys of a world's file. By default a trial is a `success` if it earns the environment's
            `reward_threshold`, and `value_scale` suits rewards of about 1 a step.
    """

    def __init__(
        self,
        environment: Any,
        *,
        step: Any = "20 ms",
        horizon: Any = "1 s",
        ranges: Mapping[int, Sequence[float]] | None = None,
        **keys: Any,
    ) -> None:
        if not find_spec("gymnasium"):
            raise InputError("A GymWorld needs an extra. In a clone of ct_brian, run: pip install '.[gymnasium]'")
        import gymnasium

        try:
            self.environment: Any = gymnasium.make(environment) if isinstance(environment, str) else environment
        except gymnasium.error.Error as error:
            raise InputError(f"Gymnasium cannot make '{environment}': {error}") from error
        timing, spec = _Timing.parse({"step": step, "horizon": horizon}, "GymWorld"), self.environment.spec
        self._step, label = float(timing.step / second), spec.id if spec else type(self.environment).__name__
        seen, done = self.environment.observation_space, self.environment.action_space
        self._is_discrete = isinstance(done, gymnasium.spaces.Discrete)
        if not isinstance(seen, gymnasium.spaces.Box):
            raise InputError(f"The observations of '{label}' are {seen}, and an agent needs a Box.")
        if not (self._is_discrete or (isinstance(done, gymnasium.spaces.Box) and done.is_bounded())):
            raise InputError(f"The actions of '{label}' are {done}, and an agent needs a bounded Box, or Discrete.")
        observations = _observations(label, _bounds(seen), dict(ranges or {}))
        spans = [(0.0, float(done.n))] if isinstance(done, gymnasium.spaces.Discrete) else _bounds(done)
        actions = {f"action{k}": ends for k, ends in enumerate(spans)}
        defaults = {
            "label": label,
            "duration": (getattr(spec, "max_episode_steps", None) or _MOST_STEPS) * timing.step,
            "value_scale": float(timing.horizon / timing.step),
        }
        if (threshold := getattr(spec, "reward_threshold", None)) is not None:
            defaults["success"] = f"trial_reward >= {float(threshold)!r}"
        equations = "\n".join(f"{name} : 1" for name in [*observations, *actions, "terminated", "reward"])
        own = {"observations": observations, "actions": actions, "end": "terminated > 0", "horizon": timing.horizon}
        self.model = make_world(equations, start="terminated = 0", **defaults | keys | own)

    def attach(self, group: Any) -> None:
        """Steps the environment whenever the group of its `model` has lived through a `step`."""
        taken = 0

        def now(name: str) -> Any:
            return group.variables[name].get_value()

        def show(observation: Any) -> None:
            for name, value in zip(self.model.observations, np.ravel(observation), strict=True):
                now(name)[0] = value

        def advance() -> None:
            nonlocal taken
            if now("trial_first")[0]:
                taken = 0
                show(self.environment.reset(seed=int(np.random.randint(2**31)))[0])
            # Half a time step early at the most, as the world's own limit on a trial is.
            due = (now("t_trial")[0] + 0.5 * now("trial_pace")[0] * group.clock.dt_) // self._step
            while now("trial_pace")[0] and taken < due:
                action = np.array([now(name)[0] for name in self.model.actions])
                if not np.isfinite(action).all():
                    return
                observation, reward, terminated, truncated, _ = self.environment.step(self._action(action))
                show(observation)
                taken += 1
                now("trial_reward")[0] += reward
                now("terminated")[0] = terminated
                if terminated or truncated:
                    now("trial_duration")[0] = 0
                    return

        group.contained_objects.append(NetworkOperation(advance, clock=group.clock, when="after_groups", order=-1))

    def _action(self, values: np.ndarray) -> Any:
        space = self.environment.action_space
        if self._is_discrete:
            return int(space.start) + min(int(values[0]), int(space.n) - 1)
        return np.clip(values.reshape(space.shape).astype(space.dtype), space.low, space.high)


def _bounds(box: Any) -> list[tuple[float, float]]:
    return list(zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True))


def _observations(label: str, bounds: list[Any], given: dict[int, Sequence[float]]) -> dict[str, Any]:
    for index in given.keys() - set(range(len(bounds))):
        raise InputError(f"ranges: '{label}' has the observations 0 to {len(bounds) - 1}, and no {index!r}.")
    ranges = [given.get(index, ends) for index, ends in enumerate(bounds)]
    if unbounded := [index for index, ends in enumerate(ranges) if not np.abs(ends).max() < _UNBOUNDED]:
        example = ", ".join(f"{index}: (-1, 1)" for index in unbounded[:4])
        raise InputError(
            f"The observations {', '.join(map(str, unbounded))} of '{label}' have no bounds, and an agent needs the "
            f"range of each. Give those as in ranges={{{example}}}."
        )
    return {f"obs{index}": ends for index, ends in enumerate(ranges)}
