"""`report.html`: one page that needs nothing else. A lab's shows how training went, and a table's what to do."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape

from mlpcls.config.loading import to_yaml
from mlpcls.data.encoding import Encoder
from mlpcls.errors import brief, count
from mlpcls.report import headline, tables
from mlpcls.report.plots.figure_data import FigureData

URGENT = ("diverged", *headline.DOUBTS)
CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 74rem; margin: auto;
  padding: 1rem 1.2rem 3rem; overflow-wrap: anywhere }
h1 { margin: .5rem 0 } h3 { margin: 1.6rem 0 .3rem; font-size: 1.05rem }
h2 { margin: 2.4rem 0 1rem; padding-bottom: .2rem; border-bottom: 1px solid #ddd }
p { max-width: 52rem }
.lead { font-size: 1.2rem; margin: .5rem 0 }
.note { color: #666; font-size: .9rem; margin: .5rem 0 }
.finding { border-left: 4px solid #E69F00; background: #fff8ea; padding: .6rem 1rem }
.scroll { overflow-x: auto; margin: .6rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.2rem .25rem 0; text-align: left; border-bottom: 1px solid #eee; vertical-align: top;
  overflow-wrap: break-word; max-width: min(44rem, 55vw) }
th { font-weight: 600; vertical-align: bottom; border-color: #bbb }
.number { text-align: right } td.number { white-space: nowrap }
.figures { display: flex; flex-wrap: wrap; gap: 1.5rem 1rem; align-items: flex-start; margin: 1.2rem 0 }
figure { flex: var(--inches) 1 calc(var(--inches) * 70px); max-width: min(100%, var(--inches) * 90px); margin: 0 }
figcaption { color: #666; font-size: .85rem } img { width: 100% }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0 }
pre { background: #f5f5f5; padding: 1rem; white-space: pre-wrap }
@media (max-width: 30rem) { body { padding: .7rem } table { font-size: .8rem } th, td { padding-right: .6rem }
  .lead { font-size: 1.05rem } }
"""


@dataclass(frozen=True)
class Image:
    png: bytes
    inches: float  # its width
    caption: str


Images = Mapping[str, Image]  # by their figures' names


def page(run: FigureData, images: Images, placeholders: Mapping[str, str]) -> str:
    """`placeholders` stand in the figures for the names that no font could draw."""
    name = escape(str(run.config.name))
    key = [[placeholder, text] for text, placeholder in placeholders.items()]
    parts = [
        f"<h1>{name}</h1>",
        *(_of_a_lab(run, images) if run.is_lab else _of_a_table(run, images)),
        *_section("Names in the figures", _table((["in the figures", "name"], key))),
        f"<details><summary>Config</summary><pre>{escape(to_yaml(run.config))}</pre></details>",
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; style-src '
        "'unsafe-inline'\">\n"
        f"<title>{name}: mlpcls report</title><style>{CSS}</style></head><body>\n"
        + "\n".join(filter(None, parts))
        + "\n</body></html>\n"
    )


def _of_a_lab(run: FigureData, images: Images) -> list[str]:
    findings = run.summary.findings
    otherwise = "Nothing stands out." if run.summary.dev else "Most findings need dev rows, and this run has none."
    return [
        _figures(images, "boundary", "loss", "accuracy", "confusion", "last_epoch"),
        *_section("Findings", _findings(findings) or f"<p>{otherwise}</p>"),
        *_section("Scores", *_scores(run), _training(run), _figures(images, "data", "mistakes")),
        *_section("Inside the network", _figures(images, "units", "weights", "gradients")),
        *_section("Probabilities", _figures(images, "precision_recall", "roc", "calibration")),
        *_section("Features", _figures(images, "importance", "two_columns", "effects")),
    ]


def _of_a_table(run: FigureData, images: Images) -> list[str]:
    summary = run.summary
    urgent = [finding for finding in summary.findings if finding["code"] in URGENT]
    others = [finding for finding in summary.findings if finding not in urgent]
    advice = f"<h3>Findings</h3>{_findings(others)}" if others else ""
    split = run.scored.split
    return [
        *(f'<p class="lead">{escape(sentence)}</p>' for sentence in headline.sentences(run)),
        _findings(urgent),
        *_section("What matters", _figures(images, "importance", "effects"), _directions(run)),
        *_section("What to do", _next_steps(run), _thresholds(run), advice),
        *_section(
            "How good it is",
            *_scores(run),
            _figures(images, *(["boundary"] if run.grid.is_exact else []), "confusion"),
            f"<h3>Each class, on {split} rows</h3>",
            _table(tables.class_table(summary.scores[split])),
            _note(tables.CLASS_WEIGHT_NOTE) if run.config.class_weight else "",
            _figures(images, "precision_recall", "calibration", "roc"),
        ),
        *_section("How the columns were read", _table((["column", "read as"], _describe_columns(run.encoder)))),
        *_section("Training", _training(run), _figures(images, "loss", "accuracy", "last_epoch")),
    ]


def _section(title: str, *parts: str) -> list[str]:
    return [f"<h2>{title}</h2>", *parts] if any(parts) else []


def _scores(run: FigureData) -> list[str]:
    table = tables.score_table(run.summary, run.is_lab)
    return [_table(table), _note(" ".join(tables.score_notes(run.summary, run.is_lab)))]


def _training(run: FigureData) -> str:
    sentences = " ".join(tables.training_sentences(run.summary))
    return f"<p>{escape(sentences)}</p>{_table(tables.recipe_table(run.summary))}"


def _directions(run: FigureData) -> str:
    if not run.can_explain:
        return ""
    explanation = run.explanation
    rows = [[column, tables.direction(explanation, column)] for column in explanation.partial_dependence]
    return _table((["column", "how the probability moves with it"], rows))


def _next_steps(run: FigureData) -> str:
    if run.has_diverged:
        return ""
    return (
        "<p>To label new rows, run <code>mlpcls predict RUN --data new.csv --reasons 3</code>, where RUN is the folder "
        "of this report. It gives each row its probabilities, and the columns behind them. To find the groups on which "
        "the model fails, run <code>mlpcls evaluate RUN --by COLUMN</code>.</p>"
    )


def _thresholds(run: FigureData) -> str:
    thresholds = run.summary.cutoffs
    if not thresholds or run.has_diverged:
        return ""
    note = tables.threshold_note(thresholds, f"{run.summary.scores['dev']['rows']:,} dev rows")
    return f"<h3>Choose how many rows to flag</h3>{_table(tables.threshold_table(thresholds))}{_note(note)}"


def _describe_columns(encoder: Encoder) -> list[list[str]]:
    described = {encoder.target: "the target"} | {name: f"dropped: {why}" for name, why in encoder.dropped.items()}
    for number in encoder.numbers:
        if number.format.kind == "date":
            traits = ["date", *(f"its position in the {cycle}" for cycle in number.cycles)]
        else:
            traits = ["number", f"median {number.median:g} {number.format.unit}".strip()]
        if number.flags_gaps:
            traits.append("with missing values")
        described[number.name] = ", ".join(traits)
    for category in encoder.categories:
        described[category.name] = f"category: {brief(category.level_names)}"
    for text in encoder.texts:
        described[text.name] = f"text, with {count(len(text.tokens), 'token')}"
    return [[name, described[name]] for name in encoder.layout if name in described]


def _findings(findings: Iterable[Mapping[str, str]]) -> str:
    return "".join(
        f'<p class="finding"><b>{escape(each["code"])}</b>: {escape(each["message"])}</p>' for each in findings
    )


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def _table(table: tables.TextTable) -> str:
    """Nothing, if it has no rows. After the first column, those of numbers or costs are set to the right."""
    header, rows = table
    if not rows:
        return ""
    has_numbers = [j > 0 and any(re.match(r"[\d{]", row[j]) for row in rows) for j in range(len(header))]
    kinds = [' class="number"' if each else "" for each in has_numbers]

    def line(tag: str, cells: list[str]) -> str:
        written = (f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True))
        return f"<tr>{''.join(written)}</tr>\n"

    return f'<div class="scroll"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'


def _figures(images: Images, *names: str) -> str:
    tags = [_image(name, images[name]) for name in names if name in images]
    return f'<div class="figures">{"".join(tags)}</div>' if tags else ""


def _image(name: str, image: Image) -> str:
    source = f"data:image/png;base64,{base64.b64encode(image.png).decode()}"
    return (
        f'<figure style="--inches: {image.inches:.1f}"><img id="{name}" alt="Figure: {name.replace("_", " ")}" '
        f'src="{source}"><figcaption>{escape(image.caption)}</figcaption></figure>'
    )
