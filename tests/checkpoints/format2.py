"""The states in v2/, and the rows behind them.

demur 0.2.0 wrote them, when this file was run as a script in that folder. They stand for users' own
files, so they must never be made again.
"""

import json
import shutil
from datetime import datetime, timedelta

import demur
from tests.checkpoints.messages import SAVED, WAITING, messages

CLOCKED = {"time": "at", "assume": "delivery", "after": "3d", "weight": "amount"}
CASES = {
    "default": lambda: demur.Classifier(review_budget="10/day", **CLOCKED),
    "keyed": lambda: demur.Keyed(demur.Scored("amount", feedback="reviewed"), "shop"),
    "vote": lambda: demur.Vote(positive="refund"),
    "abstain-boost": lambda: demur.AbstainBoost(positive="refund"),
    "drift": demur.DriftPool,
    "drift-epochs": lambda: demur.DriftEpochs(drift_rate=0.01),
    "drift-erm": lambda: demur.DriftERM(window=40),
}


def stream(name):
    """Rows, labels and ids. The papers' learners get one column, which decides the label."""
    found = messages()
    ids, labels = ([row.pop(part) for row in found] for part in ("id", "label"))
    if name == "default":
        times = (datetime(2026, 1, 1) + timedelta(minutes=20 * at) for at in range(len(found)))
        return [row | {"at": str(at)} for row, at in zip(found, times, strict=True)], labels, ids
    columns = ("amount", "shop") if name == "keyed" else ("amount",)
    rows = [{column: row[column] for column in columns} for row in found]
    return rows, ["refund" if row["amount"] > 35 else "delivery" for row in rows], ids


def waiting(name):
    return range(SAVED - (1 if name == "abstain-boost" else WAITING), SAVED)


def continued(model, name):
    """The outcomes of the late labels, and the wrong guesses on the rows that follow."""
    rows, labels, ids = stream(name)
    outcomes = {str(model.label(ids[at], labels[at])) for at in waiting(name)}
    guesses = model.replay(rows[SAVED:], labels[SAVED:]).guess
    return sorted(outcomes), int((guesses != labels[SAVED:]).sum())


def check_continues(folder, name, relearned):
    """A saved state holds what it did, and goes on to guess as well as its release did."""
    expected = json.loads((folder / f"{name}.json").read_text("utf-8"))
    shutil.copy(folder / f"{name}.demur", "m.demur")
    with demur.open("m.demur") as model:
        if relearned:
            assert model.forget([stream(name)[2][0]]) == {"rows": 1, "notes": []}
        assert (model.rows, model.pending) == (expected["rows"], expected["pending"])
        recalled = model.recall([id for id, *_ in expected["last"]])
        assert [[d.id, d.guess, d.reason] for d in recalled] == expected["last"]
        outcomes, wrong = continued(model, name)
    assert outcomes == ["learned"]
    then = expected["wrong_once_relearned" if relearned else "wrong_guesses"]
    assert wrong <= then + 10  # Two points of error, which chance may give.


def write_states():
    """Write each case's state, and what is expected of it, in the current folder."""
    for name, new in CASES.items():
        (rows, labels, ids), first = stream(name), waiting(name)[0]
        with demur.open(f"{name}.demur", new()) as model:
            model.replay(rows[:first], labels[:first], ids=ids[:first])
            model.replay(rows[first:SAVED], ids=ids[first:SAVED])
            last = [[d.id, d.guess, d.reason] for d in model.recall(ids[SAVED - 20 : SAVED])]
            expected = {"rows": model.rows, "pending": model.pending, "last": last}
        for key in "wrong_guesses", "wrong_once_relearned":
            shutil.copy(f"{name}.demur", "copy.demur")
            with demur.open("copy.demur") as model:
                if key == "wrong_once_relearned":  # With one row fewer, epochs end elsewhere.
                    model.forget(ids[:1])
                expected[key] = continued(model, name)[1]
        with open(f"{name}.json", "w", encoding="utf-8") as file:
            print(json.dumps(expected), file=file)


if __name__ == "__main__":
    write_states()
