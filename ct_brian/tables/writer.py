"""Writes a table as CSV, so that a spreadsheet shows its text as text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

# A negative number, with or without a unit, is no formula.
_FORMULA = re.compile(r"(?![-+][\d.]+(?:[eE][-+]?\d+)?(?: [A-Za-z]+)?\Z)\s*[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Writes UTF-8 with every digit of each float. Text that a spreadsheet would run gets an apostrophe before it.

    Examples:
        >>> write_csv(pd.DataFrame({"time": [0, 0.1], "v": [1, 2]}), Path("signal.csv"))
    """
    guarded = table.rename(columns=_as_text)
    for name in guarded.columns:
        column = guarded[name]
        if not pd.api.types.is_numeric_dtype(column):
            risky = {cell: _as_text(cell) for cell in column.unique() if _as_text(cell) is not cell}
            guarded[name] = column.astype(object).replace(risky) if risky else column
    guarded.to_csv(path, index=False, lineterminator="\n", encoding="utf-8")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
