"""The protocols that experiment files can name. Each is imported when it is first used."""

from pkgutil import resolve_name

from ct_brian.errors import InputError, did_you_mean
from ct_brian.protocols.base import Protocol

PROTOCOLS = {
    "corridor": "ct_brian.protocols.corridor.paper:Paper",
    "corridor-continuous": "ct_brian.protocols.corridor.continuous:Continuous",
    "corridor-noise": "ct_brian.protocols.corridor.noise:Noise",
    "corridor-search": "ct_brian.protocols.corridor.search:Search",
    "corridor-stretch": "ct_brian.protocols.corridor.stretch:Stretch",
    "rnn-xor": "ct_brian.protocols.rnn_xor.protocol:RnnXor",
    "direction": "ct_brian.protocols.connectivity.direction:Direction",
    "infer": "ct_brian.protocols.connectivity.infer:Infer",
    "motifs": "ct_brian.protocols.connectivity.motifs:Motifs",
    "network": "ct_brian.protocols.connectivity.network:RandomNetworks",
    "distal-reward": "ct_brian.protocols.stdp.reward:DistalReward",
    "pendulum": "ct_brian.protocols.pendulum.protocol:Pendulum",
    "stdp-data": "ct_brian.protocols.stdp.data:Data",
    "stdp-window": "ct_brian.protocols.stdp.window:Window",
    "traces": "ct_brian.protocols.traces.protocol:Traces",
}


def protocol_class(name: str) -> type[Protocol]:
    """The class of the protocol with this name."""
    if name not in PROTOCOLS:
        raise InputError(
            f"protocol: there is no '{name}'.{did_you_mean(name, PROTOCOLS)} Choose from {', '.join(PROTOCOLS)}."
        )
    return resolve_name(PROTOCOLS[name])
