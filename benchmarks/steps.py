"""Microseconds per training step per model: mlpcls beside plain PyTorch, scikit-learn and JAX.

All train ReLU networks with Adam in float32 on the same rows, reshuffled each epoch. Only mlpcls
also scores dev rows and keeps checkpoints. Each figure is the best of several interleaved rounds,
without set-up or compilation. For eight models JAX is tried in three ways, and mlpcls is set
against the best of them on each network.

A contender is a function of `(x, y, widths, batch_size, epochs)`. It returns the seconds that one
model took, and the last epoch's loss.
"""

import argparse
import itertools
import time
import warnings
from functools import partial

import common
import numpy as np
import torch
from sklearn.neural_network import MLPClassifier

from mlpcls.config.schema import Config
from mlpcls.cores import usable_cores
from mlpcls.data.dataset import from_arrays
from mlpcls.ensemble.members import RecipeTraining, initial_state, make_job
from mlpcls.planning.encoded_dataset import encode_dataset
from mlpcls.planning.experiment import build_experiment

# Each has the layers' widths, from the inputs to the classes, and the batch size.
NETWORKS = [
    ((2, 16, 3), 64),
    ((13, 50, 3), 20),
    ((32, 64, 64, 10), 32),
    ((21, 100, 37, 5), 50),
    ((64, 96, 96, 96, 96, 7), 100),
    ((32, 128, 128, 10), 256),
    ((300, 200, 26), 128),
    ((32, 256, 256, 256, 10), 256),
]
LR = 1e-3
N_DEV = 64
N_MODELS = 8
MAX_LOSS_DIFFERENCE = 0.1

# By the activations in a batch: light networks run longer, to be timed well, and heavy ones less.
MAX_LIGHT_VALUES = 2_000
MIN_HEAVY_VALUES = 40_000


def make_rows(n_rows, d_in, n_classes):
    """Return random rows, with noisy labels from a random network."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, d_in)).astype(np.float32)
    hidden = np.tanh(x @ rng.normal(size=(d_in, 16)) / d_in**0.5)
    logits = hidden @ rng.normal(size=(16, n_classes))
    return x, (logits + rng.gumbel(size=logits.shape)).argmax(1)


def train_mlpcls(x, y, widths, batch_size, epochs, n_members=1, device="cpu"):
    config = Config(
        dataset={"name": "blobs", "split": [len(x), N_DEV, 0]},
        hidden_size=widths[1:-1],
        activation="relu",
        optimizer="adamw",
        lr=LR,
        epochs=epochs,
        batch_size=batch_size,
        device=device,
        engine="backprop" if device == "cpu" else "autograd",
    )
    names = [f"x{j}" for j in range(widths[0])]
    classes = [str(c) for c in range(widths[-1])]
    x_with_dev = np.concatenate([x, x[:N_DEV]])
    y_with_dev = np.concatenate([y, y[:N_DEV]])
    data = from_arrays(config.dataset, x_with_dev, y_with_dev, names, classes)
    encoded = encode_dataset(config, data)
    experiment = build_experiment(config, encoded)
    job = make_job([experiment.with_settings(seed=seed) for seed in range(n_members)], encoded)

    epoch_ends = []
    training = RecipeTraining(job, initial_state(job))
    training.train(lambda _: epoch_ends.append(time.perf_counter()))
    seconds_per_epoch = np.diff(epoch_ends).mean()  # leaves out the first, which holds the set-up
    loss = np.mean([log.train_scores[-1].loss for log in training.logs])
    return seconds_per_epoch * epochs / n_members, loss


def train_pytorch(x, y, widths, batch_size, epochs, device="cpu"):
    torch.manual_seed(0)
    x = torch.from_numpy(x).to(device)
    y = torch.from_numpy(y).to(device)
    layers = []
    for d_in, d_out in itertools.pairwise(widths):
        layers += [torch.nn.Linear(d_in, d_out), torch.nn.ReLU()]
    net = torch.nn.Sequential(*layers[:-1]).to(device)
    optimizer = torch.optim.Adam(net.parameters(), lr=LR)

    started = time.perf_counter()
    for _ in range(epochs):
        losses = []
        for rows in torch.randperm(len(x), device=device).split(batch_size):
            loss = torch.nn.functional.cross_entropy(net(x[rows]), y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    mean_loss = torch.stack(losses).mean().item()  # waits for a GPU to finish
    return time.perf_counter() - started, mean_loss


def train_scikit_learn(x, y, widths, batch_size, epochs):
    model = MLPClassifier(
        widths[1:-1], alpha=0, batch_size=batch_size, max_iter=epochs, n_iter_no_change=epochs
    )
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # that it hasn't converged
        model.fit(x, y)
    return time.perf_counter() - started, model.loss_


def cpu_contenders():
    """Return the contenders by name, and pairs of one of ours and the peers it is set against."""
    import jax_steps

    n_processes = min(usable_cores(None), N_MODELS)
    train_on_all_cores = jax_steps.in_processes(n_processes)
    plain = {"PyTorch": train_pytorch, "scikit-learn": train_scikit_learn}
    jax_for_many = {
        "JAX vmap": partial(jax_steps.train, n_models=N_MODELS),
        "JAX per core": partial(train_on_all_cores, n_each=1),
    }
    n_each = N_MODELS // n_processes
    if n_each > 1:
        jax_for_many["JAX both"] = partial(train_on_all_cores, n_each=n_each)

    many_members = f"{N_MODELS} members"
    contenders = {
        **plain,
        "JAX": jax_steps.train,
        **jax_for_many,
        "1 member": train_mlpcls,
        many_members: partial(train_mlpcls, n_members=N_MODELS),
    }
    comparisons = [
        ("1 member", ["JAX"]),
        ("1 member", list(plain)),
        (many_members, list(jax_for_many)),
        (many_members, list(plain)),
    ]
    return contenders, comparisons


def gpu_contenders(device):
    contenders = {
        "PyTorch": partial(train_pytorch, device=device),
        "1 member": partial(train_mlpcls, device=device),
        "64 members": partial(train_mlpcls, n_members=64, device=device),
    }
    return contenders, [("1 member", ["PyTorch"]), ("64 members", ["PyTorch"])]


def steps_and_epochs(widths, batch_size, device):
    """Return the steps in an epoch, and the number of epochs to time."""
    n_values = batch_size * sum(widths)
    if device == "cpu" and n_values > MIN_HEAVY_VALUES:
        return 25, 5
    if device == "cpu" and n_values < MAX_LIGHT_VALUES:
        return 100, 10
    return 100, 5


def time_contenders(contenders, widths, batch_size, n_rounds, device):
    """Return each contender's best microseconds per step, and its final loss."""
    n_steps, epochs = steps_and_epochs(widths, batch_size, device)
    x, y = make_rows(batch_size * n_steps, widths[0], widths[-1])
    for train in contenders.values():  # warms up, and compiles
        train(x, y, widths, batch_size, 2)

    times = dict.fromkeys(contenders, np.inf)
    losses = {}
    for _ in range(n_rounds):
        for name, train in contenders.items():
            time.sleep(0.1)  # lets the last contender's idle threads stop spinning
            seconds, losses[name] = train(x, y, widths, batch_size, epochs)
            times[name] = min(times[name], 1e6 * seconds / (epochs * n_steps))
    return times, losses


def require_alike(losses):
    """Exit unless all contenders have learnt about as much, which shows that all did the work."""
    # scikit-learn starts from larger weights, so it learns a little sooner.
    others = [loss for name, loss in losses.items() if name != "scikit-learn"]
    difference = max(abs(loss - losses["PyTorch"]) for loss in others)
    if difference > MAX_LOSS_DIFFERENCE or max(losses.values()) > 2 * min(losses.values()):
        raise SystemExit(f"The losses are not alike: {losses}")


def print_speedup(name, peers, results):
    """Print how many times as fast one of ours is as the fastest of its peers."""
    ratios = []
    for times in results:
        fastest_peer = min(times[peer] for peer in peers)
        ratios.append(fastest_peer / times[name])
    mean = common.geometric_mean(ratios)
    print(f"{name} against {' or '.join(peers)}: {mean:.2f}x, at worst {min(ratios):.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.device == "cpu":
        contenders, comparisons = cpu_contenders()
    else:
        contenders, comparisons = gpu_contenders(args.device)

    names = "".join(f"{name:>13}" for name in contenders)
    print(f"{'layers, batch':24}{names}   final losses")
    results = []
    for widths, batch_size in NETWORKS:
        times, losses = time_contenders(contenders, widths, batch_size, args.rounds, args.device)
        label = f"{'-'.join(map(str, widths))}, {batch_size}"
        figures = "".join(f"{microseconds:13.1f}" for microseconds in times.values())
        loss_range = f"{min(losses.values()):.2f} to {max(losses.values()):.2f}"
        print(f"{label:24}{figures}   {loss_range}", flush=True)
        require_alike(losses)
        results.append(times)
    for name, peers in comparisons:
        print_speedup(name, peers, results)


if __name__ == "__main__":
    main()
