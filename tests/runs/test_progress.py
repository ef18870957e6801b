import sys
from types import SimpleNamespace

from rich import console

from ct_brian.runs import progress


def test_a_notebook_gets_one_line_that_counts_and_then_goes_away(monkeypatch):
    lines = []

    def display(bundle, **_):
        lines.append(bundle["text/plain"])
        return SimpleNamespace(update=display)

    monkeypatch.setattr(console, "_is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_UPDATES", -1)
    with progress.progress_bar("mine", 1, 3, shown=True) as advance:
        advance(0)
        advance(1)
    assert lines == [
        f"mine {'█' * 10}{'░' * 20} 1/3",
        f"mine {'█' * 20}{'░' * 10} 2/3",
        f"mine, 1 failed {'█' * 30} 3/3",
        "",
    ]
