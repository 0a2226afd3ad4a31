"""JAX's side of steps.py: a jitted `scan` for each epoch, for one model or for several."""

import contextlib
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
import psutil

LR = 1e-3
ADAM = optax.adam(LR)


def mean_loss(layers, x, y):
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return optax.softmax_cross_entropy_with_integer_labels(
        x @ layers[-1][0] + layers[-1][1], y
    ).mean()


def epoch(state, x, y, batches):
    def step(state, rows):
        loss, gradients = jax.value_and_grad(mean_loss)(state[0], x[rows], y[rows])
        updates, moments = ADAM.update(gradients, state[1])
        return (optax.apply_updates(state[0], updates), moments), loss

    return jax.lax.scan(step, state, batches)


epoch_of_one = jax.jit(epoch)
epoch_of_many = jax.jit(jax.vmap(epoch, in_axes=(0, None, None, 0)))


def train(x, y, widths, batch, epochs, n_models=1):
    """Seconds for each model, and the last epoch's loss. Several models go through `vmap`."""
    rng = np.random.default_rng(0)
    models = (n_models,) if n_models > 1 else ()
    layers = [
        [
            jnp.float32(rng.uniform(-1, 1, (*models, *size)) / d_in**0.5)
            for size in ((d_in, d_out), (d_out,))
        ]
        for d_in, d_out in itertools.pairwise(widths)
    ]
    moments = jax.vmap(ADAM.init)(layers) if models else ADAM.init(layers)
    state, x, y = jax.block_until_ready(((layers, moments), jnp.asarray(x), jnp.asarray(y)))
    take_epoch = epoch_of_many if models else epoch_of_one
    started = time.perf_counter()
    for _ in range(epochs):
        orders = np.stack([rng.permutation(len(x)) for _ in range(n_models)])
        state, losses = take_epoch(state, x, y, orders.reshape(*models, -1, batch))
    losses.block_until_ready()
    return (time.perf_counter() - started) / n_models, float(losses.mean())


def hold_to_core(place):
    """Then JAX starts one thread, and the processes don't fight. macOS has no way to say this."""
    with contextlib.suppress(AttributeError):
        process = psutil.Process()
        process.cpu_affinity([process.cpu_affinity()[place]])


def in_processes(n_processes):
    """Makes `train` for one process on each core, all at once. Each trains `n_each` models, under `vmap` if several."""
    spawn = multiprocessing.get_context("spawn")
    workers = [
        ProcessPoolExecutor(1, spawn, hold_to_core, (place,)) for place in range(n_processes)
    ]

    def train_everywhere(*arguments, n_each):
        futures = [worker.submit(train, *arguments, n_each) for worker in workers]
        seconds, losses = np.mean([future.result() for future in futures], axis=0)
        return seconds / n_processes, losses

    return train_everywhere
