"""Value learning in a layered network, with any rule as the trace (Shibata 2014, Eq. 6 to 10)."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from brian2 import StateMonitor
from numpy.typing import ArrayLike
from pydantic import Field

from ct_brian.catalog.build import simulate
from ct_brian.catalog.devices import using_device
from ct_brian.catalog.loading import load_neuron
from ct_brian.catalog.models import Neuron, Rule
from ct_brian.catalog.quantities import Delay
from ct_brian.discrete.circuit import ValueCircuit
from ct_brian.discrete.episodes import Episodes, lay_out, td_errors
from ct_brian.discrete.layers import activation
from ct_brian.discrete.options import StepOptions
from ct_brian.discrete.tape import MAX_VALUES, run_in_parts
from ct_brian.errors import DivergedError, InputError
from ct_brian.sequences import Array, as_sequence, require_counts

MAX_WEIGHTS = 100_000_000
MAX_PASSES = 1_000_000
_RUNAWAY = 1e6
_SATURATED = 1e-9


class ValueOptions(StepOptions):
    """How a value network takes one step."""

    normalise: bool = True
    settle: Delay = "0 ms"
    """How long each episode's first input is held before the episode starts, for neurons with a time constant."""
    noise: Annotated[float, Field(ge=0)] = 0.0
    """The SD of the Gaussian noise that is added to every input at every step of learning."""


@dataclass(frozen=True)
class Pass:
    """What one pass through the episodes saw."""

    number: int
    """How many learning passes this call has made, this one included."""
    frozen: bool
    values: list[Array]
    """For each episode, the value at each step."""
    weights: list[Array]
    """The weights at the end of the pass."""


class ValueNetwork:
    """Learns the value of states from TD errors, with a trace on every connection.

    As in the paper there are no biases, hidden outputs are centred on zero, and the value lies between 0 and 1.

    Args:
        rule: A rule, the name of one that ships, or the path of a rule file.
        sizes: The number of inputs, then of neurons in each hidden layer. One output neuron follows.
        rates: The learning rate of every layer, or one for each, the output's last.
        discount: Gamma, for one step.
        weights: Each layer's first weights, indexed [neuron, input]. By default they are drawn evenly, from -0.1 to
            0.1 in the first layer and from -1 to 1 in the others.
        hidden: The hidden neurons: a neuron, the name of one that ships, or the path of a neuron file.
        output: Likewise the output neuron, or `"linear"` for a value without limits.
        seed: Seeds the first weights and the noise.
        **options: Any of `ValueOptions`: `dt`, `normalise`, `smoothing`, `method`, `settle`, `noise`.
    """

    def __init__(
        self,
        rule: str | Path | Rule,
        sizes: Sequence[int],
        *,
        rates: float | Sequence[float],
        discount: float,
        weights: Sequence[ArrayLike] | None = None,
        hidden: str | Path | Neuron = "static",
        output: str | Path | Neuron = "static",
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.options = ValueOptions.parse({"discount": discount, **options}, "ValueNetwork")
        self.rule = self.options.rule(rule)
        self._shapes = _shapes(sizes)
        self.rates = _rates(rates, len(self._shapes))
        self._random = np.random.default_rng(seed)
        self.weights = self._drawn_weights() if weights is None else _checked_weights(weights, self._shapes)
        self._neurons = [_neuron(hidden)] * (len(self._shapes) - 1) + [_neuron(output)]
        self._limits = activation(self._neurons[-1]).limits
        self._ranges: dict[tuple[int, str], Array] = {}

    def learn(
        self,
        episodes: Any,
        rewards: Any,
        *,
        passes: int = 1,
        evaluate_after: Container[int] = (),
        watch: Callable[[Pass], Any] | None = None,
    ) -> Array:
        """Learns online from each episode in turn. If that fails, the network stays as it was before the call.

        Args:
            episodes: A list of arrays, NumPy's or SciPy's sparse ones, each of shape (steps, inputs).
            rewards: For each episode, the reward for leaving each of its steps, or one number for leaving the last.
            passes: How often to go through the episodes. One call with many passes is much faster than many calls.
            evaluate_after: The numbers of the passes, 0 for the start, after which one with frozen weights is made.
            watch: Called with the `Pass` after each one. If it returns true, learning ends there.

        Returns:
            The mean absolute TD error of each learning pass.
        """
        require_counts(passes=passes)
        if passes > MAX_PASSES:
            raise InputError(f"passes is {passes:,}, and the limit for one call is {MAX_PASSES:,}.")
        laid_out = self._lay_out(episodes, rewards)
        scale = self._check_returns(laid_out)
        plan = [
            (n, frozen) for n in range(passes + 1) for frozen in (False, True) if (n in evaluate_after if frozen else n)
        ]
        errors = []

        def after(done: Pass) -> Any:
            if not done.frozen:
                self._check_stable(done, scale)
                seen = zip(done.values, laid_out.rewards, strict=True)
                errors.append(np.abs(np.concatenate([td_errors(*pair, self.options.discount) for pair in seen])).mean())
            return watch and watch(done)

        self._play(laid_out, plan, after)
        return np.array(errors)

    def values(self, episodes: Any) -> list[Array]:
        """The value at each step of each episode, with frozen weights."""
        seen: list[Pass] = []
        self._play(self._lay_out(episodes, 0.0), [(0, True)], seen.append)
        return seen[0].values

    def outputs(self, episode: Any) -> list[Array]:
        """For each layer, the output's last, its neurons' outputs in one episode, [step, neuron]. Nothing is learnt."""
        laid_out = self._lay_out([episode], 0.0)
        if (count := laid_out.inputs.shape[0] * sum(size for size, _ in self._shapes)) > MAX_VALUES:
            raise InputError(f"The outputs would be {count:,} values, and the limit is {MAX_VALUES:,}.")
        with using_device():
            weights = _checked_weights(self.weights, self._shapes)
            circuit = ValueCircuit(self.rule, self._neurons, weights, self.rates, laid_out, self.options, 0.0)
            monitors = [StateMonitor(layer, "o", record=True, when="end") for layer in circuit.groups[1:]]
            circuit.network.add(monitors)
            circuit.set_learning(False)
            simulate(circuit.network, laid_out.inputs.shape[0] * self.options.dt)
            return [monitor.variables["o"].get_value()[laid_out.rows()] for monitor in monitors]

    @property
    def spans(self) -> list[Array]:
        """For each layer, the range that each output has covered while learning, by which `normalise` divides.

        It is 1 where nothing is divided: before learning, without `normalise`, or for a rule that reads no change.
        """
        spans: list[Array] = [np.ones(size) for size, _ in self._shapes]
        for (index, name), high in self._ranges.items():
            if name == "o_high" and index and np.isfinite(high).all():
                spans[index - 1] = high - self._ranges[index, "o_low"]
        return spans

    def _lay_out(self, episodes: Any, rewards: Any) -> Episodes:
        return lay_out(episodes, rewards, self._shapes[0][1], round(float(self.options.settle / self.options.dt)))

    def _play(self, episodes: Episodes, plan: list[tuple[int, bool]], after: Callable[[Pass], Any]) -> None:
        """Makes each pass of the plan, a number and whether it is frozen, in one run."""
        weights, rows = _checked_weights(self.weights, self._shapes), episodes.inputs.shape[0]
        noise = 0.0 if all(frozen for _, frozen in plan) else self.options.noise
        with using_device(seed=int(self._random.integers(2**31)) if noise else None):
            circuit = ValueCircuit(self.rule, self._neurons, weights, self.rates, episodes, self.options, noise)
            for key, values in self._ranges.items():
                circuit.ranges()[key][:] = values

            def between(done: int) -> Any:
                stop = after(Pass(*plan[done - 1], episodes.split(circuit.values()), circuit.weights()))
                circuit.set_learning(not stop and done < len(plan) and not plan[done][1])
                return stop

            circuit.set_learning(not plan[0][1])
            run_in_parts(circuit.network, circuit.clock, len(plan) * rows, rows, between)
            self.weights = circuit.weights()
            self._ranges = {key: values.copy() for key, values in circuit.ranges().items()}

    def _drawn_weights(self) -> list[Array]:
        return [self._random.uniform(-1, 1, shape) * (1 if k else 0.1) for k, shape in enumerate(self._shapes)]

    def _check_returns(self, episodes: Episodes) -> float:
        """Refuses returns that the output cannot reach, and gives their size."""
        from scipy.signal import lfilter  # which loads much of SciPy, and few who import this module need

        (low, high), size = self._limits, 1.0
        for index, rewards in enumerate(episodes.rewards):
            returns = lfilter([1], [1, -self.options.discount], rewards[::-1])
            if returns.min() < low - _SATURATED or returns.max() > high + _SATURATED:
                raise InputError(
                    f"The discounted returns of episodes[{index}] run from {returns.min():.3g} to {returns.max():.3g}, "
                    f"but the output lies between {low:g} and {high:g}. Scale the rewards, or pass output='linear'."
                )
            size = max(size, np.abs(returns).max())
        return size

    def _check_stable(self, done: Pass, scale: float) -> None:
        """A sigmoid hides a runaway: it sticks at a limit, where its slope and so all learning is zero."""
        values = np.concatenate(done.values)
        moved = max(np.abs(new - old).max() for new, old in zip(done.weights, self.weights, strict=True))
        if not (np.abs(values).max() < _RUNAWAY * scale and moved < _RUNAWAY * scale):
            symptom = "the weights ran away"
        elif np.mean(np.minimum(values - self._limits[0], self._limits[1] - values) < _SATURATED) > 0.5:
            symptom = "the value stuck at a limit of the output"
        else:
            return
        raise DivergedError(
            f"Learning with the rule '{self.rule.label}' diverged in pass {done.number}: {symptom}. Lower the learning "
            f"rates ({', '.join(f'{rate:g}' for rate in self.rates)}), or check the rule and the scale of the inputs."
        )


def _neuron(neuron: str | Path | Neuron) -> Neuron:
    return Neuron(label="linear", equations="o = I : 1") if neuron == "linear" else load_neuron(neuron)


def _shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
    if np.ndim(sizes) != 1 or not len(sizes):
        raise InputError(f"sizes must list the number of inputs, then of each layer's neurons, not {sizes!r}.")
    require_counts(**{f"sizes[{index}]": size for index, size in enumerate(sizes)})
    shapes = [(int(size), int(inputs)) for inputs, size in pairwise([*sizes, 1])]
    if (count := sum(size * inputs for size, inputs in shapes)) > MAX_WEIGHTS:
        raise InputError(f"sizes make {count:,} weights, and the limit is {MAX_WEIGHTS:,}.")
    return shapes


def _rates(rates: float | Sequence[float], layers: int) -> list[float]:
    checked = as_sequence(np.atleast_1d(rates), "rates", 1)[:, 0]
    if len(checked) not in (1, layers) or checked.min() < 0:
        raise InputError(f"rates must be one number or {layers}, one for each layer, and none negative, not {rates}.")
    return np.broadcast_to(checked, layers).tolist()


def _checked_weights(weights: Sequence[ArrayLike], shapes: list[tuple[int, int]]) -> list[Array]:
    checked = [as_sequence(np.atleast_2d(layer), f"weights[{k}]").copy() for k, layer in enumerate(weights)]
    if (given := [layer.shape for layer in checked]) != shapes:
        raise InputError(f"weights have the shapes {given}, where these sizes need {shapes}.")
    return checked
