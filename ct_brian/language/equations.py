"""Brian2's Equations, in the notation of print."""

from typing import Any

import brian2 as b2

from ct_brian.language.notation import greek_names, spell, standard_form


class Equations(b2.Equations):
    """Brian2's `Equations`, which also reads them as papers print them, for models that are put together from parts.

    Examples:
        >>> print(Equations("τ*du/dt + u = I : 1", I="drive"))
        du/dt = (drive - u) / tau : 1
    """

    def __init__(self, eqns: Any, **replacements: Any) -> None:
        text = standard_form(eqns) if isinstance(eqns, str) else eqns
        spelt = {spell(old): spell(new) if isinstance(new, str) else new for old, new in replacements.items()}
        super().__init__(text, **spelt)
        self.greek = greek_names(eqns, *replacements.values())

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, str | b2.Equations):
            return NotImplemented
        other = Equations(other) if isinstance(other, str) else other
        total = Equations([*self.values(), *other.values()])
        total.greek = self.greek | getattr(other, "greek", frozenset())
        return total
