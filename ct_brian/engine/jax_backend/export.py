"""`ct.to_jax`. This module does not need JAX, so that the name exists without the extra."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import brian2 as b2
from brian2.core.namespace import get_local_namespace
from brian2.devices.device import RuntimeDevice, reset_device

from ct_brian.engine import internals, run
from ct_brian.engine.noise import Noise
from ct_brian.engine.translation import translate_network
from ct_brian.errors import InputError

State = dict[str, Any]

_MONITORS = (b2.StateMonitor, b2.EventMonitor, b2.PopulationRateMonitor)


def to_jax(network: b2.Network, namespace: dict[str, Any] | None = None) -> tuple[State, Callable[[State, int], State]]:
    """A network as a pure function, for `jax.grad`, `jax.vmap`, `jax.jit` and sharding.

    The network itself does not advance, and its monitors are left out. The state is in 64 bits, which JAX would round
    wherever your code touches it, so this call switches on `jax_enable_x64`.

    Args:
        network: A Brian2 `Network` without network operations.
        namespace: The constants of its equations, as for `run`. By default the caller's names.

    Returns:
        `state`, the present values by `"object.variable"`, as flat arrays in Brian2's order and in SI units; and
        `run(state, steps)`, which gives the state so many steps later.

    Example:
        ```python
        cell = NeuronGroup(1, "dv/dt = (drive - v)/(10*ms) : 1\\ndrive : 1", method="exact", name="cell")
        state, run = ct.to_jax(Network(cell))
        jax.grad(lambda drive: run(state | {"cell.drive": drive}, 100)["cell.v"][0])(1.0)  # 1 - exp(-1)
        ```
    """
    if not isinstance(network, b2.Network):
        raise InputError(f"to_jax needs a Network, such as Network(group, synapses), not a {type(network).__name__}.")
    namespace = get_local_namespace(level=1) if namespace is None else namespace
    with _on_the_back_end() as device:
        from ct_brian.engine.jax_backend.pure import PureNetwork

        objects = [obj for obj in network.sorted_objects if not isinstance(obj, _MONITORS)]
        if not objects:
            raise InputError("to_jax got a network with nothing to run.")
        active = [obj for obj in objects if obj.active]
        _refuse_python(active)
        run.prepare(network, network.sorted_objects, 0 * b2.second, namespace)
        noise = Noise()
        translation = translate_network(active, noise, device.machine_class().vet)
        device.note_plan(translation.compiled, translation.fallbacks)
        if translation.draws:  # the network's own next run then has the same numbers
            noise.load(network.t_)
            noise.write_back(network.t_)
        pure = PureNetwork(translation, objects, noise)
        network.after_run()
    return pure.state(), pure.run


def _refuse_python(objects: list[b2.BrianObject]) -> None:
    for obj in objects:
        if internals.runs_python(obj) or not internals.is_stock_clock(obj.clock):
            raise InputError(
                f"to_jax cannot take '{obj.name}': it or its clock runs Python code, which a pure function cannot. "
                "Remove it, and change the state between two calls of run(state, steps) instead."
            )


@contextmanager
def _on_the_back_end() -> Iterator[Any]:
    """Objects make their code for the active device. The user's device and its options come back afterwards."""
    if not isinstance(b2.get_device(), RuntimeDevice):
        raise InputError("to_jax needs a network whose arrays are in this process, not one for a standalone device.")
    try:
        b2.set_device("ct_brian", backend="jax")  # without the extra, this says what to install
        yield b2.get_device()
    finally:
        reset_device()
