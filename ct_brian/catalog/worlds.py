"""A world, as its file describes it: equations, what an agent sees and does, the reward, and the trials."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from brian2 import Quantity
from pydantic import Field, ValidationInfo, field_validator, model_validator

from ct_brian.catalog.models import BUILT_IN, Model, spelt_keys
from ct_brian.catalog.quantities import Duration, Value, like, to_text
from ct_brian.errors import InputError, did_you_mean, errors_at
from ct_brian.language.notation import spell
from ct_brian.sequences import require_positive

Stretch = float | Sequence[float]
"""How many times slower a world runs: one number, or one for its slow regions and one for the others."""
Ranges = dict[str, tuple[Value, Value]]


class World(Model):
    """What an agent acts on. `ct.build_world` makes a group of it, and `ct_brian.agents` learns in it."""

    kind = "world"
    supplied = "t_trial"
    statement_keys = ("start",)
    expression_keys = ("end", "payoff", "success", "slow")
    group_class = "ct_brian.catalog.world_group:ModelWorlds"
    built_in = BUILT_IN | {"trial", "trial_reward"}
    reads_hint = "What an agent sets goes under [actions]."

    observations: Ranges = Field(min_length=1)
    """The variables that an agent sees, each with its least and greatest value."""
    periodic: list[str] = Field(default_factory=list)
    """The observations whose range closes on itself, as an angle's does."""
    actions: Ranges = Field(min_length=1)
    """The names that an agent sets and the equations read, each with its least and greatest value."""
    start: str = ""
    """Statements that start a trial, once the differential equations are back at their starting values."""
    end: str = ""
    """A condition that ends a trial, after which there is nothing more to earn."""
    payoff: str = ""
    """A reward that is paid once, when `end` is met."""
    duration: Duration
    """A trial that lasts this long is cut short."""
    horizon: Duration
    """The time constant with which later rewards are discounted."""
    value_scale: float = Field(default=1, gt=0)
    """About the size of the discounted rewards. An agent divides by it, so that one learning rate suits any world."""
    success: str = ""
    """A condition, tested when a trial is over."""
    streak: int = Field(default=10, ge=1)
    """An agent has solved the world after so many successes in a row."""
    slow: str = ""
    """A condition that tells the slow regions from the fast ones, where a run gives those different stretches."""
    needs_memory: bool = False
    """Whether the present observations are too little to act on, so that an agent should be recurrent."""

    def stretches(self, stretch: Stretch) -> tuple[float, float]:
        """The stretch in the slow regions and in the others, if the world can run at those."""
        if np.shape(stretch) not in ((), (2,)):
            raise InputError(f"stretch must be a number, or two: for the slow regions and the others. Not {stretch!r}.")
        slow, fast = np.broadcast_to(stretch, 2).tolist()
        for factor in (slow, fast):
            require_positive(stretch=factor)
        if slow != fast and not self.slow:
            raise InputError(f"{self.origin}: two stretches need the condition 'slow', as in slow = \"x > 0.5\".")
        parsed = self.parsed
        changes = {f"d{name}" for name in parsed.equations} & parsed.reads - {"dt", *parsed.equations, *self.parameters}
        if (slow, fast) != (1, 1) and ("t" in parsed.reads or changes or parsed.lookups):
            raise InputError(
                f"{self.origin}: a world that reads 't', a derivative or a past value cannot be stretched, as those "
                "keep real time. For the time within a trial, write 't_trial'."
            )
        return slow, fast

    @field_validator("payoff", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        is_number = isinstance(value, Quantity | int | float) and not isinstance(value, bool)
        return str(to_text(value)) if is_number else value

    @field_validator("observations", "actions", "periodic", mode="before")
    @classmethod
    def _names_in_latin_letters(cls, names: Any, info: ValidationInfo) -> Any:
        if info.field_name == "periodic":
            return [spell(str(name)) for name in names] if isinstance(names, list | tuple) else names
        if isinstance(names, list | tuple | str):
            raise InputError("give a table with the range of each, as in push = [-1, 1].")
        return spelt_keys(names)

    @model_validator(mode="after")
    def _check_world(self) -> Self:
        equations = self.parsed.equations
        for name in sorted({*self.parsed.defined, *self.parameters, *self.actions}):
            if name == "trial" or name.startswith("trial_"):
                raise InputError(f"'{name}': the names 'trial' and 'trial_...' keep count of the trials. Rename it.")
        for key, ranges in (("observations", self.observations), ("actions", self.actions)):
            for name, (least, greatest) in ranges.items():
                with errors_at(f"{key}.{name}"):
                    if least >= like(greatest, least):
                        raise InputError("give the least value first, then a greater one.")
        for name in sorted(self.observations.keys() - equations.keys()):
            raise InputError(f"observations: the equations define no '{name}'.{did_you_mean(name, equations)}")
        for name in sorted(set(self.periodic) - self.observations.keys()):
            raise InputError(f"periodic: '{name}' is no observation.{did_you_mean(name, self.observations)}")
        for name in self.actions:
            if name in {*self.parameters, *self.built_in} or (name in equations and equations[name].expression):
                raise InputError(f"actions: the agent sets '{name}', but it already has a meaning. Rename one of them.")
            if name not in self.parsed.reads and name not in equations:
                raise InputError(f"actions: nothing reads '{name}'.{did_you_mean(name, self.parsed.reads)}")
        if self.method in ("exact", "linear", "independent"):
            raise InputError(f"method: '{self.method}' cannot follow a world's pace. Try 'exponential_euler'.")
        if self.payoff and not self.end:
            raise InputError("payoff: it is paid when 'end' is met, and the world has no 'end'.")
        if "reward" not in equations and not self.payoff:
            raise InputError("A world needs a reward: an equation such as 'reward = cos(theta) : 1', or a 'payoff'.")
        return self

    def _can_read(self, name: str, known: set[str]) -> bool:
        return name in self.actions or super()._can_read(name, known)
