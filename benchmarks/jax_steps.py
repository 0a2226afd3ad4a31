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
    *hidden_layers, (last_weight, last_bias) = layers
    for weight, bias in hidden_layers:
        x = jax.nn.relu(x @ weight + bias)
    logits = x @ last_weight + last_bias
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()


def epoch(state, x, y, batches):
    def step(state, rows):
        layers, moments = state
        loss, gradients = jax.value_and_grad(mean_loss)(layers, x[rows], y[rows])
        updates, moments = ADAM.update(gradients, moments)
        return (optax.apply_updates(layers, updates), moments), loss

    return jax.lax.scan(step, state, batches)


epoch_of_one = jax.jit(epoch)
epoch_of_many = jax.jit(jax.vmap(epoch, in_axes=(0, None, None, 0)))


def initial_layers(rng, widths, model_axes):
    """Return each layer's weight and bias, drawn as PyTorch draws them."""
    layers = []
    for d_in, d_out in itertools.pairwise(widths):
        weight = rng.uniform(-1, 1, (*model_axes, d_in, d_out)) / d_in**0.5
        bias = rng.uniform(-1, 1, (*model_axes, d_out)) / d_in**0.5
        layers.append([jnp.float32(weight), jnp.float32(bias)])
    return layers


def train(x, y, widths, batch_size, epochs, n_models=1):
    """Return the seconds for each model, and the last epoch's loss. Several go through `vmap`."""
    if n_models > 1:
        model_axes = (n_models,)
        initial_moments = jax.vmap(ADAM.init)
        take_epoch = epoch_of_many
    else:
        model_axes = ()
        initial_moments = ADAM.init
        take_epoch = epoch_of_one
    rng = np.random.default_rng(0)
    layers = initial_layers(rng, widths, model_axes)
    state = (layers, initial_moments(layers))
    state, x, y = jax.block_until_ready((state, jnp.asarray(x), jnp.asarray(y)))

    started = time.perf_counter()
    for _ in range(epochs):
        orders = np.stack([rng.permutation(len(x)) for _ in range(n_models)])
        state, losses = take_epoch(state, x, y, orders.reshape(*model_axes, -1, batch_size))
    losses.block_until_ready()
    return (time.perf_counter() - started) / n_models, float(losses.mean())


def pin_to_core(index):
    """Keep this process on one core. JAX then starts one thread, and processes don't compete."""
    with contextlib.suppress(AttributeError):  # macOS has no CPU affinity
        process = psutil.Process()
        process.cpu_affinity([process.cpu_affinity()[index]])


def in_processes(n_processes):
    """Return a `train` that runs in one process on each core, each with `n_each` models."""
    spawn = multiprocessing.get_context("spawn")
    workers = [ProcessPoolExecutor(1, spawn, pin_to_core, (index,)) for index in range(n_processes)]

    def train_on_all_cores(*arguments, n_each):
        futures = [worker.submit(train, *arguments, n_each) for worker in workers]
        seconds, loss = np.mean([future.result() for future in futures], axis=0)
        return seconds / n_processes, loss

    return train_on_all_cores
