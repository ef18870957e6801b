"""`brunel` of `large` in BrainPy, in float64, with event-driven sparse synapses. Needs `pip install brainpy`."""

import time

import brainpy as bp
import brainpy.math as bm
import jax
import numpy as np

bm.enable_x64()
bm.set_dt(0.1)
STEPS, SIZE, EXCITATORY, DELAY = 4000, 12_500, 10_000, 15


class Brunel(bp.DynamicalSystem):
    """Each projection has one weight for all its synapses, which suits BrainPy best."""

    def __init__(self):
        super().__init__()
        start = bp.init.Uniform(0, 20)
        self.cells = bp.dyn.LifRef(
            SIZE, V_rest=0.0, V_reset=10.0, V_th=20.0, tau=20.0, tau_ref=2.0, V_initializer=start
        )
        self.excitation, self.inhibition = (
            bp.dnn.EventCSRLinear(bp.conn.FixedProb(0.1, pre=size, post=SIZE), weight)
            for size, weight in ((EXCITATORY, 0.1), (SIZE - EXCITATORY, -0.5))
        )
        self.past = bm.Variable(bm.zeros((DELAY, SIZE), bool))

    def update(self, step):
        due = self.past[step % DELAY]
        drive = 0.1 * (2 + 2**0.5 * bm.random.randn(SIZE))  # the normal approximation, which is quicker than Poisson
        kicks = self.excitation(due[:EXCITATORY]) + self.inhibition(due[EXCITATORY:]) + drive
        bp.share.save(i=step, t=step * bm.dt)
        self.past[step % DELAY] = spikes = self.cells(kicks * 20.0 / bm.dt)
        return spikes.sum()


def timer():
    """A function that gives the seconds of a step, and the mean rate in Hz. Each call goes on from the last."""
    network, done = Brunel(), [0]
    run = bm.jit(lambda steps: bm.for_loop(network.update, steps, progress_bar=False))

    def seconds():
        steps, began = np.arange(done[0], done[0] + STEPS), time.perf_counter()
        counts = jax.block_until_ready(run(steps))
        done[0] += STEPS
        return (time.perf_counter() - began) / STEPS, float(counts.sum()) / SIZE / (1e-4 * STEPS)

    seconds()  # compiles
    return seconds
