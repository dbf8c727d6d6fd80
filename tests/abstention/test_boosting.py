"""Algorithms 4 to 6, and the two that run them on every weak learner."""

import math
from fractions import Fraction

import pytest

from demur import InputError
from demur.abstention import (
    Aggregate,
    Boosting,
    ContradictionError,
    Delete,
    aggregation,
    enumerated,
)
from demur.abstention.classes import Thresholds
from demur.abstention.theory import boosting_mistake_bound
from tests.abstention import cases
from tests.abstention.cases import scripted, seeded
from tests.oracles import abstention as oracle


def advised(random, size, rounds):
    """Experts who differ in how often they speak and err, on rounds that differ in turnout."""
    awake, wrong = random.random(size) ** 0.5, random.random(size) ** 2
    stream = []
    for y in random.integers(2, size=rounds).tolist():
        speaks, said = (
            random.random(size) < awake * random.random(),
            y ^ (random.random(size) < wrong),
        )
        stream.append(([int(a) if s else None for a, s in zip(said, speaks, strict=True)], y))
    return stream


@pytest.mark.parametrize("fast", [Delete, Aggregate])
@seeded(50)
def test_one_layer_equals_the_oracle(fast, random):
    size, s = random.integers(1, 10, 2).tolist()
    stream, quorum = advised(random, size, 50), Fraction(int(random.integers(1, size + 1)), 2)
    literal = getattr(oracle, fast.__name__)(s - 1, quorum)
    outputs = cases.run(fast(scripted(size), s - 1, quorum), stream)
    assert outputs == [literal.step(*shown) for shown in stream]


@pytest.mark.parametrize("censored", [False, True])
@seeded(60)
def test_boosting_equals_the_oracle(censored, random):
    size, s_max = int(random.integers(1, 18)), int(random.integers(5))
    stream, options = (
        advised(random, size, 60),
        (s_max, random.choice([0, 2, 6, math.inf]), censored),
    )
    literal = oracle.Boosting(size, *options)
    outputs = cases.run(Boosting(scripted(size), *options), stream)
    assert outputs == [literal.step(*shown) for shown in stream]


@seeded(200)
def test_the_weighted_vote_is_exact_where_floats_are_not(random):
    """Heavy weights cancel, and ones smaller by 2^-2000 decide."""
    state = aggregation.init(1, 6, 1)
    heavy = random.choice([0, 29, 30, 31, 60, 2000], 2)
    state.halvings[0] = [
        *heavy,
        *heavy,
        *(random.choice([0, 29, 2000]) + random.integers(3, size=3)),
    ]
    state.scratch.margins[:] = [1, 1, -1, -1, *random.integers(-1, 2, 3)]
    pairs = zip(state.scratch.margins.tolist(), state.halvings[0].tolist(), strict=True)
    lead = sum(Fraction(1 if margin > 0 else -1, 2**count) for margin, count in pairs)
    assert aggregation.aggregate(state, 0) == (lead > 0)


@pytest.mark.parametrize("censored", [False, True], ids=["theorem 8", "corollary 16"])
@seeded(50)
def test_the_corrected_bounds_against_an_adaptive_adversary(censored, random):
    size, tolerance = random.integers(1, 9, 2).tolist()
    s_max, layers = int(random.choice([0, 1, 3, 30])), size.bit_length()
    master, stream, outputs = Boosting(scripted(size), s_max, tolerance, censored), [], []
    for advice, y in advised(random, size, 200):
        if advice[0] is not None:
            y = advice[0]  # One expert stays perfect.
        elif master.advise(advice) == y:
            y = 1 - y
        stream.append((advice, y))
        outputs += cases.run(master, stream[-1:])

    made = cases.mistakes(outputs, stream)
    assert made <= boosting_mistake_bound(len(stream), layers, s_max, tolerance)
    assert made <= size * tolerance
    seen = [
        shown for shown, o in zip(stream, outputs, strict=True) if o is not None or not censored
    ]
    for i in range(size):
        if sum(advice[i] == 1 - y for advice, y in seen) < tolerance:
            # So the bound holds whichever rounds are the clean ones.
            excess = [
                o is None and a[i] is not None for o, (a, _) in zip(outputs, stream, strict=True)
            ]
            assert sum(excess) <= s_max * layers


def test_theorem_8_as_printed_is_a_layer_short():
    stream = [([1, 1], 1)] * 3 + [([1, None], 1)] * 4
    assert cases.run(Boosting(scripted(2), 3), stream) == [None] * 6 + [1]
    assert cases.run(Boosting(scripted(1), 3), stream) == [None] * 3 + [1] * 4


@seeded(10)
def test_asking_changes_no_later_advice(random):
    stream, asked = advised(random, 5, 40), Boosting(scripted(5), 2, 3)
    outputs = []
    for advice, y in stream:
        outputs.append(asked.advise(advice))
        asked.advise([1 - y] * 5)
        asked.observe(advice, y)
    expected = cases.run(Boosting(scripted(5), 2, 3), stream)
    assert outputs == [-1 if output is None else output for output in expected]


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["always", "restricted", "censored"])
@seeded(8)
def test_the_enumeration_equals_the_oracle(rule, random):
    case, censored = cases.table(random, 4), rule == "censored"
    stream, s_max = case.stream(random, 4 if censored else 6), int(random.integers(2))
    options = {"epsilon": Fraction(1, 10), "blocks": 1, "block_size": 2, "deletions": s_max}
    options |= {"tolerance": 1 if censored else 2, "update": rule, "censored": censored}
    d = case.space.vc_dimension
    expected = oracle.abstain_boost(case.hypotheses, d, stream, *options.values())
    assert case.replay(enumerated(case.space, len(stream), **options), stream, censored) == expected


def toy(horizon, size, **options):
    options = {"epsilon": 0, "blocks": 1, "deletions": 0, "tolerance": 1} | options
    return enumerated(Thresholds(), horizon, block_size=size, **options)


def test_the_enumeration_has_the_papers_size():
    assert len(toy(5, 5).experts) == 3**5
    assert len(toy(9, 2).experts) == 2 * 9**2 + 1
    assert len(toy(4, 2, censored=True).experts) == (2 * 4**2 + 1) * (2 * 4 + 1)


@pytest.mark.parametrize(("horizon", "size"), [(20, "3,486,784,401"), (10**9, r"10\^477,121,255")])
def test_an_enumeration_that_would_not_fit_is_refused(horizon, size):
    with pytest.raises(InputError, match=f"L = {size} weak learners"):
        toy(horizon, horizon)


def test_the_enumeration_reports_a_contradiction():
    with pytest.raises(ContradictionError, match="row 3 "):
        cases.run(toy(4, 1, update="restricted"), [((1,), 1), ((2,), 0), ((3,), 1)])


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda: Boosting([], 1), "one expert"),
        (lambda: Boosting(scripted(1), -1), "deletions"),
        (lambda: Delete(scripted(1), 0, 0), "quorum"),
        (lambda: Boosting(scripted(1), 0).advise([2]), "advice must be"),
        (lambda: Boosting(scripted(1), 0).observe([1], "1"), "a label must be"),
    ],
)
def test_bad_input(act, cause):
    with pytest.raises(InputError, match=cause):
        act()
