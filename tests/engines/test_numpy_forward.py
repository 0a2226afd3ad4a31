"""The NumPy forward pass against the module."""

import subprocess
import sys
from unittest import mock

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import architectures, random_weights, rows_for

from mlpcls.engines import numpy_forward
from mlpcls.engines.numpy_forward import NumpyNetworks
from mlpcls.model.architecture import Architecture
from mlpcls.model.layers import layer_passes
from mlpcls.model.modules import build_module, load_weights


@given(architectures, st.sampled_from([0, 1, 9]), st.sampled_from([np.float32, np.float64]))
def test_every_layer_matches_the_module(architecture, n_rows, dtype):
    members = [random_weights(architecture, seed, dtype) for seed in range(2)]
    inputs = rows_for(architecture, 9)[0]
    recorded = []
    for weights in members:
        module = build_module(architecture).double()
        load_weights(module, weights)
        module.activation.register_forward_hook(
            lambda _, __, output: recorded.append(output.detach())
        )
        recorded.append(module(torch.tensor(inputs).double()).detach())
    n_layers = len(architecture.hidden) + 1
    wanted = [torch.stack(recorded[layer::n_layers]) for layer in range(n_layers)]
    for ours, theirs in zip(
        NumpyNetworks.from_members(architecture, members).layer_outputs(inputs[:n_rows]),
        wanted,
        strict=True,
    ):
        assert ours.dtype == dtype
        np.testing.assert_allclose(
            ours, theirs[:, :n_rows], atol=1e-4 if dtype == np.float32 else 1e-12
        )


@given(architectures)
def test_layer_passes_match_those_that_hooks_record(architecture):
    weights = random_weights(architecture, 0)
    inputs = rows_for(architecture, 9)[0]
    ours = NumpyNetworks.from_members(architecture, [weights]).layer_passes(inputs)
    for our_pass, recorded in zip(ours, layer_passes(architecture, weights, inputs), strict=True):
        for values, wanted in zip(our_pass, recorded, strict=True):
            np.testing.assert_allclose(values, wanted, atol=1e-4)


@given(architectures, st.sampled_from([0, numpy_forward.THREADED_VALUES]))
def test_chunks_and_threads_change_nothing(architecture, threaded_values):
    members = [random_weights(architecture, seed) for seed in range(3)]
    networks = NumpyNetworks.from_members(architecture, members)
    inputs = rows_for(architecture, 300)[0]
    whole = networks.layer_outputs(inputs)[-1]
    with mock.patch.multiple(numpy_forward, CHUNK_VALUES=1, THREADED_VALUES=threaded_values):
        np.testing.assert_allclose(networks.logits(inputs, threads=2), whole, atol=1e-12)


def test_what_only_predicts_or_plans_needs_no_pytorch():
    modules = [
        "commands.predict",
        "commands.evaluate",
        "commands.explain",
        "commands.compare",
        "playground.server",
    ]
    imports = ", ".join(f"mlpcls.{name}" for name in modules)
    program = f"import sys, {imports}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_labs_module_is_plain_linear_layers():
    module = build_module(Architecture(2, (), (8,), 1, "relu"))
    assert [type(each).__name__ for each in module.modules() if not any(each.children())] == [
        "Identity",
        "Linear",
        "Linear",
        "Identity",
        "ReLU",
        "Dropout",
    ]


@given(architectures)
def test_a_trip_gives_what_its_rows_would_give_one_by_one(architecture):
    networks = NumpyNetworks.from_members(architecture, [random_weights(architecture)])
    start, *inputs = rows_for(architecture, 4)[0].astype(float)
    inputs = np.array(inputs)
    columns = [[place] for place in range(architecture.n_numbers + len(architecture.levels))]
    columns += [list(range(run.start, run.stop)) for run, _ in architecture.text_slices()]
    columns.reverse()
    stops = networks.logits_along_permutation(inputs, start, columns)
    rows = np.tile(start, (3, 1))
    for source in (inputs, start):
        for places in columns:
            np.testing.assert_allclose(next(stops), networks.logits(rows)[0], atol=1e-12)
            rows[:, places] = source[..., places]
    assert next(stops, None) is None
