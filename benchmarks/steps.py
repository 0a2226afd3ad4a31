"""Microseconds per training step per model: mlpcls beside plain PyTorch, scikit-learn and JAX.

All train ReLU networks with Adam in float32 on the same rows, reshuffled each epoch. Only mlpcls also scores dev rows
and keeps checkpoints. Each figure is the best of several interleaved rounds, without set-up or compilation.
For eight models JAX is tried in three ways, and mlpcls is set against the best of them on each shape.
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
from mlpcls.planning import experiment
from mlpcls.planning.encoded_dataset import encode_dataset

# inputs, hidden layers, classes, batch
SHAPES = [
    (2, (16,), 3, 64),
    (13, (50,), 3, 20),
    (32, (64, 64), 10, 32),
    (21, (100, 37), 5, 50),
    (64, (96, 96, 96, 96), 7, 100),
    (32, (128, 128), 10, 256),
    (300, (200,), 26, 128),
    (32, (256, 256, 256), 10, 256),
]
LR = 1e-3
N_DEV = 64


def make_rows(n, d_in, n_classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d_in)).astype(np.float32)
    scores = np.tanh(x @ rng.normal(size=(d_in, 16)) / d_in**0.5) @ rng.normal(size=(16, n_classes))
    return x, (scores + rng.gumbel(size=scores.shape)).argmax(1)


def ours(n_members, device):
    def train(x, y, widths, batch, epochs):
        settings = {
            "hidden_size": widths[1:-1],
            "activation": "relu",
            "optimizer": "adamw",
            "lr": LR,
            "epochs": epochs,
        }
        dataset = {"name": "blobs", "split": [len(x), N_DEV, 0]}
        engine = "backprop" if device == "cpu" else "autograd"
        config = Config(dataset=dataset, batch_size=batch, device=device, engine=engine, **settings)
        names, classes = [f"x{j}" for j in range(widths[0])], [str(c) for c in range(widths[-1])]
        data = from_arrays(config.dataset, np.r_[x, x[:N_DEV]], np.r_[y, y[:N_DEV]], names, classes)
        encoded = encode_dataset(config, data)
        members = [
            experiment.build_experiment(config.model_copy(update={"seed": seed}), encoded)
            for seed in range(n_members)
        ]
        job = make_job(members, encoded)
        ends = []
        training = RecipeTraining(job, initial_state(job))
        training.train(lambda _: ends.append(time.perf_counter()))
        seconds_per_epoch = np.diff(ends).mean()  # the first epoch holds the set-up
        return seconds_per_epoch * epochs / n_members, np.mean(
            [log.train_scores[-1].loss for log in training.logs]
        )

    return train


def plain_torch(device):
    def train(x, y, widths, batch, epochs):
        torch.manual_seed(0)
        x, y = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
        layers = [
            part
            for pair in itertools.pairwise(widths)
            for part in (torch.nn.Linear(*pair), torch.nn.ReLU())
        ]
        net = torch.nn.Sequential(*layers[:-1]).to(device)
        optimizer = torch.optim.Adam(net.parameters(), lr=LR)
        started = time.perf_counter()
        for _ in range(epochs):
            losses = []
            for rows in torch.randperm(len(x), device=device).split(batch):
                loss = torch.nn.functional.cross_entropy(net(x[rows]), y[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.detach())
        loss = torch.stack(losses).mean().item()
        return time.perf_counter() - started, loss

    return train


def scikit_learn(x, y, widths, batch, epochs):
    model = MLPClassifier(
        widths[1:-1], alpha=0, batch_size=batch, max_iter=epochs, n_iter_no_change=epochs
    )
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, y)
    return time.perf_counter() - started, model.loss_


def on_cpu():
    """The contenders, and for each of ours the peers whose fastest it is set against."""
    import jax_steps

    n_processes = min(usable_cores(None), 8)
    everywhere = jax_steps.in_processes(n_processes)
    for_eight = {
        "JAX vmap": partial(jax_steps.train, n_models=8),
        "JAX per core": partial(everywhere, n_each=1),
    }
    if n_processes <= 4:
        for_eight["JAX both"] = partial(everywhere, n_each=8 // n_processes)
    plain = {"PyTorch": plain_torch("cpu"), "scikit-learn": scikit_learn}
    contenders = (
        plain
        | {"JAX": jax_steps.train}
        | for_eight
        | {"1 member": ours(1, "cpu"), "8 members": ours(8, "cpu")}
    )
    return contenders, [
        ("1 member", ["JAX"]),
        ("1 member", plain),
        ("8 members", for_eight),
        ("8 members", plain),
    ]


def on_gpu(device):
    contenders = {
        "PyTorch": plain_torch(device),
        "1 member": ours(1, device),
        "64 members": ours(64, device),
    }
    return contenders, [("1 member", ["PyTorch"]), ("64 members", ["PyTorch"])]


def race(contenders, widths, batch, n_rounds, device):
    """Each contender's best microseconds per step, and its final loss."""
    is_heavy = device == "cpu" and batch * sum(widths) > 40_000
    n_steps = 25 if is_heavy else 100
    epochs = 10 if device == "cpu" and batch * sum(widths) < 2_000 else 5
    x, y = make_rows(batch * n_steps, widths[0], widths[-1])
    for train in contenders.values():
        train(x, y, widths, batch, 2)
    times = dict.fromkeys(contenders, np.inf)
    losses = {}
    for _, (name, train) in itertools.product(range(n_rounds), contenders.items()):
        time.sleep(0.1)  # lets the last contender's idle threads stop spinning
        seconds, losses[name] = train(x, y, widths, batch, epochs)
        times[name] = min(times[name], seconds / epochs / n_steps * 1e6)
    return times, losses


def require_alike(losses):
    """scikit-learn starts from larger weights, so it learns a little sooner."""
    gaps = [
        abs(loss - losses["PyTorch"]) for name, loss in losses.items() if name != "scikit-learn"
    ]
    if max(gaps) > 0.1 or max(losses.values()) > 2 * min(losses.values()):
        raise SystemExit(f"The losses are not alike: {losses}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    contenders, matches = on_cpu() if args.device == "cpu" else on_gpu(args.device)
    print(
        f"{'layers, batch':24}" + "".join(f"{name:>13}" for name in contenders) + "   final losses"
    )
    results = []
    for d_in, hidden, n_classes, batch in SHAPES:
        widths = (d_in, *hidden, n_classes)
        times, losses = race(contenders, widths, batch, args.rounds, args.device)
        label = f"{'-'.join(map(str, widths))}, {batch}"
        figures = "".join(f"{microseconds:13.1f}" for microseconds in times.values())
        print(
            f"{label:24}{figures}   {min(losses.values()):.2f} to {max(losses.values()):.2f}",
            flush=True,
        )
        require_alike(losses)
        results.append(times)
    for name, peers in matches:
        ratios = [min(times[peer] for peer in peers) / times[name] for times in results]
        print(
            f"{name} against {' or '.join(peers)}: {common.geometric_mean(ratios):.2f}x, at worst {min(ratios):.2f}x"
        )


if __name__ == "__main__":
    main()
