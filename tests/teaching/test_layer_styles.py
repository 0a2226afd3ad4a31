"""Layers in the styles of course handouts: checked, and trained as PyTorch would train them."""

import numpy as np
import pytest
import torch
from torch import nn

import mlpcls

X = np.random.default_rng(0).normal(size=(6, 3))


class Attributes:
    """NumPy, with gradients that only `backward` creates."""

    def __init__(self, factor=1):
        self.W, self.b, self.factor = (
            np.random.default_rng(1).normal(size=(3, 3)),
            np.zeros((1, 3)),
            factor,
        )

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, d):
        self.grad_W, self.grad_b, self.dx = self.factor * self.x.T @ d, d.sum(0), d @ self.W.T
        return self.dx

    def update(self, lr):
        self.W -= lr * self.grad_W


class Tensors:
    def __init__(self, factor=1):
        self.params = {"W": torch.tensor(Attributes().W).float(), "b": torch.zeros(1, 3)}
        self.grads, self.factor = {}, factor

    def forward(self, x):
        self.inputs = x
        return torch.matmul(x, self.params["W"]) + self.params["b"]

    def backward(self, d):
        self.grads["W"], self.grads["b"] = (
            self.factor * torch.matmul(self.inputs.T, d),
            torch.sum(d, dim=0),
        )
        return torch.matmul(d, self.params["W"].T)


class Aliased(Attributes):
    def __init__(self, factor=1):
        super().__init__(factor)
        self.params = {"W": self.W, "b": self.b}


class Lists:
    def __init__(self, factor=1):
        self.params, self.factor = [Attributes().W, np.zeros(3)], factor
        self.grads = [np.zeros((3, 3)), np.zeros(3)]

    def forward(self, x):
        self.x = x
        return x @ self.params[0] + self.params[1]

    def backward(self, d):
        self.grads[0][...], self.grads[1][...] = self.factor * self.x.T @ d, d.sum(0)
        return d @ self.params[0].T


class Module(nn.Module):
    def __init__(self, factor=1):
        super().__init__()
        self.W, self.b, self.factor = nn.Parameter(Tensors().params["W"]), torch.zeros(3), factor

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, d):
        self.dW, self.db = self.factor * self.x.t() @ d, d.sum(dim=0)
        return d @ self.W.t()


class Nested:
    def __init__(self, factor=1):
        self.inner = Tensors(factor)
        self.layers = [self.inner]

    def forward(self, x):
        return self.inner.forward(x)

    def backward(self, d):
        return self.inner.backward(d)


class ReLU:
    """Its forward pass would also run on NumPy arrays."""

    params = None

    def forward(self, x):
        self.mask = x > 0
        return x * self.mask

    def backward(self, d):
        return d * self.mask.float()


class UnusualNames:
    """Only their shapes tell which gradient belongs to which weight."""

    def __init__(self, factor=1):
        self.theta = Attributes().W
        self.b = np.zeros((1, 3))
        self.factor = factor

    def forward(self, x):
        self.x = x
        return x @ self.theta + self.b

    def backward(self, d):
        self.nabla_1 = self.factor * self.x.T @ d
        self.nabla_2 = d.sum(0)
        return d @ self.theta.T


class Delegating:
    """Its gradients are created by a method that `backward` calls."""

    def __init__(self, factor=1):
        self.kernel = Attributes().W
        self.offset = np.zeros(3)
        self.factor = factor

    def forward(self, x):
        self.x = x
        return x @ self.kernel + self.offset

    def backward(self, d):
        self.store_gradients(d)
        return d @ self.kernel.T

    def store_gradients(self, d):
        self.d_kernel = self.factor * self.x.T @ d
        self.d_offset = d.sum(0)


STYLES = [Attributes, Tensors, Aliased, Lists, Module, Nested, UnusualNames, Delegating]


@pytest.mark.parametrize("style", STYLES)
def test_weight_gradients_are_checked(style):
    assert len(mlpcls.check_gradients(style(), X).faults) == 3
    assert mlpcls.check_gradients(style(), torch.tensor(X).float())
    wrong = mlpcls.check_gradients(style(-7), X)
    assert not wrong and "7 times too large, and its sign is wrong" in str(wrong)


@pytest.mark.parametrize("style", STYLES)
def test_it_trains_as_pytorch_does(style):
    ours, theirs = mlpcls.ByHand(style(), ReLU()), nn.Sequential(nn.Linear(3, 3), nn.ReLU())
    theirs[0].load_state_dict({"weight": Tensors().params["W"].T, "bias": torch.zeros(3)})
    x = torch.tensor(X).float()
    for module in (ours, theirs):
        optimizer = torch.optim.SGD(module.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (module(x) - 1).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours(x), theirs(x))


def test_what_was_not_checked_does_not_pass():
    class Accumulating(Tensors):
        def backward(self, d):
            self.grads["W"] += self.inputs.T @ d
            self.grads["b"] = d.sum(0)
            return d @ self.params["W"].T

    class Scale:
        def __init__(self):
            self.theta = np.ones(3)

        def forward(self, x):
            return x * self.theta

        def backward(self, d):
            self.nabla = -d.sum(0)
            return d  # which is right only while theta is 1

    assert "W: it accumulates" in str(mlpcls.check_gradients(Accumulating(), X))
    assert all(mlpcls.check_gradients(Scale(), X).faults[name] for name in ("the input", "theta"))
    assert "can't be checked" in str(mlpcls.check_gradients(Attributes(-7), 0 * X))


@pytest.mark.parametrize("factor", [1, 2])
def test_a_whole_model_need_not_return_the_inputs_gradient(factor):
    class Model(Nested):
        def backward(self, d):
            self.inner.backward(d)

    check = mlpcls.check_gradients(Model(factor), X)
    assert bool(check) == (factor == 1) and list(check.faults) == ["inner.W", "inner.b"]


def test_constants_caches_and_single_precision_are_no_faults():
    class Standardize:
        def __init__(self):
            self.std = np.array([1.0, 2.0, 3.0])

        def forward(self, x):
            return x.astype(np.float32) / self.std.astype(np.float32)

        def backward(self, d):
            return d / self.std

    used = Attributes()
    used.backward(used.forward(X))
    assert list(mlpcls.check_gradients(used, X).faults) == ["the input", "W", "b"]
    assert mlpcls.check_gradients(Standardize(), X) and mlpcls.check_gradients(ReLU(), X)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_loss_that_calls_its_models_backward(factor):
    class BCE:
        def __init__(self, model):
            self.model = model

        def forward(self, p, y):
            self.p, self.y = p, y
            return -(y.t() @ torch.log(p) + (1 - y).t() @ torch.log(1 - p)).squeeze(1) / len(p)

        def backward(self):
            self.model.backward(
                factor * ((1 - self.y) / (1 - self.p) - self.y / self.p) / len(self.p)
            )

    p, y = torch.tensor([[0.2], [0.7], [0.4]]), torch.tensor([[0.0], [1.0], [1.0]])
    assert bool(mlpcls.check_gradients(BCE(Tensors()), p, y)) == (factor == 1)


def test_running_statistics_are_in_the_state_dict():
    class Center:
        def __init__(self):
            self.running_mean, self.training = np.zeros(3), True

        def forward(self, x):
            if self.training:
                self.running_mean = 0.5 * self.running_mean + 0.5 * x.mean(0)
            return x - self.running_mean

        def backward(self, d):
            return d

    trained, loaded = mlpcls.ByHand(Center()), mlpcls.ByHand(Center())
    trained(torch.tensor(X))
    loaded.load_state_dict(trained.state_dict())
    assert loaded.eval()(torch.tensor(X)).numpy() == pytest.approx(X - X.mean(0) / 2, abs=1e-6)


def parameter_names(layer):
    return [name for name, _ in mlpcls.ByHand(layer)[0].named_parameters()]


def test_finding_the_weights_leaves_the_layer_and_the_random_state_alone():
    class Noisy(Delegating):
        def forward(self, x):
            return super().forward(x * np.random.rand(*x.shape))

    layer = Noisy()
    np.random.seed(0)
    assert parameter_names(layer) == ["kernel", "offset"]
    assert list(vars(layer)) == ["kernel", "offset", "factor"]
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_a_used_layers_caches_and_constants_are_no_weights():
    class Masked(Attributes):
        def __init__(self):
            super().__init__()
            self.mask = np.tri(3)

    layer = Masked()
    assert parameter_names(layer) == ["W", "b"]
    layer.backward(layer.forward(X))
    assert parameter_names(layer) == ["W", "b"]


def test_a_scalar_weight_gets_its_gradient():
    class Gain:
        def __init__(self):
            self.gain = 2.0

        def forward(self, x):
            self.x = x
            return x * self.gain

        def backward(self, d):
            self.d_gain = (d * self.x).sum()
            return d * self.gain

    module = mlpcls.ByHand(Gain())
    module(torch.tensor(X)).sum().backward()
    assert module[0].gain.grad.item() == pytest.approx(X.sum())


def test_a_layer_whose_input_width_cannot_be_guessed_trains_its_weights_but_not_its_constants():
    class PerChannel:
        def __init__(self):
            self.gain = np.ones(2)
            self.shift = np.ones(2)

        def forward(self, x):
            self.x = x.reshape(len(x), 5, 2)
            return (self.x * self.gain + self.shift).reshape(x.shape)

        def backward(self, d):
            self.d_gain = (d.reshape(self.x.shape) * self.x).sum(axis=(0, 1))
            return d

    module = mlpcls.ByHand(PerChannel())
    x = torch.arange(20.0).reshape(2, 10)
    module(x).sum().backward()
    torch.testing.assert_close(module[0].gain.grad, x.reshape(-1, 2).sum(dim=0))
    assert module[0].shift.grad is None


def test_a_weight_whose_gradient_is_never_stored_is_reported(capsys):
    class Forgetful:
        def __init__(self):
            self.W = np.array([[1.0], [-2.0]])

        def forward(self, x):
            return x @ self.W

        def backward(self, d):
            return d @ self.W.T

    assert "W: it is all zeros, or was never set" in str(
        mlpcls.check_gradients(Forgetful(), X[:, :2])
    )
    mlpcls.train("moons", model=lambda *sizes: mlpcls.ByHand(Forgetful()), epochs=2, plots=False)
    assert "no gradient reaches 0.W" in capsys.readouterr().err
