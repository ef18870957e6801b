"""Brian2's StateMonitor, at the point of a step where all values belong to the same instant."""

import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np
from brian2.codegen.codeobject import create_runner_codeobj
from brian2.core.variables import AuxiliaryVariable, Subexpression, Variables
from brian2.utils.stringtools import word_substitute

from ct_brian.errors import InputError, did_you_mean
from ct_brian.language.mixins import CopiesResults, GreekNames, point_to_script
from ct_brian.language.notation import spell
from ct_brian.language.schedule import MONITOR_ORDER, SLOT
from ct_brian.language.scope import Bindings, with_code
from ct_brian.language.streaming.monitor import Streaming
from ct_brian.language.supervisor import Supervised, Supervisor
from ct_brian.language.synapses import Synapses


class _Outline:
    """Stands in for a Synapses, with placeholders for its variables.

    Given the real one, Brian2's monitor fails on a subexpression that reads a neuron's variable.
    """

    def __init__(self, source: b2.Synapses) -> None:
        self._source = source
        self.variables = Variables(None)
        for name, variable in source.variables.items():
            if not name.startswith("_"):
                self.variables.add_auxiliary_variable(name, variable.dim, variable.dtype, variable.scalar)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __len__(self) -> int:
        return len(self._source)


class StateMonitor(CopiesResults, Supervised, GreekNames, b2.StateMonitor):
    """Records after the sums and the synaptic equations, and before the neurons advance.

    The arguments are those of `brian2.StateMonitor`; only the defaults of `when` and `order` differ.

    Example:
        ```python
        monitor = ct.StateMonitor(neurons, "v", record=True, file="v.h5")
        run(10*second)
        last_second = monitor.read("v", start=9*second)
        ```

    Args:
        file: An HDF5 file (`.h5`, `.hdf5`) or a Zarr folder (`.zarr`) to write to, in place of memory.
        overwrite: Whether it may replace one that exists.
    """

    def __new__(cls, *args: Any, file: str | Path | None = None, **kwargs: Any) -> Any:
        if file is not None and cls is not StateMonitor and not issubclass(cls, Streaming):
            raise InputError(f"{cls.__name__}: a subclass of ct.StateMonitor cannot take a file.")
        return super().__new__(StreamingMonitor if file is not None else cls)

    def __init__(
        self,
        source: b2.Group,
        variables: Any,
        record: Any,
        dt: b2.Quantity | None = None,
        clock: b2.Clock | None = None,
        when: str = SLOT,
        order: int = MONITOR_ORDER,
        name: str = "statemonitor*",
        *args: Any,
        file: str | Path | None = None,
        overwrite: bool = False,
        **kwargs: Any,
    ) -> None:
        if variables is not True:
            variables = list(map(spell, [variables] if isinstance(variables, str) else variables))
            _require_variables(source, variables)
        outline = _Outline(source) if isinstance(source, b2.Synapses) else source
        super().__init__(outline, variables, record, dt, clock, when, order, name, *args, **kwargs)
        self.source = source
        self._greek = getattr(source, "_greek", frozenset())
        Supervisor(self)
        point_to_script(self)
        if file is not None:
            self._start_file(file, overwrite)

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        return value.copy() if name.endswith("_") and type(value) is np.ndarray else value

    def create_default_code_object(self, run_namespace: Mapping[str, Any]) -> Any:
        if not isinstance(self.source, b2.Synapses):
            return super().create_default_code_object(run_namespace)
        self.codeobj = create_runner_codeobj(
            weakref.proxy(self),
            self.abstract_code,
            self.template,
            run_namespace,
            name=f"{self.name}_codeobject*",
            check_units=False,
            needed_variables=self.needed_variables,
            additional_variables=self._synaptic_variables(),
            template_kwds=self.template_kwds,
            codeobj_class=self.codeobj_class,
        )
        return self.codeobj

    def _synaptic_variables(self) -> Bindings:
        """Replaces the placeholders of `_Outline`, with the neurons' values as the synaptic equations see them."""
        own = self.source.variables
        seen = self.source._bindings() if isinstance(self.source, Synapses) and self.when == SLOT else Bindings()
        bindings, waiting = Bindings(), list(self.record_variables)
        while waiting:
            name = waiting.pop()
            holder = seen if name in seen else own
            variable, index = holder[name], holder.indices[name]
            if isinstance(variable, Subexpression):
                renamed = {used: f"_source_{used}" for used in variable.identifiers if used in own}
                waiting += [used for used, new in renamed.items() if new not in bindings]
                variable = with_code(variable, word_substitute(variable.expr, renamed), variable.scalar)
            bindings.bind(f"_source_{name}", variable, index)
            if index in own:
                bindings.bind(index, own[index])
        for name in self.record_variables:  # a shared value has an element for each synapse once it is delayed
            blank, scalar = self.variables[f"_to_record_{name}"], bindings[f"_source_{name}"].scalar
            bindings.bind(blank.name, AuxiliaryVariable(blank.name, blank.dim, blank.dtype, scalar))
        return bindings


class StreamingMonitor(Streaming, StateMonitor):
    """What `StateMonitor` makes when it is given a file."""


def _require_variables(source: b2.Group, names: list[str]) -> None:
    for name in names:
        if name not in source.variables:
            known = [known for known in source.variables if not known.startswith("_")]
            raise InputError(f"StateMonitor: '{source.name}' has no variable '{name}'.{did_you_mean(name, known)}")
