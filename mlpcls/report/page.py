"""`report.html`: one page that needs nothing else. A lab's shows how training went, and a table's what to do."""

import base64
from collections.abc import Iterable, Mapping
from html import escape

import numpy as np

from mlpcls.config.yaml_text import as_typed, to_yaml
from mlpcls.data.encoding import Encoder
from mlpcls.messages import brief, shell_word
from mlpcls.report import tables
from mlpcls.report.plots.figure_data import FigureData
from mlpcls.report.tables import quoted
from mlpcls.runs import folders

NETWORK_KEYS = ("init", "dropout")
TRAINING_KEYS = (
    "optimizer",
    "lr",
    "momentum",
    "weight_decay",
    "l1",
    "batch_size",
    "epochs",
    "loss",
    "monitor",
    "seed",
)
DEFINITIONS = (
    "Precision is the share of the rows predicted as a class that really are of that class. Recall is the share of "
    "that class's rows that the model finds."
)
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
.figures { display: flex; flex-wrap: wrap; gap: 1.5rem 1rem; align-items: flex-start; margin: 1.2rem 0 }
figure { flex: var(--inches) 1 calc(var(--inches) * 70px); max-width: min(100%, var(--inches) * 90px); margin: 0 }
figcaption { color: #666; font-size: .85rem } img { width: 100% }
summary { cursor: pointer; font-weight: 600; margin: 1rem 0 }
pre { background: #f5f5f5; padding: .6rem 1rem; white-space: pre-wrap; max-width: 50rem; margin-top: -.5rem }
@media screen and (max-width: 30rem) { body { padding: .7rem } .lead { font-size: 1.05rem }
  table, pre { font-size: .8rem } th, td { padding-right: .5rem } }
@page { margin: 15mm }
@media print { body { font-size: 10pt; padding: 0 } .lead { font-size: 11.5pt } h2 { margin: 1.2rem 0 .5rem }
  p, pre, tr, .scroll, .together { break-inside: avoid }
  .scroll { overflow: visible } details:not([open]) { display: none }
  .figures { display: block; margin: .5rem 0; orphans: 1; widows: 1 }
  figure { display: inline-block; vertical-align: top; width: calc(var(--inches) * 14.5mm); margin: 0 2mm 3mm 0 }
  figcaption, .note { font-size: 8pt } }
"""

Images = Mapping[str, str]  # each figure's HTML, by its name


def page(run: FigureData, images: Images, placeholders: Mapping[str, str]) -> str:
    """`placeholders` stand in the figures for the names that no font could draw."""
    name = escape(str(run.config.name))
    key = [[placeholder, text] for text, placeholder in placeholders.items()]
    parts = [
        f"<h1>{name}</h1>",
        *(_of_a_lab(run, images) if run.shows_the_network else _of_a_table(run, images)),
        *_section("Names in the figures", _table((["in the figures", "name"], key))),
        _folded("Config", f"<pre>{escape(to_yaml(run.config))}</pre>"),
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
    otherwise = (
        "There are no findings."
        if run.summary.dev
        else "Most findings need dev rows, and this run has none."
    )
    return [
        _paragraph(tables.result_sentence(run.summary), "lead"),
        _findings(run.summary.findings) or _paragraph(otherwise),
        _settings(run),
        _figures(images, "boundary", "loss", "accuracy", "confusion", "last_epoch"),
        *_section("Scores", *_scores(run), _training(run), _figures(images, "data", "mistakes")),
        *_section("Inside the network", _figures(images, "units", "weights", "gradients")),
        *_section("Probabilities", _figures(images, "precision_recall", "roc", "calibration")),
        *_section(
            "Features",
            _figures(images, "importance", "two_columns"),
            _partial_dependence(run, images),
        ),
    ]


def _of_a_table(run: FigureData, images: Images) -> list[str]:
    summary = run.summary
    split = run.scored.split
    predict = _paragraph(
        "To predict the rows of a file new.csv, with the three strongest reasons for each:"
    )
    predict += _predict_command(run, "--reasons", "3", "--out", "predictions.csv")
    thresholds = _thresholds(run)
    return [
        *(_paragraph(sentence, "lead") for sentence in headline(run)),
        _findings(summary.findings),
        *_section("What matters", _figures(images, "importance"), _partial_dependence(run, images)),
        *([] if run.has_diverged else _section("What to do", predict, thresholds)),
        *_section(
            "How good it is",
            *_scores(run),
            _figures(images, *(["boundary"] if run.grid.is_exact else []), "confusion"),
            _together(
                f"<h3>Each class, on {split} rows</h3>",
                _paragraph(
                    f"{'' if thresholds else DEFINITIONS} F1 combines precision and recall.", "note"
                ),
                _table(tables.class_table(summary.scores[split])),
                _paragraph(
                    tables.rare_sentence(
                        summary.scores[split], f"{split} rows", summary.is_held_out(split)
                    )
                ),
            ),
            _paragraph(tables.CLASS_WEIGHT_NOTE, "note") if run.config.class_weight else "",
            _figures(images, "precision_recall", "calibration", "roc"),
        ),
        *_section(
            "How the columns were read",
            _table((["column", "read as"], _describe_columns(run.encoder))),
        ),
        _folded("Training", _training(run) + _figures(images, "loss", "accuracy", "last_epoch")),
    ]


def headline(run: FigureData) -> list[str]:
    """How good a table's model is, where it errs, and what it relies on."""
    if run.has_diverged:
        return [
            "Training diverged. The scores below are from before that, and the model should not be used."
        ]
    split = run.scored.split
    score = run.summary.scores[split]
    seen = (
        " that it had not seen" if run.summary.is_held_out(split) else " (expect less on new rows)"
    )
    accuracy = (
        f"The model predicts {quoted(run.encoder.target)} correctly for {score['accuracy']:.1%} of "
        f"{score['rows']:,} {split} rows{seen}, where always predicting {quoted(score['majority_class'])} would be "
        f"right for {score['majority_accuracy']:.1%}."
    )
    recalls = [each["recall"] if each["rows"] else np.inf for each in score["per_class"].values()]
    name = run.classes[int(np.argmin(recalls)) if run.rarer_class is None else run.rarer_class]
    n_found, n_rows, n_flagged = tables.counts(score, [name])
    named = quoted(name) + (
        ", its weakest class" if run.rarer_class is None and n_found < n_rows else ""
    )
    errors = f"It finds {n_found:,} of the {n_rows:,} that are {named}, and wrongly flags {n_flagged - n_found:,}."
    importances = run.explanation.importances if run.can_explain else {}
    clear = [quoted(column) for column, each in importances.items() if each.is_clear]
    columns = f"It relies most on {', '.join(clear[:3])}." if clear else ""
    return [tables.saving_sentence(score, f"{split} rows") or accuracy, errors, columns]


def _settings(run: FigureData) -> str:
    """Under their config keys, without most of those that are 0."""
    config = run.config.to_dict()

    def listed(keys: Iterable[str]) -> str:
        return ", ".join(
            f"{key} {as_typed(config[key])}"
            for key in keys
            if config[key] != 0 or key == "momentum"
        )

    shape = run.classifier.architecture
    network = (
        shape.describe()
        if run.classifier.needs_users_code
        else f"{shape.describe()}, {listed(NETWORK_KEYS)}"
    )
    training = listed(TRAINING_KEYS)
    if own := folders.read_record(run.folder).get("own_functions"):
        training = f"your own {own}; {listed(['batch_size', 'epochs'])}"
    return f"<p><b>Network:</b> {escape(network)}.<br><b>Training:</b> {escape(training)}.</p>"


def _scores(run: FigureData) -> list[str]:
    """A column for each split, which fits a phone."""
    summary = run.summary
    header, rows = tables.score_table(summary, run.shows_the_network)
    header, *rows = map(list, zip(header, *rows, strict=True))
    optimistic = [
        tables.split_note(split) for split in summary.scores if not summary.is_held_out(split)
    ]
    parts = [_table((header, rows)), _paragraph(" ".join(optimistic), "note")]
    if not run.shows_the_network and summary.main_split != "train":
        parts.append(
            _together("<h3>Against other models</h3>", _table(tables.baseline_table(summary)))
        )
    return [*parts, *map(_paragraph, tables.baseline_sentences(summary))]


def _training(run: FigureData) -> str:
    return _paragraph(tables.training_sentence(run.summary)) + _table(
        tables.recipe_table(run.summary)
    )


def _partial_dependence(run: FigureData, images: Images) -> str:
    if not (names := [name for name in images if name.startswith("effects_")]):
        return ""
    text = (
        "The coloured bars and lines are partial dependence: the model's mean probability if every row had that value "
        f"and kept its others. The rings are the observed rate among the {run.explanation.split} rows that do have the "
        "value. The two differ where a column goes together with others, and neither proves a cause."
    )
    opening = "<h3>How each column moves the prediction</h3>" + _paragraph(text, "note")
    return _together(opening, _figures(images, *names[:3])) + _figures(images, *names[3:])


def _thresholds(run: FigureData) -> str:
    thresholds = run.summary.cutoffs
    if not thresholds or not run.summary.dev or run.has_diverged:
        return ""
    header, rows = tables.threshold_table(thresholds, run.summary.dev)
    text = (
        f"On the dev rows, a row is flagged as “{thresholds[0]['class']}” if its probability is above the threshold. "
        f"{DEFINITIONS} A lift of 2 is twice the precision of flagging at random."
    )
    example = f"{thresholds[len(thresholds) // 2]['cutoff']:.3g}"
    return _together(
        "<h3>Choose how many rows to flag</h3>",
        _paragraph(text),
        _table((header[:-1], [row[:-1] for row in rows])),  # without the costs that give each
        _paragraph("To use another threshold:"),
        _predict_command(run, "--threshold", example, "--out", "flagged.csv"),
    )


def _predict_command(run: FigureData, *options: str) -> str:
    module = folders.read_record(run.folder).get("own_module")
    words = [
        "mlpcls",
        "predict",
        run.folder,
        "--data",
        "new.csv",
        *options,
        *(["--model", module] if module else []),
    ]
    return f"<pre>{escape(' '.join(map(shell_word, words)))}</pre>"


def _describe_columns(encoder: Encoder) -> list[list[str]]:
    described: dict[str, str] = {name: each.kind for name, each in encoder.formats.items()}
    described |= {encoder.target: "the target"} | {
        name: f"dropped: {why}" for name, why in encoder.dropped.items()
    }
    for category in encoder.categories:
        described[category.name] = f"category: {brief(category.level_names)}"
    return [[name, described[name]] for name in encoder.layout if name in described]


def _findings(findings: Iterable[Mapping[str, str]]) -> str:
    return "".join(
        f'<p class="finding"><b>{escape(each["code"])}</b>: {escape(each["message"])}</p>'
        for each in findings
    )


def _section(title: str, *parts: str) -> list[str]:
    first, *rest = [part for part in parts if part] or [""]
    return [_together(f"<h2>{title}</h2>", first), *rest] if first else []


def _together(*parts: str) -> str:
    """On one printed page, so that no heading is parted from what it introduces."""
    return f'<div class="together">{"".join(parts)}</div>'


def _folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"


def _paragraph(text: str, css_class: str = "") -> str:
    return f'<p class="{css_class}">{escape(text)}</p>' if text else ""


def _table(table: tables.TextTable) -> str:
    """Nothing, if it has no rows."""
    header, rows = table
    if not rows:
        return ""

    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    return f'<div class="scroll"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>'


def _figures(images: Images, *names: str) -> str:
    tags = [images[name] for name in names if name in images]
    return f'<div class="figures">{"".join(tags)}</div>' if tags else ""


def figure_html(name: str, png: bytes, inches: float, caption: str) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return (
        f'<figure style="--inches: {inches:.1f}"><img id="{name}" alt="Figure: {name.replace("_", " ")}" '
        f'src="{source}"><figcaption>{escape(caption)}</figcaption></figure>'
    )
