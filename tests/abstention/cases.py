"""Each class beside its hypotheses written out on a few points, and ways to run learners."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.abstention import ABSTAIN, NO_LABEL, classes
from demur.core.contract import numeric_rows
from demur.simulate.abstention.adversary import engine_for, outputs_of


def seeded(examples):
    """Run a test with this many random generators, as `random`."""
    options = settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    return lambda test: options(given(random=st.integers(0).map(np.random.default_rng))(test))


class Case(NamedTuple):
    space: classes.VersionSpace
    points: list
    hypotheses: list

    def stream(self, random, rounds):
        """Indices and labels. Some points are rare, so that the labels stay uncertain."""
        target = self.hypotheses[random.integers(len(self.hypotheses))]
        weights = random.dirichlet(np.full(len(self.points), random.choice([0.5, 5])))
        return [(x, target[x]) for x in random.choice(len(weights), rounds, p=weights).tolist()]

    def advice(self, learner, stream):
        return run(learner, [(self.points[x], y) for x, y in stream])

    def replay(self, learner, stream, censored=False):
        rows = numeric_rows(np.array([self.points[x] for x, _ in stream], float))
        labels = np.array([NO_LABEL if y is None else y for _, y in stream], np.int16)
        predictions = engine_for(learner, self.space, censored).replay(rows, labels, 0)
        return [
            None if output == ABSTAIN else output for output in outputs_of(predictions).tolist()
        ]


def run(learner, stream):
    outputs = []
    for x, y in stream:
        outputs.append(None if (advice := learner.advise(x)) == ABSTAIN else advice)
        learner.observe(x, NO_LABEL if y is None else y)
    return outputs


class Scripted:
    """An expert who reads its advice from its place in x."""

    def __init__(self, place):
        self.place = place

    def advise(self, x):
        return ABSTAIN if x[self.place] is None else x[self.place]

    def observe(self, x, label):
        pass


def scripted(size):
    return [Scripted(place) for place in range(size)]


def mistakes(outputs, stream):
    return sum(output not in (y, None) for output, (_, y) in zip(outputs, stream, strict=True))


def _case(space, points, rules, holds):
    rows = {tuple(int(holds(rule, x)) for x in points) for rule in rules}
    return Case(space, points, sorted(rows))


def _line(size):
    return [(float(x),) for x in range(size)]


def tabulated(rows):
    rows = sorted({tuple(map(int, row)) for row in rows})
    return Case(classes.Table(rows), _line(len(rows[0])), rows)


def table(random, size=6):
    return tabulated(random.random((random.integers(2, 20), size)) < random.uniform(0.1, 0.6))


def thresholds(random, size=14):
    return _case(classes.Thresholds(), _line(size), range(-1, size), lambda t, x: x[0] <= t)


def rays(random, size=14):
    rules = product(range(-1, size), (False, True))
    return _case(classes.Rays(), _line(size), rules, lambda r, x: (x[0] <= r[0]) == r[1])


def singletons(random, size=14):
    return _case(classes.Singletons(), _line(size), range(-1, size), lambda a, x: x[0] == a)


def intervals(random, size=12):
    rules = product(range(size), repeat=2)
    return _case(classes.Intervals(), _line(size), rules, lambda r, x: r[0] <= x[0] <= r[1])


def subsets(random, size=8):
    most = int(random.integers(1, 4))
    rules = [chosen for k in range(most + 1) for chosen in combinations(range(size), k)]
    return _case(classes.Subsets(most), _line(size), rules, lambda chosen, x: x[0] in chosen)


def tree(random, size=14):
    parents = [int(random.integers(max(-1, node - 5), node)) for node in range(size)]
    paths = {-1: set()}
    for node, parent in enumerate(parents):
        paths[node] = paths[parent] | {node}
    rows = [tuple(int(node in path) for node in range(size)) for path in paths.values()]
    return Case(classes.Tree(), classes.Tree.nodes(parents), rows)


def _product(*factors):
    space = classes.Product(*(factor.space for factor in factors))
    points = [
        (part, *x, 0)[: space.width] for part, factor in enumerate(factors) for x in factor.points
    ]
    rows = [sum(parts, ()) for parts in product(*(factor.hypotheses for factor in factors))]
    return Case(space, points, rows)


def forest(random):
    return _product(thresholds(random, 4), tree(random, 4), singletons(random, 3))


def mixture(random):
    return _product(intervals(random, 4), singletons(random, 4))


_GRID = list(product((0.0, 1.0, 2.0), repeat=2))


def boxes(random):
    def holds(r, x):
        return r[0] <= x[0] <= r[1] and r[2] <= x[1] <= r[3]

    return _case(classes.Boxes(2), _GRID, product(range(3), repeat=4), holds)


def halfspaces(random):
    rules = product(range(-3, 4), range(-3, 4), range(-12, 14))
    return _case(
        classes.Halfspaces(2), _GRID, rules, lambda r, x: r[0] * x[0] + r[1] * x[1] >= r[2]
    )


CLOSED_FORM = [thresholds, rays, singletons, intervals, subsets, tree, forest]
COUNTED = [*CLOSED_FORM, table, mixture]
SAMPLED = [boxes, halfspaces]
