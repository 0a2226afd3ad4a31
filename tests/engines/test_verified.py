"""A table's run loads PyTorch only until the engine has been checked against today's module."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, pets, summary, train, write_table

from mlpcls.runs.records import PlotInputs

PROGRAM = """
import sys
from mlpcls.cli import app
from mlpcls.planning import presets

if __name__ == "__main__":
    presets.LARGE_TABLE = int(sys.argv[1])
    app(["train", "t.csv", "--target=y", "--no-plots", *sys.argv[2:]], standalone_mode=False)
    print("torch" in sys.modules)
"""


def loads_pytorch(out, *options, large_table=50_000):
    """Train in a new process, with the copy of the package that is in the working folder."""
    command = [sys.executable, "program.py", str(large_table), f"--out={out}", *options]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    return done.stdout.split()[-1] == "True"


def test_the_check_is_remembered_until_the_module_is_edited(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    shutil.copytree(ROOT / "mlpcls", "mlpcls", ignore=shutil.ignore_patterns("verified-*"))
    Path("program.py").write_text(PROGRAM)
    write_table("t.csv", pets(300))

    assert loads_pytorch("first")
    assert not loads_pytorch("second")
    for name in ("model.safetensors", "rows.csv"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()

    # A large table's network is of another kind, and its layers are examined after training.
    assert loads_pytorch("large", large_table=100)
    assert not loads_pytorch("large-again", large_table=100)

    with Path("mlpcls/model/mlp.py").open("a", encoding="utf-8") as module:
        module.write('\nACTIVATIONS["silu"] = nn.Tanh\n')
    assert loads_pytorch("edited", "--set=epochs=2")
    assert summary(Path("edited"))["engine"] == "autograd"


@pytest.mark.parametrize("more", [[], ["class_weight={dog: 3}", "label_smoothing=0.2"]], ids=str)
def test_the_engine_measures_the_gradients_that_autograd_does(more):
    table = write_table("t.csv", pets())
    settings = ["preset=textbook", "hidden_size=[5,5,5]", "activation=sigmoid", "epochs=4", *more]
    sizes = []
    for engine in ("autograd", "backprop"):
        run = train(table, *settings, f"engine={engine}", target="y")
        sizes.append(PlotInputs.load(run).gradient_sizes)
    assert sizes[0].shape == (5, 4)
    np.testing.assert_allclose(sizes[1], sizes[0], rtol=1e-3)
