"""Users' code that names a device, as code from Colab does."""

import pytest
import torch
from support import pets, write_table
from torch import nn

import mlpcls
from mlpcls.data import pretrained

pytestmark = pytest.mark.usefixtures("cuda")


def quick(source="moons", **settings):
    return mlpcls.train(source, **{"epochs": 4, "plots": False, "quiet": True} | settings)


class Plain(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(n_inputs, 6), nn.Tanh(), nn.Linear(6, n_outputs))

    def forward(self, x):
        return self.layers(x)


class MovesItsInputs(Plain):
    def forward(self, x):
        return self.layers(x.to("cuda"))


def moved_when_made(n_inputs, n_outputs):
    return Plain(n_inputs, n_outputs).to("cuda")


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize("model", [MovesItsInputs, moved_when_made])
def test_a_module_may_move_itself_or_its_inputs_to_the_gpu(model, device):
    run = quick(model=model, device=device)
    wanted = quick(model=Plain, device="cpu")
    assert run.history["dev_loss"] == pytest.approx(wanted.history["dev_loss"], abs=1e-4)
    assert run.metrics["test"]["loss"] == pytest.approx(wanted.metrics["test"]["loss"], abs=1e-4)
    assert "units" in run.figures and not any(each["code"] == "module" for each in run.findings)


def test_a_module_that_needs_the_gpu_is_told_so_on_the_cpu():
    with pytest.raises(mlpcls.InputError, match="moves its tensors to the GPU"):
        quick(model=MovesItsInputs, device="cpu")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("weights_device", ["cpu", "cuda"])
def test_a_loss_with_class_weights_works_wherever_they_are(device, weights_device):
    weights = torch.tensor([1.0, 3.0])
    wanted = quick(loss="cross_entropy", loss_fn=nn.CrossEntropyLoss(weights), device="cpu")
    loss_fn = nn.CrossEntropyLoss(weights.to(weights_device))
    run = quick(loss="cross_entropy", loss_fn=loss_fn, device=device)
    assert run.history["dev_loss"] == pytest.approx(wanted.history["dev_loss"], abs=1e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "settings", [{}, {"model": Plain}, {"optimizer": "rmsprop", "norm": "layer"}], ids=str
)
def test_a_default_device_of_cuda_changes_nothing(settings, device):
    wanted = quick(device="cpu", **settings)
    torch.set_default_device("cuda")
    run = quick(device=device, **settings)
    assert run.history["dev_loss"] == pytest.approx(wanted.history["dev_loss"], abs=1e-4)


def test_the_compiled_engine_runs_under_a_default_device_of_cuda():
    torch.set_default_device("cuda")
    run = quick(write_table("t.csv", pets()), target="y", engine="backprop")
    assert run.metrics["engine"] == "backprop"


@pytest.mark.parametrize(("device", "wanted"), [("cpu", "cpu"), ("cuda", "cuda"), ("auto", None)])
def test_the_text_encoder_gets_the_runs_device(device, wanted, monkeypatch):
    class Asked(Exception):
        pass

    def load(encoder, device):
        raise Asked(device)

    monkeypatch.setattr(pretrained, "_locate", lambda name, revision: (name, "0"))
    monkeypatch.setattr(pretrained, "_load", load)
    table = write_table("t.csv", pets())
    with pytest.raises(Asked) as asked:
        quick(table, target="y", device=device, dataset={"text": "colour", "text_encoder": "any"})
    assert asked.value.args == (wanted,)
