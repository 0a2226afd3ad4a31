"""`report.html`: one page that needs nothing else. A lab's shows how training went, and a table's what to do."""

import base64
import re
import struct
from collections.abc import Iterable, Mapping
from html import escape

from mlpcls.report import headline, tables
from mlpcls.report.plots.scene import Scene

Images = Mapping[str, bytes]  # PNG files by their figures' names

PAGE_PIXELS_PER_IMAGE_PIXEL = 0.62  # at most. Figures shrink a little where that fits another beside them.
URGENT = ("diverged", *headline.DOUBTS)
DESCRIPTIONS = {
    "boundary": "The rows, over the regions in which the model predicts each class",
    "two_columns": "The model's mean answer over the two most important columns",
    "last_epoch": "The boundary at the best epoch and at the last",
    "data": "The rows, coloured by class",
    "loss": "The loss in each epoch",
    "accuracy": "The accuracy in each epoch",
    "gradients": "The size of each layer's gradient during training",
    "confusion": "How many rows of each class were given each class",
    "precision_recall": "Precision against recall, at every cut-off",
    "roc": "The true positive rate against the false positive rate",
    "calibration": "Probabilities against how often they came true",
    "units": "The output of each of the first layer's units",
    "weights": "The first layer's weights as pictures",
    "mistakes": "The images that the model got most wrong",
    "importance": "How much each column matters",
    "effects": "How the probability moves with each of the most important columns",
}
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
img { flex: var(--width) 1 calc(var(--width) * .78px); min-width: 0; max-width: min(100%, var(--width) * 1px) }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0 }
pre { background: #f5f5f5; padding: 1rem; white-space: pre-wrap }
@media (max-width: 30rem) { body { padding: .7rem } table { font-size: .8rem } th, td { padding-right: .6rem }
  .lead { font-size: 1.05rem } }
"""


def page(scene: Scene, images: Images, key: Mapping[str, str]) -> str:
    """`key` holds the stand-ins for names that no font could draw."""
    parts = [f"<h1>{escape(scene.name)}</h1>", *(_lab(scene, images) if scene.is_lab else _of_a_table(scene, images))]
    if key:
        stand_ins = [[stand_in, name] for name, stand_in in key.items()]
        parts += ["<h2>Names in the figures</h2>", _table((["in the figures", "name"], stand_ins))]
    parts.append(f"<details><summary>Config</summary><pre>{escape(scene.config_yaml)}</pre></details>")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; style-src '
        "'unsafe-inline'\">\n"
        f"<title>{escape(scene.name)}: mlpcls report</title><style>{CSS}</style></head><body>\n"
        + "\n".join(filter(None, parts))
        + "\n</body></html>\n"
    )


def _lab(scene: Scene, images: Images) -> list[str]:
    findings = scene.summary.findings
    otherwise = "Nothing stands out." if scene.summary.dev else "Most findings need dev rows, and this run has none."
    return [
        _figures(images, "boundary", "loss", "accuracy", "confusion", "last_epoch"),
        *_section("Findings", _findings(findings) or f"<p>{otherwise}</p>"),
        *_section("Scores", *_scores(scene), _training(scene), _figures(images, "data", "mistakes")),
        *_section("Inside the network", _figures(images, "units", "weights", "gradients")),
        *_section("Probabilities", _figures(images, "precision_recall", "roc", "calibration")),
        *_section("Features", _figures(images, "importance", "two_columns", "effects")),
    ]


def _of_a_table(scene: Scene, images: Images) -> list[str]:
    summary = scene.summary
    urgent = [finding for finding in summary.findings if finding["code"] in URGENT]
    others = [finding for finding in summary.findings if finding not in urgent]
    advice = f"<h3>What stands out in training</h3>{_findings(others)}" if others else ""
    split = scene.scored.split
    return [
        *(f'<p class="lead">{escape(sentence)}</p>' for sentence in headline.sentences(scene)),
        _findings(urgent),
        *_section("What matters", _figures(images, "importance", "two_columns", "effects"), _directions(scene)),
        *_section("What to do", _next_steps(scene), _cutoffs(scene), advice),
        *_section(
            "How good it is",
            *_scores(scene),
            _figures(images, "boundary", "confusion"),
            f"<h3>Each class, on {split} rows</h3>",
            _table(tables.class_table(summary.scores[split])),
            _note(tables.BENT_PROBABILITIES) if scene.has_class_weight else "",
            _figures(images, "precision_recall", "calibration", "roc"),
        ),
        *_section(
            "How the columns were understood",
            _table((["column", "understood as"], [list(pair) for pair in scene.columns])),
            _figures(images, "data"),
        ),
        *_section(
            "Inside training",
            _training(scene),
            _figures(images, "loss", "accuracy", "gradients", "last_epoch", "units"),
        ),
    ]


def _section(title: str, *parts: str) -> list[str]:
    return [f"<h2>{title}</h2>", *parts] if any(parts) else []


def _scores(scene: Scene) -> list[str]:
    return [_table(tables.score_table(scene.summary)), _note(" ".join(tables.score_notes(scene.summary)))]


def _training(scene: Scene) -> str:
    sentences = " ".join(tables.training_sentences(scene.summary))
    return f"<p>{escape(sentences)}</p>{_table(tables.recipe_table(scene.summary))}"


def _directions(scene: Scene) -> str:
    if not (explanation := scene.explanation) or not explanation.partial_dependence:
        return ""
    rows = [[column, tables.direction(explanation, column)] for column in explanation.partial_dependence]
    return _table((["column", "how the probability moves with it"], rows))


def _next_steps(scene: Scene) -> str:
    if scene.has_diverged:
        return ""
    return (
        "<p>To label new rows, run <code>mlpcls predict RUN --data new.csv --reasons 3</code>, where RUN is the folder "
        "of this report. It gives each row its probabilities, and the columns behind them. To find the groups on which "
        "the model fails, run <code>mlpcls evaluate RUN --by COLUMN</code>.</p>"
    )


def _cutoffs(scene: Scene) -> str:
    cutoffs = scene.summary.cutoffs
    if not cutoffs or scene.has_diverged:
        return ""
    note = tables.cutoff_note(cutoffs, f"{scene.summary.scores['dev']['rows']:,} dev rows")
    return f"<h3>Choose how many rows to flag</h3>{_table(tables.cutoff_table(cutoffs))}{_note(note)}"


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


def _image(name: str, png: bytes) -> str:
    (width,) = struct.unpack_from(">I", png, 16)  # where every PNG's header has it
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    size = f"--width: {width * PAGE_PIXELS_PER_IMAGE_PIXEL:.0f}"
    return f'<img id="{name}" alt="{escape(DESCRIPTIONS[name])}" style="{size}" src="{source}">'
