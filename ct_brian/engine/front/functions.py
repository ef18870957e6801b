"""Brian2's functions as expressions. They are matched by identity, because a user's function may be named `exp`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import brian2 as b2
import numpy as np

from ct_brian.engine import formulas, internals, ir
from ct_brian.engine.front.code import Code
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.user_functions import user_function
from ct_brian.engine.ir import INT, REAL, Buffer, Expr


@dataclass
class Site:
    """Where a function is called."""

    name: str
    code: Code
    program: Program
    lane: Expr

    def draw(self, distribution: str, kind: str, *args: Expr) -> Expr:
        """A random number that depends on the key, this call, the time and the lane, and on nothing else."""
        self.program.random_sites += 1
        clock, noise = self.code.clock, self.program.noise
        grain = ir.parameter("grain", clock.dt_ / 1024 if isinstance(clock, b2.Clock) else 1e-9)  # hides rounding
        age = ir.load(self.program.buffer(clock.variables["t"])) - ir.load(noise.origin)
        ticks = ir.cast(age * (ir.literal(1) / grain) + 0.5, INT)
        stream = ir.opaque(
            "stream", INT, ir.load(noise.key), ir.parameter("site", self.program.random_sites), ticks * grain
        )
        return ir.opaque(distribution, kind, stream, self.lane, *args)


def call(function: b2.Function, args: list[Expr], site: Site) -> Expr:
    if type(function) is b2.TimedArray:
        return _timed_array(function, site, *args)
    if type(function) is b2.BinomialFunction:
        return _binomial(site, **internals.binomial_parameters(function))
    if id(function) not in internals.STOCK_FUNCTIONS:
        return user_function(function, args, site.name, site.code.group, site.program)
    name, _ = internals.STOCK_FUNCTIONS[id(function)]
    if name in ir.REAL_FUNCTIONS:
        return ir.node(name, REAL, ir.cast(args[0], REAL))
    return _OTHERS[name](site, *args)


def _poisson(site: Site, rate: Expr) -> Expr:
    valid = ir.compare("greater_equal", rate, 0) & ir.compare("less", rate, 1e18)
    return site.draw(
        "poisson", INT, ir.require(valid, ir.cast(rate, REAL), "poisson() got a negative or infinite mean")
    )


_OTHERS: dict[str, Callable[..., Expr]] = {
    "abs": lambda _, x: formulas.absolute(x),
    "sign": lambda _, x: formulas.sign(x),
    "clip": lambda _, *args: formulas.clip(*args),
    "int": lambda _, x: ir.cast(x, INT),
    "timestep": lambda _, t, dt: ir.cast((t + dt * 1e-3) / dt, INT),
    "rand": lambda site: site.draw("uniform", REAL),
    "randn": lambda site: site.draw("normal", REAL),
    "poisson": _poisson,
}


def _timed_array(array: b2.TimedArray, site: Site, time: Expr, column: Expr | None = None) -> Expr:
    """Brian2 rounds the time on a grid at least 8 times finer than the group's step, then takes the row below."""
    fine = max(int(2 ** np.ceil(np.log2(8 / site.code.group.clock.dt_ * array.dt))), 1)
    ticks = ir.node("rint", REAL, time / ir.parameter(f"{site.name} tick", array.dt / fine))
    rows = ticks * ir.parameter(f"{site.name} rows a tick", 1 / fine)
    last = ir.parameter(f"{site.name} last row", len(array.values) - 1)
    index = ir.cast(ir.where(ir.compare("greater", rows, 0), formulas.clip(rows, 0, last), 0), INT)
    site.program.is_reusable &= array.values.flags.forc  # else it may be copied
    if array not in site.program.tables:
        site.program.tables[array] = _in_place(site.name, array.values)
    values, start, strides = site.program.tables[array]
    index = index * ir.parameter(f"{site.name} row", strides[0]) + ir.parameter(f"{site.name} start", start)
    if column is not None:
        column = site.program.bounded(column, array.values.shape[1], f"the columns of '{site.name}'")
        index += column if strides[1] == 1 else column * ir.parameter(f"{site.name} column", strides[1])
    return ir.load(values, index if array.values.size else ir.bounded(index, 0, f"'{site.name}'"))


def _in_place(name: str, values: np.ndarray) -> tuple[Buffer, int, list[int]]:
    """The memory that an array spans, where its first element is, and its strides. Python may write it in the run."""
    if not values.size or any(stride % values.itemsize for stride in values.strides):
        values = values.copy()
    strides = [stride // values.itemsize for stride in values.strides]
    reaches = [(length - 1) * stride for length, stride in zip(values.shape, strides, strict=True)]
    rising = np.flip(values, [axis for axis, stride in enumerate(strides) if stride < 0])
    length = 1 + sum(map(abs, reaches)) if values.size else 0
    flat = np.lib.stride_tricks.as_strided(rising, (length,), (values.itemsize,))
    return Buffer(name, flat), -sum(min(reach, 0) for reach in reaches), strides


def _binomial(site: Site, n: int = 0, p: float = 0.0, loc: float | None = None, scale: float = 0.0) -> Expr:
    """A search of the cumulative distribution that has no branches. The count is a real, which vectorises."""
    if loc is not None:
        return site.draw("normal", REAL) * ir.parameter("scale", float(scale)) + ir.parameter("loc", float(loc))
    least, cumulative = _binomial_table(int(n), float(p), site.name)
    steps = cumulative[cumulative < 1 - 1e-15]
    chance, count = site.draw("uniform", REAL), ir.literal(0.0)
    if len(steps) <= 36:  # comparing with every step is quicker than looking a few of them up
        for n, step in enumerate(np.pad(steps, (0, -len(steps) % 6), constant_values=2)):
            count = ir.where(ir.compare("greater_equal", chance, ir.parameter(f"step {n}", step)), n + 1, count)
    else:
        count = formulas.search(steps, chance)
    return count + ir.parameter("least", float(least))


def _binomial_table(n: int, p: float, name: str) -> tuple[int, np.ndarray]:
    """The least count whose chance is above rounding, and the cumulative distribution from there."""
    if not 0 <= p <= 1:
        raise ValueError(f"The probability of '{name}' is {p:g}, outside 0 to 1. For a Poisson input, lower dt.")
    if p in (0, 1):
        return round(n * p), np.ones(1)
    reach = 9 * math.sqrt(n * p * (1 - p)) + 12
    counts = np.arange(max(0, int(n * p - reach)), min(n, int(n * p + reach)) + 1)
    log_ratios = np.log((n - counts[:-1]) / counts[1:] * p / (1 - p))
    log_weights = np.concatenate([[0], np.cumsum(log_ratios)])
    weights = np.exp(log_weights - log_weights.max())
    cumulative = np.cumsum(weights)
    return int(counts[0]), cumulative / cumulative[-1]
