"""Algorithms 2 and 3."""

import math
from fractions import Fraction

import pytest

from demur import InputError
from demur.abstention import ABSTAIN, ContradictionError, KnownDistribution, WeakLearner, weak
from demur.abstention.classes import Singletons, Thresholds
from demur.abstention.shattering import Distribution, Sample
from demur.abstention.theory import weak_mistake_bound
from tests.abstention import cases
from tests.abstention.cases import seeded
from tests.oracles import abstention as oracle


def labelled(random, times):
    return {int(t): int(random.integers(2)) for t in times}


@seeded(60)
def test_known_distribution_equals_the_oracle(random):
    case, horizon = cases.table(random), int(random.choice([3, 12, 1000]))
    weights, stream = (random.integers(1, 6, 6) ** 3).tolist(), case.stream(random, 8)
    known = Distribution(dict(zip(case.points, weights, strict=True)))
    mu, d = [Fraction(weight, sum(weights)) for weight in weights], case.space.vc_dimension
    outputs = case.advice(KnownDistribution(case.space, known, horizon), stream)
    assert outputs == oracle.known_distribution(case.hypotheses, d, mu, horizon, stream)


def test_known_distribution_uses_level_one():
    """As printed, it would abstain on every one of these."""
    points = [(x,) for x in range(200)]
    learner = KnownDistribution(Singletons(), Distribution(dict.fromkeys(points, 1)), 100)
    assert cases.run(learner, [(x, 0) for x in points[:20]]) == [0] * 20


@pytest.mark.parametrize("make", [cases.table, cases.intervals, cases.forest])
@pytest.mark.parametrize("rule", ["always", "restricted", "censored"])
@seeded(20)
def test_weak_learner_equals_the_oracle(make, rule, random):
    case = make(random)
    stream = case.stream(random, 22)
    times = labelled(random, 1 + random.permutation(12)[: random.integers(13)])
    update = labelled(random, random.integers(10, 22, 3)) if rule == "censored" else rule
    options = times, Fraction(int(random.integers(5)), 10), int(random.integers(1, 4)), update
    literal = oracle.WeakLearner(case.hypotheses, case.space.vc_dimension, *options)
    assert case.advice(WeakLearner(case.space, *options), stream) == oracle.run(literal, stream)


def fool(learner, case, random):
    """Show a point on which the learner can be made to err, for as long as there is one."""
    space, stream = case.space, []
    while open_to_error := [
        (x, 1 - said)
        for x in case.points
        if (said := learner.advise(x)) != ABSTAIN and space.allows(x, 1 - said)
    ]:
        stream.append(open_to_error[random.integers(len(open_to_error))])
        learner.observe(*stream[-1])
        space = space.restrict(*stream[-1])
    return stream


@pytest.mark.parametrize("make", [cases.thresholds, cases.intervals, cases.subsets])
@pytest.mark.parametrize("rule", ["always", "restricted"])
@seeded(15)
def test_theorem_7_mistakes_as_corrected(make, rule, random):
    case, epsilon = make(random), random.choice([0.05, 0.5, 0.85])
    learner = WeakLearner(case.space, range(1, 25), epsilon, random.integers(1, 4), rule)
    case.advice(learner, case.stream(random, 24))
    assert len(fool(learner, case, random)) <= weak_mistake_bound(case.space.vc_dimension, epsilon)


def test_theorem_7_mistakes_as_printed_fail():
    stream = [((0,), 1), ((0,), 1)]
    made = cases.mistakes(cases.run(WeakLearner(Singletons(), {1: 1}, 0.9), stream), stream)
    assert 5 * math.log(1 / 0.9) < made <= weak_mistake_bound(1, 0.9)


@pytest.mark.parametrize("rule", ["always", "restricted"])
@seeded(3)
def test_theorem_7_abstentions_as_corrected(rule, random):
    """On a far smaller sample than the theorem's. The disagreement rule would abstain on all."""
    stream, epsilon = [((x,), 0) for x in random.random(260)], 0.01
    learner = WeakLearner(Singletons(), dict.fromkeys(range(1, 61), 0), epsilon, 3, rule)
    assert cases.run(learner, stream).count(None) <= 18 * epsilon * len(stream)


@seeded(40)
def test_with_true_probabilities_a_clean_point_is_rarely_abstained_on(random):
    """The core of Theorem 7: the chance is at most ε / (2θ - 1)."""
    case, epsilon = cases.table(random), Fraction(int(random.integers(1, 8)), 10)
    known = Distribution(dict(zip(case.points, random.random(6) ** 3, strict=True)))
    k = weak.level(case.space, known, epsilon)
    said = {x: weak.advise_at(k, case.space, known, x, weak.THETA_TENTHS) for x in case.points}
    assert sum(p for x, p in known.mass.items() if said[x] == ABSTAIN) <= epsilon * Fraction(10, 8)


@seeded(40)
def test_corollary_15_the_right_guess_of_updates_needs_no_labels(random):
    case = cases.intervals(random)
    stream, options = case.stream(random, 30), (range(1, 9), 0.1, 2)
    outputs = case.advice(WeakLearner(case.space, *options, "restricted"), stream)
    updates = {t + 1: y for t, (_, y) in enumerate(stream) if outputs[t] == 1 - y}
    hidden = [(x, None) for x, _ in stream]
    assert case.advice(WeakLearner(case.space, *options, updates), hidden) == outputs
    assert len(updates) <= weak_mistake_bound(2, 0.1)


def abstained_on(space, points):
    def said(index):
        others = Sample(points[:index] + points[index + 1 :])
        k = weak.level(space, others, Fraction(0))
        return weak.advise_at(k, space, others, points[index], weak.THETA_TENTHS)

    return [said(index) for index in range(len(points))].count(ABSTAIN)


@pytest.mark.parametrize("make", [*cases.COUNTED, cases.boxes])
@seeded(25)
def test_g2_at_most_d_points_are_abstained_on_given_the_others(make, random):
    case = make(random)
    labels = [(case.points[x], y) for x, y in case.stream(random, random.integers(3))]
    points = [case.points[x] for x, _ in case.stream(random, random.integers(1, 8))]
    assert abstained_on(case.space.restrict_all(labels), points) <= case.space.vc_dimension


def test_g2_is_tight():
    case = cases.tabulated([f"{n:03b}" for n in range(8)])
    assert abstained_on(case.space, case.points) == case.space.vc_dimension == 3


@pytest.mark.parametrize(
    "learner",
    [WeakLearner(Thresholds(), []), KnownDistribution(Thresholds(), Distribution({(1,): 1}), 9)],
)
def test_a_contradiction_names_its_row(learner):
    with pytest.raises(ContradictionError, match=r"row 3 .* default classifier"):
        cases.run(learner, [((1,), 1), ((2,), 0), ((3,), 1)])


@pytest.mark.parametrize("options", [{"epsilon": 2}, {"blocks": 0}, {"update": "never"}])
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options)).rstrip("s")):
        WeakLearner(Thresholds(), [1], **options)
