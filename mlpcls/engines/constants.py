"""The activations' constants, as PyTorch has them."""

LEAK = 0.01  # leaky ReLU's slope below 0
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
