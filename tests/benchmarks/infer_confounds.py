"""Counts the false and true edges of `infer` and its baselines, under each kind of shared input.

python tests/benchmarks/infer_confounds.py [RECORDINGS [FIRST_SEED]]
"""

import sys
from pathlib import Path

import numpy as np

import ct_brian as ct

sys.path.insert(0, str(Path(__file__).parents[1]))
from inference import scenes


def main(count=20, first=6000):
    for kind, methods in ((scenes.SPIKES, ("trace", "correlogram", "granger")), (scenes.SIGNALS, ("trace", "granger"))):
        print(f"| Scene | Edges | {' | '.join(methods)} |")
        for name, scene in kind.items():
            tallies, edges = [], 0
            for seed in range(first, first + count):
                recording, signs, told = scene(np.random.default_rng(seed))
                inference = ct.infer(recording, rules=[], **told)
                tallies.append([scenes.tally(inference, signs, method) for method in methods])
                edges += np.count_nonzero(signs)
            cells = [
                f"{false.sum():,} in {np.count_nonzero(false)}" + f" / {true.sum()}" * bool(edges)
                for false, true in np.transpose(tallies, (1, 2, 0))
            ]
            print(f"| {name} | {edges} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
