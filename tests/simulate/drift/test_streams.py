from collections import Counter

import numpy as np
import pytest

from demur.errors import InputError
from demur.simulate.drift.hidden_bits import HiddenBits
from demur.simulate.drift.planted import Planted
from demur.simulate.drift.streams import (
    STREAMS,
    Abrupt,
    Arcs,
    Band,
    Circle,
    Fade,
    LongServedio,
    Thresholds,
)

EVERY = [
    *(kind(drift_rate=0.004, seed=3) for kind in STREAMS.values()),
    HiddenBits(drift_rate=1e-3, stretch=100),
    Planted(drift_rate=1e-3, dimension=11),
]


def at(stream, time, rows=200_000):
    """The same random numbers at every time, so that sampling noise cancels from differences."""
    return stream.sample(np.full(rows, time), np.random.default_rng(0))


@pytest.mark.parametrize("stream", EVERY, ids=lambda stream: type(stream).__name__)
class TestEveryStream:
    def test_clean_labels_are_the_target_halfspace_with_the_stated_margin(self, stream):
        x, _, clean, _ = stream.take(1200)
        normals, offsets = map(np.array, zip(*map(stream.target, range(1200)), strict=True))
        distances = clean * (np.sum(normals * x, axis=1) - offsets)
        margin = getattr(stream, "margin", 0)
        assert margin - 1e-12 <= distances.min() < margin + 0.01
        assert np.linalg.norm(normals, axis=1) == pytest.approx(1)
        if margin:
            assert np.linalg.norm(x, axis=1) == pytest.approx(1)

    def test_labels_flip_at_the_stated_rates(self, stream):
        _, label, clean, flip_rate = stream.take(40_000)
        assert flip_rate.max() == pytest.approx(stream.noise, abs=1e-3)
        assert flip_rate.max() <= stream.noise
        for side in (clean == 1, clean == -1):
            error = 4 * np.sqrt(0.25 / side.sum())
            assert (label != clean)[side].mean() == pytest.approx(flip_rate[side].mean(), abs=error)

    def test_more_rows_only_append_and_seeds_differ(self, stream):
        np.testing.assert_array_equal(stream.take(9000).x[:10], stream.take(10).x)
        assert not np.array_equal(*(copy.take(10).x for copy in stream.reseeded(2)))


def seen_from_two_targets(stream, time):
    """Cells on which the laws of this round and the next are each in proportion to one density."""
    margin, targets = getattr(stream, "margin", 0), [stream.target(time), stream.target(time + 1)]
    return lambda x: np.column_stack(
        [np.digitize(x @ w - b, [-margin, margin]) for w, b in targets]
    )


def by_angle(stream, time):
    plane = np.linalg.qr(np.column_stack([stream.target(t)[0] for t in (time, time + 1)]))[0]
    return lambda x: np.round(np.arctan2(*(x @ plane).T) * 30)


def by_block_and_copy(stream, time):
    return lambda x: np.column_stack([x[:, 0] == 0, np.round(x @ stream.target(time)[0], 6)])


def by_point(stream, time):
    return lambda x: np.round(x[:, 0], 9)


def total_variation(stream, time, cells):
    counts = Counter()
    for sign, sample in ((1, at(stream, time)), (-1, at(stream, time + 1))):
        keys = np.column_stack([cells(sample.x), sample.label])
        found = np.unique(keys @ np.pi ** np.arange(keys.shape[1]), return_counts=True)
        counts.update(dict(zip(found[0], sign * found[1] / len(keys), strict=True)))
    return sum(map(abs, counts.values())) / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stream", "time", "cells"),
    [
        (Band(drift_rate=0.02, margin=0.3, dimension=3), 5, seen_from_two_targets),
        (Band(drift_rate=0.02, margin=0.2), 5, seen_from_two_targets),
        (Thresholds(drift_rate=0.05), 2, seen_from_two_targets),
        (Circle(drift_rate=0.05), 2, seen_from_two_targets),
        (Arcs(drift_rate=0.25, dimension=3), 2, by_angle),
        (LongServedio(drift_rate=0.1), 3, by_block_and_copy),
        (LongServedio(drift_rate=0.125), 7, by_block_and_copy),
        (Fade(drift_rate=0.1, ramp=5), 2, by_point),
        (Fade(drift_rate=0.1, ramp=5), 9, by_point),
    ],
)
def test_successive_laws_are_the_drift_rate_apart(stream, time, cells):
    distance = total_variation(stream, time, cells(stream, time))
    assert distance == pytest.approx(stream.drift_rate, rel=0.06)


def test_the_control_breaks_the_model():
    stream = Abrupt(drift_rate=0.01)
    assert total_variation(stream, 99, seen_from_two_targets(stream, 99)) > 0.2


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (Band, {"noise": 0.5}, "noise"),
        (Band, {"margin": 0}, "margin"),
        (Band, {"margin": 1}, "under 1% of the sphere"),
        (Band, {"seed": -1}, "seed"),
        (Arcs, {"dimension": 2}, "dimension must be a whole number, at least 3"),
        (Fade, {"ramp": 10**6}, "ramp"),
        (Fade, {"drift_rate": 1e-300}, "drift rate"),
        (Circle, {"drift_rate": 1}, "drift rate"),
        (HiddenBits, {"drift_rate": 0.01}, "Theorem 2.2 needs"),
        (HiddenBits, {"stretch": 0}, "stretch"),
        (Planted, {"dimension": 20}, "odd"),
        (Planted, {"stretch": 50}, "planted mass"),
    ],
)
def test_bad_parameters_are_named(kind, options, message):
    with pytest.raises(InputError, match=message):
        kind(**options)
