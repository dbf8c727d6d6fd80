"""The Kalman halfspace in plain NumPy, with exact normal distribution functions."""

from statistics import NormalDist

import numpy as np

NORMAL = NormalDist()


class Kalman:
    def __init__(self, weights, variances, drifts, flip, diagonal=False):
        self.w, self.P = np.array(weights, float), np.diag(variances).astype(float)
        self.drifts, self.flip, self.diagonal = np.array(drifts), flip, diagonal

    def score(self, x):
        return np.clip(self.w @ x / np.sqrt(1 + x @ self.P @ x), -5, 5)

    def update(self, x, y):
        k = self.P @ x
        r = np.sqrt(1 + x @ k)
        z = np.clip(y * (self.w @ x) / r, -6, 6)
        signal = 1 - 2 * self.flip
        v = signal * NORMAL.pdf(z) / (self.flip + signal * NORMAL.cdf(z))
        self.w += y * v * k / r
        self.P -= max(0, v * (v + z)) * np.outer(k, k) / r**2
        self.P += np.diag(self.drifts * (x != 0) if self.diagonal else self.drifts)
        if self.diagonal:
            self.P = np.diag(np.diag(self.P))
