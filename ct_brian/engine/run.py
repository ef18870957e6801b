"""`Network.run` on the engine: preparation, progress, stopping and the record of the run, as Brian2 has them."""

import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import brian2 as b2
from brian2.core.network import TextReport

from ct_brian.engine import internals

if TYPE_CHECKING:
    from ct_brian.engine.simulation import Simulation

_PIECE = 0.03  # seconds of compiled code between looks at Ctrl-C and the progress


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


def _earliest(clocks: list[Any]) -> float:
    return min(float(clock.variables["t"].get_value()[0]) for clock in clocks)


def run(
    device: Any, network: b2.Network, duration: Any, report: Any, period: float, namespace: Any, profile: bool
) -> None:
    if duration < 0:
        raise ValueError(f"A run needs a duration that is not negative, but got {duration}.")
    objects = network.sorted_objects
    if b2.prefs.get("logging.warn_for_unused_objects"):
        # Lets Brian2 warn of objects that were made and dropped. Between repeated runs, only young ones are searched.
        gc.collect(1 if all(map(internals.has_run, objects)) else 2)
    clocks = list(dict.fromkeys(obj.clock for obj in objects))
    internals.set_clocks(network, clocks)
    start, end = network.t, network.t + duration
    for clock in clocks:
        clock.set_interval(start, end)
    network.before_run(namespace)
    if not objects:
        return
    reporter = _reporter(report)
    with _collector_paused():
        from ct_brian.engine.simulation import Simulation  # loads Numba

        simulation = Simulation(device, network, namespace, clocks, profile)
    began = time.time()

    def fraction() -> float:
        return (network.t_ - float(start)) / float(duration) if duration > 0 else 1.0

    def tell(done: float) -> None:
        if reporter:
            reporter((time.time() - began) * b2.second, done, start, duration)

    def show_progress() -> None:
        network.t_ = _earliest(clocks)
        if isinstance(report, str):
            tell(fraction())
        elif reporter:
            simulation.show(lambda: tell(fraction()))

    if reporter:
        reporter(0 * b2.second, 0.0, start, duration)
    finished = False
    with device.noise.running(network) if simulation.plan.draws else nullcontext():
        try:
            internals.set_running(True)
            simulation.take()
            finished = _run_in_pieces(device, network, simulation, show_progress, period if reporter else float("inf"))
        finally:
            network.t_ = float(end) if finished else min(_earliest(clocks), float(end))
            simulation.close()
            internals.set_running(False)
    internals.record_run(network, device, time.time() - began, fraction(), simulation.times if profile else None)
    internals.warn_of_invalid_states(objects)
    tell(fraction())
    network.after_run()


def _run_in_pieces(
    device: Any, network: b2.Network, simulation: "Simulation", report: Callable[[], None], period: float
) -> bool:
    """The result is whether the run reached its end."""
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
