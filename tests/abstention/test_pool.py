"""The window pool, compiled and not."""

import math
from itertools import combinations

import numpy as np
import pytest

from demur import InputError
from demur.abstention import ABSTAIN, ContradictionError, WindowPool, classes
from demur.abstention.theory import pool_mistake_bound
from demur.core.contract import numeric_rows
from demur.simulate.abstention import SCENARIOS, Fixed, Rounds, play
from demur.simulate.abstention.adversary import engine_for, outputs_of
from tests.abstention import cases
from tests.abstention.cases import seeded
from tests.oracles import abstention as oracle

UPDATES = ["always", "restricted"]


@pytest.mark.slow
@pytest.mark.parametrize("make", cases.COUNTED + cases.SAMPLED)
@pytest.mark.parametrize("update", UPDATES)
@seeded(20)
def test_the_pool_equals_the_oracle(make, update, random):
    """The windows are so short that a sampled class draws every tuple."""
    case, sampled = make(random), make in cases.SAMPLED
    window, s_max = int(random.choice([0, 1, 2, 3, 5])), int(random.integers(3))
    censored, hidden = random.random() < 0.25, random.choice([0, 0.6, 0.85])
    stream = [(x, None if random.random() < hidden else y) for x, y in case.stream(random, 26)]
    horizon = len(stream) if window else None
    pool = WindowPool(case.space, window or None, horizon, censored, s_max, update=update)
    assert pool.compiled == (make in cases.CLOSED_FORM)
    size = math.ceil(horizon / window) - 1 if window else 8
    d = 3 if sampled and update == "always" else case.space.vc_dimension
    literal = oracle.window_pool(
        case.hypotheses, d, stream, window, size, s_max, censored, sampled, update
    )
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


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
@pytest.mark.parametrize("update", UPDATES)
@seeded(3)
def test_closed_forms_equal_python_on_long_windows(name, update, random):
    case, window = LARGE[name](random), random.choice([None, 25])
    stream = [(x, y if random.random() < 0.08 else None) for x, y in case.stream(random, 280)]
    fast, slow = (
        WindowPool(s, window, deletions=0, update=update)
        for s in (case.space, in_python(case.space))
    )
    assert (fast.compiled, slow.compiled) == (True, False)
    assert case.replay(fast, stream) == case.replay(slow, stream)


@pytest.mark.parametrize("make", [cases.intervals, cases.forest, cases.table, cases.boxes])
@pytest.mark.parametrize("censored", [False, True])
@seeded(8)
def test_g1_against_an_adversary_who_contradicts_every_answer_it_can(make, censored, random):
    case, window = make(random), int(random.integers(1, 4))
    update = UPDATES[random.integers(2)]
    pool, space, made = WindowPool(case.space, window, deletions=0, update=update), case.space, 0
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


@pytest.mark.parametrize("update", UPDATES)
def test_without_a_small_reduction_dimension_it_can_be_made_to_abstain_throughout(update):
    """Each window opens with a point whose label settles every point before it, and none after."""
    rounds, window = 64, 8
    members = [set(range(t + 1)) if t % window == 0 else {t} for t in range(rounds)]
    case = cases.tabulated([[a in point for point in members] for a in range(rounds + 1)])
    injected = np.arange(rounds) % window == 0
    game = Fixed(case.space, Rounds(case.points, np.zeros(rounds), injected))
    pool = WindowPool(case.space, window, deletions=0, update=update)
    assert play(pool, game).abstentions == sum(~injected)


@seeded(60)
def test_g5_an_expert_abstains_only_where_most_of_its_shattered_sets_extend(random):
    """The step of the proof that needs no probability. No point of the sample extends any."""
    case = cases.table(random)
    sample = random.integers(len(case.points), size=random.integers(1, 5)).tolist()
    expert = oracle.WeakLearner(case.hypotheses, 4, dict.fromkeys(range(1, len(sample) + 1)))
    oracle.run(expert, [(x, None) for x in sample])
    k = max(k for k in range(len(sample) + 1) if oracle.count(case.hypotheses, sample, k))
    shattered = [some for some in combinations(sample, k) if oracle.shatters(case.hypotheses, some)]
    for x in range(len(case.points)):
        extended = np.mean([oracle.shatters(case.hypotheses, (*some, x)) for some in shattered])
        assert extended >= 0.8 or expert.advise(x) is not None
        assert extended == 0 or x not in sample


@pytest.mark.slow
def test_repeating_its_random_points_no_longer_silences_an_expert():
    game = SCENARIOS["halfspace-replay"](240, np.random.default_rng(0), dimension=2, window=60)
    clean = ~game.rounds.injected
    old, new, restricted = (
        WindowPool(game.space, 60, deletions=0, update=u) for u in ("always", *UPDATES)
    )
    old.state.panel.falls_back = False
    assert play(old, game).abstentions > 0.8 * clean.sum()
    assert play(new, game).abstentions <= 62
    assert play(restricted, game) == (0, 60)


def test_restricted_updates_refuse_a_class_with_too_many_tuples():
    with pytest.raises(InputError, match=r"too slow .* it has 7"):
        WindowPool(classes.Halfspaces(6), update="restricted")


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
