"""A study's table as Markdown, as CSV and as a plot."""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from mvh_models.io.images import to_tensor
from mvh_models.io.outputs import Outputs
from mvh_models.study.plan import Plan
from mvh_models.study.results import Row, collect, differences


def _plain(text: str) -> str:
    """Markdown shows it as it is."""
    return re.sub(r"([\\|<\[*`&])", r"\\\1", " ".join(text.split()))


def _grid(rows: Sequence[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(map(_plain, row)) + " |" for row in rows)
    return "\n".join([head, "|" + "---|" * len(rows[0]), *body])


def _figure(row: Row, heading: str) -> str:
    mean, deviation = row.mean(heading), row.deviation(heading)
    return (
        "missing" if mean is None else f"{mean:#.4g}".rstrip(".") + ("" if deviation is None else f" ± {deviation:.2g}")
    )


def markdown(plan: Plan, rows: Sequence[Row]) -> str:
    headings, published = list(plan.scale.scores), plan.table.published
    lines = [["Model", plan.table.heading, *headings, f"Paper: {' / '.join(published.scores) or 'none'}"]]
    for row in rows:
        paper = f"{row.paper_label}: {' / '.join(f'{figure:g}' for figure in row.paper)}" if row.paper else ""
        lines.append([row.model, row.label, *(_figure(row, heading) for heading in headings), paper])
    unlike = [["", "Here", "In the paper"], *([part, *texts] for part, texts in differences(plan).items())]
    caution = "The paper's figures were not measured here, and compare with these only as far as the following agree."
    return "\n\n".join([f"# {_plain(plan.table.title)}", _grid(lines), caution, _grid(unlike)]) + "\n"


def _cell(value: object) -> object:
    """A spreadsheet would take such text for a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*([=@]|[+-](?![\d.]+$))", value) else value


def spreadsheet(plan: Plan, rows: Sequence[Row]) -> str:
    headings, theirs = list(plan.scale.scores), plan.table.published.scores
    ours = [f"{heading}{tail}" for heading in headings for tail in ("", " deviation", " runs")]
    lines: list[list] = [["model", plan.table.heading, *ours, "paper row", *(f"paper {name}" for name in theirs)]]
    for row in rows:
        found = [value for name in headings for value in (row.mean(name), row.deviation(name), len(row.scores[name]))]
        lines.append([row.model, row.label, *found, row.paper_label, *(row.paper or [None] * len(theirs))])
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return text.getvalue()


@rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False})
def plot(plan: Plan, rows: Sequence[Row]) -> Tensor:
    """The paper's figures get panels of their own, as their scale is another."""
    headings, theirs = list(plan.scale.scores), plan.table.published.scores
    shape = 1 + any(row.paper for row in rows), max(len(headings), len(theirs))
    figure = Figure((max(3.4 * shape[1], 6), 2.6 * shape[0] + 0.4), dpi=100, layout="constrained")
    panels = figure.subplots(*shape, squeeze=False)
    for number, model in enumerate(plan.models):
        own, style = [row for row in rows if row.model == model], {"marker": "o", "color": f"C{number}", "label": model}
        for panel, heading in zip(panels[0], headings, strict=False):
            means, deviations = np.array([(row.mean(heading), row.deviation(heading)) for row in own], float).T
            if not np.isnan(means).all():
                panel.errorbar([row.label for row in own], means, deviations, capsize=3, **style)
                panel.set(title=f"{heading}, here", xlabel=plan.table.heading)
        for index, heading in enumerate(theirs if (known := [row for row in own if row.paper]) else ()):
            panels[1, index].plot(
                [row.paper_label for row in known], [row.paper[index] for row in known], "--", **style
            )
            panels[1, index].set(title=f"{heading}, in the paper", xlabel=plan.table.heading)
    for panel in panels.flat:
        panel.set_visible(panel.has_data())
    if shown := [panel for panel in panels.flat if panel.has_data()]:
        shown[0].legend(frameon=False)
    figure.suptitle(plan.table.title)
    (canvas := FigureCanvasAgg(figure)).draw()
    return to_tensor(np.array(canvas.buffer_rgba())[..., :3].copy())


def report(plan: Plan) -> Outputs:
    rows = collect(plan)
    return {"table.md": markdown(plan, rows), "table.csv": spreadsheet(plan, rows), "plot.png": plot(plan, rows)}
