"""Garrepalli's Eq. 1 to 5: the two transitions, the losses and their one gradient."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ct_brian.errors import InputError
from ct_brian.sequences import Array, require_counts

# Rounds off the tip of the norm, which has no gradient at zero error.
_NORM_FLOOR = 1e-14


@dataclass(frozen=True)
class Objective:
    """What a predictor is trained on: Eq. 5, of which Eq. 3, Eq. 4 and the one-step loss are special cases.

    Attributes:
        horizon: n, the furthest prediction that is trained, in steps.
        mix: lambda, the share of the TD(1) loss. The TD(0) loss gets the rest.
        discount: gamma. The prediction j steps ahead is weighted by gamma**(j - 1).
        truncation: the gradient is cut every so many steps. With 1, none flows back through time.
        td_on: whether the TD(0) loss compares successive predictions or successive hidden states.
        squared: use the squared norm of each error in place of the norm.
    """

    horizon: int = 5
    mix: float = 1.0
    discount: float = 1.0
    truncation: int = 1
    td_on: Literal["predictions", "hidden"] = "predictions"
    squared: bool = False

    def __post_init__(self) -> None:
        require_counts(horizon=self.horizon, truncation=self.truncation)
        for name, value in (("mix", self.mix), ("discount", self.discount)):
            if not 0 <= value <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {value!r}.")
        if self.td_on not in ("predictions", "hidden"):
            raise InputError(f"td_on must be 'predictions' or 'hidden', not {self.td_on!r}.")


METHODS = {
    "tbptt1": Objective(horizon=1),
    "td0": Objective(mix=0.0),
    "td1": Objective(),
    "td0+td1": Objective(mix=0.5, discount=0.9),
    "td0+td1-hidden": Objective(mix=0.5, discount=0.9, td_on="hidden"),
    "tbptt5": Objective(horizon=1, truncation=5),
    "tbptt5+td1": Objective(truncation=5),
}


class Weights:
    """A network's weights, or their gradient, as two matrices over one flat vector.

    `transition` takes a row (hidden state, observation, 1) to the drive of the hidden units.
    `readout` and `offset` take a hidden state to a prediction.
    """

    def __init__(self, hidden: int, width: int, dtype: type[np.floating]) -> None:
        split = (hidden + width + 1) * hidden
        self.flat = np.zeros(split + (hidden + 1) * width, dtype)
        self.transition = self.flat[:split].reshape(-1, hidden)
        self.readout = self.flat[split:-width].reshape(hidden, width)
        self.offset = self.flat[-width:]


class Rollouts:
    """All the rollouts that are under way in a batch of trajectories, over a window of steps.

    `rows[t, j, b]` is (hidden state, prediction, 1) for step t of trajectory b, made j steps after the last
    observation. `rows[t, 0, b]` holds the observation itself, beside the hidden state that predicted it. So one
    matrix product takes `rows[t, :-1]` to `rows[t + 1, 1:]`: that is Eq. 1 for j = 1, and Eq. 2 for the rest.
    """

    def __init__(self, weights: Weights, objective: Objective, first: Array, window: int) -> None:
        self.weights, self.objective = weights, objective
        hidden, width = weights.readout.shape
        dtype = weights.flat.dtype.type
        self.gradient = Weights(hidden, width, dtype)
        self.rows = np.zeros((window + 1, objective.horizon + 1, len(first), hidden + width + 1), dtype)
        self.rows[..., -1] = 1
        self.states, self.values = self.rows[..., :hidden], self.rows[..., hidden:-1]
        self.values[0, 0] = first
        self.activity = np.empty((window, objective.horizon * len(first), hidden), dtype)
        self.discounts = (objective.discount ** np.arange(objective.horizon)).astype(dtype)[:, None, None]
        self.steps = 0

    def advance(self, observations: Array) -> None:
        """Predict the next observations (steps, trajectories, width), at most a window of them."""
        weights, rows, states, values = self.weights, self.rows, self.states, self.values
        rows[0] = rows[self.steps]
        self.steps = len(observations)
        values[1 : self.steps + 1, 0] = observations
        depths = (self.objective.horizon, rows.shape[2], -1)
        for step, activity in enumerate(self.activity[: self.steps], start=1):
            np.dot(rows[step - 1, :-1].reshape(len(activity), -1), weights.transition, out=activity)
            np.tanh(activity, out=activity)
            states[step, 1:] = activity.reshape(depths)
            states[step, 0] = states[step, 1]
            values[step, 1:] = (np.dot(activity, weights.readout) + weights.offset).reshape(depths)

    def differentiate(self, counts: Array) -> Weights:
        """The gradient of the loss over the steps last advanced, with each error weighted by `counts`.

        `counts` has shape (steps, horizon, trajectories). TD targets are constants, as is all that lies before a cut.
        """
        hidden, width = self.weights.readout.shape
        by_value, by_state = self._loss_slopes(counts[..., None] * self.discounts)
        activity = self.activity[: self.steps].reshape(-1, hidden)
        by_drive = np.dot(by_value.reshape(-1, width), self.weights.readout.T).reshape(*counts.shape, hidden)
        if by_state is not None:
            by_drive[:, 1:] += by_state
        slope = activity * activity
        slope = np.subtract(1, slope, out=slope).reshape(by_drive.shape)
        if self.objective.truncation == 1:
            by_drive *= slope
        else:
            self._back_through_time(by_drive, by_value, slope)
        sources = self.rows[: self.steps, :-1].reshape(len(activity), -1)
        np.dot(sources.T, by_drive.reshape(-1, hidden), out=self.gradient.transition)
        np.dot(activity.T, by_value.reshape(-1, width), out=self.gradient.readout)
        np.einsum("tjbd->d", by_value, out=self.gradient.offset)
        return self.gradient

    def _loss_slopes(self, counts: Array) -> tuple[Array, Array | None]:
        """The loss's own slopes by each prediction and, for TD on hidden states, by each state with j > 1."""
        mix = self.objective.mix
        values, states = self.values[1 : self.steps + 1].copy(), self.states[1 : self.steps + 1]
        by_value = self._norm_slope(values[:, 1:] - values[:, :1], counts)
        if mix == 1:
            return by_value, None
        # At j = 1 the TD target is the observation, so the two losses are one and the same.
        by_value[:, 1:] *= mix
        td_counts = (1 - mix) * counts[:, 1:]
        if self.objective.td_on == "hidden":
            return by_value, self._norm_slope(states[:, 2:] - states[:, 1:-1], td_counts)
        by_value[:, 1:] += self._norm_slope(values[:, 2:] - values[:, 1:-1], td_counts)
        return by_value, None

    def _norm_slope(self, errors: Array, counts: Array) -> Array:
        if self.objective.squared:
            errors *= 2 * counts
        else:
            errors *= counts / np.sqrt(np.einsum("...d,...d->...", errors, errors) + _NORM_FLOOR)[..., None]
        return errors

    def _back_through_time(self, by_drive: Array, by_value: Array, slope: Array) -> None:
        """Turn slopes by state into slopes by drive, in place, passing each step's back to the step before."""
        weights = self.weights
        hidden, width = weights.readout.shape
        for step in reversed(range(self.steps)):
            by_drive[step] *= slope[step]
            if step % self.objective.truncation == 0:
                continue
            by_source = np.dot(by_drive[step].reshape(-1, hidden), weights.transition[:-1].T)
            by_source = by_source.reshape(*slope.shape[1:3], -1)
            by_drive[step - 1, 0] += by_source[0, :, :hidden]
            if self.objective.horizon > 1:
                by_fed_back = by_source[1:, :, hidden:]
                by_value[step - 1, :-1] += by_fed_back
                through_readout = np.dot(by_fed_back.reshape(-1, width), weights.readout.T)
                by_drive[step - 1, :-1] += by_source[1:, :, :hidden] + through_readout.reshape(slope[0, 1:].shape)
