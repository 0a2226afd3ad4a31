# The nn.Module lab, whose boundary stays straight.
# Expect a test accuracy of about 0.87. From PyTorch's small initial weights, steps this small never make
# a sigmoid steep enough to bend over the data, with 7 units or with 100. Try lr: 5.
dataset:
  name: moons
  n_samples: 1000
  noise: 0.1
  split: [640, 160, 200]
hidden_size: 7
activation: sigmoid
init: torch
batch_size: full
lr: 0.2
momentum: 0
epochs: 1000
