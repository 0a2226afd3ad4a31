# Logistic regression on the moons: the best that a straight line can do.
# Expect a test accuracy of about 0.87, as from scikit-learn's LogisticRegression.
dataset:
  name: moons
  n_samples: 1000
  noise: 0.1
  split: [640, 160, 200]
hidden_size: []
batch_size: full
lr: 0.2
momentum: 0.9
epochs: 1000
monitor: loss # the converged line, not an early one that was lucky on the dev rows
