"""Reads CSV, TSV and the like as people save them: any common separator, titles, empty rows, decimal commas."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ct_brian.errors import InputError, did_you_mean
from ct_brian.tables.layout import GROUPED, MINUS, MISSING, REMARKS, Layout, find_layout, is_comment, simplified
from ct_brian.tables.workbook import WORKBOOKS, sheet_text

MAX_TABLE_BYTES = 4 * 2**30
_OPENING_LINES = 200


@dataclass(frozen=True)
class Table:
    """A user's table. A column is given by its position, or by its name in any letter case."""

    path: Path
    names: list[str]
    """The header as typed, repeats included. A column without a name is "column 1" and so on."""
    has_header: bool
    _cells: pd.DataFrame
    _layout: Layout
    _sheet: str | None = None
    """The cells of a workbook, as text."""

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def lines(self) -> np.ndarray:
        """The line of the file that each row stands on."""
        return self._cells.index.to_numpy() + self._layout.skipped_lines + 1

    def find(self, *names: str) -> int | None:
        """The position of the first of these names that a column has, ignoring case, spaces and punctuation."""
        for name in names:
            found = [column for column, own in enumerate(self.names) if own == name] or [
                column for column, own in enumerate(self.names) if simplified(own) == simplified(name)
            ]
            if len(found) > 1:
                raise InputError(f"{self.path}: {len(found)} columns are named '{name}'. Rename all but one.")
            if found:
                return found[0]
        return None

    def position(self, column: int | str) -> int:
        """The position of a column that must be there."""
        found = self.find(column) if isinstance(column, str) else column
        if found is None:
            raise InputError(
                f"{self.path}: there is no column '{column}'.{did_you_mean(str(column), self.names)} "
                f"The columns are {', '.join(self.names[:20])}."
            )
        return found

    def text(self, column: int | str) -> np.ndarray:
        """A column as typed, so that 007 stays 007, without the spaces around each cell."""
        return self._text(self.position(column)).to_numpy(dtype=object)

    def is_numeric(self, column: int | str) -> bool:
        """Whether most filled cells of a column are numbers."""
        cells = self._cells.iloc[:, self.position(column)].dropna()
        return cells.dtype.kind in "iuf" or _floats(cells.astype(str).str.strip()).notna().mean() > 0.5

    def numbers(self, column: int | str, *, gaps: bool = False) -> np.ndarray:
        """A column as floats. An empty cell, NaN or NA is an error, or with `gaps` becomes NaN."""
        position = self.position(column)
        cells = self._cells.iloc[:, position]
        values = (cells if cells.dtype.kind in "iuf" else self._converted(position)).to_numpy(dtype=float, copy=True)
        self._refuse(position, np.isinf(values), "is not finite.")
        if not gaps:
            self._refuse(position, np.isnan(values), "is missing. Fill it in, or delete the row.")
        return values

    def _text(self, position: int) -> pd.Series:
        cells = self._cells.iloc[:, position]
        if cells.isna().all():  # its rows may be too short to read it again
            return pd.Series("", cells.index)
        if not isinstance(cells.dtype, pd.StringDtype):
            cells = _parse(self.path, self._sheet, self._layout, usecols=[cells.name], dtype=str)[cells.name].loc[
                cells.index
            ]
        return cells.fillna("").str.strip()

    def _converted(self, position: int) -> pd.Series:
        text = self._text(position)
        values = _floats(text)
        self._refuse(position, values.isna() & ~text.str.lower().isin(MISSING), "is not a number.")
        foreign = text.str.contains("," if self._layout.decimal == "." else ".", regex=False)
        mixed = text.str.contains(self._layout.decimal, regex=False).any()
        if foreign.any() and (mixed or text[foreign].str.fullmatch(GROUPED).all()):
            mend = "Write every number with a decimal point and no thousands separator."
            self._refuse(position, foreign, f"is ambiguous: its mark may be for decimals or thousands. {mend}")
        return values

    def _refuse(self, position: int, wrong: Any, reason: str) -> None:
        if wrong.any():
            row = int(np.argmax(wrong))
            cell = self._text(position).iloc[row]
            what = f"'{cell:.40}'" if cell else "the value"
            raise InputError(f"{self.path}, line {self.lines[row]}, column '{self.names[position]}': {what} {reason}")


def read_table(path: str | Path, expected: Collection[str] = ()) -> Table:
    """Reads a delimited text file in UTF-8, or an Excel workbook, with or without a header.

    Examples:
        >>> table = read_table("signal.csv", expected=["time"])

    Args:
        path: The file.
        expected: Names that the header may hold. They are needed only to find a header above columns of text.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"larger than the limit of {MAX_TABLE_BYTES // 2**30} GiB for a text table.")
        sheet = sheet_text(path) if path.suffix.lower() in WORKBOOKS else None
        with path.open(encoding="utf-8-sig") if sheet is None else StringIO(sheet) as file:
            layout = find_layout([line.rstrip("\n") for line in islice(file, _OPENING_LINES)], expected)
        cells = _parse(path, sheet, layout)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it again as 'CSV UTF-8'.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        cause = re.sub(r"^.*C error: ", "", str(error)).strip()
        raise InputError(f"{path}: the rows do not form a table. {cause}.") from error
    except InputError as error:
        raise InputError(f"{path}{', ' if str(error).startswith('line') else ': '}{error}") from error
    header = [*(layout.header or ()), *[""] * layout.width]
    cells = _without_empty_rows(cells)
    kept = [column for column in cells if header[column] or not _is_filler(cells[column], layout)]
    names = [header[column] or f"column {position + 1}" for position, column in enumerate(kept)]
    return Table(path, names, layout.header is not None, cells[kept], layout, sheet)


def _parse(path: Path, sheet: str | None, layout: Layout, **options: Any) -> pd.DataFrame:
    return pd.read_csv(
        path if sheet is None else StringIO(sheet),
        sep=r"\s+" if layout.separator == " " else layout.separator,
        decimal=layout.decimal,
        header=None,
        names=range(layout.width),
        skiprows=layout.skipped_lines,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        encoding="utf-8-sig",
        **options,
    )


def _floats(text: pd.Series) -> pd.Series:
    """The numbers in a column of text, and NaN for the rest."""
    plain = text.str.replace(MINUS, "-", regex=False).str.replace(",", ".", regex=False)
    return plain.where(pd.to_numeric(plain, errors="coerce").notna()).astype(float)


def _without_empty_rows(cells: pd.DataFrame) -> pd.DataFrame:
    unwanted = cells.isna().all(axis=1)
    if cells[0].dtype.kind not in "iufb":
        marked = cells[0].str.startswith(REMARKS, na=False)
        unwanted |= cells[0].isin([cell for cell in cells[0][marked] if is_comment(cell)])
    return cells[~unwanted] if unwanted.any() else cells


def _is_filler(column: pd.Series, layout: Layout) -> bool:
    """Whether a column without a name is empty, or holds the row numbers that pandas and R put first."""
    may_count = layout.header is not None and column.name == 0 and column.dtype.kind in "if"
    return bool(column.isna().all() or (may_count and column.iloc[0] in (0, 1) and (np.diff(column) == 1).all()))
