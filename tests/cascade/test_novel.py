"""Rows that resemble no known label, and the regression whose variance tells that."""

import numpy as np
import pytest

from demur import Classifier, load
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


def taught_three_topics():
    known, model = np.arange(900) % 3, Classifier(seed=0, trees=False)
    model.replay(topics(known, 1), [f"topic {at}" for at in known])
    return model


@pytest.mark.slow
def test_a_new_topic_among_known_ones_costs_answers_only_until_it_is_labelled():
    model, which = taught_three_topics(), np.tile([0, 1, 2, 0, 1, 2, 0, 1, 2, 3], 40)
    made = model.replay(topics(which, 2), ids=range(400))
    assert made.answered[which == 3].mean() <= 0.1
    assert 0.5 < made.answered[which != 3].mean() < 0.9

    model.label_many(range(400), [f"topic {at}" for at in which])
    assert model.replay(topics(which, 3)).answered[200:].mean() > 0.9


@pytest.mark.slow
def test_copies_of_one_strange_row_are_no_new_topic():
    model = taught_three_topics()
    assert not model.replay(topics([3], 2) * 50).answered.any()
    assert model.replay(topics(np.arange(100) % 3, 3)).answered.mean() > 0.85


@pytest.mark.slow
def test_a_saved_model_remembers_the_recent_rows(tmp_path):
    model, which = taught_three_topics(), np.arange(200) % 4
    model.replay(topics(which, 2))
    model.save(path := tmp_path / "s.demur")
    kept, loaded = (each.replay(topics(which, 3)).reason for each in (model, load(path)))
    assert kept.tolist() == loaded.tolist()
    assert "novel" in kept[which != 3]


@pytest.mark.slow
def test_a_new_topic_is_not_answered_and_the_overview_groups_it(serve):
    model = taught_three_topics()
    assert model.replay(topics(np.arange(200) % 3, 2)).answered.mean() > 0.9
    server = serve(model=model)
    made = server.decide(topics([3] * 40, 3), range(40))
    assert {each["reason"] for each in made} == {"novel"}
    assert "<bdi>topic 0</bdi></td><td>40</td>" in server.get("/").text
