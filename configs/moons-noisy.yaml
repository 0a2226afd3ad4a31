# Sixty noisy training points, which the network learns by heart.
# Expect a test accuracy of about 0.84, from an early checkpoint. Try weight_decay: 0.003.
dataset:
  name: moons
  noise: 0.35
  split: [60, 400, 400]
hidden_size: 16
activation: tanh
batch_size: full
lr: 0.2
momentum: 0.9
epochs: 3000
monitor: loss # keeps the epoch before the dev loss turns upwards
