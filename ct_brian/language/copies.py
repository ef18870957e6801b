"""Values that outlive their object. Brian2 hands out views of memory that is freed or moved along with the object."""

from typing import Any

import numpy as np
from brian2.core.variables import VariableView


class _CopyingView(VariableView):
    def get_with_index_array(self, item: Any) -> Any:
        values = super().get_with_index_array(item)
        return values.copy() if isinstance(values, np.ndarray) and not values.flags.owndata else values


class CopiesResults:
    """Makes `group.variable[...]` a copy."""

    def state(self, name: str, use_units: bool = True, level: int = 0) -> Any:
        view = super().state(name, use_units, level + 1)  # type: ignore[misc]
        if type(view) is VariableView:
            view.__class__ = _CopyingView
        return view
