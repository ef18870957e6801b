"""Shibata's value learning (Eq. 6 to 10) and his corridor, written out in NumPy as the paper prints them.

This is what the discrete adapter is tested and timed against. It shares no code with ct_brian.
"""

import numpy as np


def corridor_inputs(regions=100, long_steps=200, short_steps=2):
    rows = []
    for region in range(regions):
        steps = short_steps if region % 2 else long_steps
        for k in range(steps):
            row = np.zeros(3 * regions)
            row[3 * region : 3 * region + 3] = 1, k / (steps - 1), 1 - k / (steps - 1)
            rows.append(row)
    return np.array(rows)


def sigmoid(u):
    return 1 / (1 + np.exp(-u))


class LiteralNetwork:
    """`lam=None` gives causality traces (Eq. 9), and a number eligibility traces (Eq. 7)."""

    def __init__(self, weights, rates, gamma, lam=None, normalise=True, smoothing=1.0):
        self.weights = [np.array(w) for w in weights]
        self.rates, self.gamma, self.lam, self.normalise, self.smoothing = rates, gamma, lam, normalise, smoothing
        self.low = [np.full(len(w), np.inf) for w in weights]
        self.high = [np.full(len(w), -np.inf) for w in weights]

    def forward(self, x):
        """Eq. 6: the input, then each layer's output."""
        outputs = [x]
        for w in self.weights[:-1]:
            outputs.append(sigmoid(w @ outputs[-1]) - 0.5)
        return [*outputs, sigmoid(self.weights[-1] @ outputs[-1])]

    def values(self, inputs):
        return np.array([self.forward(x)[-1][0] for x in inputs])

    def learn(self, inputs, rewards):
        """One episode; rewards[t] arrives on leaving step t. Returns the values seen on the way."""
        traces = [np.zeros_like(w) for w in self.weights]
        values, before = [], None
        for t, x in enumerate(inputs):
            outputs = self.forward(x)
            values.append(outputs[-1][0])
            if t > 0:
                self.update_weights(rewards[t - 1] + self.gamma * values[t] - values[t - 1], traces)
            seen = outputs[1:]
            if t > 0 and self.smoothing < 1:
                seen = [old + self.smoothing * (new - old) for new, old in zip(seen, before, strict=True)]
            sensitivity = outputs[-1] * (1 - outputs[-1])
            for layer in reversed(range(len(traces))):
                a = self.intake(layer, seen[layer], seen[layer] if t == 0 else before[layer])
                taken_in = np.outer(a * sensitivity, outputs[layer])
                traces[layer] = self.gamma * (1 - a)[:, None] * traces[layer] + taken_in
                if layer > 0:
                    sensitivity = (sensitivity @ self.weights[layer]) * (0.25 - outputs[layer] ** 2)  # Eq. 8
            before = seen
        self.update_weights(rewards[-1] - values[-1], traces)
        return np.array(values)

    def intake(self, layer, now, before):
        """1 - lambda in Eq. 7, the change of the output in Eq. 9."""
        if self.lam is not None:
            return np.full(len(now), 1 - self.lam)
        if not self.normalise:
            return np.abs(now - before)
        self.low[layer] = np.minimum(self.low[layer], now)
        self.high[layer] = np.maximum(self.high[layer], now)
        return np.abs(now - before) / np.maximum(self.high[layer] - self.low[layer], 1e-12)

    def update_weights(self, td_error, traces):
        """Eq. 10."""
        for w, rate, trace in zip(self.weights, self.rates, traces, strict=True):
            w += rate * td_error * trace
