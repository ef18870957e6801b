"""A legend names the neurons that its panel shows."""

import pytest
from brian2 import Network, ms

import ct_brian as ct


def experiment(size=4, level=1.0):
    cells = ct.NeuronGroup(size, f"o = {level}*i : 1")
    monitor = ct.StateMonitor(cells, "o", record=True)
    Network(cells, monitor).run(1 * ms)
    return {"activity": monitor}


@pytest.mark.parametrize("sweep", [{"size": [12, 30]}, {"level": [1.0, 2.0]}])
def test_each_colour_is_named_by_its_own_neuron(sweep):
    figure = ct.run_experiment(experiment, sweep=sweep, jobs=1, device="numpy").figures["activity"]
    for ax, level in zip(figure.axes, sweep.get("level", [1, 1]), strict=True):
        legend = ax.get_legend() or figure.legends[0]
        names = {line.get_color(): text.get_text() for line, text in zip(legend.get_lines(), legend.texts, strict=True)}
        assert [float(names[line.get_color()]) * level for line in ax.lines] == [
            line.get_ydata()[0] for line in ax.lines
        ]
