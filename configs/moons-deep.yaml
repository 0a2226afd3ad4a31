# Six hidden layers, through which gradients can vanish or explode.
# Expect a test accuracy of about 0.99. Try activation: sigmoid, or init: normal.
dataset:
  name: moons
  n_samples: 1000
  noise: 0.1
  split: [640, 160, 200]
hidden_size: [16, 16, 16, 16, 16, 16]
activation: leaky_relu # a plain ReLU may die of a huge step, which ends an explosion
init: he
batch_size: full
lr: 0.05
momentum: 0.9
epochs: 200
