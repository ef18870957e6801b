"""`Network.run` on the engine: preparation, progress, stopping and the record of the run, as Brian2 has them."""

import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import brian2 as b2
from brian2.core.network import TextReport

from ct_brian.engine import internals
from ct_brian.engine.code_reuse import reusing_code
from ct_brian.engine.simulation import Simulation, clocks_of

_PIECE = 0.03  # seconds of compiled code between looks at signals and the progress


def _reporter(report: Any) -> Callable[..., None] | None:
    if report is None or callable(report):
        return report
    if not isinstance(report, str):
        raise TypeError(
            f"'report' must be 'text', 'stdout', 'stderr' or a function, not of type {type(report).__name__}."
        )
    if report not in ("text", "stdout", "stderr"):
        raise ValueError(f"'report' must be 'text', 'stdout', 'stderr' or a function, not '{report}'.")
    return TextReport(sys.stderr if report == "stderr" else sys.stdout)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading Numba and compiling make so many objects that Python would search the whole heap several times."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def prepare(network: b2.Network, objects: list[b2.BrianObject], duration: Any, namespace: Any) -> None:
    """Set the clocks, and let each of the network's objects make its code."""
    if duration < 0:
        raise ValueError(f"A run needs a duration that is not negative, but got {duration}.")
    if b2.prefs.get("logging.warn_for_unused_objects"):
        # Lets Brian2 warn of objects that were made and dropped. Between repeated runs, only young ones are searched.
        gc.collect(1 if all(map(internals.has_run, objects)) else 2)
    clocks = clocks_of(objects)
    internals.set_clocks(network, clocks)
    for clock in clocks:
        clock.set_interval(network.t, network.t + duration)
    with reusing_code(objects):
        network.before_run(namespace)


def run(
    device: Any,
    network: b2.Network,
    objects: list[b2.BrianObject],
    duration: Any,
    report: Any,
    period: float,
    namespace: Any,
    profile: bool,
) -> None:
    start, end = network.t, network.t + duration
    reporter = _reporter(report)
    with internals.schedule_at_hand(network):
        prepare(network, objects, duration, namespace)
        objects = network.sorted_objects  # preparing them can change their order
    if not objects:
        return
    if reporter:
        reporter(0 * b2.second, 0.0, start, duration)
    cut_at, done = device.cut_steps.get(network.id, (None, ()))
    with _collector_paused():
        done = done if cut_at == network.t_ and duration > 0 else ()
        simulation = Simulation(device, network, namespace, objects, profile, done)
    began = time.time()

    def fraction() -> float:
        return (network.t_ - float(start)) / float(duration) if duration > 0 else 1.0

    def tell(done: float) -> None:
        if reporter:
            reporter((time.time() - began) * b2.second, done, start, duration)

    def show_progress() -> None:
        if isinstance(report, str):
            tell(fraction())
        elif reporter:
            simulation.show(lambda: tell(fraction()))

    finished, was_running = False, internals.is_running()
    with simulation.signals:
        try:
            internals.set_running(True)
            device.simulations = [*device.simulations, simulation]
            simulation.load(is_fresh=True)
            finished = _run_in_pieces(device, network, simulation, show_progress, period if reporter else float("inf"))
            if duration > 0:
                device.cut_steps.pop(network.id, None)
        except BaseException:
            network.t_ = simulation.earliest_time()
            device.cut_steps[network.id] = network.t_, simulation.objects_done()
            raise
        finally:
            internals.set_running(was_running)
            network.t_ = float(end) if finished else min(network.t_, float(end))
            try:
                simulation.close()
            finally:
                device.simulations = [other for other in device.simulations if other is not simulation]
    simulation.keep()
    internals.record_run(network, device, time.time() - began, fraction(), simulation.times if profile else None)
    internals.warn_of_invalid_states(objects)
    tell(fraction())
    b2.Network.after_run(network)
    if isinstance(network, b2.MagicNetwork):  # its own `after_run` would search the whole heap for garbage
        network.objects.clear()
        gc.collect(1)


def _run_in_pieces(
    device: Any, network: b2.Network, simulation: Simulation, report: Callable[[], None], period: float
) -> bool:
    """Run with pauses for signals and progress reports. The result is whether the run reached its end."""
    began = last = reported = time.time()
    steps = 1
    while not internals.must_stop(network):
        if simulation.advance(steps):
            return True
        now = time.time()
        steps = max(1, int(steps * min(8, min(_PIECE, period) / max(now - last, 1e-9))))
        last = now
        if now - reported > period:
            reported = now
            report()
        internals.stop_if_overdue(network, device, now - began)
    return False
