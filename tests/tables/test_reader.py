import numpy as np
import pandas as pd
import pytest

from ct_brian.errors import InputError
from ct_brian.tables import read_table, write_csv

ROWS = [("0", "1.5"), ("0.5", "-2.25"), ("1", "3"), ("1.5", "0.125")]


def body(separator, decimal="."):
    return "".join(separator.join(row).replace(".", decimal) + "\n" for row in ROWS)


@pytest.fixture
def table(tmp_path):
    def read(text, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time,x\n" + body(","),
        "\ufeffTime , X \r\n" + body(" , ").replace("\n", "\r\n"),
        "time\tx\n" + body("\t"),
        "time;x\n" + body(";", ","),
        "sep=;\ntime;x\n" + body(";"),
        "time   x\n" + body("  "),
        "# time x\n" + body(" "),
        "# made by the rig, version 2\n# time,x\n" + body(","),
        "Recording 3, day 1\nRate,1000\n\ntime,x\n" + body(","),
        "Recording 3,,\n,,\ntime,x,\n" + body(",").replace("\n", ",\n,,\n"),
        ",time,x\n" + "".join(f"{n},{t},{x}\n" for n, (t, x) in enumerate(ROWS)),
        ",,\n,time,x\n" + "".join(f",{t},{x}\n" for t, x in ROWS),
        '"time","x"\n' + "".join(f'"{t}","{x}"\n'.replace(".", ",") for t, x in ROWS),
        "time,x\n" + body(",").replace("-", "\N{MINUS SIGN}") + "# end\n",
        "```\ntime,x\n" + body(",") + "```\n",
    ],
)
def test_every_way_of_saving_gives_the_same_numbers(table, text):
    read = table(text)
    assert [name.lower() for name in read.names] == ["time", "x"]
    assert read.numbers("time").tolist() == [0, 0.5, 1, 1.5]
    assert read.numbers("x").tolist() == [1.5, -2.25, 3, 0.125]


@pytest.mark.parametrize("text", [body(","), "My title\n" + body("\t"), "# a remark\n" + body(";", ",")])
def test_a_file_without_a_header_loses_no_row(table, text):
    read = table(text)
    assert not read.has_header
    assert read.numbers(1).tolist() == [1.5, -2.25, 3, 0.125]


def test_a_row_of_units_joins_the_names(table):
    read = table("time,x\nms,mV\n" + body(","))
    assert (read.names, len(read)) == (["time (ms)", "x (mV)"], 4)


@pytest.mark.parametrize("header", ["0,1,2", "time,1,2"])
def test_numbered_columns_are_a_header(table, header):
    read = table(f"{header}\n0.5,0.25,0.75\n0.6,0.1,0.3\n")
    assert (read.names, len(read)) == (header.split(","), 2)


def test_ragged_columns_have_gaps(table):
    read = table("a,b,c\n0.1,0.2,0.3\n0.4,0.5\n0.6,NaN\n0.7\n0.8\n")
    np.testing.assert_array_equal(read.numbers("b", gaps=True), [0.2, 0.5, np.nan, np.nan, np.nan])
    assert read.numbers("a").tolist() == [0.1, 0.4, 0.6, 0.7, 0.8]


def test_text_stays_as_typed(table):
    read = table("Edges of day 1\nSource,Target\n007,NA\n\n010,cell #2\n", expected=["source"])
    assert read.text("source").tolist() == ["007", "010"]
    assert read.text("target").tolist() == ["NA", "cell #2"]
    assert read.lines.tolist() == [3, 5]


def test_a_table_of_text_has_no_header_unless_one_is_expected(table):
    assert table("A,B\nB,C\n", expected=["source"]).text(0).tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x\n0,abc\n1,2\n2,3\n3,4\n", "line 2, column 'x': 'abc' is not a number"),
        ("t,x\n0,1\n\n1,\n2,3\n", "line 4, column 'x': the value is missing"),
        ("t,x\n0,1\n1,inf\n", "line 3, column 'x': 'inf' is not finite"),
        ("t;x\n0;1,234\n1;2,500\n", "line 2, column 'x': '1,234' is ambiguous"),
        ("t;x\n0;1,5\n1;2.500\n", "line 3, column 'x': '2.500' is ambiguous"),
        ("t;x\n0,5;980\n1;2.500\n", "line 3, column 'x': '2.500' is ambiguous"),
        ("x\n0,5\n0,75\n", "line 2: '0,5' could be one number or two"),
        ("x,x\n0.5,1\n", "2 columns are named 'x'"),
        ("t,y\n0.5,1\n", "no column 'x'"),
        ("t,x\n" + "0.5,1\n" * 300 + "1,2,3\n", "line 302"),
        ("\n\n", "holds no table"),
        ("t,x\n0,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named(table, text, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        table(text).numbers("x")


def test_written_text_is_no_formula_and_numbers_keep_every_digit(tmp_path):
    names = ["=1+1", "@a", "-x", "-70 mV", "a,b"]
    write_csv(pd.DataFrame({"+name": names, "value": -np.arange(5) / 3}), tmp_path / "out.csv")
    read = read_table(tmp_path / "out.csv")
    assert read.names == ["'+name", "value"]
    assert read.text(0).tolist() == ["'=1+1", "'@a", "'-x", "-70 mV", "a,b"]
    assert [float(line.split(",")[-1]) for line in (tmp_path / "out.csv").read_text().splitlines()[1:]] == (
        -np.arange(5) / 3
    ).tolist()
