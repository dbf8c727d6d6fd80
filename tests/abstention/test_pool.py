"""The window pool, compiled and not."""

import math

import numpy as np
import pytest

from demur import InputError
from demur.abstention import ABSTAIN, ContradictionError, WindowPool, classes
from demur.abstention.theory import pool_mistake_bound
from demur.core.contract import numeric_rows
from demur.simulate.abstention import Fixed, Rounds, play
from demur.simulate.abstention.adversary import engine_for, outputs_of
from tests.abstention import cases
from tests.abstention.cases import seeded
from tests.oracles import abstention as oracle


@pytest.mark.parametrize("make", cases.COUNTED + cases.SAMPLED)
@seeded(30)
def test_the_pool_equals_the_oracle(make, random):
    """The windows are so short that a sampled class draws every tuple."""
    case, sampled = make(random), make in cases.SAMPLED
    window, s_max = int(random.choice([0, 1, 2, 3, 5])), int(random.integers(3))
    censored, hidden = random.random() < 0.25, random.choice([0, 0.6, 0.85])
    stream = [(x, None if random.random() < hidden else y) for x, y in case.stream(random, 26)]
    horizon = len(stream) if window else None
    pool = WindowPool(case.space, window or None, horizon, censored, s_max)
    assert pool.compiled == (make in cases.CLOSED_FORM)
    size = math.ceil(horizon / window) - 1 if window else 8
    d = 3 if sampled else case.space.vc_dimension
    literal = oracle.window_pool(case.hypotheses, d, stream, window, size, s_max, censored, sampled)
    assert case.replay(pool, stream, censored) == literal


def in_python(space):
    """The same class, as a user's subclass: only the built-in ones are compiled."""
    twin = object.__new__(type("Twin", (type(space),), {}))
    vars(twin).update(vars(space))
    return twin


LARGE = {
    "rays": lambda random: cases.rays(random, 150),
    "intervals": lambda random: cases.intervals(random, 40),
    "tree": lambda random: cases.tree(random, 150),
    "subsets": lambda random: cases.subsets(random, 20),
}


@pytest.mark.parametrize("name", LARGE)
@seeded(6)
def test_closed_forms_equal_python_on_long_windows(name, random):
    case, window = LARGE[name](random), random.choice([None, 25])
    stream = [(x, y if random.random() < 0.08 else None) for x, y in case.stream(random, 280)]
    fast, slow = (WindowPool(s, window, deletions=0) for s in (case.space, in_python(case.space)))
    assert (fast.compiled, slow.compiled) == (True, False)
    assert case.replay(fast, stream) == case.replay(slow, stream)


@pytest.mark.parametrize("make", [cases.intervals, cases.forest, cases.table, cases.boxes])
@pytest.mark.parametrize("censored", [False, True])
@seeded(8)
def test_g1_against_an_adversary_who_contradicts_every_answer_it_can(make, censored, random):
    case, window = make(random), int(random.integers(1, 4))
    pool, space, made = WindowPool(case.space, window, deletions=0), case.space, 0
    engine, rows = engine_for(pool, space, censored), numeric_rows(np.array(case.points, float))
    for _ in range(3 * window):
        said = outputs_of(engine.preview(rows)).tolist()
        moves = [
            (x, y) for x in range(len(said)) for y in (0, 1) if space.allows(case.points[x], y)
        ]
        moves = [(x, y) for x, y in moves if said[x] == 1 - y] or moves
        x, y = moves[random.integers(len(moves))]
        asked = pool.experts
        made += said[x] == 1 - y
        engine.replay(numeric_rows(rows.numbers[[x]]), np.array([y], np.int16), 0)
        space = space.restrict(case.points[x], y)
        assert made <= pool_mistake_bound(space.vc_dimension, window, asked)


@pytest.mark.parametrize("window", [1, 2, 8])
def test_g1_under_bisection(window):
    """With a window of 1 the bound is one mistake for each expert, and bisection comes near it."""
    engine = engine_for(
        pool := WindowPool(classes.Thresholds(), window, deletions=0), pool.space, False
    )
    low, high, made = 0.0, 1.0, 0
    for _ in range(48):
        x = numeric_rows(np.array([[(low + high) / 2]]))
        said = outputs_of(engine.preview(x))[0]
        label, made = int(said != 1), made + (said != ABSTAIN)
        engine.replay(x, np.array([label], np.int16), 0)
        low, high = (x.numbers[0, 0], high) if label else (low, x.numbers[0, 0])
    assert 0 < made <= pool_mistake_bound(1, window, pool.experts)


def test_an_adaptive_adversary_can_make_it_abstain_throughout():
    """Each window opens with a point whose label settles every point before it, and none after."""
    rounds, window = 64, 8
    members = [set(range(t + 1)) if t % window == 0 else {t} for t in range(rounds)]
    case = cases.tabulated([[a in point for point in members] for a in range(rounds + 1)])
    injected = np.arange(rounds) % window == 0
    game = Fixed(case.space, Rounds(case.points, np.zeros(rounds), injected))
    assert play(WindowPool(case.space, window, deletions=0), game).abstentions == sum(~injected)


@pytest.mark.parametrize("space", [classes.Thresholds(), in_python(classes.Thresholds())])
def test_a_contradiction_names_its_row_and_is_not_learned(space):
    case, pool = cases.thresholds(None)._replace(space=space), WindowPool(space)
    with pytest.raises(ContradictionError, match=r"row 3 .* default classifier"):
        case.replay(pool, [(2, 1), (5, 0), (7, 1), (4, 1)])
    assert pool.played == 3
    assert case.replay(pool, [(7, 0), (1, 1)]) == [0, 1]


def test_a_class_that_is_already_cut_down_keeps_its_labels():
    case = cases.thresholds(None)
    assert case.replay(WindowPool(case.space.restrict((5,), 1)), [(3, 1)]) == [1]


def test_counts_too_large_for_64_bits_are_left_to_python():
    assert WindowPool(classes.Subsets(8), 300).compiled
    assert not WindowPool(classes.Subsets(12), 300).compiled


@pytest.mark.parametrize(
    ("space", "point", "cause"),
    [
        (classes.Rays(), [math.nan], "finite"),
        (classes.Boxes(1), [math.inf], "finite"),
        (classes.Product(classes.Thresholds(), classes.Singletons()), [2, 0], "factor's number"),
    ],
)
def test_points_outside_the_domain(space, point, cause):
    with pytest.raises(InputError, match=cause):
        play(WindowPool(space), Fixed(space, Rounds([point], [0], [False])))


@pytest.mark.parametrize(
    "options",
    [{"window": 0}, {"window": 2.5}, {"horizon": 10**10}, {"deletions": -1}, {"seed": -1}],
)
def test_bad_options(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be a whole number"):
        WindowPool(classes.Rays(), **options)


def test_an_empty_class_is_refused():
    with pytest.raises(InputError, match="no hypothesis"):
        WindowPool(classes.Rays().restrict((1,), 0).restrict((1,), 1))
