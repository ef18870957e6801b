"""What spike sorters write: the folders of Phy and Kilosort, and Klusters' .res and .clu files.

Both are plain arrays. Neo's reader of Phy fails on a params.py with a space in a path, and on a table of labels without
rows; it reads .clu files only beside .fet files.
"""

import ast
import re
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ct_brian.errors import InputError
from ct_brian.recordings.choice import Choice
from ct_brian.recordings.data import Spikes, listed
from ct_brian.recordings.files import opening, require_file
from ct_brian.tables import read_table

_KLUSTERS = re.compile(r"(?P<base>.+)\.(res|clu)(?P<group>\.\d+)?")
_PHY_FILES = ("spike_times.npy", "spike_clusters.npy", "spike_templates.npy", "params.py")


def from_sorter(path: Path, choice: Choice) -> Spikes | None:
    """The units, if the path is a sorter's folder or one of its files."""
    folder = path if path.is_dir() else path.parent
    if (folder / "spike_times.npy").is_file() and (path == folder or (path.name in _PHY_FILES and _ids_in(folder))):
        return _phy(folder, choice)
    if path.is_dir():
        files = sorted(each for each in path.glob("*.res*") if _KLUSTERS.fullmatch(each.name))
        if len({each.name.rpartition(".res")[0] for each in files}) != 1:
            raise InputError(f"{path} holds neither spike_times.npy nor the .res files of one session. Name a file.")
        return _klusters(files, choice)
    return _klusters([path], choice) if _KLUSTERS.fullmatch(path.name) else None


def _ids_in(folder: Path) -> Path | None:
    """Phy's clusters, which hold the merges and splits; or else Kilosort's templates."""
    return next((folder / name for name in _PHY_FILES[1:3] if (folder / name).is_file()), None)


def _phy(folder: Path, choice: Choice) -> Spikes:
    ids = _ids_in(folder) or folder / "spike_clusters.npy"
    require_file(ids)
    with opening(folder, "a Phy folder"):
        samples, clusters = np.load(folder / "spike_times.npy").ravel(), np.load(ids).ravel()
        settings = (folder / "params.py").read_text("latin-1") if (folder / "params.py").is_file() else ""
    # The file is Python. It is not run, nor even parsed whole, as its Windows paths are often not valid strings.
    try:
        rate = float(ast.literal_eval(re.findall(r"(?m)^sample_rate\s*=\s*([^#;\n]+)", settings)[-1].strip()))
    except (IndexError, ValueError, TypeError, SyntaxError):
        rate = 0.0
    noise: Collection[int] = ()
    for name in ("cluster_group.tsv", "cluster_groups.csv", "cluster_info.tsv"):
        if (folder / name).is_file() and len((folder / name).read_bytes().strip().splitlines()) > 1:
            table = read_table(folder / name, ("cluster_id", "id"))
            if (column := table.find("group", "KSLabel")) is not None:
                noise = table.numbers(0)[[text.lower() == "noise" for text in table.text(column)]].astype(int).tolist()
                break
    trains, dropped = _split(samples, clusters, noise, ids)
    notes = [f"Left out as marked noise: {listed(dropped)}."] * bool(dropped)
    return _in_seconds(trains, rate, f"{folder / 'params.py'} gives no number as sample_rate", choice, notes)


def _klusters(files: list[Path], choice: Choice) -> Spikes:
    trains: dict[str, np.ndarray] = {}
    notes = []
    for file in files:
        base, _, group = _KLUSTERS.findall(file.name)[0]
        samples, clusters = (_integers(file.with_name(f"{base}.{kind}{group}")) for kind in ("res", "clu"))
        # The first line of a .clu file is the number of clusters.
        found, dropped = _split(samples, clusters[1:], [0], file.with_name(f"{base}.clu{group}"))
        trains |= {f"{group[1:]}/{name}" if len(files) > 1 else name: train for name, train in found.items()}
        notes += ["Left out cluster 0, which by convention holds artefacts."] * bool(dropped)
        notes += ["Cluster 1 was kept, though it often holds unsorted spikes. --signals picks units."] * ("1" in found)
    settings, rate = file.with_name(f"{base}.xml"), 0.0
    if settings.is_file():
        with opening(settings, "XML", ElementTree.ParseError):
            rate = float(ElementTree.parse(settings).findtext("acquisitionSystem/samplingRate") or 0)
    return _in_seconds(trains, rate, f"No {settings.name} gives the samplingRate", choice, list(dict.fromkeys(notes)))


def _integers(path: Path) -> np.ndarray:
    require_file(path)
    with opening(path, "a whole number a line"):
        return np.loadtxt(path, ndmin=1, encoding="utf-8-sig") if path.stat().st_size else np.empty(0)


def _split(
    samples: np.ndarray, clusters: np.ndarray, unwanted: Collection[int], ids: Path
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The wanted clusters' trains, and the names of the others."""
    if len(samples) != len(clusters):
        raise InputError(f"{ids} has clusters for {len(clusters):,} spikes, but there are {len(samples):,} times.")
    order = np.argsort(clusters, kind="stable")
    found, firsts = np.unique(clusters[order].astype(int), return_index=True)
    trains = dict(zip(found.tolist(), np.split(samples[order], firsts[1:]), strict=False))
    dropped = [str(cluster) for cluster in trains if cluster in unwanted]
    return {str(cluster): train for cluster, train in trains.items() if cluster not in unwanted}, dropped


def _in_seconds(trains: dict[str, np.ndarray], rate: float, unknown: str, choice: Choice, notes: list[str]) -> Spikes:
    if not (choice.time_unit or 0 < rate < np.inf):
        raise InputError(f"{unknown}. Say what the times count, as in time_unit=s/30000 for samples at 30 kHz.")
    choice.refuse_roles("A sorter's output", "signals")
    names, unit = list(trains), choice.time_unit or 1 / rate
    names = [names[place] for place in choice.pick(names)]
    return Spikes(tuple(names), tuple(trains[name].astype(float) * unit for name in names), notes=tuple(notes))
