"""The simulated GPU catches planted faults, and lets the correct form of each pass."""

import copy
import functools

import numpy as np
import pytest
import torch
from simulated_cuda import simulate_cuda
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

MIXED_DEVICES = "Expected all tensors to be on the same device"
IN_CAPTURE = "not permitted when stream is capturing"

# A fault in a real capture can leave the GPU unusable for the tests that follow.
pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU is used instead")


def capture(function):
    """Return a graph of a function's operations, and the function's result."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))


def examples():
    inputs = torch.randn(16, 3, generator=torch.Generator().manual_seed(1))
    return inputs, (inputs[:, 0] > 0).long()


def train_step(model, optimizer, inputs, labels):
    optimizer.zero_grad()
    functional.cross_entropy(model(inputs), labels).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()


def assert_same_state(gpu_model, cpu_model):
    for name, tensor in gpu_model.state_dict().items():
        assert tensor.is_cuda
        torch.testing.assert_close(tensor.cpu(), cpu_model.state_dict()[name])


# Devices

WAYS_TO_THE_GPU = {
    "to": lambda x: x.to("cuda"),
    "to with a dtype": lambda x: x.to("cuda:0", torch.float64),
    "to by keyword": lambda x: x.to(device=torch.device("cuda"), non_blocking=True),
    "to a tensor": lambda x: x.to(torch.ones(1, device="cuda")),
    "type_as": lambda x: x.type_as(torch.ones(1, device="cuda")),
    "cuda": lambda x: x.cuda(),
    "cuda with an index": lambda x: x.cuda(0),
    "as_tensor": lambda x: torch.as_tensor(x.numpy(), device="cuda"),
    "new_tensor": lambda x: torch.ones(1, device="cuda").new_tensor(x.tolist()),
    "ones_like": lambda x: torch.ones_like(x, device="cuda"),
    "copy_": lambda x: torch.empty(2, device="cuda").copy_(x),
}


@pytest.mark.parametrize("way", WAYS_TO_THE_GPU)
def test_a_move_to_the_gpu_makes_a_copy(cuda, way):
    original = torch.ones(2)
    moved = WAYS_TO_THE_GPU[way](original)
    original.zero_()
    assert (moved.device, moved.is_cuda, moved.is_cpu) == (cuda, True, False)
    assert moved.tolist() == [1, 1]
    assert original.is_cpu


def test_a_module_moves_its_parameters_and_buffers(cuda):
    gpu_tensor = torch.ones(1, device=cuda)
    for model in (network().to("cuda"), network().cuda(), network().to(gpu_tensor)):
        assert_same_state(model, network())
        assert all(tensor.is_cpu for tensor in model.cpu().state_dict().values())


def test_views_and_results_stay_on_the_gpu(cuda):
    x = torch.ones(2, 2, device=cuda)
    assert x.to(cuda) is x
    for result in (x[0], x.T, x @ x, x.double(), x.sum(), torch.vmap(torch.sin)(x)):
        assert result.is_cuda


def test_there_is_one_gpu(cuda):
    assert torch.cuda.device_count() == 1
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1).to("cuda:1")


def test_the_simulation_leaves_nothing_behind():
    with pytest.raises(RuntimeError, match=MIXED_DEVICES), simulate_cuda() as device:
        torch.ones(2, device=device) + torch.ones(2)
    assert not torch.cuda.is_available()
    assert not torch.overrides.has_torch_function([torch.ones(1)])


def test_a_device_block_sets_the_default(cuda):
    with torch.device("cuda"):
        assert torch.tensor([1.0]).is_cuda
        assert nn.Linear(2, 2)(torch.ones(2)).is_cuda
        assert torch.ones(2, device="cpu").is_cpu
    assert torch.ones(2).is_cpu


def test_a_default_device_does_not_apply_to_numpy_arrays(cuda):
    torch.set_default_device("cuda")
    assert torch.get_default_device() == cuda
    layer = nn.Linear(2, 2)
    array = np.ones(2, np.float32)
    with pytest.raises(RuntimeError, match=MIXED_DEVICES):
        layer(torch.from_numpy(array))
    assert layer(torch.as_tensor(array)).is_cuda


# Faults outside a graph

BINARY_OPERATIONS = {
    "add": torch.add,
    "matmul": torch.matmul,
    "cat": lambda a, b: torch.cat([a, b]),
    "stack of scalars": lambda a, b: torch.stack([a.sum(), b.sum()]),
    "index_select": lambda a, b: a.index_select(0, b.long()),
    "vmap": torch.vmap(torch.mul),
}


@pytest.mark.parametrize("name", BINARY_OPERATIONS)
def test_mixed_devices_are_caught(cuda, name):
    operation = BINARY_OPERATIONS[name]
    on_cpu = torch.ones(2)
    on_gpu = on_cpu.to(cuda)
    for operands in ((on_cpu, on_gpu), (on_gpu, on_cpu)):
        with pytest.raises(RuntimeError, match=MIXED_DEVICES):
            operation(*operands)
    assert torch.equal(operation(on_gpu, on_gpu).cpu(), operation(on_cpu, on_cpu))


def test_a_cpu_scalar_can_be_read_but_not_written(cuda):
    on_cpu = torch.tensor(2.0)
    on_gpu = torch.tensor(3.0, device=cuda)
    with pytest.raises(RuntimeError, match=MIXED_DEVICES):
        on_cpu += on_gpu
    on_gpu += on_cpu
    assert on_gpu.item() == 5


def test_cpu_indices_work_on_the_gpu_but_not_the_reverse(cuda):
    values = torch.tensor([5, 6])
    indices = torch.tensor([1])
    with pytest.raises(RuntimeError, match=MIXED_DEVICES):
        values[indices.to(cuda)]
    assert values.to(cuda)[indices].tolist() == [6]


@pytest.mark.parametrize("convert", [np.asarray, lambda tensor: tensor.numpy()])
def test_numpy_without_cpu_is_caught(cuda, convert):
    x = torch.ones(2, device=cuda)
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor"):
        convert(x)
    assert convert(x.cpu()).tolist() == [1, 1]
    assert x.numpy(force=True).tolist() == [1, 1]


def test_a_cpu_generator_is_caught(cuda):
    generator = torch.Generator()
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.randperm(3, generator=generator, device=cuda)
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.empty(3, device=cuda).normal_(generator=generator)
    assert sorted(torch.randperm(3, generator=generator).to(cuda).tolist()) == [0, 1, 2]


def test_seeding_only_the_cpu_does_not_repeat_dropout(cuda):
    def mask_after(set_seed):
        set_seed(0)
        return functional.dropout(torch.ones(100, device=cuda)).tolist()

    seed_cpu = torch.default_generator.manual_seed
    assert mask_after(seed_cpu) != mask_after(seed_cpu)
    assert mask_after(torch.manual_seed) == mask_after(torch.manual_seed)


@pytest.mark.parametrize(("device", "other"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize(
    ("loss_class", "keyword", "labels"),
    [
        (nn.CrossEntropyLoss, "weight", [0, 1]),
        (nn.BCEWithLogitsLoss, "weight", [[0.0, 1.0], [1.0, 1.0]]),
        (nn.BCEWithLogitsLoss, "pos_weight", [[0.0, 1.0], [1.0, 1.0]]),
    ],
)
def test_loss_weights_on_another_device_are_caught(
    cuda, loss_class, keyword, labels, device, other
):
    logits = torch.tensor([[0.5, -1.0], [2.0, 0.0]])
    labels = torch.tensor(labels)
    loss_fn = loss_class(**{keyword: torch.tensor([1.0, 3.0])})
    expected = loss_fn(logits, labels).item()

    with pytest.raises(RuntimeError, match=MIXED_DEVICES):
        loss_fn.to(other)(logits.to(device), labels.to(device))
    assert loss_fn.to(device)(logits.to(device), labels.to(device)).item() == expected


# Training


@pytest.mark.parametrize(
    "make_optimizer",
    [
        torch.optim.Adam,
        torch.optim.AdamW,
        torch.optim.RMSprop,
        functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9),
        functools.partial(torch.optim.Adam, fused=True),
    ],
    ids=["adam", "adamw", "rmsprop", "sgd", "fused adam"],
)
def test_a_training_loop_matches_the_cpu(cuda, make_optimizer):
    def trained(device):
        model = network().to(device)
        optimizer = make_optimizer(model.parameters())
        for inputs, labels in DataLoader(TensorDataset(*examples()), batch_size=4, shuffle=True):
            train_step(model, optimizer, inputs.to(device), labels.to(device))
        return model

    assert_same_state(trained(cuda), trained("cpu"))


def test_a_batch_that_was_not_moved_is_caught(cuda):
    inputs, _ = examples()
    with pytest.raises(RuntimeError, match=MIXED_DEVICES):
        network().cuda()(inputs)


def test_a_checkpoint_stays_on_the_gpu_and_loads_on_either_device(cuda):
    model = network().to(cuda)
    checkpoint = copy.deepcopy(model.state_dict())
    assert all(tensor.is_cuda for tensor in checkpoint.values())
    nn.init.zeros_(model[0].weight)

    model.load_state_dict(checkpoint)
    assert_same_state(model, network())
    assert_same_state(copy.deepcopy(model), network())

    cpu_model = network()
    nn.init.zeros_(cpu_model[0].weight)
    cpu_model.load_state_dict(checkpoint)
    assert_same_state(model, cpu_model)


def test_a_deep_copy_keeps_each_tensor_on_its_device(cuda):
    copies = copy.deepcopy([torch.ones(2, device=cuda), torch.ones(2)])
    assert [tensor.is_cuda for tensor in copies] == [True, False]


def test_optimizer_state_that_was_left_on_the_cpu_is_caught(cuda):
    model = network()
    inputs, labels = examples()
    optimizer = torch.optim.Adam(model.parameters())
    train_step(model, optimizer, inputs, labels)
    model.to(cuda)
    with pytest.raises(RuntimeError, match=MIXED_DEVICES):
        train_step(model, optimizer, inputs.to(cuda), labels.to(cuda))

    optimizer.load_state_dict(optimizer.state_dict())  # moves the state to the parameters
    train_step(model, optimizer, inputs.to(cuda), labels.to(cuda))
    assert optimizer.state[model[0].weight]["exp_avg"].is_cuda


def test_a_gradient_returns_to_the_device_of_its_tensor(cuda):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    x.to(cuda).square().sum().backward()
    assert x.grad.numpy().tolist() == [2, 4]


def test_a_custom_backward_pass_sees_the_gpu(cuda):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            assert gradient.is_cuda
            return gradient * torch.tensor([2.0], device=gradient.device)

    x = torch.ones(1, device=cuda, requires_grad=True)
    Double.apply(x).sum().backward()
    assert x.grad.tolist() == [2]


# Graphs

NEEDS_THE_HOST = {
    "item": lambda x: x.sum().item(),
    "if": lambda x: bool(x.sum() > 0),
    "tolist": lambda x: x.tolist(),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "synchronize": lambda x: torch.cuda.synchronize(),
    "cpu": lambda x: x.cpu(),
    "to": lambda x: torch.ones(2).to(x.device),
    "tensor": lambda x: torch.tensor([1.0], device=x.device),
    "copy_ to the gpu": lambda x: x.copy_(torch.ones(2)),
    "copy_ to the host": lambda x: torch.ones(2).copy_(x),
    "cpu indices": lambda x: x[torch.tensor([0, 1])],
}


@pytest.mark.parametrize("name", NEEDS_THE_HOST)
def test_a_sync_or_a_host_copy_is_caught_only_in_a_capture(cuda, name):
    action = functools.partial(NEEDS_THE_HOST[name], torch.ones(2, device=cuda))
    with pytest.raises(RuntimeError, match=IN_CAPTURE):
        capture(action)
    assert not torch.cuda.is_current_stream_capturing()
    action()


def test_a_graph_follows_its_input_buffer(cuda):
    x = torch.zeros(2, device=cuda)
    graph, output = capture(lambda: torch.where(x > 0, x, 0) + torch.arange(2, device=cuda))
    x.copy_(torch.tensor([-3.0, 4.0]))
    graph.replay()
    assert output.tolist() == [0, 5]


@pytest.mark.parametrize(("kind", "expected"), [("python", 1), ("cpu", 1), ("cuda", 10)])
def test_a_scalar_is_baked_into_a_graph_unless_it_is_on_the_gpu(cuda, kind, expected):
    rates = {"python": 1.0, "cpu": torch.tensor(1.0), "cuda": torch.tensor(1.0, device=cuda)}
    x = torch.ones(1, device=cuda)
    graph, output = capture(lambda: x * rates[kind])
    rates[kind] *= 10
    graph.replay()
    assert output.item() == expected


def test_a_replay_runs_the_gpus_operations_and_no_python(cuda):
    counts = {"python": 0, "cpu": torch.tensor(0), "cuda": torch.tensor(0, device=cuda)}

    def count():
        for kind in counts:
            counts[kind] += 1

    graph, _ = capture(count)
    assert counts == {"python": 1, "cpu": 1, "cuda": 0}
    for _ in range(3):
        graph.replay()
    assert counts == {"python": 1, "cpu": 1, "cuda": 3}


def test_each_replay_draws_new_random_numbers(cuda):
    graph, output = capture(lambda: torch.rand(4, device=cuda))
    graph.replay()
    first = output.tolist()
    graph.replay()
    assert output.tolist() != first


def test_a_replayed_training_step_matches_the_cpu(cuda):
    def model_and_step(device):
        model = network().to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        inputs, labels = (tensor.to(device) for tensor in examples())
        return model, functools.partial(train_step, model, optimizer, inputs, labels)

    cpu_model, cpu_step = model_and_step("cpu")
    gpu_model, gpu_step = model_and_step(cuda)
    graph, _ = capture(gpu_step)
    for _ in range(3):
        cpu_step()
        graph.replay()
    assert_same_state(gpu_model, cpu_model)
