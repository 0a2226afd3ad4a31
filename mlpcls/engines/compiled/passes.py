"""The operators chained into a network's forward and backward pass.

`w` is one member's weights as a flat vector, and `dw` is their gradient.
"""

from mlpcls.engines.compiled import derivatives as op
from mlpcls.engines.compiled import input_layer
from mlpcls.engines.compiled.fastmath import random_bits
from mlpcls.engines.compiled.jit import Indices, Matrix, Vector, inlined, matrix, vector
from mlpcls.engines.compiled.network import ABSENT, Network, Scratch

LAYER_KEY_STRIDE = 0x85EBCA6B  # large and odd, so that each layer gets its own dropout mask


@inlined
def forward(
    net: Network,
    w: Vector,
    scratch: Scratch,
    inputs: Matrix,
    rows: Indices,
    dropout: float,
    dropout_key: int,
) -> None:
    """Compute every layer's activations in `scratch.a`, which ends with the logits."""
    n_rows = len(rows)
    n_layers = len(net.weight_at)
    input_layer.forward(net, w, scratch, inputs, rows)
    x = matrix(scratch.a, 0, net.widths[0], n_rows)
    for layer in range(n_layers):
        d_in = net.widths[layer]
        d_out = net.widths[layer + 1]
        n_biases = 0 if net.bias_at[layer] == ABSENT else d_out
        output_at = net.unit_at[layer + 1] * n_rows

        weight = matrix(w, net.weight_at[layer], d_in, d_out)
        bias = vector(w, net.bias_at[layer], n_biases)
        z = matrix(scratch.a, output_at, d_out, n_rows)
        op.linear_forward(weight, bias, x, z)

        if layer < n_layers - 1:
            a = vector(scratch.a, output_at, z.size)  # z is turned into a in place
            slopes = vector(scratch.slopes, output_at, z.size)
            op.activation_forward(net.activation, a, slopes)
            if dropout > 0:
                layer_key = random_bits(dropout_key + layer * LAYER_KEY_STRIDE)
                op.dropout_forward(a, slopes, dropout, layer_key)
        x = z


@inlined
def backward(
    net: Network, w: Vector, scratch: Scratch, inputs: Matrix, rows: Indices, dw: Vector
) -> None:
    """Set `dw` by the chain rule, from the gradient at the logits, which ends `scratch.d`."""
    n_rows = len(rows)
    has_embedding = net.weight_at[0] > 0  # its trained parameters come first
    for layer in range(len(net.weight_at) - 1, -1, -1):
        d_in = net.widths[layer]
        d_out = net.widths[layer + 1]
        n_biases = 0 if net.bias_at[layer] == ABSENT else d_out
        needs_dx = layer > 0 or has_embedding
        input_at = net.unit_at[layer] * n_rows
        output_at = net.unit_at[layer + 1] * n_rows

        weight = matrix(w, net.weight_at[layer], d_in, d_out)
        dweight = matrix(dw, net.weight_at[layer], d_in, d_out)
        dbias = vector(dw, net.bias_at[layer], n_biases)
        x = matrix(scratch.a, input_at, d_in, n_rows)
        dx = matrix(scratch.d, input_at, d_in if needs_dx else 0, n_rows)
        dz = matrix(scratch.d, output_at, d_out, n_rows)
        op.linear_backward(weight, x, dz, dweight, dbias, dx, scratch.spare)

        if layer > 0:
            slopes = vector(scratch.slopes, input_at, dx.size)
            op.activation_backward(slopes, vector(scratch.d, input_at, dx.size))
    if has_embedding:
        input_layer.backward(net, w, scratch, inputs, rows, dw)
