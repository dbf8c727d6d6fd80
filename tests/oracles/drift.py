"""The drift paper's algorithms and the pool, transcribed with no thought for speed."""

import numpy as np


def sgn(value):
    return 1 if value >= 0 else -1


def loss(w, x, y, noise):
    """The leaky ReLU, with its sign corrected."""
    return (1 - 2 * noise) * abs(w @ x) - y * (w @ x)


def gradient(w, x, y, noise, margin):
    return ((1 - 2 * noise) * sgn(w @ x) - y) * x / max(abs(w @ x), margin)


def realizable_gradient(w, x, y):
    return (sgn(w @ x) - y) * x


def project(w):
    return w / max(1, np.linalg.norm(w))


def drift_perceptron(rows, start, step, gradients, kept):
    """Algorithm 2, once for each gradient, choosing among `kept` evenly spaced iterates of each."""
    half = len(rows) // 2
    runs, trajectory = [start] * len(gradients), []
    for x, y in rows[:half]:
        runs = [project(w - step * g(w, x, y)) for w, g in zip(runs, gradients, strict=True)]
        trajectory.append(runs)
    steps = [-(-half * k // kept) for k in range(1, kept + 1)]
    candidates = [w for count in steps for w in trajectory[count - 1]]
    return min(reversed(candidates), key=lambda w: sum(sgn(w @ x) != y for x, y in rows[half:]))


def drifted_massart(xs, ys, half, step, gradients, kept, warm_start=False):
    """Algorithm 1. Gives every prediction, and the last hypothesis."""
    first_axis = np.eye(xs.shape[1])[0]
    hypothesis, rows, predictions = None, [], []
    for x, y in zip(xs, ys, strict=True):
        predictions.append(1 if hypothesis is None else sgn(hypothesis @ x))
        rows.append((x, y))
        if len(rows) == 2 * half:
            start = hypothesis if warm_start and hypothesis is not None else first_axis
            hypothesis, rows = drift_perceptron(rows, start, step, gradients, kept), []
    return predictions, hypothesis


POOL = [
    (signal, margin, speed)
    for signal, margin in [(0.8, 0.1), (0.4, 0.03), (0.1, 0.012), (0.1, 0.05)]
    for speed in [0.15, 0.04, 0.01, 0.0025]
]


def pool_round(experts, trust, leader, row_number, x, y):
    """One round of the pool. Experts 0 to 15 are the iterates, and 16 to 31 their averages."""
    experts = experts.copy()
    trust = trust * [1 if sgn(w @ x) == y else np.exp(-0.5) for w in experts]
    trust = (1 - 1e-4) * trust / trust.sum() + 1e-4 / 32
    if trust.max() > trust[leader]:
        leader = trust.argmax()
    for i, (signal, margin, speed) in enumerate(POOL):
        g = gradient(experts[i], x, y, (1 - signal) / 2, margin)
        experts[i] = project(experts[i] - speed * margin * g)
        experts[16 + i] += 0.2 * speed * (experts[i] - experts[16 + i])
    if row_number % 1024 == 0:
        for i in range(16):
            if i != leader % 16 and trust[i] + trust[16 + i] < 0.01 / 16:
                experts[i] = experts[16 + i] = experts[leader] / np.linalg.norm(experts[leader])
    return experts, trust, leader
