"""How a result looks in a terminal, a notebook and a results folder."""

import base64
import io
import json
import re
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.legend import Legend

from ct_brian.runs.folder import Folder
from ct_brian.style import RC

FORMAT = 1
_SHOWN_ROWS = 60


def as_text(result: Any) -> str:
    """The tables, claims and notes."""
    figures = ", ".join(result.figures) or "none"
    parts = [f"{result.experiment.get('name', 'result')}: {len(result.table):,} rows; figures: {figures}"]
    for title, table in (result.tables or {"The first rows": result.table.head(10)}).items():
        if len(table):
            parts.append(f"{title}\n{_cells(table).to_string(index=False, max_rows=_SHOWN_ROWS)}")
    parts.append("\n".join(f"[{claim.verdict}] {claim.statement}\n    {claim.measured}" for claim in result.claims))
    return "\n\n".join(filter(None, [*parts, *result.notes]))


def as_html(result: Any) -> str:
    """The report, for a notebook."""
    return _render("report.html", result, _images(result))


def save_report(result: Any, folder: Folder) -> None:
    """Writes the further files, the figures, `report.json`, and last `report.html`, which needs no other file."""
    images = _images(result)
    for name, text in result.files.items():
        inside = "/".join(part for part in re.split(r"[/\\]", name.replace(":", "_")) if part.strip("."))
        folder.write(inside, partial(Path.write_bytes, data=text.encode()))
    for plot in result.plots:
        folder.write(f"{plot.name}.png", partial(Path.write_bytes, data=images[plot.name]))
        folder.write(f"{plot.name}.pdf", partial(_save, plot.figure, format="pdf", metadata={"CreationDate": None}))
    content = {
        "format": FORMAT,
        "columns": list(result.table),
        "claims": [asdict(claim) for claim in result.claims],
        "notes": result.notes,
        "unused": dict(sorted(result.unused.items())),
        "tables": {title: table.to_dict("split", index=False) for title, table in result.tables.items()},
        "captions": {plot.name: plot.caption for plot in result.plots},
    }
    folder.write("report.json", partial(Path.write_bytes, data=json.dumps(content, default=_in_json).encode()))
    folder.write("report.html", partial(Path.write_bytes, data=_render("page.html", result, images).encode()))


def _in_json(value: Any) -> Any:
    return None if value is pd.NA else value.tolist() if hasattr(value, "tolist") else str(value)


def _images(result: Any) -> dict[str, bytes]:
    buffers = {plot.name: io.BytesIO() for plot in result.plots}
    for plot in result.plots:
        _save(plot.figure, buffers[plot.name], format="png")
    return {name: buffer.getvalue() for name, buffer in buffers.items()}


def _render(template: str, result: Any, images: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ct_brian.runs"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cells"] = _cells
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return environment.get_template(template).render(result=result, images=encoded, shown_rows=_SHOWN_ROWS)


def _save(figure: Any, target: Any, **options: Any) -> None:
    with matplotlib.rc_context(RC):
        # A legend that is wider than the figure widens the picture, rather than being cut off.
        legends = figure.findobj(Legend)
        overflows = any(legend.get_window_extent().width > figure.bbox.width for legend in legends)
        figure.savefig(target, bbox_inches="tight" if overflows else None, **options)


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    """A table as text, with four significant digits."""
    return table.astype(object).map(_cell)


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"
    return str(value)
