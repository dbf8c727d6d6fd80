"""How `v2/locked.demur` was made with demur 0.2.0, which then refused to open it.

Three reports were corrected while they still waited for their rows to mature.
"""

import demur

DAY = 86400


def rows(start, stop):
    """Fifty rows a day, of which those with the score 9 are fraud."""
    return [{"score": at % 10, "at": 1_767_225_600 + at * DAY // 50} for at in range(start, stop)]


if __name__ == "__main__":
    new = demur.Scored("score", time="at", assume="ok", after="14d", max_miss=None)
    with demur.open("locked.demur", new) as model:
        labels = ["fraud" if at % 10 == 9 else "ok" for at in range(1500)]
        model.replay(rows(0, 1500), labels, ids=range(1500))
        answered = [
            made.id
            for made in model.replay(rows(1500, 1700), ids=range(1500, 1700))
            if made.answer == "ok"
        ]
        model.label_many(answered[:3], ["fraud"] * 3)
        model.replay(rows(1700, 1900), ids=range(1700, 1900))
        model.set(keep=100)
        model.label_many(answered[:3], ["ok"] * 3, correct=True)
