"""`brunel` and `plastic` of `large` in NEST, from its own models. Needs `pip install nest-simulator`."""

import os
import time

os.environ["PYNEST_QUIET"] = "1"
import nest

STEPS = 2000


def brunel():
    shared = {"E_L": 0.0, "V_th": 20.0, "V_reset": 10.0, "tau_m": 20.0, "t_ref": 2.0}
    cells = nest.Create("iaf_psc_delta", 12_500, shared | {"V_m": nest.random.uniform(0, 20)})
    for sources, weight in ((cells[:10_000], 0.1), (cells[10_000:], -0.5)):
        connect(sources, cells, synapse_model="static_synapse_hpc", weight=weight, delay=1.5)
    drive = nest.Create("poisson_generator", params={"rate": 20_000.0})
    nest.Connect(drive, cells, syn_spec={"weight": 0.1, "delay": 1.5})
    return cells


def plastic():
    """With a resistance of 1 GOhm, a picoampere is a millivolt. NEST takes a plastic synapse's delay as dendritic."""
    shared = {"E_L": 0.0, "V_th": 20.0, "V_reset": 0.0, "tau_m": 20.0, "C_m": 20.0, "t_ref": 2.0, "I_e": 22.0}
    shared |= {"tau_syn_ex": 2.0, "tau_syn_in": 2.0, "tau_minus": 20.0, "V_m": nest.random.uniform(0, 20)}
    cells = nest.Create("iaf_psc_exp", 10_000, shared)
    rule = {"tau_plus": 20.0, "Wmax": 3.0, "mu_plus": 0.0, "mu_minus": 1.0, "lambda": 0.01 / 3, "alpha": 3.15}
    nest.CopyModel("stdp_synapse_hpc", "learning", rule)
    connect(cells[:8000], cells[:8000], synapse_model="learning", weight=0.5, delay=nest.random.uniform(1, 3))
    connect(cells[:8000], cells[8000:], synapse_model="static_synapse_hpc", weight=0.5, delay=1.5)
    connect(cells[8000:], cells, synapse_model="static_synapse_hpc", weight=-3.0, delay=1.0)
    nest.Connect(nest.Create("noise_generator", params={"std": 2 * (20 / 0.1) ** 0.5, "dt": 0.1}), cells)
    return cells


def connect(sources, targets, **synapse):
    nest.Connect(sources, targets, {"rule": "pairwise_bernoulli", "p": 0.1}, synapse)


def timer(name, threads):
    """A function that gives the seconds of a step, and the mean rate in Hz. Each call goes on from the last."""
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.set(resolution=0.1, local_num_threads=threads, rng_seed=1)
    cells, recorder = {"brunel": brunel, "plastic": plastic}[name](), nest.Create("spike_recorder")
    nest.Connect(cells, recorder)
    nest.Prepare()

    def seconds():
        began, before = time.perf_counter(), recorder.n_events
        nest.Run(0.1 * STEPS)
        return (time.perf_counter() - began) / STEPS, (recorder.n_events - before) / len(cells) / (1e-4 * STEPS)

    seconds()  # past the first burst
    return seconds
