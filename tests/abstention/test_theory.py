"""The calculator, against appendix B.2 worked out with logarithms that are round numbers."""

import math

import pytest

from demur import InputError
from demur.abstention.theory import (
    log2_labelled_subsets,
    parameters,
    pool_abstention_bound,
    pool_mistake_bound,
    weak_mistake_bound,
)

T = math.exp(256)  # So log T = 4^4, and with α = 1/4, T^α = e^64.


def test_theorem_2():
    found = parameters(T, 2, 0.25)
    assert found.epsilon == pytest.approx(4 * 4**7 * math.exp(-64), abs=0)
    assert found.blocks == math.ceil(8 * (320 - 15 * math.log(2)))
    assert found.block_size == pytest.approx(2000 * math.exp(64) / 4**7)
    assert found.deletions == pytest.approx(4 * 4**6 * math.exp(128))
    assert found.update == "always"


def test_theorem_5():
    found = parameters(T, 4, 0.25, reduction_dimension=1)
    assert found.epsilon == pytest.approx(2 * 4**10 * math.exp(-64), abs=0)
    assert found.blocks == math.ceil(8 + 3 * (64 - 19 * math.log(2)))
    assert found.deletions == pytest.approx(4**11 * math.exp(128))
    assert found.update == "restricted"


def test_theorem_6():
    found = parameters(T, 4, 0.25, censored=True)
    assert found.epsilon == pytest.approx(2**7 * 4**10 * math.exp(-64), abs=0)
    assert found.blocks == math.ceil(80 * 16 * (64 - 27 * math.log(2)) * 256)
    assert found.deletions == pytest.approx(4**11 * math.exp(128))


@pytest.mark.parametrize(
    ("horizon", "alpha", "why"),
    [(1e6, 0.25, "ε = "), (1e12, 0.25, "abstention bound"), (1e60, 0.25, "mistake bound")],
)
def test_it_says_why_a_bound_is_empty(horizon, alpha, why):
    assert why in parameters(horizon, 1, alpha).empty


def test_the_bounds_say_something_at_last():
    found = parameters(1e60, 1)
    assert found.empty is None
    assert max(found.mistake_bound, found.abstention_bound) < 1e60


@pytest.mark.parametrize("most", [0, 1, 5, 29, 30, 99])
def test_the_size_of_the_enumeration_is_bounded_closely(most):
    exact = math.log2(sum(2**k * math.comb(30, k) for k in range(most + 1)))
    assert exact - 1e-9 <= log2_labelled_subsets(30, most) <= exact + 4


def test_the_abstention_bound_has_theorem_7s_constant():
    found = parameters(T, 2, 0.25)
    deleted = found.deletions * (math.floor(found.log2_experts) + 1.0)
    assert found.abstention_bound == pytest.approx(deleted + 18 * found.epsilon * T)


def test_the_proof_of_theorem_7_gives_its_mistake_bound_from_dimension_19():
    epsilon = 1e-300  # So small that rounding each term up makes no difference.
    failing = [
        d for d in range(1, 60) if weak_mistake_bound(d, epsilon) >= -5 * d**2 * math.log(epsilon)
    ]
    assert failing == list(range(1, 19))


def test_g1_counts_the_steps_down_from_each_level():
    # 0.9^13 · 4 and 0.9^17 · 6 are the last at or above 1.
    assert pool_mistake_bound(2, 4, experts=10) == 10 * (14 + 18)


@pytest.mark.parametrize("arguments", [(1, 1), (math.nan, 1), (1e9, 0), (1e9, 1, 0.3)])
def test_values_outside_the_theorems(arguments):
    with pytest.raises(InputError, match="the theorems need"):
        parameters(*arguments)


@pytest.mark.parametrize(("censored", "horizon"), [(False, 20_000_000), (True, 4_100_000)])
def test_the_adaptive_bound_on_thresholds_is_below_the_horizon_where_the_docs_say(
    censored, horizon
):
    assert pool_abstention_bound(horizon, 2, 7, censored) < horizon
    assert pool_abstention_bound(horizon * 19 // 20, 2, 7, censored) > horizon * 19 // 20
