"""What a user can choose about a discrete step."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from ct_brian.catalog.loading import load_rule
from ct_brian.catalog.models import Rule
from ct_brian.catalog.quantities import Delay, Duration
from ct_brian.catalog.schema import Schema


class StepOptions(Schema):
    """How a rule takes one step."""

    dt: Duration = "1 ms"
    """The time that a step stands for. A time constant tau gives the paper's lambda = 1 - dt/tau."""
    discount: Annotated[float, Field(ge=0, le=1)] = 1.0
    """Gamma, which multiplies the readout before each step."""
    normalise: bool = False
    """Whether the change of an output is divided by the range that the output has covered so far."""
    smoothing: Delay | None = None
    """The time constant of a low-pass filter before the change of an output is taken. By default the rule's."""
    method: str | None = "euler"
    """Euler's method gives the paper's discrete equations. `None` is the rule's own, as in continuous time."""

    def rule(self, rule: str | Path | Rule) -> Rule:
        """The rule itself, or the one that a name or a path stands for, with this smoothing."""
        loaded = load_rule(rule)
        return loaded if self.smoothing is None else loaded.model_copy(update={"smoothing": self.smoothing})
