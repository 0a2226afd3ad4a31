"""Figures are checked by their artists, and the page in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import font_manager
from PIL import Image
from support import cli, pets, read_csv, sets, summary, train, train_table, write_table

from mlpcls.report import charts, maps
from mlpcls.report.palette import class_colours
from mlpcls.report.staging import Stage
from mlpcls.report.style import styled

FIGURES = ["loss", "accuracy", "boundary", "confusion", "data"]


def drawn(run, draw):
    scene = Stage(run).scene()
    with styled(maps.texts_of(scene.map)) as names:
        return draw(scene, names)


def by_gid(axes, gid):
    return next(artist for artist in axes.get_children() if artist.get_gid() == gid)


def test_the_boundary_line_is_where_the_logit_is_zero_and_mistakes_are_ringed():
    run = train("moons-lab", "epochs=200")
    axes = drawn(run, maps.boundary).axes[0]
    line = torch.tensor(by_gid(axes, "boundary").get_paths()[0].vertices).float()
    assert Stage(run).classifier.module(line).abs().max() < 0.01
    rows = read_csv(run / "rows.csv")
    assert len(by_gid(axes, "mistakes").get_xdata()) == sum(row["label"] != row["prediction"] for row in rows) > 50
    for split in ("train", "dev", "test"):
        points, labels = by_gid(axes, split), [int(row["label"]) for row in rows if row["split"] == split]
        np.testing.assert_allclose(points.get_facecolors()[:, :3], class_colours(2)[labels])


def test_the_range_follows_the_data_in_its_own_units():
    table = pets()
    run = train_table(
        write_table("t.csv", {"mass": 5_000 + 100 * np.array(table["a"]), "b": table["b"], "y": table["y"]})
    )
    axes = drawn(run, maps.boundary).axes[0]
    low, high = axes.get_xlim()
    assert axes.get_xlabel() == "mass"
    assert 4_600 < low < 5_000 + 100 * min(table["a"]) and 5_000 + 100 * max(table["a"]) < high < 5_400


def test_curves_confusion_and_slice_say_what_the_run_says():
    run = train("iris")
    result, axes = summary(run), drawn(run, charts.loss).axes[0]
    np.testing.assert_allclose(
        axes.lines[1].get_ydata(), [float(row["dev_loss"]) for row in read_csv(run / "history.csv")]
    )
    assert axes.lines[2].get_xdata()[0] == result["best_epoch"]
    axes = drawn(run, charts.confusion).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["setosa", "versicolor", "virginica"]
    assert {text.get_position(): int(text.get_text()) for text in axes.texts} == {
        (j, i): n for i, row in enumerate(result["test"]["confusion"]) for j, n in enumerate(row)
    }
    assert "slice through 4" in drawn(run, maps.boundary).texts[0].get_text()


@pytest.mark.parametrize(
    "columns", [["a"], ["colour"], ["a", "colour"], ["a", "until"], ["day", "b", "colour"], ["a", "b", "day"]], ids=str
)
def test_any_mix_of_columns_is_drawn_even_after_the_table_is_gone(columns):
    table = pets() | {"day": [str(np.datetime64("2020-01-01") + i) for i in range(120)]}
    table["until"] = ["0001-01-01", "9999-12-31", *table["day"][2:]]
    run = train_table(
        write_table("t.csv", {name: table[name] for name in [*columns, "y"]}), "dataset.split=[0.8,0.2,0]"
    )
    Path("t.csv").unlink()
    cli("plot", run)
    assert all(np.array(Image.open(run / f"{name}.png")).std() > 10 for name in FIGURES)
    assert (run / "units.png").exists() == (len(columns) == 2)


def test_other_formats_and_the_animation():
    run = train("moons", "epochs=200")
    cli("plot", run, "--format", "pdf", "--animate")
    assert all((run / f"{name}.pdf").read_bytes().startswith(b"%PDF") for name in FIGURES)
    with Image.open(run / "boundary.gif") as gif:
        assert 35 <= gif.n_frames <= 42


def test_dollars_stay_text_in_figures():
    run = train_table(write_table("t.csv", pets(labels=("$5-$10", r"_$\bad{$"))))
    cli("plot", run, "--format", "svg")
    for name in ("confusion", "boundary"):
        svg = (run / f"{name}.svg").read_text(encoding="utf-8")
        assert "$5-$10" in svg and r"_$\bad{$" in svg  # as mathtext, the second would have raised


def test_names_without_a_font_are_numbered_and_a_key_is_printed(monkeypatch):
    """A missing glyph would also raise, since warnings are errors here."""
    run = train_table(write_table("t.csv", pets(labels=("是", "否"))))
    has_font = any("CJK" in font.name for font in font_manager.fontManager.ttflist)
    assert not has_font or "No font" not in cli("plot", run).stderr
    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    assert "class 1 is 否; class 2 is 是" in cli("plot", run).stderr


def test_importance_finds_the_columns_that_matter():
    table = pets(400) | {"noise": np.random.default_rng(7).normal(size=400)}
    importances = Stage(train_table(write_table("t.csv", table))).scene().importances
    assert min(importances["a"], importances["b"]) > importances["colour"] > abs(importances["noise"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_browser_at_desktop_and_phone_width(tmp_path):
    markup = "<img src=x onerror=alert(1)><script>document.body.remove()</script>"
    table = pets(labels=(markup, "w" * 90))
    table[f"<b>{'long' * 20}</b>"] = table.pop("a")
    run = train_table(write_table("t.csv", table), "name=</title><i>pets", plots=True)
    # The page forbids scripts, so a frame around it does the measuring, at the width of each device.
    Path("frame.html").write_text(
        "".join(f'<iframe src="{run}/report.html" width="{width}"></iframe>' for width in (1200, 360))
        + """<pre></pre><script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
        [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
          overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
          images: [...page.images].map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
          injected: page.querySelectorAll("script, i, td b, [href]").length, text: page.body.innerText})))</script>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "frame.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=90, check=True).stdout
    for seen in json.loads(unescape(re.search(r"<pre>(.*?)</pre>", page, re.DOTALL)[1])):
        assert (seen["overflow"], seen["injected"], seen["images"]) == (0, 0, [True] * 8)
        assert all(
            text in seen["text"] for text in (markup, "</title><i>pets", f"{summary(run)['test']['accuracy']:.4f}")
        )


def test_compare_shows_only_what_differs_and_warns_of_different_rows():
    first, second, noisy = (train("moons", "epochs=30", change) for change in ("lr=0.2", "lr=0.5", "dataset.noise=0.3"))
    shown = cli("compare", first, second, "--out", "both").stdout
    assert shown.splitlines()[1].split() == ["lr", "0.2", "0.5"]
    assert "momentum" not in shown and "different rows" not in shown
    assert f"{summary(second)['test']['loss']:.4f}" in shown
    assert sorted(path.name for path in Path("both").iterdir()) == ["boundaries.png", "curves.png"]
    assert "different rows" in cli("compare", first, noisy).stdout
    for seed in range(2):
        cli("train", "iris", *sets("epochs=2", f"seed={seed}"), "--no-plots")
    assert cli("compare").stdout.split()[:6] == ["setting", "iris", "iris-2", "seed", "0", "1"]
