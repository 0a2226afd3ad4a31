"""Microseconds per training step per model: mlpcls beside plain PyTorch, scikit-learn and JAX.

All train ReLU networks with Adam in float32 on the same rows, reshuffled each epoch. Only mlpcls also scores dev rows
and keeps checkpoints. Each figure is the best of several interleaved rounds, without set-up or compilation.
"""

import argparse
import itertools
import time
import warnings

import common
import jax
import jax.numpy as jnp
import numpy as np
import optax
import torch
from sklearn.neural_network import MLPClassifier

from mlpcls.config.schema import Config
from mlpcls.data.dataset import from_arrays
from mlpcls.training import experiment
from mlpcls.training.members import make_runner
from mlpcls.training.problem import prepare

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
LR, N_DEV, STEPS_PER_EPOCH = 1e-3, 64, 100


def make_rows(n, d_in, n_classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d_in)).astype(np.float32)
    scores = np.tanh(x @ rng.normal(size=(d_in, 16)) / d_in**0.5) @ rng.normal(size=(16, n_classes))
    return x, (scores + rng.gumbel(size=scores.shape)).argmax(1)


def ours(n_members, device):
    def train(x, y, widths, batch, epochs):
        settings = {"hidden_size": widths[1:-1], "activation": "relu", "optimizer": "adamw", "lr": LR, "epochs": epochs}
        dataset = {"name": "blobs", "split": [len(x), N_DEV, 0]}
        engine = "backprop" if device == "cpu" else "autograd"
        config = Config(dataset=dataset, batch_size=batch, device=device, engine=engine, **settings)
        names, classes = [f"x{j}" for j in range(widths[0])], [str(c) for c in range(widths[-1])]
        data = from_arrays(config.dataset, np.r_[x, x[:N_DEV]], np.r_[y, y[:N_DEV]], names, classes)
        problem = prepare(config, data)
        members = [experiment.design(config.model_copy(update={"seed": seed}), problem) for seed in range(n_members)]
        runner = make_runner(members, problem)
        started = time.perf_counter()
        state = runner.run()
        return (time.perf_counter() - started) / n_members, state.history[-1][:, 0].mean()

    return train


def plain_torch(device):
    def train(x, y, widths, batch, epochs):
        x, y = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
        layers = [part for pair in itertools.pairwise(widths) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())]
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
    model = MLPClassifier(widths[1:-1], alpha=0, batch_size=batch, max_iter=epochs, n_iter_no_change=epochs)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(x, y)
    return time.perf_counter() - started, model.loss_


ADAM = optax.adam(LR)


def jax_loss(layers, x, y):
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return optax.softmax_cross_entropy_with_integer_labels(x @ layers[-1][0] + layers[-1][1], y).mean()


@jax.jit
def jax_epoch(state, x, y, batches):
    def step(state, rows):
        loss, gradients = jax.value_and_grad(jax_loss)(state[0], x[rows], y[rows])
        updates, moments = ADAM.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), loss

    return jax.lax.scan(step, state, batches)


def jax_scan(x, y, widths, batch, epochs):
    rng = np.random.default_rng(0)
    layers = [
        tuple(jnp.asarray(rng.uniform(-1, 1, size) / d_in**0.5, jnp.float32) for size in ((d_in, d_out), d_out))
        for d_in, d_out in itertools.pairwise(widths)
    ]
    state, x, y = (layers, ADAM.init(layers)), jnp.asarray(x), jnp.asarray(y)
    started = time.perf_counter()
    for _ in range(epochs):
        state, losses = jax_epoch(state, x, y, rng.permutation(len(x)).reshape(-1, batch))
    losses.block_until_ready()
    return time.perf_counter() - started, float(losses.mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    many = 8 if args.device == "cpu" else 64
    contenders = {
        "PyTorch": plain_torch(args.device),
        "scikit-learn": scikit_learn,
        "JAX": jax_scan,
        "1 member": ours(1, args.device),
        f"{many} members": ours(many, args.device),
    }
    print(f"{'layers, batch':28}" + "".join(f"{name:>14}" for name in contenders) + "   final losses")
    results = []
    for d_in, hidden, n_classes, batch in SHAPES:
        widths, (x, y) = (d_in, *hidden, n_classes), make_rows(batch * STEPS_PER_EPOCH, d_in, n_classes)
        epochs = 3 if batch * sum(hidden) > 100_000 else 10
        times, losses = dict.fromkeys(contenders, np.inf), {}
        for train in contenders.values():
            train(x, y, widths, batch, 1)
        for _, (name, train) in itertools.product(range(args.rounds), contenders.items()):
            time.sleep(0.2)  # lets the last contender's idle threads stop spinning
            seconds, losses[name] = train(x, y, widths, batch, epochs)
            times[name] = min(times[name], seconds / epochs / STEPS_PER_EPOCH * 1e6)
        low, high = min(losses.values()), max(losses.values())
        label = f"{'-'.join(map(str, widths))}, {batch}"
        print(
            f"{label:28}" + "".join(f"{us:14.1f}" for us in times.values()) + f"   {low:.2f} to {high:.2f}", flush=True
        )
        # scikit-learn starts from larger weights, so it overfits the noisy labels a little sooner.
        if (
            max(abs(loss - losses["PyTorch"]) for name, loss in losses.items() if name != "scikit-learn") > 0.1
            or high > 2 * low
        ):
            raise SystemExit(f"The losses are not alike: {losses}")
        results.append(times)
    for name in list(contenders)[-2:]:
        for peer, others in {
            "JAX": ["JAX"],
            "PyTorch": ["PyTorch"],
            "the faster of PyTorch and scikit-learn": ["PyTorch", "scikit-learn"],
        }.items():
            ratios = [min(times[other] for other in others) / times[name] for times in results]
            print(f"{name} against {peer}: {common.geometric_mean(ratios):.2f}x, at worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
