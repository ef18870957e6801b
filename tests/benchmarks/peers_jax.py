"""The rate networks of `workloads` as a `jax.lax.scan`, in float64, as a user of JAX would write them for speed."""

import time

import jax
import jax.numpy as jnp
import numpy as np
from workloads import RECURRENT

jax.config.update("jax_enable_x64", True)
DT = 1e-4


def timer(name):
    rng = np.random.default_rng(0)
    if name == "silent":
        size, steps, weights = 30, 200_000, rng.uniform(-1, 1, (30, 300))

        def inputs(step, _):
            return (np.arange(300) // 3 == (step // 100) % 100).astype(float)[None, :]

        def drive(_):
            return 0.0
    else:
        size, density, steps = RECURRENT[name]
        rates, phases = rng.uniform(1, 10, size), rng.uniform(0, 2 * np.pi, size)
        fan_in = round(size * density)  # the same for each neuron, which suits JAX better than a list of synapses
        weights = rng.normal(0, 1.5 / np.sqrt(fan_in), (size, fan_in))
        sources = np.sort(rng.integers(size, size=weights.shape, dtype=np.int32))

        def inputs(_, o):
            return o[None, :] if density == 1 else o[sources]

        def drive(step):
            return 2 * jnp.sin(2 * np.pi * rates * step * DT + phases)

    def advance(state, step):
        u, o, speed, error, c, w = state
        x = inputs(step, o)
        u = u + DT / 10e-3 * ((w @ x[0] if len(x) == 1 else (w * x).sum(1)) - u + drive(step))
        c, w = c + (DT * speed)[:, None] * (x - c), w + (DT * 0.01 * error)[:, None] * c
        new = jax.nn.sigmoid(u)
        return (u, new, jnp.abs(new - o) / DT, 0.5 - new, c, w), None

    zeros = np.zeros(size)
    start = (zeros, zeros + 0.5, zeros, zeros, np.zeros_like(weights), weights)
    run = jax.jit(lambda state: jax.lax.scan(advance, state, jnp.arange(steps))[0]).lower(start).compile()

    def seconds():
        began = time.perf_counter()
        jax.block_until_ready(run(start))
        return (time.perf_counter() - began) / steps

    return seconds
