"""The input layer's forward and backward pass: from encoded rows to the first layer's inputs.

Its units are in the module's order: numbers, periodic embeddings, bins, one-hot categories, looked
up categories, and texts. Each function for one of those kinds takes the index of its first `unit`,
and returns that of the next kind's. `x` and `dx` are the whole layer, as `[units, rows]`.
"""

from mlpcls.data.categories import MAX_ONE_HOT
from mlpcls.engines.compiled import derivatives as op
from mlpcls.engines.compiled.fastmath import f32
from mlpcls.engines.compiled.jit import Indices, Matrix, Vector, compiled, matrix, vector
from mlpcls.engines.compiled.matmul import transpose
from mlpcls.engines.compiled.network import (
    ABSENT,
    FIRST_COLUMN,
    FIRST_TOKEN,
    N_TEXT_COLUMNS,
    Network,
    Scratch,
)
from mlpcls.model.architecture import D_LOOKUP, D_PERIODIC


@compiled
def gather(inputs: Matrix, rows: Indices, numbers: Matrix, codes: Matrix, spare: Vector) -> None:
    """Copy these rows' numbers and category codes, each as `[columns, rows]`."""
    n_numbers = len(numbers)
    numbers_by_row = matrix(spare, 0, len(rows), n_numbers)
    for row in range(len(rows)):
        values = inputs[rows[row]]
        for j in range(n_numbers):
            numbers_by_row[row, j] = values[j]
        for j in range(len(codes)):
            codes[j, row] = values[n_numbers + j]
    transpose(numbers_by_row, numbers)


@compiled
def periodic_forward(net: Network, w: Vector, all_cosines: Vector, x: Matrix, unit: int) -> int:
    """Give each number its cosines, and mix them down to D_PERIODIC units."""
    n_rows = x.shape[1]
    no_bias = vector(w, 0, 0)
    for j in range(net.n_embedded):
        first = j * net.n_frequencies
        frequency = vector(w, net.frequency_at + first, net.n_frequencies)
        phase = vector(w, net.phase_at + first, net.n_frequencies)
        mix = matrix(w, net.mix_at + first * D_PERIODIC, net.n_frequencies, D_PERIODIC)
        cosines = matrix(all_cosines, first * n_rows, net.n_frequencies, n_rows)
        op.periodic_forward(frequency, phase, x[j], cosines)
        op.linear_forward(mix, no_bias, cosines, matrix(x, unit * n_rows, D_PERIODIC, n_rows))
        unit += D_PERIODIC
    return unit


@compiled
def periodic_backward(
    net: Network, w: Vector, scratch: Scratch, x: Matrix, dx: Matrix, dw: Vector, unit: int
) -> int:
    n_rows = x.shape[1]
    no_bias = vector(dw, 0, 0)
    for j in range(net.n_embedded):
        first = j * net.n_frequencies
        mix = matrix(w, net.mix_at + first * D_PERIODIC, net.n_frequencies, D_PERIODIC)
        dmix = matrix(dw, net.mix_at + first * D_PERIODIC, net.n_frequencies, D_PERIODIC)
        cosines = matrix(scratch.cosines, first * n_rows, net.n_frequencies, n_rows)
        dcosines = cosines  # their gradient is written over them
        dy = matrix(dx, unit * n_rows, D_PERIODIC, n_rows)
        op.linear_backward(mix, cosines, dy, dmix, no_bias, dcosines, scratch.spare)

        frequency = vector(w, net.frequency_at + first, net.n_frequencies)
        dfrequency = vector(dw, net.frequency_at + first, net.n_frequencies)
        phase = vector(w, net.phase_at + first, net.n_frequencies)
        dphase = vector(dw, net.phase_at + first, net.n_frequencies)
        op.periodic_backward(frequency, phase, x[j], dcosines, dfrequency, dphase)
        unit += D_PERIODIC
    return unit


@compiled
def bins_forward(net: Network, w: Vector, x: Matrix, unit: int) -> int:
    """Give each number a unit for each of its bins."""
    n_rows = x.shape[1]
    for j in range(net.n_embedded):
        edge = vector(w, net.edge_at + j * net.n_bins, net.n_bins)
        slope = vector(w, net.slope_at + j * net.n_bins, net.n_bins)
        op.bins_forward(edge, slope, x[j], matrix(x, unit * n_rows, net.n_bins, n_rows))
        unit += net.n_bins
    return unit


@compiled
def categories_forward(net: Network, w: Vector, codes: Matrix, x: Matrix, unit: int) -> int:
    """Encode the columns with few levels as one-hot, and then look up the others in tables."""
    n_rows = x.shape[1]
    for j in range(len(net.levels)):
        if net.levels[j] <= MAX_ONE_HOT:
            for code in range(net.levels[j]):
                for row in range(n_rows):
                    x[unit, row] = codes[j, row] == f32(code)
                unit += 1

    table_at = net.lookup_at
    for j in range(len(net.levels)):
        if net.levels[j] > MAX_ONE_HOT:
            table = matrix(w, table_at, net.levels[j], D_LOOKUP)
            op.lookup_forward(table, codes[j], matrix(x, unit * n_rows, D_LOOKUP, n_rows))
            table_at += table.size
            unit += D_LOOKUP
    return unit


@compiled
def categories_backward(net: Network, codes: Matrix, dx: Matrix, dw: Vector, unit: int) -> int:
    n_rows = dx.shape[1]
    for j in range(len(net.levels)):
        if net.levels[j] <= MAX_ONE_HOT:  # one-hot units have no parameters
            unit += net.levels[j]

    table_at = net.lookup_at
    for j in range(len(net.levels)):
        if net.levels[j] > MAX_ONE_HOT:
            dtable = matrix(dw, table_at, net.levels[j], D_LOOKUP)
            op.lookup_backward(codes[j], matrix(dx, unit * n_rows, D_LOOKUP, n_rows), dtable)
            table_at += dtable.size
            unit += D_LOOKUP
    return unit


@compiled
def texts_forward(
    net: Network, w: Vector, scratch: Scratch, inputs: Matrix, rows: Indices, x: Matrix, unit: int
) -> None:
    """Pool the vectors of each text's tokens."""
    n_rows = len(rows)
    pooled = matrix(scratch.spare, 0, n_rows, net.d_text)
    for j in range(len(net.texts)):
        text = net.texts[j]
        first = text[FIRST_TOKEN]
        vectors = matrix(w, net.token_at + first * net.d_text, net.n_tokens - first, net.d_text)
        weights = vector(w, net.token_weight_at + first, net.n_tokens - first)
        for row in range(n_rows):
            tokens = vector(inputs[rows[row]], text[FIRST_COLUMN], text[N_TEXT_COLUMNS])
            factor = op.pool_forward(vectors, weights, tokens, pooled[row])
            scratch.text_factors[j * n_rows + row] = factor
        transpose(pooled, matrix(x, unit * n_rows, net.d_text, n_rows))
        unit += net.d_text


@compiled
def texts_backward(
    net: Network, w: Vector, scratch: Scratch, inputs: Matrix, rows: Indices, dw: Vector, unit: int
) -> None:
    n_rows = len(rows)
    vector(dw, net.token_at, net.n_tokens * net.d_text).fill(0)
    dpooled = matrix(scratch.spare, 0, n_rows, net.d_text)
    for j in range(len(net.texts)):
        text = net.texts[j]
        first = text[FIRST_TOKEN]
        dvectors = matrix(dw, net.token_at + first * net.d_text, net.n_tokens - first, net.d_text)
        weights = vector(w, net.token_weight_at + first, net.n_tokens - first)
        transpose(matrix(scratch.d, unit * n_rows, net.d_text, n_rows), dpooled)
        for row in range(n_rows):
            tokens = vector(inputs[rows[row]], text[FIRST_COLUMN], text[N_TEXT_COLUMNS])
            factor = scratch.text_factors[j * n_rows + row]
            op.pool_backward(weights, tokens, factor, dpooled[row], dvectors)
        unit += net.d_text


@compiled
def forward(net: Network, w: Vector, scratch: Scratch, inputs: Matrix, rows: Indices) -> None:
    """Fill the input layer, which is the start of `scratch.a`, from these encoded rows."""
    n_rows = len(rows)
    has_scale = net.scale_at != ABSENT
    scaled = matrix(scratch.a, 0, net.widths[0], n_rows)
    x = scaled
    if has_scale:  # the backward pass needs the unscaled values too
        x = matrix(scratch.slopes, 0, net.widths[0], n_rows)
    codes = matrix(scratch.codes, 0, len(net.levels), n_rows)

    gather(inputs, rows, matrix(x, 0, net.n_numbers, n_rows), codes, scratch.spare)
    unit = net.n_numbers
    if net.n_frequencies:
        unit = periodic_forward(net, w, scratch.cosines, x, unit)
    if net.n_bins:
        unit = bins_forward(net, w, x, unit)
    if len(net.levels):
        unit = categories_forward(net, w, codes, x, unit)
    if len(net.texts):
        texts_forward(net, w, scratch, inputs, rows, x, unit)
    if has_scale:
        op.scale_forward(vector(w, net.scale_at, len(x)), x, scaled)


@compiled
def backward(
    net: Network, w: Vector, scratch: Scratch, inputs: Matrix, rows: Indices, dw: Vector
) -> None:
    """Set the embeddings' part of `dw`, from the gradient at the start of `scratch.d`."""
    n_rows = len(rows)
    n_units = net.widths[0]
    x = matrix(scratch.a, 0, n_units, n_rows)
    dx = matrix(scratch.d, 0, n_units, n_rows)
    codes = matrix(scratch.codes, 0, len(net.levels), n_rows)
    if net.scale_at != ABSENT:
        x = matrix(scratch.slopes, 0, n_units, n_rows)
        scale = vector(w, net.scale_at, n_units)
        op.scale_backward(scale, x, dx, vector(dw, net.scale_at, n_units))

    unit = net.n_numbers
    if net.n_frequencies:
        unit = periodic_backward(net, w, scratch, x, dx, dw, unit)
    unit += net.n_embedded * net.n_bins  # bins aren't trained
    if len(net.levels):
        unit = categories_backward(net, codes, dx, dw, unit)
    if len(net.texts):
        texts_backward(net, w, scratch, inputs, rows, dw, unit)
