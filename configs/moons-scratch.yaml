# The hand-derived lab: 100 sigmoids with large initial weights, of which a few come to bend.
# Expect a test accuracy of about 0.98.
dataset:
  name: moons
  n_samples: 1000
  noise: 0.1
  split: [640, 160, 200]
hidden_size: 100
activation: sigmoid
init: normal
init_std: 1
bias_init: 0
batch_size: full
lr: 0.2
momentum: 0
epochs: 2000
