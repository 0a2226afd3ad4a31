"""A run's figure files, and `report.html`: one page that needs nothing else."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from mlpcls import files
from mlpcls.report import charts, maps, tables
from mlpcls.report.scene import Scene
from mlpcls.report.style import render, styled

MOST_BARS = 20
CAPTIONS = {
    "boundary": "The decision boundary. Paler colour means less certainty.",
    "confusion": "The confusion matrix.",
    "loss": "Loss in each epoch.",
    "accuracy": "Accuracy in each epoch.",
    "data": "The data.",
    "units": "The first layer's units.",
    "roc": "ROC curves on held-out rows: the nearer the top left corner, the better.",
    "calibration": "Held-out rows in bins by confidence. On the dotted line, probabilities can be taken at their word.",
    "gradients": "The first member's weight gradients on some training rows.",
}
CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 70rem; margin: auto;
  padding: 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .9rem .25rem 0; text-align: left; border-bottom: 1px solid #eee; vertical-align: top }
th, td:first-child { overflow-wrap: break-word; max-width: 45vw }
.numbers :is(th, td) + :is(th, td) { text-align: right }
.numbers td + td { overflow-wrap: normal }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, var(--least)), 1fr)); gap: 1.5rem }
figure { margin: 0 } img { max-width: 100%; max-height: 30rem } figcaption, .note { color: #666; font-size: .9rem }
.finding { border-left: 4px solid #E69F00; background: #fff8ea; padding: .6rem 1rem }
.bar { display: inline-block; height: .8rem; margin-right: .5rem; background: #332288 }
pre { background: #f5f5f5; padding: 1rem; white-space: pre-wrap }
@media (max-width: 30rem) { table { font-size: .8rem } th, td { padding-right: .5rem } }
"""


def write_figures_and_page(scene: Scene, folder: Path, file_format: str) -> tuple[list[Path], dict[str, str]]:
    """Returns the files, and the stand-ins for names that no font could draw."""
    drawers = {
        "loss": charts.loss,
        "accuracy": charts.accuracy,
        "boundary": maps.boundary,
        "confusion": charts.confusion,
        "data": maps.data,
    }
    drawers |= {} if scene.units is None else {"units": maps.units}
    images, paths = {}, []
    with styled(maps.texts_of(scene.map)) as names:
        names.of_classes(scene.map.classes)  # numbers them in their own order
        for name, draw in drawers.items():
            images[name] = render(figure := draw(scene, names))
            paths.append(folder / f"{name}.{file_format}")
            files.write_bytes(paths[-1], images[name] if file_format == "png" else render(figure, file_format))
        images |= {name: render(figure) for name, figure in charts.diagnostics(scene, names).items()}
    files.write_bytes(folder / "report.html", page(scene, images, names.key).encode())
    return [*paths, folder / "report.html"], names.key


def page(scene: Scene, images: dict[str, bytes], key: dict[str, str]) -> str:
    summary = scene.summary
    findings = [
        f'<p class="finding"><b>{escape(each["code"])}</b>: {escape(each["message"])}</p>'
        for each in summary["findings"]
    ]
    parts = [
        f"<h1>{escape(scene.name)}</h1>",
        _table(*tables.score_table(summary), "numbers"),
        f'<p class="note">The best checkpoint is from epoch {summary["best_epoch"]:,}. Dev rows picked it, so only the '
        "test score is an unbiased estimate.</p>",
        "<h2>Findings</h2>",
        *(findings or ["<p>Nothing stands out.</p>"]),
        "<h2>Figures</h2>",
        _figures(images, ("boundary", "confusion", "loss", "accuracy", "data", "units"), "26rem"),
        _table(["in the figures", "name"], ([stand_in, name] for name, stand_in in key.items())) if key else "",
        f"<h2>Classes, on {scene.held_out} rows</h2>",
        _table(*tables.class_table(summary[scene.held_out]), "numbers"),
        "<h2>Probabilities and gradients</h2>",
        _figures(images, ("roc", "calibration", "gradients"), "19rem"),
        "<h2>Which columns matter</h2>",
        _importances(scene.importances),
        "<h2>How the columns were understood</h2>",
        _table(["column", "understood as"], scene.columns),
        f"<h2>Config</h2><pre>{escape(scene.config_yaml)}</pre>",
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; style-src '
        "'unsafe-inline'\">\n"
        f"<title>{escape(scene.name)}: mlpcls report</title><style>{CSS}</style></head><body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    head = "".join(f"<th>{escape(title)}</th>" for title in header)
    body = "\n".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="scroll"><table class="{kind}"><tr>{head}</tr>\n{body}</table></div>'


def _figures(images: dict[str, bytes], names: Sequence[str], least_width: str) -> str:
    figures = (
        f'<figure><img alt="{name}" src="data:image/png;base64,{base64.b64encode(images[name]).decode()}">'
        f"<figcaption>{CAPTIONS[name]}</figcaption></figure>"
        for name in names
        if name in images
    )
    return f'<div class="figures" style="--least: {least_width}">{"".join(figures)}</div>'


def _importances(importances: dict[str, float]) -> str:
    if not importances:
        return "<p>There are too many columns to rank.</p>"
    ranked = sorted(importances.items(), key=lambda pair: -pair[1])[:MOST_BARS]
    top = max(ranked[0][1], 0.01)
    rows = (
        f'<tr><td>{escape(name)}</td><td><span class="bar" style="width: '
        f'{max(rise, 0) / top * 25:.1f}vw"></span>{rise:z.3f}</td></tr>'
        for name, rise in ranked
    )
    note = "Permutation importance: the rise in dev loss when a column is shuffled."
    note += " Columns that stand in for one another share the credit."
    return f'<p class="note">{note}</p><table>{"".join(rows)}</table>'
