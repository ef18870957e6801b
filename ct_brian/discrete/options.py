"""What a user can choose about a discrete step."""

import math
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ct_brian.catalog.models import Rule, load_rule
from ct_brian.catalog.quantities import Delay, Duration
from ct_brian.catalog.schema import Schema
from ct_brian.discrete.synapses import Change


class StepOptions(Schema):
    """How a rule takes one step."""

    dt: Duration = "1 ms"
    """The time that a step stands for. A time constant tau gives the paper's lambda = 1 - dt/tau."""
    discount: Annotated[float, Field(ge=0, le=1)] = 1.0
    """Gamma, which multiplies the readout before each step."""
    normalise: bool = False
    """Whether the change of an output is divided by the range that the output has covered so far."""
    smoothing: Delay = "0 ms"
    """The time constant of a low-pass filter that an output passes before its change is taken."""
    method: str | None = "euler"
    """Euler's method gives the paper's discrete equations. `None` is the rule's own, as in continuous time."""

    def change(self, **conditions: str) -> Change:
        """How derivatives are taken under these options and `Change`'s conditions."""
        share = -math.expm1(-float(self.dt / self.smoothing)) if self.smoothing else 1.0
        return Change(normalise=self.normalise, smoothing=share, **conditions)


def as_rule(rule: str | Path | Rule) -> Rule:
    """The rule itself, or the one that a name or a path stands for."""
    return rule if isinstance(rule, Rule) else load_rule(rule)
