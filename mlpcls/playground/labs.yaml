# The labs of docs/labs.md that can be seen on a plane. `command` is a shipped config and its `--set` arguments.
# A task is shown while the keys of its `premise` have the lab's values.
Logistic regression:
  command: moons-linear
  task: No line separates the moons. Add a hidden layer, and see how few units are enough.
A linear boundary:
  command: moons-lab
  task: "This network has a hidden layer, yet it does no better than a line. Look at its units: why?"
  premise: [activation, optimizer, lr, momentum, hidden_size, init]
Width and learning rate:
  command: moons-lab hidden_size=100
  task: At a rate of 0.2, a hundred sigmoids stall as seven do. Try rates of 1 and 5, and then five units.
  premise: [activation, optimizer, momentum, init]
Large initial weights:
  command: moons-scratch
  task: From normal initial weights, the sigmoids of the lab above bend by the end. Why? Compare init torch.
  premise: [activation, optimizer, lr, hidden_size]
Zero initialisation:
  command: moons bias_init=0.1 init=zeros
  task: Units that start equal stay equal. Compare their heat maps.
  premise: [init]
Vanishing gradients:
  command: moons-deep activation=sigmoid
  task: The sigmoid's slope is at most 1/4, and the chain rule multiplies by it in every layer.
  premise: [activation]
Dead ReLUs:
  command: moons activation=relu bias_init=-3
  task: A ReLU that is never positive has no gradient, so it can't recover. Its heat map stays white.
  premise: [activation, bias_init]
Overfitting:
  command: moons-noisy
  task: With 60 noisy points to train on, the two loss curves separate. Slide back to the best epoch.
  premise: [dataset.noise, dataset.n_samples, weight_decay]
Three classes:
  command: blobs
  task: Which two columns separate the classes best?
Exploding gradients:
  command: moons-deep init=normal
  task: "From normal initial weights, each layer amplifies the signal. Which helps more: a smaller rate, or init he?"
  premise: [activation, hidden_size]
Comparing optimizers:
  command: spirals optimizer=sgd
  task: SGD is slow at a rate of 0.01. Choose RMSprop, then Adam. Is one rate fair to all?
