"""The commands in the labs and in the docs run, and the files hold what the text says."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import ROOT, cli, codes, column, read_csv, summary, train

from mlpcls.runs import folders

LABS = (ROOT / "docs/labs.md").read_text(encoding="utf-8").split("\n## ")[1:]


def accuracy(run, split="test"):
    return summary(Path(run))[split]["accuracy"]


def curve(run, name):
    return column(read_csv(Path(run, "history.csv")), name)


def in_finding(run, pattern):
    return float(re.search(pattern, summary(Path(run))["findings"][0]["message"])[1])


def first_gradients(run):
    return load_file(Path(run, folders.VIEW))["gradient_sizes"][0]


def last_to_first(run):
    return first_gradients(run)[-1] / first_gradients(run)[0]


def mean_dev_accuracy(sweep, optimizer):
    trials = [row for row in read_csv(Path(sweep, "trials.csv")) if row["optimizer"] == optimizer]
    return column(trials, "dev_accuracy").mean()


def he_gradients():
    return first_gradients(train("moons-deep", "epochs=1"))


QUOTED = {  # each lab's bold numbers, in order
    1: lambda: [accuracy("line"), accuracy("mlp")],
    2: lambda: [
        accuracy("straight"),
        accuracy("wide"),
        in_finding("straight", r"at least (\d+)%"),
        accuracy("fast"),
    ],
    3: list,
    4: lambda: [curve(run, "train_loss")[-1] for run in ("by-hand", "automatic")],
    5: lambda: [accuracy("random"), accuracy("zeros")],
    6: lambda: [
        *map(last_to_first, ("vanishing", "deep")),
        curve("vanishing", "train_loss")[-1],
        accuracy("vanishing"),
    ],
    7: lambda: [in_finding("dead", r"(\d+) of 16"), accuracy("alive"), accuracy("dead")],
    8: lambda: [
        curve("overfit", "dev_loss").min(),
        *(curve(run, "dev_loss")[-1] for run in ("overfit", "decay")),
        *map(accuracy, ("overfit", "decay")),
    ],
    9: lambda: [accuracy("blobs"), *summary(Path("blobs"))["test"]["accuracy_interval"]],
    10: lambda: [first_gradients("exploding").max(), he_gradients().max()],
    11: lambda: [mean_dev_accuracy("lab11", optimizer) for optimizer in ("sgd", "rmsprop", "adam")],
    12: lambda: [accuracy("mine")],
    13: lambda: [curve("xor-line", "train_loss")[-1], accuracy("xor-mlp", "train")],
    14: lambda: [first_gradients("clipped").max(), accuracy("clipped")],
    15: lambda: [
        *map(last_to_first, ("normalised", "plain")),
        *map(accuracy, ("plain", "normalised")),
    ],
    16: list,  # its runs are too noisy to quote, so its claims have a test of their own
}


def run_commands(text):
    """Run a page's commands and return what they print. Drawing has tests of its own."""
    printed = ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "python":
            runpy.run_path(words[0], run_name="__main__")
            continue
        promised = re.findall(r"# finds: (\w+)", line)
        quick = ["--no-plots"] if words[0] in ("train", "sweep") else []
        printed += cli(*words, *quick, status=int(promised == ["diverged"])).stdout
        if words[0] == "train" and "--out" in words:
            assert codes(Path(words[-1])) == promised, line
    return printed


@pytest.mark.parametrize("number", range(1, len(LABS) + 1))
def test_a_lab_runs_and_its_files_hold_its_numbers(number):
    text = LABS[number - 1]
    for table in re.findall(r"```csv\n(.*?)```", text, re.DOTALL):
        Path("xor.csv").write_text(table)
    run_commands(text)
    for quoted, found in zip(re.findall(r"\*\*([\d.]+)\*\*", text), QUOTED[number](), strict=True):
        last_digit = 10.0 ** -len(quoted.partition(".")[2])
        assert found == pytest.approx(float(quoted), rel=0.005, abs=1.5 * last_digit)


def test_each_schedule_settles_where_a_constant_rate_does_not():
    settings = re.findall(r"--set (\S+)", LABS[15])
    late_losses = {}
    dev_accuracies = []
    for schedule in ("constant", "step", "exponential", "cosine"):
        runs = [train("moons", *settings, f"{schedule=!s}", f"{seed=}") for seed in range(3)]
        late_losses[schedule] = np.mean([curve(run, "train_loss")[-5:] for run in runs])
        dev_accuracies.append(np.mean([accuracy(run, "dev") for run in runs]))
    constant = late_losses.pop("constant")
    assert max(late_losses.values()) < constant / 2
    assert np.ptp(dev_accuracies) < 0.04


def test_the_page_on_own_code_shows_what_its_examples_print(capsys):
    text = (ROOT / "docs/own-code.md").read_text(encoding="utf-8")
    printed = run_commands(text.replace("--out mine", "--set epochs=20"))
    np.random.seed(0)
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    printed += capsys.readouterr().out
    shown = re.findall(r"```text\n(.*?)```", text, re.DOTALL)
    assert shown and all(block in printed for block in shown)


def test_the_runners_example_learns_the_moons():
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8").partition("## The Runner")[2]
    names = {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    assert names["runner"].evaluate((names["x"][800:], names["y"][800:])).accuracy > 0.97
