"""The hand-written operators as a student meets them: called from Python."""

import numpy as np
import pytest
import torch

from mlpcls.engines.compiled import derivatives
from mlpcls.model import mlp


@pytest.mark.parametrize("name", mlp.ACTIVATIONS)
def test_each_activation_and_its_derivative_match_pytorch(name):
    z = torch.linspace(-12, 12, 200, requires_grad=True)
    wanted = mlp.ACTIVATIONS[name]()(z)
    wanted.sum().backward()
    a = z.detach().numpy().copy()
    da = np.ones_like(a)
    slope = np.empty_like(a)
    derivatives.activation_forward(derivatives.ACTIVATIONS.index(name), a, slope)
    derivatives.activation_backward(slope, da)
    np.testing.assert_allclose(a, wanted.detach(), atol=2e-6)
    np.testing.assert_allclose(da, z.grad, atol=2e-6)


def test_an_activation_without_a_branch_fails():
    a = np.ones(3, np.float32)
    with pytest.raises(NotImplementedError):
        derivatives.activation_forward(len(derivatives.ACTIVATIONS), a, a)


def test_a_linear_layer_can_be_worked_by_hand():
    w = np.float32([[1], [2]])
    b = np.float32([10])
    x = np.float32([[1, 2], [3, 4]])  # [units, batch]
    z = np.empty((1, 2), np.float32)
    dw, db, dx = map(np.empty_like, (w, b, x))
    derivatives.linear_forward(w, b, x, z)
    dz = np.float32([[1, -2]])
    derivatives.linear_backward(w, x, dz, dw, db, dx, spare=np.empty(2, np.float32))
    assert z.tolist() == [[17, 20]]
    assert dw.tolist() == [[-3], [-5]]
    assert db.tolist() == [-1]
    assert dx.tolist() == [[1, -2], [2, -4]]
