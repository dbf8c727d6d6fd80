import pytest

from demur.simulate.power_law import fit


def test_an_exact_law_is_recovered():
    assert fit([1, 4, 100], [3, 6, 30]) == pytest.approx((0.5, 3))


@pytest.mark.parametrize("values", [[], [1], [1, 0]])
def test_too_few_points_or_a_zero_determine_none(values):
    assert fit([1, 2][: len(values)], values) is None
