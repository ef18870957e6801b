"""Finds a table's time column by its name, and the unit that the name states."""

import re

from ct_brian.tables.layout import simplified
from ct_brian.tables.reader import Table

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
}
_TIME = re.compile(rf"(?:timestamps?|time|t|times)(?:in)?({'|'.join(_SECONDS)})??")


def find_time(table: Table) -> tuple[int, float | None] | None:
    """The position of a column such as `t`, `Time (ms)` or `time_s`, and its unit in seconds if it states one."""
    for position, name in enumerate(table.names):
        if match := _TIME.fullmatch(simplified(name)):
            return position, None if name.casefold() in ("times", "ts") else _SECONDS.get(match[1])
    return None
