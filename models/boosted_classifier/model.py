"""Gradient boosting on coarse labels: read handwritten digits, each known only to be one of two."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import coarse_pp as cp

X, digit = load_digits(return_X_y=True)
X, test_X, digit, test_digit = train_test_split(
    X, digit, test_size=0.3, stratify=digit, random_state=0
)

# Simulated labels: each image goes to one of three sorters, each with five trays of two digits.
sorters = cp.Coarsening(
    [
        [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]],
        [[1, 2], [3, 4], [5, 6], [7, 8], [9, 0]],
        [[0, 2], [1, 3], [4, 6], [5, 8], [7, 9]],
    ]
)
trays = sorters.coarsen(digit, seed=0)

boosting = HistGradientBoostingClassifier(random_state=0)
model = cp.CoarseClassifier(boosting).fit(X, trays)
fine = boosting.fit(X, digit)
shares = model.label_weights_
print(f"Test accuracy, trained on trays:  {model.score(test_X, test_digit):.1%}")
print(f"Test accuracy, trained on digits: {fine.score(test_X, test_digit):.1%}")
print(f"Training images whose digit was recovered: {np.mean(shares.argmax(axis=1) == digit):.1%}")

figure = Figure(figsize=(8, 1.9), layout="constrained")
figure.suptitle("The training images whose digit is least certain")
for ax, row in zip(figure.subplots(1, 8), np.argsort(shares.max(axis=1)), strict=False):
    ax.imshow(X[row].reshape(8, 8), cmap="Greys")
    weights = "\n".join(f"{label}: {shares[row, label]:.0%}" for label in sorted(trays[row]))
    ax.set(xticks=[], yticks=[], xlabel=weights)
    ax.set_title(f"Truly {digit[row]}", size="medium")
figure.savefig("boosted_classifier.png", dpi=120)
