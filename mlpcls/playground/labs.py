"""The labs of docs/labs.md that can be seen on a plane, each as a shipped config and its `--set` arguments."""

from dataclasses import dataclass

from mlpcls.config.loading import Request


@dataclass(frozen=True)
class Lab:
    title: str
    request: Request
    task: str


LABS = (
    Lab(
        "Logistic regression",
        Request("moons-linear"),
        "No line parts the moons. Add a hidden layer, and see how few units are enough.",
    ),
    Lab(
        "A straight boundary",
        Request("moons-lab"),
        "This network has a hidden layer, yet it does no better than a line. Look at its units: why?",
    ),
    Lab(
        "Width against rate",
        Request("moons-lab", sets=["hidden_size=100"]),
        "A hundred units stall as seven do. Try rates of 1 and 5, and then five units.",
    ),
    Lab(
        "Large initial weights",
        Request("moons-scratch", sets=["momentum=0.9", "epochs=300"]),
        "The sigmoids and the rate are those of the lab above. Set the momentum to 0 too: why does it still bend?",
    ),
    Lab(
        "Zero initialisation",
        Request("moons", sets=["bias_init=0.1", "init=zeros"]),
        "Units that start equal get equal gradients. Compare their tiles.",
    ),
    Lab(
        "Vanishing gradients",
        Request("moons-deep", sets=["activation=sigmoid"]),
        "The sigmoid's slope is at most 1/4, and the chain rule multiplies by it in every layer.",
    ),
    Lab(
        "Dead ReLUs",
        Request("moons", sets=["activation=relu", "bias_init=-3"]),
        "A ReLU that is never positive has no slope, so nothing can move it back. Its tile stays white.",
    ),
    Lab(
        "Overfitting",
        Request("moons-noisy"),
        "With 60 noisy points to train on, the two curves part. Slide back to the best epoch.",
    ),
    Lab(
        "Three classes",
        Request("blobs"),
        "Which two columns part the classes best?",
    ),
    Lab(
        "Exploding gradients",
        Request("moons-deep", sets=["init=normal"]),
        "Every layer makes the signal larger. Does a smaller rate help as much as He's initialisation?",
    ),
    Lab(
        "Comparing optimizers",
        Request("spirals", sets=["optimizer=sgd"]),
        "SGD crawls at this rate. Choose RMSprop, then Adam. Is one rate fair to all three?",
    ),
)
