"""A world as a Brian2 group that ends its trials and starts them again by itself."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from brian2 import Hz, Quantity, have_same_dimensions, second
from brian2.parsing.expressions import is_boolean_expression, parse_expression_dimensions
from brian2.utils.stringtools import get_identifiers

import ct_brian.language as language
from ct_brian.catalog.loading import load_world
from ct_brian.catalog.names import joined, read_extra
from ct_brian.catalog.quantities import like, to_quantity, unit_text
from ct_brian.catalog.simulation import blamed_on, built_from
from ct_brian.catalog.worlds import Stretch, World
from ct_brian.errors import InputError, ModelError, errors_at
from ct_brian.language.steps import is_white_noise
from ct_brian.sequences import require_counts

_TRIALS = """
dt_trial/dt = trial_pace : second
dtrial_reward/dt = trial_pace*{rate} : 1
trial : integer
trial_success : boolean
trial_streak : integer  # of successes
trial_duration : second  # of this trial, at the most
trial_limit : integer  # no trial starts after this one,
trial_goal : integer  # or after a streak as long as this
trial_stretch_slow : 1
trial_stretch_fast : 1
trial_pace : 1  # the world's time for each unit of real time; zero in a pause
trial_noise : 1  # white noise grows with the root of the pace
trial_wait : integer  # the steps left of a pause
trial_first : boolean  # whether this step is a trial's first
trial_over : boolean
trial_ends : boolean  # whether the last step ended the trial
# Of the last step, for a TD error:
trial_moved : 1
trial_gain : 1
trial_discount : 1  # zero if nothing follows
trial_counted : 1
"""
_DUE = "trial_over and trial_wait == 0 and trial < trial_limit and trial_streak < trial_goal"
_START = """
t_trial = 0*second
trial_duration = trial_longest
trial_reward = 0
trial_counted = 0
trial_over = False
trial_first = True
trial_wait = trial_pause
"""
_BEFORE_STEP = """
trial_noise = sqrt(int({slow})*(trial_stretch_slow - trial_stretch_fast) + trial_stretch_fast)
trial_pace = int(trial_wait == 0 and not trial_over)/trial_noise**2
"""
_AFTER_STEP = """
trial_moved = int(trial_pace > 0)
_final = trial_pace > 0 and ({end})
trial_ends = _final or (trial_pace > 0 and t_trial + 0.5*trial_pace*dt > trial_duration)
trial_reward += int(_final)*({payoff})
trial_gain = trial_reward - trial_counted
trial_counted = trial_reward
trial_discount = int(not _final)*exp(-trial_pace*dt/trial_horizon)
trial_success = (trial_ends and ({success})) or (trial_success and not trial_ends)
trial_streak = (trial_streak + int(trial_ends))*int(trial_success)
trial_over = trial_over or trial_ends
trial_wait += int(trial_ends)*trial_pause - int(trial_wait > 0)
trial_first = False
"""
_NEVER = 2**31 - 1


def build_world(
    world: str | Path | World,
    size: int = 1,
    *,
    stretch: Stretch = 1,
    pause: Any = 0 * second,
    extra: Any = "",
    namespace: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """A `ct.NeuronGroup` of independent worlds, each of which spikes when its trial ends and then starts the next.

    Beside the file's variables it has `trial`, counted from 1, `t_trial`, `trial_reward` and `trial_success`.

    Examples:
        >>> world = ct.build_world("swing-up", extra="torque = sign(omega)*5*joule : joule", dt=10*ms)
        >>> trials = SpikeMonitor(world, variables=["trial_reward", "trial_success"])

    Args:
        world: The name of a world that ships, the path of a file, or a loaded world.
        size: The number of worlds.
        stretch: How many times slower the world runs. A pair gives that in its `slow` regions and in the others.
        pause: How long the world stands still before each trial, and again after it.
        extra: Further equations. An action that they do not define is a variable to set or to sum into.
        namespace: Constants and functions that `extra` uses.
        **options: Passed to `ct.NeuronGroup`: `dt`, `name`, `method` and so on.
    """
    arguments = {"stretch": stretch, "pause": pause, "extra": extra, "namespace": namespace}
    return ModelWorlds(size, load_world(world), **arguments, **options)


class ModelWorlds(language.NeuronGroup):
    """Worlds of a model, before their first trial. `build_world` describes the arguments."""

    def __init__(
        self,
        N: int,
        model: World,
        *,
        stretch: Stretch = 1,
        pause: Any = 0 * second,
        extra: Any = "",
        namespace: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        require_counts(size=N)
        extra, defined = read_extra(extra)
        constants = {**model.parameters, "trial_longest": model.duration, "trial_horizon": model.horizon}
        for name in sorted({*defined, *(namespace or {})} & {*model.variables, *constants} - model.actions.keys()):
            raise InputError(f"'{name}' is already a name of the world '{model.label}'. Rename yours.")
        with errors_at("pause"):
            if (pause := like(pause, 0.02 * second)) < 0:
                raise InputError("it must not be negative.")
        values = {key: str(model.parsed.values.get(key, getattr(model, key))) for key in model.expression_keys}
        values = {key: text or ("0" if key == "payoff" else "False") for key, text in values.items()}
        equations = f"{_equations(model, defined)}\n{extra}"
        options.setdefault("method", model.method or (("euler", "heun") if _is_noisy(equations) else "rk4"))
        with blamed_on(model):
            super().__init__(
                N,
                equations,
                threshold="trial_ends",
                reset="",
                events={"start": _DUE},
                namespace=constants | dict(namespace or {}),
                **options,
            )
            built_from[self] = model
            _check_units(model, self, values)
            self.namespace["trial_pause"] = round(float(pause / self.clock.dt))
            self.set_event_schedule("start", when="before_start", order=-3)
            self.run_on_event("start", _start(model, self), when="before_start", order=-2)
            self.run_regularly(_BEFORE_STEP.format(**values), when="before_start", order=-1)
            self.run_regularly(_AFTER_STEP.format(**values), when="after_groups")
            for name, value in model.starting_values().items():
                self.state(name).set_item(slice(None), value, namespace={})
        for name, value in {"trial_over": True, "trial_limit": _NEVER, "trial_goal": _NEVER}.items():
            self.variables[name].set_value(value)
        self.set_stretch(stretch)

    def set_stretch(self, stretch: Stretch) -> None:
        """Sets how many times slower the worlds run from now on."""
        slow, fast = cast(World, built_from[self]).stretches(stretch)
        self.variables["trial_stretch_slow"].set_value(slow)
        self.variables["trial_stretch_fast"].set_value(fast)


def _equations(world: World, defined: set[str]) -> str:
    parsed = world.parsed.without_silent_noise(name for name, value in world.parameters.items() if not value)
    noises = {name: f"{name}*trial_noise" for name in parsed.reads if is_white_noise(name)}
    lines = [
        "#" if line.partition(" ")[0] in world.actions else line
        for line in parsed.substituted(noises).scaled("trial_pace").text.splitlines()
    ]
    lines += [f"{name} : {unit_text(ends[0])}" for name, ends in world.actions.items() if name not in defined]
    rate = "0*Hz"
    if reward := parsed.equations.get("reward"):
        unit = to_quantity(reward.unit)
        if not (have_same_dimensions(unit, 1) or have_same_dimensions(unit, Hz)):
            raise ModelError(
                f"{world.origin}: 'reward' is earned each second, so its unit is 1 or Hz, not {reward.unit}."
            )
        rate = "reward" if isinstance(unit, Quantity) else "reward/second"
    return "\n".join([*lines, _TRIALS.format(rate=rate)])


def _is_noisy(equations: str) -> bool:
    return any(map(is_white_noise, get_identifiers(equations)))


def _check_units(world: World, group: Any, values: Mapping[str, str]) -> None:
    for key, text in values.items():
        variables = group.resolve_all(get_identifiers(text), {})
        with errors_at(key):
            if key != "payoff" and not is_boolean_expression(text, variables):
                raise InputError(f"'{text}' is not a condition, such as 'x > 1'.")
            if key == "payoff" and not parse_expression_dimensions(text, variables).is_dimensionless:
                raise InputError(f"'{text}' has a unit, and a reward has none.")
    for name, (least, _) in world.observations.items():
        if not have_same_dimensions(least, unit := Quantity(1, dim=group.variables[name].dim)):
            raise InputError(f"observations.{name}: give its range in its unit, {unit_text(unit)}.")


def _start(world: World, group: Any) -> str | None:
    """The differential equations return to their starting values, and then the file's statements run."""
    lines, given = [], world.starting_values()
    for name in (line.name for line in world.lines if line.is_differential):
        if not isinstance(value := given.get(name, 0), str):
            value = f"{float(value)!r}*{unit_text(Quantity(1, dim=group.variables[name].dim))}"
        lines.append(f"{name} = {value}")
    return joined("trial += 1", _START, *lines, world.parsed.code("start"))
