"""A network of your own as an nn.Module, to train with --model.

    mlpcls train moons --model net.py:Net
    mlpcls sweep moons --model net.py:Net --vary hidden_size=2,4,16

The config still sets the data, the loss, the optimizer and the epochs.
The layers and their initial weights are yours.
"""

from torch import Tensor, nn


class Net(nn.Module):
    """A network with one hidden layer."""

    def __init__(self, n_inputs: int, n_outputs: int, hidden_size: int = 16) -> None:
        """Make the layers. mlpcls passes `n_inputs` and `n_outputs`.

        `n_outputs` is 1 for two classes, and otherwise the number of classes.
        """
        super().__init__()
        # Keep each layer as an attribute. That is how PyTorch finds the weights to train.
        self.hidden = nn.Linear(n_inputs, hidden_size)
        self.activation = nn.Tanh()
        self.output = nn.Linear(hidden_size, n_outputs)
        # Layers such as nn.BatchNorm1d(hidden_size) and nn.Dropout(0.2) work too,
        # since mlpcls calls train() and eval().

    def forward(self, x: Tensor) -> Tensor:
        """Return the logits, `[rows, n_outputs]`, for the rows x, `[rows, n_inputs]`."""
        z = self.hidden(x)
        a = self.activation(z)
        return self.output(a)  # No sigmoid or softmax here: the loss applies it.
