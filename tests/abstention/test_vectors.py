"""Recorded runs of Algorithms 3 to 6 and the pool. The oracles must give them too."""

import json
from fractions import Fraction
from pathlib import Path

import pytest

from demur.abstention import Aggregate, Boosting, Delete, WeakLearner, WindowPool
from tests.abstention import cases
from tests.oracles import abstention as oracle

VECTORS = json.loads(Path(__file__).with_name("boosting_vectors.json").read_text())["vectors"]


def parsed(text):
    return [None if symbol == "-" else int(symbol) for symbol in text]


def of_experts(algorithm, p, stream):
    if algorithm in ("delete", "aggregate"):
        options = p.get("s", p.get("s_max")), Fraction(p["C"])
        fast = {"delete": Delete, "aggregate": Aggregate}[algorithm]
        literal = getattr(oracle, fast.__name__)(*options)
    else:
        options = p["s_max"], p["M"], algorithm == "c_boosting"
        fast, literal = Boosting, oracle.Boosting(p["L"], *options)
    outputs = cases.run(fast(cases.scripted(p["L"]), *options), stream)
    return outputs, [literal.step(advice, y) for advice, y in stream]


def of_a_class(algorithm, p, stream, case):
    if algorithm == "window_pool":
        pool = WindowPool(case.space, p["W"], len(stream), deletions=p["s_max"])
        size = -(-len(stream) // p["W"]) - 1
        literal = oracle.window_pool(case.hypotheses, p["d"], stream, p["W"], size, p["s_max"])
        return case.replay(pool, stream), literal
    z = dict(zip(p["times"], parsed(p["z"] or "-" * len(p["times"])), strict=True))
    update = p.get("update") or dict(
        zip(p["update_times"], parsed(p["update_labels"]), strict=True)
    )
    options = Fraction(p["epsilon"]), p["m"], update
    fast = WeakLearner(case.space, z if p["z"] else p["times"], *options)
    literal = oracle.WeakLearner(case.hypotheses, p["d"], z, *options)
    return case.advice(fast, stream), oracle.run(literal, stream)


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_vector(vector):
    shown = vector.get("points") or map(parsed, vector["advice"])
    stream = list(zip(shown, parsed(vector["labels"]), strict=True))
    if "advice" in vector:
        fast, literal = of_experts(vector["algorithm"], vector["params"], stream)
    else:
        case = cases.tabulated(vector["hypotheses"])
        fast, literal = of_a_class(vector["algorithm"], vector["params"], stream, case)
    expected = vector["expected"]
    assert fast == literal == parsed(expected["outputs"])
    assert cases.mistakes(fast, stream) == expected["mistakes"]
    assert fast.count(None) == expected["abstentions"]
