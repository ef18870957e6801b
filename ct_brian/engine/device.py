"""The device that `set_device("ct_brian")` selects. Importing this module registers it."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import brian2 as b2
import numpy as np
from brian2.codegen.codeobject import create_runner_codeobj
from brian2.core.namespace import get_local_namespace
from brian2.core.variables import VariableView
from brian2.devices.device import RuntimeDevice, all_devices, runtime_device

from ct_brian.engine import internals, pickling, run
from ct_brian.engine.build import KeptBuilds
from ct_brian.engine.changes import Changes
from ct_brian.engine.code_objects import EngineCode
from ct_brian.engine.front.code import Recipe
from ct_brian.engine.front.placeholders import require_python_body
from ct_brian.engine.ir import Buffer
from ct_brian.engine.machine import Machine
from ct_brian.engine.noise import Noise
from ct_brian.engine.script import Script
from ct_brian.engine.simulation import Simulation
from ct_brian.errors import InputError, did_you_mean

_OPTIONS = {"backend", "strict", "threads", "profile"}
_BACKENDS = {"numba": "ct_brian.engine.backend.machine", "jax": "ct_brian.engine.jax_backend.machine"}
logger = b2.get_logger("brian2.devices.ct_brian")


class FallbackError(InputError):
    """An object cannot be compiled, and the device is strict."""


class _Resolved(dict[str, Any]):
    """A code object's variables, in the form in which Brian2 takes additional ones."""

    indices = ()


class EngineDevice(RuntimeDevice):
    """Runs a network's time loop as compiled code, on Brian2's own arrays.

    After a run, `compiled` names the compiled objects, and `fallbacks` gives the reason for each of the others.
    """

    def __init__(self) -> None:
        super().__init__()
        # Objects that were made before the switch of device keep working, and the other way round.
        for name in ("arrays", "rand_buffer", "randn_buffer", "rand_buffer_index", "randn_buffer_index"):
            setattr(self, name, getattr(runtime_device, name))
        self.noise = Noise()
        self.compiled: list[str] = []
        self.fallbacks: dict[str, str] = {}
        self.simulations: list[Simulation] = []  # those that are running
        # For each network whose run an exception ended: the time, and the objects that were done with that step.
        self.cut_steps: dict[Any, tuple[float, Collection[str]]] = {}
        self.script = Script(keep_all=False)
        self.builds, self.changes = KeptBuilds(), Changes()
        self._leaving, self._target = False, b2.NumpyCodeObject

    def activate(self, build_on_run: bool = True, **options: Any) -> None:
        """The options of other devices, such as `directory`, are let through, so that a script can switch."""
        for name in options.keys() - _OPTIONS:
            if hint := did_you_mean(name, _OPTIONS):
                raise InputError(f"The device 'ct_brian' has no option '{name}'.{hint}")
        threads = options.get("threads")
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise InputError(f"'threads' must be a whole number from 1, or None for as many as pay; got {threads!r}.")
        backend = options.get("backend", "numba")
        if backend not in _BACKENDS:
            raise InputError(f"'backend' must be 'numba' or 'jax'; got {backend!r}.")
        if backend == "jax" and not find_spec("jax"):
            raise InputError("The back end 'jax' needs an extra. In a clone of ct_brian, run: pip install '.[jax]'")
        super().activate(build_on_run, **options)
        pickling.register()
        internals.quicken_cache_keys()
        self.reinit()

    def reinit(self) -> None:
        """Start a new script."""
        self.script = Script(keep_all=not getattr(self, "build_on_run", True))

    def build(self, run: bool = True, run_args: Any = None, **options: Any) -> None:
        """There is nothing to build, and the script's runs are done. With `run_args` they are done again."""
        if run and run_args:
            self.run(run_args=run_args)

    def run(
        self, directory: Any = None, results_directory: Any = None, with_output: bool = True, run_args: Any = None
    ) -> None:
        """Do the whole script again, as `cpp_standalone` does. Nothing is compiled again, and no file is written.

        Examples:
            >>> set_device("ct_brian", build_on_run=False)
            >>> group = NeuronGroup(1, "dv/dt = (1 - v)/tau : 1\\ntau : second (constant)", method="exact")
            >>> group.tau = 1*ms
            >>> run(10*ms)
            >>> for tau in [5, 10, 20]*ms:
            ...     device.run(run_args={group.tau: tau})
            ...     print(f"{group.v[0]:.2f}")
            0.86
            0.63
            0.39
        """
        self.script.repeat(run_args)

    def apply_run_args(self) -> None:
        """Set `run_args` at this place of the script, and not just before its first run."""
        self.script.note_place_of_arguments()

    def insert_code(self, slot: str, code: str) -> None:
        raise InputError(
            "The engine cannot run the C++ code of insert_code(). Write it in Python, or use cpp_standalone."
        )

    def seed(self, seed: int | None = None) -> None:
        self.script.note_seed(seed)
        super().seed(seed)

    def variableview_set_with_index_array(self, view: Any, item: Any, value: Any, check_units: bool) -> None:
        with self.script.assignment(view, item, value):
            VariableView.set_with_index_array.original_function(view, item, value, check_units)

    @property
    def is_compiling(self) -> bool:
        """Whether an object that is being prepared now is for the engine, and not left to Brian2."""
        return not self._leaving

    def machine_class(self) -> type[Machine]:
        return import_module(_BACKENDS[self.build_options.get("backend", "numba")]).Machine

    def thread_limit(self) -> int:
        """As set, or else the cores that this process may use."""
        if self.build_options.get("threads"):
            return int(self.build_options["threads"])
        from joblib import cpu_count

        limits = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
        return max(1, min([cpu_count(), *(int(limit) for limit in limits if limit.isdigit())]))

    def add_array(self, var: Any) -> None:
        """Arrays of a fixed size start on a cache line."""
        if var.dynamic:
            super().add_array(var)
        else:
            self.arrays[var] = Buffer.zeros(var.name, var.size, var.dtype).array

    def get_value(self, var: Any, access_data: bool = True) -> Any:
        """Counts each access to delays as a possible change, because the caller may write to their array.

        The other variables that compiled code takes as fixed are read-only.
        """
        for simulation in self.simulations:
            simulation.notice(var)
        array = self.arrays[var].data if var.dynamic and access_data else self.arrays[var]
        if not internals.is_delay(var):
            return array
        self.changes.note(var)
        return self.changes.lend(var, array) if isinstance(array, np.ndarray) and array.ndim == 1 else array

    def resize(self, var: Any, new_size: Any) -> None:
        """Counts the changes, because an array that grows and shrinks again has its old size at a new address."""
        for simulation in self.simulations:
            simulation.notice(var)
        if new_size != var.size:
            self.changes.note(var)
        self.script.note_change(var, var.resize, new_size)
        super().resize(var, new_size)

    def fill_with_array(self, var: Any, arr: Any) -> None:
        """Counts the changes of what compiled code takes as fixed, such as a `restore` of other connections."""
        old = self.get_value(var)
        if var.read_only and var.constant and not np.all(old == np.asarray(arr)):
            self.changes.note(var)
        self.script.note_change(var, var.set_value, arr)
        super().fill_with_array(var, arr)

    def code_object_class(self, codeobj_class: Any = None, fallback_pref: str = "codegen.target") -> Any:
        """The numpy target, which compiles nothing, except for what is left to Brian2."""
        return super().code_object_class(codeobj_class or self._target, fallback_pref)

    def leave_to_brian2(self, obj: b2.BrianObject, namespace: Any) -> None:
        """Prepare an object again for the target that Brian2 would choose, so that it runs no slower than there."""
        with self._left_to_brian2():
            try:
                obj.before_run(namespace)
            except NotImplementedError:  # a function that exists only in Python
                with self._left_to_brian2(b2.NumpyCodeObject):
                    obj.before_run(namespace)

    @contextmanager
    def _left_to_brian2(self, target: Any = None) -> Iterator[None]:
        before, self._leaving, self._target = (self._leaving, self._target), True, target
        try:
            yield
        finally:
            self._leaving, self._target = before

    def code_object(self, owner: Any, name: str, abstract_code: Any, variables: Any, *args: Any, **options: Any) -> Any:
        """Brian2's code object, with the `Recipe` that the engine translates.

        A `connect` that needs a user's Cython code is made for that target instead.
        """
        for label, variable in variables.items():
            require_python_body(label, variable, owner)
        connects = options.get("template_name") == "synapses_create_generator"
        in_python = options.get("codeobj_class") is b2.NumpyCodeObject
        if connects and in_python and any(map(internals.has_cython_body, variables.values())):
            return create_runner_codeobj(
                owner,
                abstract_code,
                options["template_name"],
                run_namespace={},
                variable_indices=options["variable_indices"],
                additional_variables=_Resolved(variables),
                needed_variables=list(variables),
                check_units=False,
                template_kwds=options["template_kwds"],
                codeobj_class=runtime_device.code_object_class(),
            )
        recipe = Recipe(
            abstract_code, options.get("template_kwds") or {}, options.get("override_conditional_write") or ()
        )
        made = super().code_object(owner, name, abstract_code, variables, *args, **options)
        return EngineCode.adopt(made, recipe) if type(made) is b2.NumpyCodeObject else made

    @b2.check_units(duration=b2.second, report_period=b2.second)
    def network_run(
        self,
        network: b2.Network,
        duration: Any,
        report: Any = None,
        report_period: Any = 10 * b2.second,
        namespace: Any = None,
        profile: bool | None = None,
        level: int = 0,
    ) -> None:
        if namespace is None:
            namespace = get_local_namespace(level=level + 3)
        if profile is None:
            profile = self.build_options.get("profile", False)
        objects = network.sorted_objects
        unknown = {
            obj.name: "its clock is of a class of its own" for obj in objects if not internals.is_stock_clock(obj.clock)
        }
        self.script.note_run(
            network, namespace, duration=duration, report=report, report_period=report_period, profile=profile
        )
        with self.script.paused():
            if unknown:
                self.note_plan([], unknown)
                with self._left_to_brian2(b2.NumpyCodeObject):
                    b2.Network.run.original_function(network, duration, report, report_period, namespace, profile)
            else:
                run.run(self, network, objects, duration, report, float(report_period), namespace, profile)

    def note_plan(self, compiled: list[str], fallbacks: dict[str, str]) -> None:
        self.compiled, self.fallbacks = compiled, fallbacks
        for name, reason in fallbacks.items():
            if not self.machine_class().falls_back:
                raise FallbackError(f"'{name}' cannot run on the back end '{self.build_options['backend']}': {reason}.")
            if self.build_options.get("strict"):
                raise FallbackError(f"'{name}' cannot be compiled: {reason}. Without strict=True, Brian2 runs it.")
            logger.info(f"'{name}' is run by Brian2, not compiled: {reason}.", "fallback", once=True)

    def network_restore(self, network: b2.Network, *args: Any, **options: Any) -> None:
        self.cut_steps.pop(network.id, None)
        self.script.note_restore()
        b2.Network.restore.original_function(network, *args, **options)


all_devices["ct_brian"] = EngineDevice()
