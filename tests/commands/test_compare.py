import re
from pathlib import Path

from support import ROOT, cli, sets, summary, train

NET = """
import pathlib
from torch import nn

pathlib.Path("imported").touch()

def Net(n_inputs, n_outputs):
    return nn.Linear(n_inputs, n_outputs)
"""


def cells(name, shown):
    return re.search(rf"(?m)^{name}  +(.*)$", shown)[1].split()


def test_every_kind_of_run_compares_and_no_module_is_imported():
    train("moons", "epochs=3", "dataset.split=[1,0,0]", out="whole")
    cli("train", "moons", "--no-plots", "--out=wild", *sets("lr=1e12", "activation=relu", "epochs=20"), status=1)
    Path("net.py").write_text(NET)
    cli("train", "moons", "--no-plots", "--out=own", "--model=net.py:Net", "--set=epochs=3")
    Path("imported").unlink()

    old = ROOT / "tests/stored/format-1/finished"
    shown = cli("compare", "whole", "wild", "own", old, "--out=all").stdout
    assert not Path("imported").exists()
    assert cells("--model", shown) == ["net.py:Net"]
    assert "diverged" in "".join(cells("findings", shown))
    assert len(cells("dev accuracy", shown)) == 3
    support = [each["rows"] for each in summary(old)["train"]["per_class"].values()]
    assert cells("train majority accuracy", shown)[-1] == f"{max(support) / sum(support):.4f}"
    assert {path.name for path in Path("all").iterdir()} == {"curves.png", "boundaries.png"}


def test_a_rare_class_comes_first():
    Path("t.csv").write_text("a,y\n" + "".join(f"{i % 50},{int(i % 50 > 44)}\n" for i in range(200)))
    quick = ("epochs=2", "hidden_size=4", "folds=1", "engine=autograd")
    runs = [train("t.csv", *quick, f"costs={{1: {cost}}}", target="y") for cost in (1, 9)]
    shown = cli("compare", *runs).stdout
    assert shown.index("dev recall") < shown.index("test average precision") < shown.index("accuracy")
    assert cells("dev recall", shown) == [f"{summary(run)['dev']['per_class']['1']['recall']:.4f}" for run in runs]
    assert "different costs" in shown
