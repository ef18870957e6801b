import numpy as np
import pytest
from brian2 import ms

from ct_brian.errors import InputError
from ct_brian.protocols.stdp import quadruplet
from ct_brian.protocols.stdp.datasets import published, read_dataset

HEADER = "pre_ms,post_ms,rate_hz,repeats,change,sem\n"


def read(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text, encoding="utf-8")
    return read_dataset(tmp_path / "mine.csv")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0,-5 15,2,3,0.25,0.05\n10 0,,2,3,-0.1,0.1\n",
        HEADER + "0,-5 15,2,3,25%,5 %\n10 0,,2,3,-10%,10%\n",
        "pre_ms,post_ms,rate_hz,repeats,Change (%),SEM [percent]\n0,-5 15,2,3,25,5\n10 0,,2,3,-10,10\n",
        HEADER + '0,"[-5, 15]",2,3,0.25,0.05\n0;10,,2,3.0,-0.1,0.1\n',
        "Slices\n\nPre (ms);Post (ms);Rate (Hz);Repeats;Change;SEM\n"
        "0;15 \u22125;2;3;0,25;0,05\n;;;;;\n0 10;;2;3;-0,1;0,1\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    data = read(tmp_path, text)
    assert data.patterns[0].post * 1e3 == pytest.approx([-5, 15, 495, 515, 995, 1015])
    assert data.patterns[1].pre * 1e3 == pytest.approx([0, 10, 500, 510, 1000, 1010])
    assert not data.patterns[1].post.size
    assert data.error(np.array([0.35, -0.1])) == pytest.approx(2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0,10,1,60,0.2,0.1\n0,20,1,60,0.2,0\n", "line 3: the SEM is 0"),
        (HEADER + "0,10,1,60,0.2,0.1\n0,20,1,60,0.2,\n", "line 3, column 'sem': the value is missing"),
        ("delta_ms,rate_hz,repeats,change\n10,1,60,0.2\n", "no column 'sem'"),
        ("rate_hz,repeats,change,sem\n1,60,0.2,0.1\n", "either in a column 'delta_ms', or in two"),
        (HEADER + "0,10 10,1,60,0.2,0.1\n", "line 2, post: the spike at 10 ms is given twice"),
        (HEADER + '0,"5,10",1,60,0.2,0.1\n', "line 2, column 'post_ms': cannot read '5,10'"),
        (HEADER + "0,10,1,60,0.2,0.1\n,,1,60,0.2,0.1\n", "line 3: the row has no spikes"),
        (HEADER + "0,,1,60,0.2,0.1\n0,10,1,2.5,0.2,0.1\n", "line 3, repeats: 2.5"),
        ("delta_ms,rate_hz,repeats,change (%),sem\n10,1,60,20,0.1\n", "only one of 'change' and 'sem'"),
        ("delta_ms,rate_hz,repeats,sweeps,change,sem\n10,10,5,15,0.2,0.1\n", "line 2: several sweeps need"),
        ("delta_ms,rate_hz,repeats,Period (ms),change,sem\n10,10,5,15,0.2,0.1\n", "as 'period_s'"),
        (HEADER + "0,10,1,60,0.2,0.1\n" * 101, "101 conditions"),
    ],
)
def test_mistakes_name_the_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_sjostrom_gave_75_pairs_in_bursts_and_50_at_the_lowest_rate():
    data = published("sjostrom2001")
    assert [len(pattern.pre) for pattern in data.patterns].count(75) == 14
    assert data.patterns[0].pre == pytest.approx(10 * np.arange(50))
    assert data.patterns[2].post[4:6] == pytest.approx([0.21, 10.01])


def test_the_published_quadruplets_are_those_of_the_builder():
    for pattern, interval in zip(published("wang2005").patterns[-3:], (-88.5, 83.7, 20), strict=True):
        built = quadruplet(interval * ms)
        assert np.concatenate([pattern.pre, pattern.post]) == pytest.approx(np.concatenate([built.pre, built.post]))


def typed(folder, header, *rows):
    (folder / "typed.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return read_dataset(folder / "typed.csv")


@pytest.mark.parametrize("unit", ["(per cent)", "(\N{FULLWIDTH PERCENT SIGN})", "percentage"])
def test_headers_as_papers_print_them(tmp_path, unit):
    data = typed(tmp_path, f"Δt (ms),Frequency (Hz),Repeats,Change {unit},SEM {unit}", "-10,5,60,25,5")
    assert (data.labels, data.change[0], data.sem[0], data.doubts) == (["-10 ms, 5 Hz"], 0.25, 0.05, [])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("change (‰),sem (‰),n", "not in ‰"),
        ("change,sem,bursts", "head the column 'bursts' as 'sweeps'"),
        ("change,sem,Number of sweeps", "as 'sweeps'"),
        ("change,sem,period_s", "Give their number"),
    ],
)
def test_a_column_that_would_be_misread_or_passed_over_is_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        typed(tmp_path, f"delta_ms,rate_hz,repeats,{columns}", "10,1,5,0.2,0.1,15")


@pytest.mark.parametrize(("changes", "doubt"), [((25, 8), "read as +2500%"), ((1.25, 0.8), "subtract that")])
def test_unmarked_percentages_and_ratios_are_doubted(tmp_path, changes, doubt):
    rows = [f"10,{rate},5,{change},0.1" for rate, change in enumerate(changes, start=1)]
    assert doubt in typed(tmp_path, "delta_ms,rate_hz,repeats,change,sem", *rows).doubts[0]


def test_a_row_of_totals_is_no_condition(tmp_path):
    with pytest.raises(InputError, match="line 3: 'Total' is not a condition"):
        typed(tmp_path, "label,delta_ms,rate_hz,repeats,change,sem", "a,10,1,5,0.2,0.1", "Total,10,1,5,0.2,0.1")
