# Three classes with softmax and minibatches, on only 60 points.
# Expect a test accuracy of about 0.91, give or take 0.07: one of the 18 test points is worth 0.056.
dataset:
  name: blobs
  n_samples: 60
  noise: 1
  centers: [[1, 1, 1], [4, 2, 1], [5, 2, 9]]
  split: [33, 9, 18]
hidden_size: 8
activation: relu
init: normal
init_std: 1
bias_init: 0
batch_size: 20
shuffle: false
lr: 0.05
momentum: 0
epochs: 3000
