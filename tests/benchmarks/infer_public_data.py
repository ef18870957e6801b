"""Checks `infer`, with its default settings, on two public data sets with known edges.

    python tests/benchmarks/infer_public_data.py FOLDER

FOLDER holds retina_lgn/*.mat (Usrey lab, in the repository scottiealexander/PairsDB.jl) and spycon/*.npz (from the
repository christiando/spycon). The exit status is 1 if a figure misses its target.
"""

import sys
from pathlib import Path

import pandas as pd
from pymatreader import read_mat

import ct_brian as ct

SECONDS = 100


def retina_rows(path):
    trains = {name: times[times < SECONDS] for name, times in read_mat(path, ["retina", "lgn"]).items()}
    trains = {name: trains[name] for name in ("retina", "lgn")}
    runs = {
        "as recorded": ct.infer(path, stop=SECONDS),
        "times reversed": ct.infer({name: SECONDS - times for name, times in trains.items()}),
        "LGN shifted": ct.infer(trains | {"lgn": (trains["lgn"] + SECONDS / 2) % SECONDS}, kind="spikes"),
    }
    for run, inference in runs.items():
        retina, lgn = map(inference.names.index, trains)
        for method, evidence in inference.methods.items():
            found = evidence.found(inference.alpha)
            yield {
                "run": run,
                "method": method,
                "retina to LGN higher": evidence.score[retina, lgn] > evidence.score[lgn, retina],
                "edge retina to LGN": found[retina, lgn],
                "edge LGN to retina": found[lgn, retina],
            }


def spycon_rows(path):
    inference = ct.infer(path, truth=path)
    for method, evidence in inference.methods.items():
        row = {"method": method, "AUROC": round(inference.auroc[method], 3)}
        for name, value in (("true", 1), ("false", 0)):
            marked = inference.truth == value
            row[f"{name} edges"] = f"{evidence.found(inference.alpha)[marked].sum()} of {marked.sum()}"
        yield row | {"dependent": (evidence.p_value <= inference.alpha).sum()}


def main(folder):
    files = sorted(folder.glob("retina_lgn/*.mat"))
    retina = (
        pd.DataFrame([row for path in files for row in retina_rows(path)]).groupby(["run", "method"], sort=False).sum()
    )
    print(f"Pairs, of {len(files)}, in their first {SECONDS} s\n{retina.to_string()}\n")
    spycon = pd.DataFrame([row for path in sorted(folder.glob("spycon/*.npz")) for row in spycon_rows(path)])
    print(spycon.to_string(index=False))
    higher = retina["retina to LGN higher"]
    ranked = spycon.query("method != 'signed'")["AUROC"]
    return higher["as recorded"].min() >= 13 and higher["times reversed"].max() <= 2 and ranked.min() >= 0.93


if __name__ == "__main__":
    sys.exit(__doc__ if len(sys.argv) != 2 else not main(Path(sys.argv[1])))
