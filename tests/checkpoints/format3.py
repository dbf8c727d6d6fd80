"""The states in v3/, and the rows behind them.

demur 0.3.0 wrote them, when this file was run as a script in that folder. They stand for users' own
files, so they must never be made again. Beside the cases of format 2 there is a closed loop, with
what format 3 added: actions, audits of blocking answers, label sources and a held label.
"""

import json
from pathlib import Path

import demur
from tests.checkpoints.format2 import write_states

DAY, SAVED = 86400, 900
EARLY_ID = SAVED + 5  # Its label came before the row.


def payments(start, stop):
    """Fifty a day, of which those over 90 are fraud."""
    return [
        {"amount": at * 37 % 100, "card": f"c{at % 60}", "at": 1_767_225_600 + at * DAY // 50}
        for at in range(start, stop)
    ]


def label_of(row):
    return "fraud" if row["amount"] > 90 else "ok"


def contents(model):
    """The record and the ledgers, as JSON gives them back."""
    found = {
        "record": model.export().to_pylist()[-60:],
        "held": model.held_labels(),
        "ledgers": model.facts()["ledgers"],
        "counts": [model.rows, model.pending],
    }
    return json.loads(json.dumps(found, default=str))


def write_closed_loop():
    new = demur.Classifier(time="at", assume="ok", after="5d", labels=["ok", "fraud"], audit=0.2)
    with demur.open("closed-loop.demur", new) as model:
        for id, row in enumerate(payments(0, SAVED)):
            decision = model.decide(row, id=id, action="review" if id % 25 == 0 else None)
            if decision.answer is None or decision.audit or id % 25 == 0:
                model.label(id, "ok" if id % 50 == 0 else label_of(row), source="reviewer")
            if id % 50 == 0 or (decision.answer == "ok" and label_of(row) == "fraud"):
                model.label(id, label_of(row), source="outcome")
        model.label(EARLY_ID, "ok", source="model")
    with demur.load("closed-loop.demur") as model:
        Path("closed-loop.json").write_text(json.dumps(contents(model)) + "\n", "utf-8")


if __name__ == "__main__":
    write_states()
    write_closed_loop()
