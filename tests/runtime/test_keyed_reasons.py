"""A reason names the right label, however its key's learner numbers the labels."""

from demur import Classifier, Keyed
from demur.runtime.reader import reading
from tests.runtime.streams import day


def test_reasons_point_to_the_same_label_in_every_key(tmp_path):
    rows, labels, _ = day(400)
    first = {"p": "spam", "q": "ham"}
    rows = [{"a": 0.0, "shop": shop} for shop in first] + [
        {"a": row["a"], "shop": shop} for row in rows for shop in first
    ]
    labels = [*first.values(), *(label for label in labels for _ in first)]
    model = Keyed(Classifier(trees=False), "shop")
    model.replay(rows, labels)
    high = [{"a": 3.0, "shop": shop} for shop in first]
    found = model.replay(high, explain=True).explanations
    found += model.replay(high, ids=list(first), explain=True).explanations
    model.save(tmp_path / "m.demur")
    with reading(tmp_path / "m.demur") as reader:
        found += [reader.reasons(reader.find(id)) for id in first]
    assert [reasons[0]["label"] for reasons in found] == ["spam"] * 6
