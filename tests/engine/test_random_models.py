"""Random small models, on the engine and on Brian2's numpy target."""

import brian2 as b2
import numpy as np
import pytest
from brian2 import ms
from engine_support import assert_matches_numpy

UNARY = ["sin({})", "cos({})", "tanh({})", "exp(-abs({}))", "log(2 + abs({}))", "sqrt(1 + ({})**2)", "-({})"]
UNARY += ["clip({}, -0.7, 0.9)", "expm1(-abs({}))", "exprel(-abs({}))", "arctan({})", "({})*int(t > 1.05*ms)"]
BINARY = ["({} + {})", "({} - {})", "({} * {})", "({} / (2 + ({})**2))"]
METHODS = ["euler", "rk2", "rk4", "heun", "exponential_euler", "exact"]


class RandomModel:
    def __init__(self, seed, spiking):
        self.seed, self.spiking = seed, spiking

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def expression(self, names, depth=2):
        if depth == 0 or self.rng.random() < 0.2:
            return self.pick([*names, f"{self.rng.uniform(0.1, 2):.3f}"])
        form = self.pick(UNARY if self.rng.random() < 0.5 else BINARY)
        return form.format(*(self.expression(names, depth - 1) for _ in range(form.count("{}"))))

    def group(self, name):
        size, method = int(self.rng.integers(3, 30)), self.pick(METHODS)
        inputs = {"exact": ["p"], "exponential_euler": ["b", "p", "stimulus(t)"]}.get(
            method, ["a", "b", "p", "i", "t/ms"]
        )
        drive = self.expression(inputs, 0 if method == "exact" else 2)
        flag = "(unless refractory)" if self.spiking else ""
        model = f"""da/dt = (2.5 - a + I + tanh({drive}))/(2*ms) : 1 {flag}
                    db/dt = (a - b)/(3*ms) : 1
                    o = {self.expression(["a", "b", "p"])} + 0.1*a : 1
                    I : 1
                    back : 1
                    p : 1 (constant)
                    total : 1 (shared)"""
        events = {"threshold": "a > 1", "reset": "a = 0.1*b; b += 0.1", "refractory": self.pick([0.5 * ms, "p*ms"])}
        namespace = {"stimulus": b2.TimedArray(self.rng.normal(size=6), 0.7 * ms)}
        options = events if self.spiking else {"dt": self.pick([0.1, 0.1, 0.2]) * ms}
        group = b2.NeuronGroup(size, model, method=method, namespace=namespace, name=name, **options)
        group.a, group.b, group.p = self.rng.random((3, size))
        if self.rng.random() < 0.5:
            code = f"total += 0.01; b += 0.1*tanh({self.expression(['a', 'o', 'total'])})"
            group.run_regularly(code, dt=self.pick([0.1, 0.3, 1]) * ms, when=self.pick(["start", "groups", "end"]))
        return group

    def part(self, group):
        return group if self.rng.random() < 0.6 else group[int(self.rng.integers(2)) : len(group) - 1]

    def synapses(self, source, target, name, sums):
        source, target = self.part(source), self.part(target)
        names = ["o_pre", "o_post", "a_pre", "b_post", "w", "c", "p_post", "j"]
        model = f"dc/dt = (tanh({self.expression(names)}) - c)/(4*ms) : 1 (clock-driven)\nw : 1\n"
        model += "".join(f"{into} = 0.02*w*tanh({self.expression(names, 1)}) : 1 (summed)\n" for into in sums)
        options = {"method": self.pick(["euler", "rk2"]), "name": name}
        if self.spiking:
            model += "dx/dt = -x/(5*ms) : 1 (event-driven)"
            options |= {"on_pre": "a_post += 0.05*w; x += 0.1; w = clip(w - 0.1*c, -1, 1)", "on_post": "w += 0.1*x"}
        synapses = b2.Synapses(source, target, model, **options)
        sources, targets = np.nonzero(self.rng.random((len(source), len(target))) < self.pick([0.2, 0.7, 1.0]))
        orders = [np.arange(len(sources)), np.argsort(targets, kind="stable"), self.rng.permutation(len(sources))]
        order = self.pick(orders)
        synapses.connect(i=np.append(sources[order], 0), j=np.append(targets[order], 0))
        synapses.w = self.rng.uniform(-1, 1, len(synapses))
        if self.spiking:
            synapses.delay = self.pick([0, 0.4, self.rng.uniform(0, 2, len(synapses))]) * ms
        return synapses

    def __call__(self):
        self.rng = np.random.default_rng(self.seed)
        names = [f"{letter}_object" for letter in self.rng.permutation(list("abcd"))]
        first, second = self.group(names[0]), self.group(names[1])
        forward = self.synapses(first, second, names[2], self.pick([["I_post"], ["I_post", "back_pre"]]))
        loop = self.synapses(self.pick([first, second]), first, names[3], self.pick([[], ["I_post"]]))
        objects = [first, second, forward, loop, b2.StateMonitor(self.part(second), ["a", "o"], True, when="end")]
        objects.append(b2.StateMonitor(forward, ["c", "o_pre"], [0, len(forward) - 1], dt=self.pick([0.1, 0.5]) * ms))
        if self.spiking:
            objects += [b2.SpikeMonitor(first, "b"), b2.SpikeMonitor(self.part(second))]
            objects.append(b2.PopulationRateMonitor(self.part(first)))
        return objects


@pytest.mark.parametrize("spiking", [False, True])
@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(5, 100))])
def test_engine_agrees_with_numpy(seed, spiking):
    state = assert_matches_numpy(RandomModel(2 * seed + spiking, spiking), [3 * ms, 3 * ms], 1e-10)
    assert all(np.isfinite(values).all() for values in state.values())
    if spiking:
        assert len(state[6, "i"]) > 0
