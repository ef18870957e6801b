import errno

import numpy as np
import pytest

from ct_brian.errors import InputError
from ct_brian.recurrent import Predictor


def test_one_unit_follows_the_printed_transitions():
    predictor = Predictor(inputs=[[2.0]], feedback=[[0.5]], bias=[0.1], readout=[[3.0]], offset=[-1.0])
    first = np.tanh(0.5 * np.tanh(2 * 0.2 + 0.1) + 2 * 0.3 + 0.1)
    second = np.tanh(0.5 * first + 2 * (3 * first - 1) + 0.1)
    np.testing.assert_allclose(predictor.predict([0.2, 0.3], 2), [[3 * first - 1], [3 * second - 1]])


def test_a_saved_predictor_loads_the_same(predictor, tmp_path):
    predictor.save(tmp_path / "net")
    history = np.ones((3, 2))
    assert np.array_equal(Predictor.load(tmp_path / "net").predict(history, 9), predictor.predict(history, 9))


def test_saving_overwrites_only_on_request(predictor, tmp_path):
    path = tmp_path / "net.npz"
    path.write_text("precious")
    with pytest.raises(InputError, match="overwrite=True"):
        predictor.save(path)
    assert path.read_text() == "precious"
    predictor.save(path, overwrite=True)
    assert Predictor.load(path).hidden == 6


def test_a_save_that_fails_leaves_the_older_file(predictor, tmp_path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    predictor.save(tmp_path / "net.npz")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        predictor.save(tmp_path / "net.npz", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["net.npz"]
    assert np.array_equal(Predictor.load(tmp_path / "net.npz").feedback, predictor.feedback)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"kind": "Elman network"}, "holds a saved Elman network"),
        ({"bias": np.array([{}], dtype=object)}, "allow_pickle=False"),
        ({"bias": np.zeros(5)}, r"bias has shape \(5,\), where \(6,\)"),
        ({"offset": np.array([0, np.nan])}, "offset is NaN"),
    ],
)
def test_a_wrong_archive_is_refused(predictor, tmp_path, change, message):
    np.savez(tmp_path / "net.npz", **({"kind": "predictor", "format_version": 1} | vars(predictor) | change))
    with pytest.raises(InputError, match=rf"net\.npz.*{message}"):
        Predictor.load(tmp_path / "net.npz")


def test_another_file_or_none_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be read"):
        Predictor.load(tmp_path / "net.npz")
    (tmp_path / "net.npz").write_text("1,2,3")
    with pytest.raises(InputError, match="not a saved predictor"):
        Predictor.load(tmp_path / "net.npz")
