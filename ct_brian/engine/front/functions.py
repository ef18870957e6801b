"""Brian2's functions as expressions. They are matched by identity, because a user's function may be named `exp`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import brian2 as b2
import numpy as np

from ct_brian.engine import internals, ir
from ct_brian.engine.front.code import Code
from ct_brian.engine.front.program import Program
from ct_brian.engine.front.user_functions import user_function
from ct_brian.engine.ir import INT, REAL, Buffer, Expr

_REAL_FUNCTIONS = {
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan"),
    *("exp", "expm1", "exprel", "log", "log10", "log1p", "sqrt", "floor", "ceil"),
}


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
        return user_function(function, args, site.name, site.code.group, site.program.has_callbacks)
    name, _ = internals.STOCK_FUNCTIONS[id(function)]
    if name in _REAL_FUNCTIONS:
        return ir.node(name, REAL, ir.cast(args[0], REAL))
    return _OTHERS[name](site, *args)


def power(base: Expr, exponent: Expr) -> Expr:
    """Small whole powers are products, which vectorise; the rest are real."""
    written = all(leaf.op == "literal" or leaf.ref == "number" for leaf in ir.walk([exponent]) if not leaf.args)
    value = exponent.value if written and not base.constant else math.nan
    if value == 0.5:
        return ir.node("sqrt", REAL, ir.cast(base, REAL))
    if value not in range(-8, 9):
        return ir.node("power", REAL, ir.cast(base, REAL), ir.cast(exponent, REAL))
    base = ir.cast(base, REAL if value < 0 else ir.widest(base, exponent))
    result = ir.literal(1)
    for bit in f"{abs(int(value)):b}":
        result = result * result * base if bit == "1" else result * result
    return ir.literal(1) / result if value < 0 else result


def clip(value: Expr, low: ir.Operand, high: ir.Operand) -> Expr:
    value = ir.where(ir.compare("less", value, low), low, value)
    return ir.where(ir.compare("greater", value, high), high, value)


def _sign(value: Expr) -> Expr:
    return ir.where(ir.compare("greater", value, 0), 1, ir.where(ir.compare("less", value, 0), -1, value))


def _poisson(site: Site, rate: Expr) -> Expr:
    valid = ir.compare("greater_equal", rate, 0) & ir.compare("less", rate, 1e18)
    return site.draw(
        "poisson", INT, ir.require(valid, ir.cast(rate, REAL), "poisson() got a negative or infinite mean")
    )


_OTHERS: dict[str, Callable[..., Expr]] = {
    "abs": lambda _, x: ir.node("abs", ir.widest(x), ir.cast(x, ir.widest(x))),
    "sign": lambda _, x: _sign(x),
    "clip": lambda _, *args: clip(*args),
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
    index = ir.cast(ir.where(ir.compare("greater", rows, 0), clip(rows, 0, last), 0), INT)
    if column is not None:
        width = array.values.shape[1]
        index = index * ir.parameter(f"{site.name} width", width) + ir.bounded(
            column, width, f"the columns of '{site.name}'"
        )
    if array.values.size == 0:
        index = ir.bounded(index, 0, f"'{site.name}'")
    if array not in site.program.buffers:
        site.program.buffers[array] = Buffer(site.name, np.ascontiguousarray(array.values).ravel())
    return ir.load(site.program.buffers[array], index)


def _binomial(site: Site, n: int = 0, p: float = 0.0, loc: float | None = None, scale: float = 0.0) -> Expr:
    """A search of the cumulative distribution that has no branches."""
    if loc is not None:
        return site.draw("normal", REAL) * ir.parameter("scale", float(scale)) + ir.parameter("loc", float(loc))
    least, cumulative = _binomial_table(int(n), float(p), site.name)
    steps = cumulative[cumulative < 1 - 1e-15]
    chance, count = site.draw("uniform", REAL), ir.ZERO
    if len(steps) <= 36:  # comparing with every step is quicker than looking a few of them up
        for n, step in enumerate(np.pad(steps, (0, -len(steps) % 18), constant_values=2)):
            count = ir.where(ir.compare("greater_equal", chance, ir.parameter(f"step {n}", step)), n + 1, count)
    else:
        depth = len(steps).bit_length()
        table = Buffer("steps", np.pad(steps, (0, 2**depth - len(steps)), constant_values=2))
        for level in reversed(range(depth)):
            above = ir.compare("greater_equal", chance, ir.load(table, count + (2**level - 1)))
            count = ir.where(above, count + 2**level, count)
    return count + ir.parameter("least", least)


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
