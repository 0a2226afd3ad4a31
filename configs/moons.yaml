# Two interleaved half circles, and a small network that bends its boundary between them.
# Expect a test accuracy of 0.995 or 1.000: at most one mistake in 200, but for a rare seed.
dataset:
  name: moons
  n_samples: 1000
  noise: 0.1
  split: [640, 160, 200]
hidden_size: 16
activation: tanh
batch_size: full
lr: 0.2
momentum: 0.9
epochs: 1000
