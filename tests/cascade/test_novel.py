"""Rows that resemble no known label, and the regression whose variance tells that."""

import numpy as np
import pytest

from demur import Classifier
from demur.ensemble import local_ridge


def topics(which, seed):
    """Rows with an embedding near the centre of each of these topics."""
    centres = np.random.default_rng(0).normal(size=(4, 96))
    centres[3] = 0.8 * centres[0] + 0.6 * centres[3]  # The new topic is nearest to the first.
    noise = np.random.default_rng(seed).normal(size=(len(which), 96))
    return [{"vector": vector} for vector in (centres[which] + 0.5 * noise).tolist()]


def test_the_fit_is_a_gaussian_process_on_the_nearest_points():
    points = np.random.default_rng(0).integers(-100, 100, (81, 6)).astype(np.int8)
    stored = np.zeros(81, [("scale", "f8")])
    stored["scale"] = 1 / np.linalg.norm(points.astype(float), axis=1)
    unit = points * stored["scale"][:, None]
    distances = 2 - 2 * unit[:80] @ unit[80]
    local_ridge.fit(local := local_ridge.init(), points, stored, distances)

    nearest = distances.argsort()[:64]
    kernel, to_row = np.exp(2 * unit[nearest] @ unit[nearest].T - 2), np.exp(-distances[nearest])
    weights = np.linalg.solve(kernel + 0.03 * np.eye(64), to_row)
    assert local.places.tolist() == nearest.tolist()
    assert local.weights == pytest.approx(weights)
    assert local.fit[0]["variance"] == pytest.approx(1 - weights @ to_row)


@pytest.mark.slow
def test_a_new_topic_is_not_answered_and_the_overview_groups_it(serve):
    known, model = np.arange(900) % 3, Classifier(seed=0, trees=False)
    model.replay(topics(known, 1), [f"topic {at}" for at in known])
    assert model.replay(topics(known[:200], 2)).answered.mean() > 0.9
    server = serve(model=model)
    made = server.decide(topics([3] * 40, 3), range(40))
    assert {each["reason"] for each in made} == {"novel"}
    assert "<bdi>topic 0</bdi></td><td>40</td>" in server.get("/").text
