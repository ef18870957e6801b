"""Chooses the translation for each of a network's objects."""

from collections.abc import Callable
from typing import Any

import brian2 as b2

from ct_brian.engine import internals
from ct_brian.engine.front import events, pathways, recording, updates
from ct_brian.engine.front.program import Program
from ct_brian.engine.ops import Op, UnsupportedError

# By the templates of the object's code objects.
_TRANSLATIONS: dict[tuple[str, ...], Callable[[Any, Program], list[Op]]] = {
    ("stateupdate",): updates.state_update,
    ("summed_variable",): updates.summed_variable,
    ("threshold",): events.threshold,
    ("reset",): events.reset,
    ("spikegenerator",): events.spike_generator,
    ("synapses_push_spikes", "synapses"): pathways.pathway,
    ("statemonitor",): recording.state_monitor,
    ("spikemonitor",): recording.event_monitor,
    ("ratemonitor",): recording.rate_monitor,
}


def translate(obj: b2.BrianObject, program: Program) -> list[Op]:
    """The operations that do what `obj.run()` does."""
    code_objects = internals.code_objects(obj)
    templates = tuple(code.template_name for code in code_objects)
    if templates not in _TRANSLATIONS or not isinstance(obj, b2.CodeRunner) or obj.codeobj is None:
        raise UnsupportedError(f"the engine has no translation for '{', '.join(templates)}'")
    if type(obj.codeobj) is not b2.NumpyCodeObject:
        raise UnsupportedError(f"it needs {type(obj.codeobj).__name__}")
    return _TRANSLATIONS[templates](obj, program)
