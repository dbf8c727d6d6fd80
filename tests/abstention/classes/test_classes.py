"""Every class against its hypotheses written out."""

from itertools import combinations, combinations_with_replacement, product

import pytest

from demur import InputError
from demur.abstention import ABSTAIN, classes
from tests.abstention import cases
from tests.abstention.cases import seeded
from tests.oracles import abstention as oracle

EVERY = pytest.mark.parametrize("make", cases.COUNTED + cases.SAMPLED)


@pytest.mark.slow
@EVERY
@seeded(25)
def test_labels_and_counts_equal_brute_force(make, random):
    case = make(random)
    space, hypotheses = case.space, case.hypotheses
    sample = random.integers(len(case.points), size=6).tolist()
    points = [case.points[x] for x in sample]
    for x, y in case.stream(random, 5):
        assert space.is_empty() == (not hypotheses)
        for index, point in enumerate(case.points):
            expected = oracle.forced(hypotheses, index)
            assert space.forced(point) == (ABSTAIN if expected is None else expected)
        for k in range(5):
            assert space.count(points, k) == oracle.count(hypotheses, sample, k)
            assert space.shatters(points[:k]) == oracle.shatters(hypotheses, sample[:k])
        y ^= random.random() < 0.15  # A wrong label may empty the class.
        space, hypotheses = space.restrict(case.points[x], y), oracle.restrict(hypotheses, x, y)


@EVERY
@seeded(5)
def test_restricting_leaves_the_class_as_it_was(make, random):
    case = make(random)
    case.space.restrict_all([(case.points[x], y) for x, y in case.stream(random, 9)]).is_empty()
    everything = range(len(case.points))
    assert case.space.count(case.points, 2) == oracle.count(case.hypotheses, everything, 2)


@EVERY
@seeded(3)
def test_vc_dimension(make, random):
    case = make(random)
    everything, d = range(len(case.points)), case.space.vc_dimension
    assert oracle.count(case.hypotheses, everything, d)
    assert not oracle.count(case.hypotheses, everything, d + 1)


def reductions(hypotheses, points, most):
    examples = list(product(points, (0, 1)))
    chosen = [(), *combinations_with_replacement(examples, most)]
    return {frozenset(h for h in hypotheses if all(h[x] == y for x, y in a)) for a in chosen}


@pytest.mark.parametrize("make", [*cases.COUNTED, cases.boxes])
@seeded(2)
def test_reduction_dimension_bounds_the_classes_that_examples_leave(make, random):
    case = make(random)
    for examples in (1, 2):
        bound = case.space.reduction_dimension(examples)
        found = reductions(case.hypotheses, range(len(case.points)), examples)
        for n in range(bound, len(case.points) + 2):
            assert len({frozenset(h[:n] for h in left) for left in found}) <= n**bound


def test_no_reduction_dimension_is_claimed_without_a_constant():
    assert classes.Halfspaces(2).reduction_dimension(3) is None
    assert classes.Product(classes.Halfspaces(2), classes.Rays()).reduction_dimension(3) is None


def test_labelled_boxes_are_not_a_product_of_ranges():
    """Against the proof of Proposition 20."""
    space = classes.Boxes(2).restrict((0, 0), 1).restrict((1, 1), 0)
    assert space.allows((2, 0), 1)
    assert space.allows((0, 2), 1)
    assert not space.restrict((2, 0), 1).allows((0, 2), 1)


def test_each_set_of_negatives_leaves_other_intervals():
    """Against its bound: 2^n classes on n points outgrow n^5."""
    points = [(x,) for x in range(8)]
    left = {
        tuple(classes.Boxes(1).restrict_all([(x, 0) for x in chosen]).allows(x, 1) for x in points)
        for size in range(9)
        for chosen in combinations(points, size)
    }
    assert len(left) == 2**8


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: classes.Table(["01", "1"]), "one length"),
        (lambda: classes.Table(["02"]), "0s and 1s"),
        (lambda: classes.Table([]), "0s and 1s"),
        (lambda: classes.Table(["01"]).restrict((2,), 0), "2 points"),
        (lambda: classes.Subsets(0), "at least 1"),
        (lambda: classes.Boxes(0), "one column"),
        (lambda: classes.Product(), "one factor"),
        (lambda: classes.Product(classes.Rays()).restrict((1, 0), 0), "factor's number"),
        (lambda: classes.Tree.nodes([-1, 1]), "earlier node"),
    ],
)
def test_bad_input(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
