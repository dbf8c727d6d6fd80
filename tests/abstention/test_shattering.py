import math
from fractions import Fraction
from itertools import product

import pytest

from demur import InputError
from demur.abstention.classes import Intervals, Subsets
from demur.abstention.shattering import Distribution, RandomTuples, Sample
from tests.abstention import cases
from tests.abstention.cases import seeded
from tests.oracles import abstention as oracle


def distribution(case, random):
    weights = (random.integers(1, 6, len(case.points)) ** 3).tolist()
    mu = [Fraction(weight, sum(weights)) for weight in weights]
    return Distribution(dict(zip(case.points, weights, strict=True))), mu


@seeded(40)
def test_exact_and_estimated_probabilities_equal_their_definitions(random):
    case = cases.table(random)
    known, mu = distribution(case, random)
    sample, blocks = random.integers(6, size=random.integers(17)).tolist(), random.integers(1, 5)
    estimate = Sample([case.points[x] for x in sample], blocks)
    for k in range(4):
        assert known.rho(case.space, k) == oracle.true_rho(case.hypotheses, mu, k)
        assert estimate.rho(case.space, k) == oracle.median_rho(case.hypotheses, sample, blocks, k)


@seeded(60)
def test_lemma_9(random):
    case = cases.table(random)
    (known, mu), space = distribution(case, random), case.space
    for k in range(1, space.vc_dimension + 1):
        now = known.rho(space, k)
        kept = [min(known.rho(space.restrict(x, y), k) for y in (0, 1)) for x in case.points]
        bad = sum(p for p, least in zip(mu, kept, strict=True) if least >= now * Fraction(6, 10))
        assert bad <= 5 * known.rho(space, k + 1) / now


@seeded(25)
def test_lemma_10_with_the_exact_variance(random):
    case = cases.table(random, size=3)
    (known, mu), k = distribution(case, random), int(random.integers(1, 3))
    size = k**2 + int(random.integers(3))
    rho, eta = known.rho(case.space, k), Fraction(k**2, size)
    outcomes = [
        (math.prod(mu[x] for x in draw), Sample([case.points[x] for x in draw]).rho(case.space, k))
        for draw in product(range(3), repeat=size)
    ]
    assert sum(p * estimate for p, estimate in outcomes) == rho
    c = max(known.rho(case.space, smaller) / eta**smaller for smaller in range(k))
    variance = sum(p * (estimate - rho) ** 2 for p, estimate in outcomes)
    assert variance < 3 * c * eta**k * rho or variance == rho == 0


@seeded(20)
def test_random_tuples_are_near_the_statistic_and_never_grow(random):
    points = [(x,) for x in random.random(60)]
    space, tuples, before = Intervals(), RandomTuples(points, 400), 1
    for x in random.random(4):
        space = space.restrict((x,), 0)
        tuples.narrow(space)
        now = tuples.rho(space, 2)
        assert now <= before
        assert abs(now - Sample(points).rho(space, 2)) < 0.1
        before = now


@seeded(40)
def test_stopping_early_lands_on_the_right_side(random):
    points = [(x,) for x in random.random(20)]
    space, tuples = Intervals().restrict((random.random(),), 0), RandomTuples(points, 16)
    exact = tuples.rho(space, 2)
    tuples.narrow(space)
    for bar in (Fraction(n, 16) for n in random.permutation(17).tolist()):
        found = tuples.rho_between(space, 2, bar, bar)
        assert (found < bar, found > bar) == (exact < bar, exact > bar)


def test_random_tuples_stop_at_three_points():
    tuples = RandomTuples([(x,) for x in range(9)], 8)
    assert [tuples.rho(Subsets(5), k) for k in range(5)] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("weights", [{}, {(0,): 0}, {(0,): 2, (1,): -1}, {(0,): math.nan}])
def test_weights_that_make_no_distribution(weights):
    with pytest.raises(InputError, match="weights"):
        Distribution(weights)
