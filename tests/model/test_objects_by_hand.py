"""Whole models, losses and optimizers without autograd, in the conventions that courses teach."""

import copy

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs, make_moons

import mlpcls

X, LABELS = make_blobs(45, centers=3, cluster_std=0.3, center_box=(-2, 2), random_state=0)
ONE_HOT = np.eye(3)[LABELS]
N_EPOCHS = 5
BATCH_SIZE = 22  # which leaves a last batch of one row
LR = 0.3
PLAIN = {
    **{"preset": "textbook", "scaling": "none", "split": [1, 0, 0], "shuffle": False},
    **{"epochs": N_EPOCHS, "batch_size": BATCH_SIZE, "plots": False, "quiet": True},
}


class Dense:
    def __init__(self, n_inputs, n_units, averages):
        self.W = np.random.default_rng(n_inputs).normal(size=(n_inputs, n_units))
        self.b = np.zeros(n_units)
        self.dW = np.zeros_like(self.W)
        self.db = np.zeros_like(self.b)
        self.averages = averages

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, d):
        divisor = len(d) if self.averages else 1
        self.dW[...] = self.x.T @ d / divisor
        self.db[...] = d.sum(axis=0) / divisor
        return d @ self.W.T


class Tanh:
    def forward(self, x):
        self.a = np.tanh(x)
        return self.a

    def backward(self, d):
        return d * (1 - self.a**2)


class Softmax:
    def __init__(self, passes_on):
        self.passes_on = passes_on

    def forward(self, x):
        powers = np.exp(x - x.max(axis=1, keepdims=True))
        self.p = powers / powers.sum(axis=1, keepdims=True)
        return self.p

    def backward(self, d):
        if self.passes_on:
            return d
        return self.p * (d - (d * self.p).sum(axis=1, keepdims=True))


class Network:
    def __init__(self, averages, passes_on):
        self.first = Dense(2, 4, averages)
        self.second = Dense(4, 3, averages)
        self.layers = [self.first, Tanh(), self.second, Softmax(passes_on)]

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, d):
        for layer in reversed(self.layers):
            d = layer.backward(d)

    def arrays(self):
        return [self.first.W, self.first.b, self.second.W, self.second.b]


class CrossEntropy:
    def __init__(self, averages, passes_on, factor=1):
        self.averages = averages
        self.passes_on = passes_on
        self.factor = factor

    def forward(self, p, targets):
        self.p = p
        self.targets = targets
        return -(targets * np.log(p)).sum() / len(p)

    def backward(self):
        gradient = self.p - self.targets if self.passes_on else -self.targets / self.p
        divisor = 1 if self.averages else len(self.p)
        return self.factor * gradient / divisor


class SignDescent:
    """No built-in optimizer takes its steps. It keeps the arrays, and not the layers."""

    def __init__(self, model):
        self.weights = model.arrays()
        self.gradients = [model.first.dW, model.first.db, model.second.dW, model.second.db]
        self.lr = 0.01

    def step(self):
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight -= self.lr * (np.sign(gradient) + gradient)


class Descent(SignDescent):
    def step(self):
        for weight, gradient in zip(self.weights, self.gradients, strict=True):
            weight -= LR * gradient


def plain_loop(model, loss, optimizer):
    for _ in range(N_EPOCHS):
        for start in range(0, len(X), BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            loss.forward(model.forward(X[rows]), ONE_HOT[rows])
            model.backward(loss.backward())
            optimizer.step()


def assert_same_weights(model, twin):
    for ours, theirs in zip(model.arrays(), twin.arrays(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def module_findings(run):
    return [finding["message"] for finding in run.findings if finding["code"] == "module"]


CONVENTIONS = [(False, False), (True, False), (False, True), (True, True)]


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_students_loss_and_optimizer_are_what_trains(convention):
    twin = Network(*convention)
    plain_loop(twin, CrossEntropy(*convention), SignDescent(twin))
    model = Network(*convention)
    own = {"loss_fn": CrossEntropy(*convention), "optimizer": SignDescent(model)}
    run = mlpcls.train((X, LABELS), model=model, **own, **PLAIN)
    assert_same_weights(model, twin)
    assert not module_findings(run)
    assert run.model.classifier_.architecture.engine_name("autograd") == "your backward passes"
    assert run.history["lr"] == [0.01] * N_EPOCHS
    np.testing.assert_allclose(run.model.predict_proba(X), twin.forward(X), atol=1e-4)


@pytest.mark.parametrize("loss_fn", [None, lambda p, y: -(y * p.log()).sum(dim=1).mean()])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_loss_from_autograd_follows_the_models_convention(convention, loss_fn):
    twin = Network(*convention)
    plain_loop(twin, CrossEntropy(*convention), Descent(twin))
    model = Network(*convention)
    run = mlpcls.train((X, LABELS), model=model, loss_fn=loss_fn, lr=LR, momentum=0, **PLAIN)
    assert_same_weights(model, twin)
    assert not module_findings(run)


@pytest.mark.parametrize(
    ("of_model", "of_loss", "words"),
    [
        ((True, True), (False, True), "N times too small"),
        ((False, True), (True, True), "N times too large"),
        ((False, False), (False, True), "only one of the two applies the derivative"),
    ],
)
def test_conventions_that_do_not_match_train_as_written_and_are_named(of_model, of_loss, words):
    twin = Network(*of_model)
    plain_loop(twin, CrossEntropy(*of_loss), SignDescent(twin))
    model = Network(*of_model)
    own = {"loss_fn": CrossEntropy(*of_loss), "optimizer": SignDescent(model)}
    (message,) = module_findings(mlpcls.train((X, LABELS), model=model, **own, **PLAIN))
    assert words in message
    assert_same_weights(model, twin)


def test_a_mistake_is_blamed_on_its_layer_in_any_convention():
    model = Network(averages=True, passes_on=True)
    model.first.averages = False
    model.layers[1].backward = lambda d: d
    (message,) = module_findings(mlpcls.train((X, LABELS), model=model, **PLAIN))
    assert "the gradient of first.W, first.b differs" in message


def test_a_backward_with_the_wrong_sign_is_refused():
    loss_fn = CrossEntropy(True, True, factor=-1)
    with pytest.raises(mlpcls.InputError, match="loss_fn gives every gradient the wrong sign"):
        mlpcls.train((X, LABELS), model=Network(True, True), loss_fn=loss_fn, **PLAIN)


def test_a_backward_that_wants_the_labels_is_refused():
    model = Network(True, True)
    model.backward = lambda x, y: None
    with pytest.raises(mlpcls.InputError, match="must take one argument"):
        mlpcls.train((X, LABELS), model=model, **PLAIN)


def test_clip_is_refused_where_the_optimizer_would_not_see_it():
    model = Network(True, True)
    with pytest.raises(mlpcls.InputError, match="clip would have no effect"):
        mlpcls.train((X, LABELS), model=model, optimizer=Descent(model), clip=1, **PLAIN)


@pytest.mark.parametrize(("averages", "passes_on"), CONVENTIONS)
def test_check_gradients_says_which_convention_it_found(averages, passes_on):
    of_model = mlpcls.check_gradients(Network(averages, passes_on), X[:5])
    p = Network(averages, passes_on).forward(X[:5])
    of_loss = mlpcls.check_gradients(CrossEntropy(averages, passes_on), p, ONE_HOT[:5])
    assert of_model and of_loss
    assert ("by the number of rows" in str(of_model)) == averages
    assert ("through its last softmax" in str(of_model)) == passes_on
    assert ("leaves out the 1/N" in str(of_loss)) == averages
    assert ("gradient for the logits" in str(of_loss)) == passes_on


def test_check_gradients_finds_the_convention_of_one_layer():
    assert "by the number of rows" in mlpcls.check_gradients(Dense(2, 4, True), X[:5]).convention
    assert "p − y" in mlpcls.check_gradients(Softmax(True), X[:5]).convention


def test_check_gradients_blames_only_the_mistake_of_a_model_that_has_a_convention():
    model = Network(averages=True, passes_on=True)
    model.layers[1].backward = lambda d: d
    check = mlpcls.check_gradients(model, X[:5])
    assert [name for name, fault in check.faults.items() if fault] == ["first.W", "first.b"]


class Neuron:
    """Logistic regression on tensors, with its weights in a dict."""

    def __init__(self):
        self.params = {"w": torch.tensor([[0.5], [-0.2]]), "b": torch.zeros(1)}
        self.grads = {}

    def forward(self, x):
        self.x = x
        self.p = torch.sigmoid(x @ self.params["w"] + self.params["b"])
        return self.p

    def backward(self, d_p):
        d_z = d_p * self.p * (1 - self.p)
        self.grads = {"w": self.x.T @ d_z, "b": d_z.sum(dim=0)}


class SquaredError:
    """Its backward passes the gradient to the model."""

    def __init__(self, model):
        self.model = model

    def __call__(self, p, y):
        self.error = p - y
        return self.error.square().mean()

    def backward(self):
        self.model.backward(2 * self.error / len(self.error))


class Rebinding:
    """It makes new tensors, and puts them in place of the old ones."""

    def __init__(self, model):
        self.model = model

    def step(self):
        params = self.model.params
        for key in params:
            params[key] = params[key] - 2 * self.model.grads[key]


def test_a_loss_may_call_its_models_backward_and_an_optimizer_may_rebind_the_weights():
    x, y = make_moons(40, random_state=0)
    model = Neuron()
    own = {"model": model, "loss_fn": SquaredError(model), "optimizer": Rebinding(model)}
    twin, loss, optimizer = copy.deepcopy(list(own.values()))
    for _ in range(2 * N_EPOCHS):
        loss(twin.forward(torch.tensor(x).float()), torch.tensor(y).float()[:, None])
        loss.backward()
        optimizer.step()

    for _ in range(2):  # the second run goes on from the first
        run = mlpcls.train((x, y), **own, **PLAIN | {"batch_size": "full"})
    torch.testing.assert_close(model.params, twin.params)
    assert not module_findings(run) and "lr" not in run.history
