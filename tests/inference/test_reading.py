import datetime

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from ct_brian.errors import InputError
from ct_brian.inference.preparation import Grid, on_grid
from ct_brian.recordings import Choice, read_recording, read_truth
from ct_brian.recordings.data import Signals, Spikes

rng = np.random.default_rng(0)
TRAINS = [np.sort(rng.integers(1, 20_000, count)) / 1000 for count in (60, 90, 40)]
ORDER = np.argsort(np.concatenate(TRAINS), kind="stable")
TIMES, IDS = np.concatenate(TRAINS)[ORDER], np.repeat([0, 1, 2], [60, 90, 40])[ORDER]
SHUFFLE = rng.permutation(len(TIMES))
RAGGED = pd.DataFrame({str(unit): pd.Series(train) for unit, train in enumerate(TRAINS)})
VALUES = rng.standard_normal((300, 3)).round(5)
CLOCK = np.arange(300) * 0.002
WIDE = pd.DataFrame(VALUES, columns=["0", "1", "2"])


def cells(vectors):
    array = np.empty(len(vectors), object)
    array[:] = vectors
    return array


def save_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file.create_dataset(name, data=np.atleast_2d(value).T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save_hdf5(path, datasets, **attributes):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)


def csv(frame, **options):
    return lambda path: pd.DataFrame(frame).to_csv(path, **{"index": False} | options)


SPIKE_FILES = {
    "long.csv": csv({"time": TIMES, "unit": IDS}),
    "long-ms.tsv": csv({"Neuron ID": IDS, "Spike time (ms)": TIMES * 1000}, sep="\t"),
    "shuffled.csv": csv({"spike_times": TIMES[SHUFFLE], "cluster_id": IDS[SHUFFLE]}, sep=";", decimal=","),
    "amplitudes.csv": csv({"t": TIMES, "channel": IDS * 0 + 7, "unit": IDS, "amplitude": TIMES % 1}),
    "savetxt.txt": lambda path: np.savetxt(path, np.c_[IDS, TIMES]),
    "ragged.csv": csv(RAGGED.rename(columns="u{}".format)),
    "long.xlsx": lambda path: pd.DataFrame({"Time": TIMES, "Unit": IDS}).to_excel(path, index=False, startrow=2),
    "groups.h5": lambda path: save_hdf5(path, {f"units/u{2 + 4 * n}": train for n, train in enumerate(TRAINS)}),
    "samples.h5": lambda path: save_hdf5(path, {"a/times": (TIMES * 2e4).round(), "a/ids": IDS}, sampling_rate=2e4),
    "structs.mat": lambda path: scipy.io.savemat(path, {"units": cells([{"times": each} for each in TRAINS])}),
    "cells-ms.mat": lambda path: scipy.io.savemat(path, {"spike_times_ms": cells([each * 1e3 for each in TRAINS])}),
    "long.npz": lambda path: np.savez(path, times=TIMES, ids=IDS, nodes=[0, 1, 2], marked_edges=np.eye(3)),
    "samples.npz": lambda path: np.savez(path, spike_times=(TIMES * 30_000).round(), spike_clusters=IDS, fs=30_000),
    "each.npz": lambda path: np.savez(path, *TRAINS),
    "backwards.npz": lambda path: np.savez(path, *(train[::-1] for train in TRAINS)),
    "long.npy": lambda path: np.save(path, np.c_[TIMES, IDS]),
    "rows.npy": lambda path: np.save(path, np.array([IDS, TIMES])),
    "records.npy": lambda path: np.save(path, np.rec.fromarrays([TIMES, IDS], names="t,i")),
    "nan-padded.npy": lambda path: np.save(path, RAGGED.to_numpy().T),
    "zero-padded.mat": lambda path: scipy.io.savemat(path, {"spikes": RAGGED.fillna(0).to_numpy()}),
    "cells.mat": lambda path: scipy.io.savemat(path, {"spikes": cells(TRAINS), "note": "rat 4", "gain": 2}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"session": {"times": TIMES, "ids": IDS}}),
    "beside-a-stimulus.mat": lambda path: save_mat73(
        path, a=TRAINS[0], b=TRAINS[1], c=TRAINS[2], stimulus=np.arange(500) / 140
    ),
}
SIGNAL_FILES = {
    "wide.csv": csv({"time": CLOCK, **WIDE.add_prefix("ch")}),
    "ms.tsv": csv({**WIDE.add_prefix("ch"), "Time [ms]": CLOCK * 1000}, sep="\t"),
    "indexed.csv": csv({"t_s": CLOCK, **WIDE.add_prefix("ch"), "remark": "fine"}, index=True),
    "no-header.csv": csv({"time": CLOCK, **WIDE}, header=False),
    "long.csv": csv(WIDE.assign(time=CLOCK).melt("time", var_name="channel")),
    "two-clocks.csv": csv({"frame": np.arange(300) + 7, "stamp": CLOCK, **WIDE.add_prefix("ch")}),
    "wide.xlsx": lambda path: pd.DataFrame({"time": CLOCK, **WIDE.add_prefix("ch")}).to_excel(path),
    "matrix.h5": lambda path: save_hdf5(path, {"rec/lfp": VALUES, "rec/names": [b"a", b"b", b"c"]}, fs=500),
    "ms-beside-a-rate.mat": lambda path: scipy.io.savemat(path, {"x": VALUES, "srate": 500, "times": CLOCK * 1e3}),
    "with-clock.npy": lambda path: np.save(path, np.c_[CLOCK, VALUES]),
    "matrix.npz": lambda path: np.savez(path, lfp=VALUES.T, t=CLOCK, names=["a", "b", "c"]),
    "rate.mat": lambda path: scipy.io.savemat(path, {"data": VALUES.T, "Fs": 500, "position": np.eye(3)}),
    "vectors.mat": lambda path: save_mat73(path, time=CLOCK, a=VALUES[:, 0], b=VALUES[:, 1], c=VALUES[:, 2]),
}


def assert_spikes(recording):
    assert isinstance(recording, Spikes)
    for read, written in zip(recording.trains, TRAINS, strict=True):
        np.testing.assert_allclose(np.sort(read), written)


def assert_signals(recording):
    assert isinstance(recording, Signals)
    np.testing.assert_allclose(recording.values, VALUES)
    np.testing.assert_allclose(recording.times, CLOCK, atol=1e-12)


@pytest.mark.parametrize("name", SPIKE_FILES)
def test_spike_files_read_alike(name, tmp_path):
    SPIKE_FILES[name](tmp_path / name)
    assert_spikes(read_recording(tmp_path / name))


@pytest.mark.parametrize("name", SIGNAL_FILES)
def test_signal_files_read_alike(name, tmp_path):
    SIGNAL_FILES[name](tmp_path / name)
    assert_signals(read_recording(tmp_path / name))


def test_hdf5_times_count_what_their_attribute_says(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"rec/lfp": VALUES, "rec/time": CLOCK * 1000})
        file["rec/time"].attrs["units"] = "ms"
    for choice in (Choice(), Choice(time="time")):
        assert_signals(read_recording(tmp_path / "a.h5", choice))


def test_a_time_that_is_no_axis_gives_way_to_dt():
    report = {"data": VALUES[:, :2], "time": [0, 600, 2]}  # start, stop and step
    with pytest.raises(InputError, match=r"'time' has 3 values.*dt"):
        read_recording(report)
    recording = read_recording(report, Choice(dt=0.002))
    np.testing.assert_array_equal(recording.values, VALUES[:, :2])
    assert recording.times is None


@pytest.mark.parametrize("kind", [">i4", "f2"])
def test_ids_and_trials_of_any_numeric_type(kind):
    assert_spikes(read_recording({"time": TIMES, "unit": IDS.astype(kind), "trial": (TIMES // 2).astype(kind)}))


def test_python_containers():
    assert_spikes(read_recording(TRAINS))
    assert_spikes(read_recording({"a": list(TRAINS[0]), "b": TRAINS[1], "c": TRAINS[2]}))
    assert_spikes(read_recording((TIMES, IDS)))
    assert_spikes(read_recording({"spikes": TRAINS, "time": CLOCK}))
    assert_spikes(read_recording({"who": IDS, "when": TIMES}))
    assert_spikes(read_recording(pd.DataFrame({"time": TIMES, "cell": [f"cell {unit}" for unit in IDS]})))
    assert_signals(read_recording(WIDE.set_index(CLOCK)))
    assert_signals(read_recording(WIDE.set_index(pd.to_timedelta(np.arange(300) * 2, "ms"))))
    assert_signals(read_recording(WIDE.set_index(pd.date_range("2020", periods=300, freq="2ms", tz="UTC"))))
    np.testing.assert_array_equal(read_recording(VALUES.T).values, VALUES)
    np.testing.assert_array_equal(read_recording(VALUES.tolist()).values, VALUES)
    np.testing.assert_array_equal(read_recording(list(VALUES.T)).values, VALUES)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_array])
def test_a_raster_is_spikes(form):
    raster = np.zeros((20_000, 3), int)
    np.add.at(raster, ((TIMES * 1000).round().astype(int), IDS), 1)
    assert_spikes(read_recording(form(raster)))


def test_a_matrix_on_disk_is_not_copied(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    assert not read_recording(tmp_path / "a.npy").values.flags.writeable


def test_a_row_of_dashes_is_no_data(tmp_path):
    for name, table in (
        ("spikes", {"time": TIMES, "unit": IDS}),
        ("signals", {"time": CLOCK, **WIDE.add_prefix("ch")}),
    ):
        header, rows = pd.DataFrame(table).to_csv(index=False).split("\n", 1)
        (tmp_path / f"{name}.csv").write_text(f"{header}\n{','.join('-' * len(table))}\n{rows}")
    assert_spikes(read_recording(tmp_path / "spikes.csv"))
    np.testing.assert_allclose(on_grid(read_recording(tmp_path / "signals.csv"), Grid())[0].values, VALUES)


def test_names_stay_text(tmp_path):
    csv({"time": TIMES, "unit": np.array(["007", "7", "10"])[IDS]})(tmp_path / "a.csv")
    assert read_recording(tmp_path / "a.csv").names == ("007", "7", "10")
    names = ["=1+1", "L2/3 pyr", "L2/3 int"]
    csv(WIDE.set_axis(names, axis=1))(tmp_path / "b.csv")
    assert read_recording(tmp_path / "b.csv").names == tuple(names)
    assert read_recording(WIDE.set_axis(["L2/3", "L2/4", "x"], axis=1)).names == ("L2/3", "L2/4", "x")


def test_signals_picks_channels_or_variables():
    both = {"lfp": VALUES, "emg": -VALUES}
    with pytest.raises(InputError, match=r"'lfp', 'emg'.*--signals"):
        read_recording(both)
    np.testing.assert_array_equal(read_recording(both, Choice(signals=["EMG"])).values, -VALUES)
    np.testing.assert_array_equal(read_recording(VALUES, Choice(signals=["2", "0"])).values, VALUES[:, [2, 0]])
    assert read_recording((TIMES, IDS), Choice(signals=["2", "1"])).names == ("2", "1")
    with pytest.raises(InputError, match="Did you mean 'lfp'"):
        read_recording(both, Choice(signals=["lpf"]))


def test_what_is_ambiguous_takes_a_setting():
    for source, message, choice in [
        (np.c_[TIMES, IDS][SHUFFLE], "kind=spikes", Choice(kind="spikes")),
        ([rng.permutation(train) for train in TRAINS], "kind=spikes", Choice(kind="spikes")),
        (RAGGED.apply(lambda column: pd.Series(rng.permutation(column.dropna()))), "kind=", Choice(kind="spikes")),
        ({"who": IDS, "t": TIMES, "size": TIMES % 1}, "unit=", Choice(unit=["who"])),
        ({"times": (TIMES * 1000).round(), "ids": IDS, "fs": 30_000}, "time_unit", Choice(time_unit=1e-3)),
        ({"times": TIMES * 1000, "ids": IDS}, "time_unit", Choice(time_unit=1e-3)),
    ]:
        with pytest.raises(InputError, match=message):
            read_recording(source)
        assert_spikes(read_recording(source, choice))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (VALUES[:, 0], "at least two channels"),
        (np.zeros((4, 5, 6)), "shape"),
        (np.broadcast_to(0.0, (100_000, 5000)), "limit is 2,048"),
        ({"times": TIMES, "ids": IDS[:-1]}, "a unit for each time.*190 values.*189 values"),
        ({"times": np.where(IDS == 2, np.nan, TIMES), "ids": IDS}, "no 'times'"),
        ({"spikes": [TRAINS, TRAINS[::-1]]}, "'spikes' has cells .* units by trials"),
        ({"time": CLOCK[1:], "a": VALUES[:, 0], "b": VALUES[:, 1]}, "299 values"),
        (pd.DataFrame(VALUES, columns=["a", "b", "a"]), "named 'a'"),
        (VALUES * 1j, "Complex"),
        ({"a": VALUES[:, 0], "b": [f"({value})" for value in VALUES[:, 1]]}, r"of numbers.*'b' \(300 values: \("),
        ({}, "at least two channels"),
    ],
)
def test_bad_contents_name_their_cause(source, message):
    with pytest.raises(InputError, match=message):
        read_recording(source)


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "nwb", "xlsx", "csv", "h5"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04\xff" * 60])
def test_damaged_files_name_the_file(suffix, content, tmp_path):
    (tmp_path / f"broken.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"broken.{suffix}"):
        read_recording(tmp_path / f"broken.{suffix}")


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", cells(TRAINS))
    np.savez(tmp_path / "a.npz", spikes=cells(TRAINS))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="could run code"):
            read_recording(tmp_path / name)


def test_neo():
    neo, units = pytest.importorskip("neo"), pytest.importorskip("quantities")
    trains = [neo.SpikeTrain(train * 1000, units="ms", t_stop=20_000) for train in TRAINS]
    signal = neo.AnalogSignal(VALUES, units="mV", sampling_period=2 * units.ms, name="lfp")
    block = neo.Block()
    block.segments.append(neo.Segment())
    block.segments[0].spiketrains.extend(trains)
    block.segments[0].analogsignals.append(signal)
    for source in (trains, block.segments[0].spiketrains, dict(zip("abc", trains, strict=True))):
        assert_spikes(read_recording(source))
    assert_signals(read_recording(signal))
    assert_signals(read_recording(block, Choice(signals=["lfp"])))
    with pytest.raises(InputError, match="kind=spikes or kind=signals"):
        read_recording(block)


def test_nwb(tmp_path):
    pynwb = pytest.importorskip("pynwb")
    file = pynwb.NWBFile("a test", "1", datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    for train in TRAINS:
        file.add_unit(spike_times=train)
    file.add_acquisition(pynwb.TimeSeries(name="lfp", data=VALUES, unit="V", rate=500.0))
    file.add_acquisition(pynwb.TimeSeries(name="speed", data=VALUES[:50, 0], unit="m/s", rate=10.0))
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as writer:
        writer.write(file)
    assert_spikes(read_recording(tmp_path / "a.nwb", Choice(kind="spikes")))
    assert_signals(read_recording(tmp_path / "a.nwb", Choice(signals=["lfp"])))
    with pytest.raises(InputError, match="'lfp' and 'speed' are not sampled together"):
        read_recording(tmp_path / "a.nwb", Choice(kind="signals"))


def test_brian2_monitors():
    from brian2 import Network, NeuronGroup, SpikeMonitor, StateMonitor, ms

    group = NeuronGroup(2, "dv/dt = (i + 1)/(4.5*ms) : 1", threshold="v > 1", reset="v = 0", dt=ms, method="euler")
    spikes, states = SpikeMonitor(group), StateMonitor(group, "v", record=True)
    Network(group, spikes, states).run(10 * ms)
    np.testing.assert_allclose(read_recording(spikes).trains[0], [0.004, 0.009])
    np.testing.assert_array_equal(read_recording(states).values, states.v.T)


@pytest.mark.parametrize(
    "text",
    ["source,target\na,b\nb,c\n", "a,b\nb,c\n", "Post;Pre;weight\nb;a;-2\nc;b;1\n", "a\tb\t1\nb\tc\t1\n"],
)
def test_edge_lists_read_alike(text, tmp_path):
    (tmp_path / "edges.csv").write_text(text)
    truth, _ = read_truth(tmp_path / "edges.csv", ["a", "b", "c"])
    np.testing.assert_array_equal(truth, [[np.nan, 1, 0], [0, np.nan, 1], [0, 0, np.nan]])


def test_marked_edges_leave_other_pairs_unknown(tmp_path):
    np.savez(tmp_path / "a.npz", times=TIMES, marked_edges=[[0, 1, 1], [1, 0, 0], [0, 2, np.nan], [0, 9, 1]])
    truth, notes = read_truth(tmp_path / "a.npz", ["0", "1", "2"])
    np.testing.assert_array_equal(truth, [[np.nan, 1, np.nan], [0, np.nan, np.nan], [np.nan] * 3])
    assert "'9'" in notes[0]


def test_one_edge_and_none(tmp_path):
    (tmp_path / "one.csv").write_text("source,target\na,b\n")
    for source in ([("a", "b")], tmp_path / "one.csv"):
        assert read_truth(source, ["a", "b"])[0][0, 1] == 1
    with pytest.raises(InputError, match=r"no connected pair.*'x'"):
        read_truth([("x", "b")], ["a", "b"])
