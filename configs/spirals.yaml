# Two spiral arms, which take depth and a better optimizer.
# Expect a test accuracy of 0.99 or better.
dataset:
  name: spirals
  n_samples: 1000
hidden_size: [32, 32]
activation: relu
init: he
optimizer: adamw
lr: 0.01
schedule: cosine
batch_size: full
epochs: 600
