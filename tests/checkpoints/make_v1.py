"""Write the version-1 checkpoints in v1/, each with the rows that follow it and what they get.

    python -m tests.checkpoints.make_v1

Once version 1 is released these files stand for users' own, and must not be made again.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from demur import load
from demur.commands.run import run
from demur.commands.settings import Settings
from tests.cli.harness import write

FOLDER = Path(__file__).with_name("v1")
SAVED, WAITING, FOLLOWING = 200, 5, 30

# The columns that each learner sees, and its options.
LEARNERS = {
    "default": (["x", "note"], {}),
    "score": (["x"], {"score": "x"}),
    "abstain-boost": (["x"], {"positive": "high"}),
    "drift": (["x"], {}),
    "drift-epochs": (["x"], {"drift_rate": 0.01}),
    "drift-erm": (["x"], {"window": 40}),
}


def stream(columns):
    rows = []
    for number, x in enumerate(np.random.default_rng(0).random(SAVED + FOLLOWING).round(3)):
        cells = {"x": float(x), "note": f"seen on day {number % 7}", "key": "ab"[number % 2]}
        label = "high" if x > 0.4 else "low"
        rows.append({"id": f"r{number}", **{name: cells[name] for name in columns}, "label": label})
    return rows


def continued(model, case):
    """What becomes of the late labels, and then of the rows that follow."""
    outcomes = [model.label(id, label) for id, label in case["late"]]
    decisions = model.replay(case["rows"], case["labels"])
    return {
        "outcomes": outcomes,
        "rows": model.rows,
        "guess": decisions.guess.tolist(),
        "reason": decisions.reason.tolist(),
        "risk": [decision.risk for decision in decisions],
    }


def make(name, learner, key=None):
    columns, options = LEARNERS[learner]
    rows, state = stream([*columns, "key"] if key else columns), FOLDER / f"{name}.demur"
    # AbstainBoost takes no late label, and `run` leaves it no row to wait for one.
    late = [] if learner == "abstain-boost" else rows[SAVED - WAITING : SAVED]
    with TemporaryDirectory() as folder:
        source, new = str(Path(folder, "in.csv")), Path(folder, "new.demur")
        write(source, [row | {"label": ""} if row in late else row for row in rows[:SAVED]])
        asked = {"key": key and "key", "learner": learner, "options": options}
        run(Settings(source, "label", "id", state=str(new), **asked))
        state.write_bytes(new.read_bytes())
    features = [{column: row[column] for column in columns} for row in rows]
    if not late:
        model, late = load(state), [rows[SAVED]]
        model.decide(features[SAVED], rows[SAVED]["id"])
        model.save(state)
    case = {
        "key": key,
        "late": [[row["id"], row["label"]] for row in late if row.get("key") == key],
        "rows": features[SAVED + 1 :],
        "labels": [row["label"] for row in rows[SAVED + 1 :]],
    }
    case["expected"] = continued(load(state, key), case)
    state.with_suffix(".json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for learner in LEARNERS:
        make(learner, learner)
    make("keyed", "default", key="a")
