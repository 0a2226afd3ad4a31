"""Beginners' submissions, each with one common mistake.

A submission is a function that returns the keywords of `mlpcls.train`. The classes at the top are
correct, and each submission changes one thing.
"""

import numpy as np
import torch
from torch import nn

import mlpcls


class Net(nn.Module):
    def __init__(self, n_outputs=1):
        super().__init__()
        self.fc1 = nn.Linear(2, 16)
        self.fc2 = nn.Linear(16, n_outputs)

    def forward(self, x):
        return self.fc2(torch.tanh(self.fc1(x)))


class GradientDescent:
    def __init__(self, parameters, lr=1.0):
        self.parameters = list(parameters)
        self.lr = lr

    def zero_grad(self):
        for p in self.parameters:
            p.grad = None

    def step(self):
        for p in self.parameters:
            p.data -= self.lr * p.grad


class Linear:
    def __init__(self, n_in, n_out):
        self.params = {"W": np.random.randn(n_in, n_out), "b": np.zeros(n_out)}
        self.grads = {"W": 0, "b": 0}

    def forward(self, x):
        self.x = x
        return x @ self.params["W"] + self.params["b"]

    def backward(self, d):
        self.grads["W"] = self.x.T @ d
        self.grads["b"] = d.sum(axis=0)
        return d @ self.params["W"].T


class Logistic:
    def forward(self, x):
        self.y = 1 / (1 + np.exp(-x))
        return self.y

    def backward(self, d):
        return d * self.y * (1 - self.y)


class Chain:
    def __init__(self, linear=Linear, activation=Logistic):
        self.layers = [linear(2, 16), activation(), linear(16, 1), Logistic()]

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, d):
        for layer in reversed(self.layers):
            d = layer.backward(d)


class BinaryCrossEntropy:
    def __init__(self, model):
        self.model = model

    def forward(self, p, y):
        self.p, self.y = p, y
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

    def gradient(self):
        return ((1 - self.y) / (1 - self.p) - self.y / self.p) / len(self.y)

    def backward(self):
        self.model.backward(self.gradient())


class BatchDescent:
    def __init__(self, model, lr=3.0):
        self.layers = [layer for layer in model.layers if hasattr(layer, "params")]
        self.lr = lr

    def step(self):
        for layer in self.layers:
            for key in layer.params:
                layer.params[key] = layer.params[key] - self.lr * layer.grads[key]


def with_optimizer(make, **settings):
    model = Net()
    return {"model": model, "optimizer": make(model.parameters(), **settings)}


def by_hand(model=None, loss=BinaryCrossEntropy, optimizer=BatchDescent):
    model = model or Chain()
    return {"model": model, "loss_fn": loss(model), "optimizer": optimizer(model)}


# Modules


def final_relu():
    return {"model": nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1), nn.ReLU())}


def no_activation():
    return {"model": nn.Sequential(nn.Linear(2, 16), nn.Linear(16, 16), nn.Linear(16, 1))}


def softmax_before_cross_entropy():
    return {"model": nn.Sequential(Net(2), nn.Softmax(dim=1)), "loss_fn": nn.CrossEntropyLoss()}


def softmax_over_the_rows():
    return {"model": nn.Sequential(Net(2), nn.Softmax(dim=0))}


def layers_in_a_plain_list():
    class Listed(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = [nn.Linear(2, 4), nn.Linear(4, 4)]
            self.out = nn.Linear(4, 1)

        def forward(self, x):
            for layer in self.hidden:
                x = torch.tanh(layer(x))
            return self.out(x)

    return {"model": Listed()}


def layer_made_in_forward():
    class Forgetful(Net):
        def forward(self, x):
            return self.fc2(torch.tanh(nn.Linear(2, 16)(x)))

    return {"model": Forgetful()}


def weights_start_at_zero():
    model = Net()
    for p in model.parameters():
        nn.init.zeros_(p)
    return {"model": model}


def dropout_takes_the_share_to_keep():
    hidden = [nn.Linear(2, 16), nn.ReLU(), nn.Dropout(0.95)]
    return {"model": nn.Sequential(*hidden, nn.Linear(16, 1))}


def relu_before_the_softmax():
    return {"model": nn.Sequential(Net(2), nn.ReLU(), nn.Softmax(dim=1))}


# Optimizers, losses and schedulers


def update_replaces_the_weights():
    class Replacing(GradientDescent):
        def step(self):
            for p in self.parameters:
                p.data = -self.lr * p.grad

    return with_optimizer(Replacing)


def parameters_kept_as_a_generator():
    class Exhausted(GradientDescent):
        def __init__(self, parameters):
            self.parameters = parameters
            self.lr = 1.0

    return with_optimizer(Exhausted)


def weight_decay_far_too_strong():
    return with_optimizer(torch.optim.SGD, lr=0.5, weight_decay=0.9)


def update_rebinds_the_name():
    class Rebinding(GradientDescent):
        def step(self):
            for p in self.parameters:
                p = p - self.lr * p.grad

    return with_optimizer(Rebinding)


def update_adds_the_gradient():
    class Ascent(GradientDescent):
        def step(self):
            for p in self.parameters:
                p.data += self.lr * p.grad

    return with_optimizer(Ascent)


def zero_grad_clears_nothing():
    class Accumulating(GradientDescent):
        def zero_grad(self):
            pass

    return with_optimizer(Accumulating)


def optimizer_of_another_model():
    return {"model": Net(), "optimizer": torch.optim.SGD(Net().parameters(), lr=1.0)}


def rate_far_too_high():
    return with_optimizer(torch.optim.SGD, lr=1000)


def rate_far_too_low():
    return with_optimizer(torch.optim.SGD, lr=1e-5)


def scheduler_ends_the_training():
    made = with_optimizer(torch.optim.SGD, lr=1.0)
    return {**made, "scheduler": torch.optim.lr_scheduler.ExponentialLR(made["optimizer"], 0.1)}


def loss_without_its_minus():
    def loss_fn(p, y):
        return (y * torch.log(p) + (1 - y) * torch.log(1 - p)).mean()

    return {"model": nn.Sequential(Net(), nn.Sigmoid()), "loss_fn": loss_fn}


def loss_of_the_positive_rows_only():
    def loss_fn(p, y):
        return -(y * torch.log(p)).mean()

    return {"model": nn.Sequential(Net(), nn.Sigmoid()), "loss_fn": loss_fn}


# Layers by hand


def gradients_accumulate():
    class Accumulating(Linear):
        def backward(self, d):
            self.grads["W"] += self.x.T @ d
            self.grads["b"] += d.sum(axis=0)
            return d @ self.params["W"].T

    return by_hand(Chain(linear=Accumulating))


def derivative_of_the_input_not_the_output():
    class Wrong(Logistic):
        def forward(self, x):
            self.x = x
            return super().forward(x)

        def backward(self, d):
            return d * self.x * (1 - self.x)

    return {"model": mlpcls.ByHand(Linear(2, 16), Wrong(), Linear(16, 1))}


def update_by_hand_is_not_stored():
    class Discarding(BatchDescent):
        def step(self):
            for layer in self.layers:
                for key, value in layer.params.items():
                    value = value - self.lr * layer.grads[key]

    return by_hand(optimizer=Discarding)


def loss_gradient_has_the_wrong_sign():
    class Reversed(BinaryCrossEntropy):
        def gradient(self):
            return (self.y / self.p - (1 - self.y) / (1 - self.p)) / len(self.y)

    return by_hand(loss=Reversed)
