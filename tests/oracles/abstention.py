"""The abstention paper's algorithms, line by line, with its errata applied and no regard for speed.

A class is a list of hypotheses, a hypothesis is a tuple of labels, and a point is an index into it.
None stands for an abstention, and for a hidden label.
"""

import math
from fractions import Fraction
from itertools import combinations, product


def restrict(hypotheses, x, y):
    return [h for h in hypotheses if h[x] == y]


def shatters(hypotheses, points):
    return len({tuple(h[x] for x in points) for h in hypotheses}) == 2 ** len(points)


def count(hypotheses, sample, k):
    return sum(shatters(hypotheses, points) for points in combinations(sample, k))


def true_rho(hypotheses, mu, k):
    draws = product(range(len(mu)), repeat=k)
    return sum(math.prod(mu[x] for x in draw) for draw in draws if shatters(hypotheses, draw))


def median_rho(hypotheses, sample, m, k):
    size = len(sample) // m
    if size < k:
        return 0
    counts = sorted(count(hypotheses, sample[i * size : (i + 1) * size], k) for i in range(m))
    return Fraction(counts[(m - 1) // 2], math.comb(size, k))


def forced(hypotheses, x):
    labels = {h[x] for h in hypotheses}
    return labels.pop() if len(labels) == 1 else None


def by_shattering(hypotheses, x, k, rho, theta):
    if k == 0:
        return forced(hypotheses, x)
    after = [rho(restrict(hypotheses, x, y), k) for y in (0, 1)]
    return None if min(after) >= theta * rho(hypotheses, k) else int(after[1] > after[0])


def known_distribution(hypotheses, d, mu, horizon, stream):
    """Algorithm 2."""

    def rho(some, k):
        return true_rho(some, mu, k)

    outputs, k = [], d
    for x, y in stream:
        while k and rho(hypotheses, k) <= Fraction(1, horizon**k):
            k -= 1
        outputs.append(by_shattering(hypotheses, x, k, rho, Fraction(6, 10)))
        hypotheses = restrict(hypotheses, x, y)
    return outputs


class WeakLearner:
    """Algorithm 3. `times` maps t to z_t or None. `update` is a rule's name, or maps t to u_t."""

    def __init__(self, hypotheses, d, times, epsilon=0, m=1, update="always"):
        self.hypotheses, self.d, self.times = hypotheses, d, times
        self.epsilon, self.m, self.update = epsilon, m, update
        self.t, self.sample = 1, []

    def rho(self, hypotheses, k):
        return median_rho(hypotheses, self.sample, self.m, k) if k else 1

    def advise(self, x):
        if self.t <= max(self.times, default=0):
            return self.times.get(self.t)
        rho = [self.rho(self.hypotheses, k) for k in range(self.d + 1)]
        level = max(
            k
            for k in range(self.d + 1)
            if all(rho[i] > self.epsilon * rho[i - 1] for i in range(1, k + 1))
        )
        return by_shattering(self.hypotheses, x, level, self.rho, Fraction(9, 10))

    def observe(self, x, y):
        if self.t in self.times:
            self.sample.append(x)
        if self.t > max(self.times, default=0):
            if isinstance(self.update, dict):
                y = self.update.get(self.t)
            elif self.update == "restricted" and self.advise(x) in (y, None):
                y = None
            if y is not None:
                self.hypotheses = restrict(self.hypotheses, x, y)
        self.t += 1


class Delete:
    """Algorithm 4."""

    def __init__(self, s, quorum):
        self.s, self.quorum, self.past = s, quorum, []

    def step(self, advice, y):
        earlier = [sum(past[i] is not None for past in self.past) for i in range(len(advice))]
        votes = [a for a, n in zip(advice, earlier, strict=True) if a is not None and n >= self.s]
        self.past.append(advice)
        return int(votes.count(1) > votes.count(0)) if len(votes) >= self.quorum else None


class Aggregate:
    """Algorithm 5."""

    def __init__(self, s_max, quorum):
        self.deletes = [Delete(s, quorum) for s in range(s_max + 1)]
        self.weights = [Fraction(1)] * (s_max + 1)

    def step(self, advice, y):
        said = [delete.step(advice, y) for delete in self.deletes]
        if None in said:
            return None
        pairs = list(zip(self.weights, said, strict=True))
        if y is not None:
            self.weights = [weight if label == y else weight / 2 for weight, label in pairs]
        return int(
            sum(w for w, label in pairs if label) > sum(w for w, label in pairs if not label)
        )


class Boosting:
    """Algorithm 6, or C-Boosting. Its thresholds are those for `size` experts."""

    def __init__(self, size, s_max, tolerance=math.inf, censored=False):
        self.size, self.s_max, self.tolerance, self.censored = size, s_max, tolerance, censored
        layers = range(1, math.floor(math.log2(size)) + 2)
        self.layers = {j: Aggregate(s_max, Fraction(size, 2**j)) for j in layers}
        self.to_delete, self.mistakes = {}, {}

    def step(self, advice, y):
        z = [a if self.mistakes.get(i, 0) < self.tolerance else None for i, a in enumerate(advice)]
        output = None
        while output is None and (n := len(z) - z.count(None)):
            (j,) = (j for j in self.layers if self.size / 2**j < n <= 2 * self.size / 2**j)
            output = self.layers[j].step(list(z), y)
            for i in range(len(z)):
                if z[i] is not None and self.to_delete.setdefault((i, j), self.s_max) > 0:
                    z[i] = None
                    self.to_delete[i, j] -= 1
        if y is not None and not (self.censored and output is None):
            for i, a in enumerate(advice):
                self.mistakes[i] = self.mistakes.get(i, 0) + (a not in (y, None))
        return output


def run(learner, stream):
    outputs = []
    for x, y in stream:
        outputs.append(learner.advise(x))
        learner.observe(x, y)
    return outputs


def labelled_times(horizon, most):
    for labels in product((None, 0, 1), repeat=horizon):
        if horizon - labels.count(None) <= most:
            yield {t: z for t, z in enumerate(labels, 1) if z is not None}


def abstain_boost(hypotheses, d, stream, epsilon, m, size, s_max, tolerance, update, censored):
    """Algorithm 1, or Algorithm 7."""
    rules = list(labelled_times(len(stream), tolerance)) if censored else [update]
    advice = [
        run(WeakLearner(hypotheses, d, times, epsilon, m, rule), stream)
        for times in labelled_times(len(stream), m * size)
        for rule in rules
    ]
    master = Boosting(len(advice), s_max, tolerance, censored)
    return [master.step([said[t] for said in advice], y) for t, (_, y) in enumerate(stream)]


def window_pool(
    hypotheses, d, stream, window, size, s_max, censored=False, oldest_only=False, update="always"
):
    """Our pool, as the manual defines it. With no `window`, the i-th has i rounds."""
    experts, end = [], 0
    while end < len(stream):
        start, end = end, end + (window or len(experts) + 1)
        experts.append(WeakLearner(hypotheses, d, dict.fromkeys(range(start + 1, end + 1))))
    master, outputs = Boosting(size, s_max), []
    for x, y in stream:
        output, advice = forced(hypotheses, x), [None] * len(experts)
        if output is None:
            advice = [expert.advise(x) for expert in experts]
            if oldest_only:
                first = next((i for i, a in enumerate(advice) if a is not None), None)
                advice = [a if i == first else None for i, a in enumerate(advice)]
            output = master.step(advice, y)
        outputs.append(output)
        if censored and output is None:
            y = None
        if y is not None:
            hypotheses = restrict(hypotheses, x, y)
        for expert, said in zip(experts, advice, strict=True):
            expert.observe(x, y if update == "always" or said not in (y, None) else None)
    return outputs
