"""The code objects that the device makes: Brian2's numpy ones, which remember what they were made from."""

from functools import partial
from typing import Any

import brian2 as b2
import numpy as np

from ct_brian.engine import internals
from ct_brian.engine.connecting import connect_at_once
from ct_brian.engine.front.code import Recipe

_IN_PLACE = ("group_variable_set", "group_variable_set_conditional")
_CONNECTING = ("synapses_create_array", "synapses_create_generator")


class EngineCode(b2.NumpyCodeObject):
    """Can be pickled, so that a script can go to other processes, and tells the script when it changes a variable."""

    recipe: Recipe
    request: dict[str, Any]  # see `code_reuse`

    @classmethod
    def adopt(cls, made: Any, recipe: Recipe) -> "EngineCode":
        """Brian2 tests for its own class by identity while it makes a code object, so the class is changed after."""
        made.__class__, made.recipe = cls, recipe
        made.namespace["_owner"] = made.owner  # a weak reference
        return made

    def __call__(self, **keywords: Any) -> Any:
        script = getattr(b2.get_device(), "script", None)
        if script is None or self.template_name not in (*_IN_PLACE, *_CONNECTING):
            return super().__call__(**keywords)
        if script.is_noting:
            owner = internals.unproxied(self.owner)
            script.note_code(
                partial(self.run_again, owner if isinstance(owner, b2.Subgroup) else None), self._written()
            )
        with script.paused():
            if self.template_name == "synapses_create_generator":
                self.update_namespace()
                if connect_at_once(self):
                    return None
            return super().__call__(**keywords)

    def run_again(self, _subgroup: Any) -> None:
        """Run the code on the arrays as they are now. The argument only keeps a subgroup like `cells[:5]` alive."""
        self.variables_to_namespace()
        self()

    def _restore(self) -> None:
        if not self.compiled_code:  # it was pickled
            self.compile()
            self.variables_to_namespace()

    def run_block(self, block: str) -> Any:
        self._restore()
        return super().run_block(block)

    def _written(self) -> list[Any]:
        if self.template_name in _CONNECTING:
            return internals.grown_by_connect(self.owner)
        return [self.variables[self.recipe.blocks.get("statement", self.recipe.statements).split("=")[0].strip()]]

    def __getstate__(self) -> dict[str, Any]:
        stock = {
            name: variable for name, variable in self.variables.items() if b2.DEFAULT_FUNCTIONS.get(name) is variable
        }
        variables = {**self.variables, **{name: name for name in stock}}
        owner = internals.unproxied(self.owner)
        return {
            **vars(self),
            "owner": owner,
            "variables": variables,
            "compiled_code": {},
            "namespace": {},
            "nonconstant_values": [],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.namespace.update(_owner=self.owner, logical_not=np.logical_not)
