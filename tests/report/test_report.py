"""Which figures a run has, their files, and the page, also in a real browser."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import font_manager
from PIL import Image
from support import ROOT, SMALL, cli, pets, read_csv, sets, summary, train, train_table, write_table

import mlpcls
from mlpcls.errors import InputError
from mlpcls.model.custom.loading import import_builder
from mlpcls.report import terminal
from mlpcls.report.column_effect import describe_effect
from mlpcls.report.headline import headline
from mlpcls.report.key_metrics import key_metrics
from mlpcls.report.page import run_page
from mlpcls.report.plots import figures
from mlpcls.report.plots.figure_data import FigureData

NET = """
from torch import nn

def Net(n_inputs, n_outputs):
    return nn.Sequential(nn.Linear(n_inputs, 4), nn.Tanh(), nn.Linear(4, n_outputs))
"""

DRAW_EFFECTS = """
import sys
from pathlib import Path
from mlpcls.report.plots import figures
from mlpcls.report.plots.figure_data import FigureData

figures.draw(FigureData(Path(sys.argv[1])), "effects")
print("torch" in sys.modules)
"""
MEASURE_FRAMES = """
<pre></pre>
<script>
  const measure = ({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
    injected: page.querySelectorAll("script, i, td b, [href]").length,
    text: page.body.innerText,
  });
  onload = () => {
    const frames = [...document.querySelectorAll("iframe")];
    document.querySelector("pre").textContent = JSON.stringify(frames.map(measure));
  };
</script>
"""


def shown(run):
    return re.findall(r'<img id="(\w+)"', (run / "report.html").read_text(encoding="utf-8"))


def text_of(run):
    """Return a run's page without its figures, which take time to draw."""
    return unescape(run_page(FigureData(run), {}, {}))


def test_a_lab_opens_with_its_result_and_settings_and_each_figure_is_a_file():
    run = train("moons", "epochs=200")
    cli("plot", run, "--format", "pdf", "--animate", "--last")
    assert shown(run) == [
        "boundary",
        "loss",
        "accuracy",
        "confusion",
        "last_epoch",
        "data",
        "units",
        "gradients",
        "activations",
    ]
    assert {
        path.stem for path in run.glob("*.pdf") if path.read_bytes().startswith(b"%PDF")
    } == set(shown(run))
    text = text_of(run)
    result = f"Test accuracy is {summary(run)['test']['accuracy']:.4f}"
    order = [
        result,
        "findings.",
        "2-16-1 tanh",
        "optimizer sgd, lr 0.2, momentum 0.9",
        "picked the checkpoint",
    ]
    assert sorted(order, key=text.index) == order
    assert not re.search(
        "threshold|lift|column|recall|importance", text.partition("<body>")[2], re.IGNORECASE
    )
    with Image.open(run / "boundary.gif") as gif:
        assert 35 <= gif.n_frames <= 42


@pytest.mark.parametrize("own_module", [[], ["--model", "line.py:Line"]])
def test_logistic_regression_is_not_said_to_lead_itself(own_module):
    Path("line.py").write_text("from torch.nn import Linear as Line", encoding="utf-8")
    options = ["--no-plots", "--out=run", *sets("epochs=1", "lr=1e-5"), *own_module]
    printed = cli("train", "moons-linear", *options).stdout
    for text in (printed, text_of(Path("run"))):
        assert "this network is logistic regression" in text
        assert "leads" not in text


def test_a_lab_says_nothing_that_is_only_for_tables_or_ensembles():
    settings = sets("epochs=1", "activation=relu", "bias_init=-30")  # it can only guess
    printed = cli("train", "moons", "--out=run", *settings).stdout
    page = re.sub('src=".*?"', "", Path("run/report.html").read_text(encoding="utf-8"))
    for text in (printed, page):
        assert "regression baseline leads the network" in text and "more than noise." in text
        assert not re.search("majority|Always predicting|paired|member|recipe|fold|token", text)
    assert "\nlr: 0.2\n" in page


def test_a_lab_keeps_what_it_needs_for_uneven_classes_and_the_table_keys_that_it_sets():
    table = pets()
    table["y"] = ["rare" if a > 0.7 else "usual" for a in table["a"]]
    settings = ["preset=textbook", "epochs=1", "costs={rare: 2}"]
    text = text_of(train(write_table("t.csv", table), *settings, target="y"))
    assert "majority accuracy" in text and "costs: {rare: 2.0}" in text


def test_only_a_balanced_lab_is_scored_without_its_majority_accuracy(capsys):
    score = summary(train("moons", "epochs=1"))["test"]
    for is_lab in (False, True):
        terminal.show_score(score, "test rows", is_lab=is_lab)
        assert ("always predicting" in capsys.readouterr().out) != is_lab
        assert ("majority accuracy" in key_metrics(score, is_lab)) != is_lab


def test_a_lab_lists_norm_and_clip_where_they_are_set():
    settings = re.compile("<b>Network.*")
    plain = settings.search(text_of(train("moons", "epochs=1")))[0]
    assert "norm" not in plain and "clip" not in plain
    changed = settings.search(text_of(train("moons", "epochs=1", "norm=layer", "clip=0.5")))[0]
    assert "with layer norm" in changed and "clip 0.5" in changed


def test_a_table_opens_with_three_sentences_that_its_scores_bear_out():
    run = train_table(
        write_table("t.csv", pets(300, labels=("dog", "cat"))), "costs={cat: 4, dog: 1}"
    )
    data = FigureData(run)
    test = summary(run)["test"]
    rarer = data.rarer_class
    how_good, errors, drivers = headline(data)
    rows = [row for row in read_csv(run / "rows.csv") if row["split"] == "test"]

    def cost(always=None):
        return sum(
            {"cat": 4, "dog": 1}[row["label"]]
            for row in rows
            if row["label"] != (always or row["prediction"])
        )

    everyone, nobody = cost(data.classes[rarer]), cost(data.classes[1 - rarer])
    assert how_good == (
        f"The model's errors on the test rows cost {cost()}. "
        f"It saves {everyone - cost()} against flagging everyone as {data.classes[rarer]!r} "
        f"({everyone}), and saves {nobody - cost()} against flagging nobody ({nobody})."
    )
    assert (
        f"finds {test['confusion'][rarer][rarer]} of the {sum(test['confusion'][rarer])} " in errors
    )
    assert f"wrongly flags {test['confusion'][1 - rarer][rarer]}." in errors
    assert "'a'" in drivers and "'b'" in drivers
    data.summary.findings.append({"code": "leak", "message": "It gives the answer away."})
    text = unescape(run_page(data, {}, {}))
    order = [
        how_good,
        "gives the answer",
        "What to do",
        "A lift of 2",
        "Training took",
    ]
    assert sorted(order, key=text.index) == order


def test_output_and_page_lead_with_the_saving_and_give_a_rare_class_its_intervals():
    table = pets(400)
    table["y"] = [
        "rare" if a + b > 1.5 else "usual" for a, b in zip(table["a"], table["b"], strict=True)
    ]
    options = [write_table("t.csv", table), "--target=y", "--no-plots", *sets(*SMALL)]
    assert cli("train", *options, "--set=costs={rare: 5}").stdout.startswith(
        "The model's errors on the test rows cost"
    )
    shown = cli("train", *options, "--out=run").stdout
    test = summary(Path("run"))["test"]
    for name in ("recall", "precision"):
        expected = "{} {:.3f} (95% interval {:.3f} to {:.3f})".format(
            name, test["rare"][name], *test["rare"][f"{name}_interval"]
        )
        assert expected in shown and expected in text_of(Path("run"))
    assert f"{test['accuracy']:.1%} of 80 test rows that it had not seen" in text_of(Path("run"))


def test_the_page_marks_the_threshold_in_use_and_its_commands_run():
    table = pets(300)
    table["it's -b"] = table.pop("b")
    run = train_table(write_table("new.csv", table), "costs={cat: 4, dog: 1}", out="my run")
    text = text_of(run)
    dev = [row for row in read_csv(run / "rows.csv") if row["split"] == "dev"]
    name = re.search("flagged as “(.*?)”", text)[1]
    labels = [row["label"] for row in dev if row["prediction"] == name]
    cells = re.findall(r">([^<]+)</td>", re.search(r"<tr><td>[\d.]+ \(in use.*", text)[0])
    threshold = 0.2 if name == "cat" else 0.8
    assert cells[:3] == [
        f"{threshold:.3f} (in use)",
        str(len(labels)),
        f"{labels.count(name) / len(labels):.3f}",
    ]
    assert text.index("Precision is the share") == text.lower().index("precision")
    commands = re.findall("<pre>mlpcls (.*?)</pre>", text)
    assert len(commands) == 2
    for command in commands if os.name != "nt" else []:
        cli(*shlex.split(command))


def test_partial_dependence_stands_beside_the_observed_rate():
    """The plan goes with the age, which alone decides. So its curve is flatter than its rates."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=400).round(2)
    plan = np.where(age + rng.normal(size=400) > 0, "Bank transfer (automatic)", "Cheque")
    run = train_table(
        write_table("t.csv", {"age": age, "plan": plan, "y": age > 0.3}), "folds=2", "epochs=30"
    )
    dev = [int(row["row"]) - 1 for row in read_csv(run / "rows.csv") if row["split"] == "dev"]
    data = FigureData(run)
    curve = data.explanation.partial_dependence["plan"]
    rates = [(age[dev][plan[dev] == name] > 0.3).mean() for name in curve.names]
    np.testing.assert_allclose(curve.observed[:, 1], rates)
    assert np.ptp(curve.probabilities[:, 1]) < np.ptp(rates) / 2
    of_age = data.explanation.partial_dependence["age"]
    assert (of_age.observed[of_age.numbers < 0, 1] == 0).all() and of_age.observed[-1, 1] == 1
    assert "(observed 1.000 for " in describe_effect(data.explanation, "age")
    axes = mlpcls.load(run).plot("effects").axes[1]
    assert sorted(axes.lines[0].get_xdata()) == pytest.approx(sorted(rates))
    assert "Bank transfer\n(automatic)" in [label.get_text() for label in axes.get_yticklabels()]


def test_the_page_says_which_recipes_were_kept_and_whose_curves_it_shows():
    run = train(write_table("t.csv", pets()), "recipes=2", "folds=2", "epochs=4", target="y")
    result = summary(run)
    assert all(recipe["reason"] in text_of(run) for recipe in result["recipes"])
    assert f"curves are those of {result['history_of']}" in text_of(run)
    figure = mlpcls.load(run).plot("loss")
    assert repr(result["history_of"]) in figure.caption
    assert [list(line.get_xdata()) for line in figure.axes[0].lines[2:]] == [result["best_epochs"]]


@pytest.mark.parametrize(
    ("columns", "split"),
    [
        (["a"], "[0.8,0,0.2]"),
        (["colour", "until"], "[1,0,0]"),
        (["day", "note", "gappy"], "[0.8,0.2,0]"),
    ],
    ids=str,
)
def test_any_mix_of_columns_and_splits_is_drawn_even_after_the_table_is_gone(columns, split):
    table = pets() | {"day": [str(np.datetime64("2020-01-01") + i) for i in range(120)]}
    table["until"] = ["0001-01-01", "9999-12-31", *table["day"][2:]]
    table["note"] = [
        f"the {kind} sat on mat number {i} all day" for i, kind in enumerate(table["y"])
    ]
    table["gappy"] = ["" if i % 5 else a for i, a in enumerate(table["a"])]
    path = write_table("t.csv", {name: table[name] for name in [*columns, "y"]})
    run = train_table(path, f"dataset.split={split}", "folds=1")
    path.unlink()
    cli("plot", run, "--all")
    assert {"importance", "effects_1", "calibration"} < set(shown(run))
    assert all(
        np.array(Image.open(run / f"{name}.png")).std() > 10 for name in mlpcls.load(run).figures
    )


def test_a_run_of_format_1_is_drawn():
    run = Path(shutil.copytree(ROOT / "tests/stored/format-1/finished", "old"))
    cli("plot", run, "--last")
    assert {"loss", "last_epoch"} < set(shown(run)) and (run / "boundary.png").exists()


def test_an_own_module_leaves_its_regions_for_compare():
    Path("net.py").write_text(NET, encoding="utf-8")
    cli("train", "moons", "--model", "net.py:Net", *sets("epochs=5"), "--out", "own", "--no-plots")
    assert FigureData(Path("own")).regions() is None
    assert "--model net.py:Net" in cli("plot", "own", status=2).stderr
    cli("plot", "own", "--model", "net.py:Net")
    with_code = FigureData(Path("own"), import_builder("net.py:Net")).regions()
    np.testing.assert_array_equal(
        FigureData(Path("own")).regions().probabilities, with_code.probabilities
    )


def test_a_named_figure_keeps_its_style_and_needs_no_torch():
    run = train_table(write_table("t.csv", pets(labels=("$5-$10", r"_$\bad{$"))))
    with pytest.raises(InputError, match=r"Did you mean 'boundary'.*precision_recall"):
        mlpcls.load(run).plot("bounary")
    expected = mlpcls.load(run).plot("confusion").to_bytes()
    figure = mlpcls.load(run).plot("confusion")
    with mpl.rc_context(
        {"font.family": "serif", "xtick.labelsize": 30, "savefig.facecolor": "red"}
    ):
        assert figure._repr_png_()[0] == expected
    for name in ("confusion", "boundary"):
        svg = mlpcls.load(run).plot(name).to_bytes("svg").decode()
        assert "$5-$10" in svg and r"_$\bad{$" in svg  # as mathtext, the second would have raised
    printed = subprocess.check_output([sys.executable, "-c", DRAW_EFFECTS, run], text=True)
    assert printed.strip() == "False"


def test_every_figure_is_in_the_docs():
    docs = (ROOT / "docs/figures.md").read_text(encoding="utf-8")
    for name in figures.FIGURES:
        assert (
            f"(images/figures/{name}.png)" in docs
            and (ROOT / f"docs/images/figures/{name}.png").exists()
        )


def test_names_without_a_font_are_numbered_and_a_key_is_printed(monkeypatch):
    """A missing glyph would also raise, since warnings are errors here."""
    table = pets(labels=("是", "否"))
    table["颜色"] = ["红" if colour == "red" else "蓝" for colour in table.pop("colour")]
    run = train_table(write_table("t.csv", table))
    if any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        assert "No installed font" not in cli("plot", run).stderr
    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    assert "class 1 is 否; class 2 is 是" in cli("plot", run).stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser_at_desktop_and_phone_width(tmp_path):
    markup = "<img src=x onerror=alert(1)><script>document.body.remove()</script>"
    table = pets(labels=(markup, "w" * 90))
    table[f"<b>{'long' * 20}</b>"] = table.pop("a")
    run = train_table(write_table("t.csv", table), "name=</title><i>pets", plots=True)
    # The page forbids scripts, so a page around it does the measuring, at each device's width.
    frames = [f'<iframe src="{run}/report.html" width="{width}"></iframe>' for width in (1200, 360)]
    Path("frame.html").write_text("".join(frames) + MEASURE_FRAMES)
    flags = "--headless --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frame.html").as_uri(),
    ]
    dom = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=90, check=True
    ).stdout
    for seen in json.loads(unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1])):
        assert (seen["overflow"], seen["injected"], seen["images"]) == (0, 0, [True] * 10)
        assert all(
            text in seen["text"]
            for text in (markup, "</title><i>pets", f"{summary(run)['test']['accuracy']:.4f}")
        )


def test_compare_shows_only_what_differs_and_warns_of_different_rows():
    first, second, noisy = (
        train("moons", "epochs=30", change) for change in ("lr=0.2", "lr=0.5", "dataset.noise=0.3")
    )
    shown = cli("compare", first, second, "--out", "both").stdout
    assert shown.splitlines()[1].split() == ["lr", "0.2", "0.5"]
    assert "momentum" not in shown and "different rows" not in shown
    assert f"{summary(second)['test']['loss']:.4f}" in shown
    assert sorted(path.name for path in Path("both").iterdir()) == ["boundaries.png", "curves.png"]
    assert "different rows" in cli("compare", first, noisy).stdout
    for seed in range(2):
        cli("train", "iris", *sets("epochs=2", f"seed={seed}"), "--no-plots")
    assert cli("compare").stdout.split()[:6] == ["setting", "iris", "iris-2", "seed", "0", "1"]
