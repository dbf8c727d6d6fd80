"""Every sentence about an entity's history is checked against the rows themselves."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import demur

ROWS, EXPLAINED, DELAY, STEP = 9000, 1500, 50, 60
UNTRACKED = 96  # Histories start after the first sample of rows.
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
N, SPAN = r"([\d,.e-]+|none)", r"([\d,]+ (?:second|minute|hour|day))s?"


def transfers():
    """Transfers with bursts, spikes, bad receivers, dormant senders and money passed on."""
    rng = np.random.default_rng(0)
    sender, receiver = rng.zipf(1.25, (2, ROWS)) % 900
    receiver = np.where(rng.random(ROWS) < 0.6, (7 * sender + 1) % 900, receiver)
    amount = np.exp(rng.normal(3, 1, 900))[sender] * rng.uniform(0.8, 1.2, ROWS)
    y = (receiver % 50 == 8) & (rng.random(ROWS) < 0.7)
    for row in range(10, ROWS - 10, 30):
        kind = rng.integers(3)
        if kind == 0:
            sender[row : row + 4], y[row + 1 : row + 4] = rng.integers(20, 200), True
        elif kind == 1:
            amount[row], y[row] = 8 * amount[row], True
        else:
            receiver[row - 1] = sender[row] = rng.integers(900)
            y[row] = True
    names = {"sender": sender, "receiver": receiver}
    cells = {name: np.char.add("a", ids.astype(str)) for name, ids in names.items()}
    when = np.datetime64("2026-01-01", "s") + STEP * np.arange(ROWS)
    return cells | {"when": when, "amount": amount.round(2)}, np.where(y, "fraud", "ok")


def takeovers():
    """Each device serves one card, except while it is taken over and serves any."""
    rng = np.random.default_rng(0)
    device, row = rng.integers(60, size=ROWS), np.arange(ROWS)
    y = np.array([rng.permutation(60) < 6 for _ in range(18)])[row // 500, device]
    card = np.where(y, rng.integers(60, size=ROWS), device)
    cells = {
        "device": np.char.add("d", device.astype(str)),
        "card": np.char.add("c", card.astype(str)),
    }
    when = np.datetime64("2026-01-01", "s") + STEP * row
    return cells | {"when": when}, np.where(y, "fraud", "ok")


def number(text):
    return 0 if text == "none" else float(text.replace(",", ""))


def seconds(span):
    """The duration, and its unit."""
    count, unit = span.split()
    return number(count) * SECONDS[unit], SECONDS[unit]


def is_about(span, rows):
    said, unit = seconds(span)
    return abs(said - STEP * rows) <= 0.501 * unit


class Record:
    """What was known about one row's value in one column. Each method checks a kind of sentence."""

    def __init__(self, cells, labels, row, column, assumes):
        self.cells, self.labels, self.row, self.assumes = cells, labels, row, assumes
        self.value = cells[column][row]
        self.earlier = self.rows_in(column)

    def rows_in(self, column):
        return np.flatnonzero(self.cells[column][: self.row] == self.value)

    def labelled(self, rows, label):
        return rows[(rows < self.row - DELAY) & (self.labels[rows] == label)]

    def tracked(self, before):
        return self.earlier[(self.earlier >= UNTRACKED) & (self.earlier <= before)]

    def is_usual_gap(self, span, before):
        rows = self.tracked(before)
        return is_about(span, (rows[-1] - rows[0]) / (len(rows) - 1))

    def new(self):
        r"this \w+ has no history yet"
        return not len(self.tracked(self.row))

    def burst(self, count, span, usual):
        r"this \w+ had N rows within SPAN, counting this one, against its usual 1 every SPAN"
        first = self.earlier[1 - int(count)]
        return STEP * (self.row - first) <= seconds(span)[0] and self.is_usual_gap(usual, first)

    def pause(self, span, usual):
        r"this \w+'s previous row was SPAN earlier, against its usual 1 every SPAN"
        return is_about(span, self.row - self.earlier[-1]) and self.is_usual_gap(usual, self.row)

    def tenure(self, count, span):
        r"this \w+ had N earlier rows? within the last SPAN"
        rows = self.tracked(self.row)
        return len(rows) == number(count) and STEP * (self.row - rows[0]) <= seconds(span)[0]

    def counted(self, count, total, noun, label, share, span):
        r"N of this \w+'s last N (row|label)s? \w+ (?:reported as )?(\w+), against N% overall"
        rows = self.earlier if self.assumes else self.earlier[self.earlier < self.row - DELAY]
        found = self.labelled(rows[-int(number(total)) :], label)
        return (
            (noun == "row") == self.assumes
            and len(rows) >= number(total)
            and len(found) == number(count)
            and number(share) == pytest.approx(100 * (self.labels == label).mean(), rel=0.2)
            and (is_about(span, self.row - found[-1]) if span else not len(found))
        )

    counted.__doc__ += "(?:; the latest was SPAN earlier)?"

    def amount(self, amount, ratio, usual):
        r"amount is N, N times this \w+'s usual N"
        earlier = self.cells["amount"][self.earlier]
        return (
            number(amount) == pytest.approx(self.cells["amount"][self.row], rel=0.01)
            and number(ratio) == pytest.approx(number(amount) / number(usual), rel=0.06)
            and 0.99 * earlier.min() <= number(usual) <= 1.01 * earlier.max()
        )

    def trend(self, amount, usual):
        r"this \w+'s amount has lately averaged N, against its usual N"
        latest = self.cells["amount"][[*self.tracked(self.row), self.row]]
        mean = latest[0]
        for count, each in enumerate(latest[1:], 2):
            mean += (0.25 if count == len(latest) else max(1 / count, 0.25)) * (each - mean)
        is_far = not 0.68 < number(amount) / number(usual) < 1.48
        return number(amount) == pytest.approx(mean, rel=0.01) and is_far

    def partners(self, rows, at_least, count, other):
        r"this \w+'s last N rows had (at least )?N different values of (\w+)"
        distinct = len(set(self.cells[other][self.earlier[-int(rows) :]]))
        return distinct >= int(count) if at_least else distinct == int(count)

    def new_partner(self, rows, other):
        r"none of this \w+'s last N rows had this (\w+)"
        return self.cells[other][self.row] not in self.cells[other][self.earlier[-int(rows) :]]

    def unshared(self, other):
        r"this \w+ has no history as (\w+)"
        return not (self.rows_in(other) >= UNTRACKED).any()

    def shared(self, other, count, span, label, times):
        r"this \w+ was the (\w+) in N earlier rows?, the latest SPAN earlier"
        rows = self.rows_in(other)
        tracked = rows[rows >= UNTRACKED]
        counts = [len(self.labelled(each, label)) for each in (tracked, rows)]
        return (
            len(tracked) == number(count)
            and is_about(span, self.row - rows[-1])
            and (not label or counts[0] <= number(times) <= counts[1])
        )

    shared.__doc__ += r"(?:, and had the label (\w+) there N times?)?"


CHECKS = [
    "new",
    "burst",
    "pause",
    "tenure",
    "counted",
    "amount",
    "trend",
    "partners",
    "new_partner",
    "unshared",
    "shared",
]


@pytest.mark.slow
@pytest.mark.parametrize("assumes", [False, True])
def test_each_sentence_is_true_of_the_record(assumes):
    kinds = checked_kinds(*transfers(), assumes) | checked_kinds(*takeovers(), assumes)
    assert kinds == set(CHECKS)


def checked_kinds(cells, labels, assumes):
    options = {"assume": "ok", "after": "2h", "blocking": None} if assumes else {}
    model = demur.Classifier(time="when", guard=False, **options)
    table, given = pa.table(cells), pa.array(labels, mask=assumes & (labels == "ok"))
    model.replay(table[:-EXPLAINED], given[:-EXPLAINED], DELAY)
    decisions = model.replay(table[-EXPLAINED:], given[-EXPLAINED:], DELAY, explain=True)
    seen = Counter()
    for row, guess, reasons in zip(
        range(ROWS - EXPLAINED, ROWS), decisions.guess, decisions.explanations, strict=True
    ):
        for reason in reasons:
            assert (reason["label"] == guess) == (reason["weight"] > 0)
            if reason.get("entity"):
                record = Record(cells, labels, row, reason["column"], assumes)
                [(name, match)] = matches(reason["text"])
                assert getattr(record, name)(*match.groups()), (row, reason)
                seen[name] += 1
    return seen.keys()


def matches(text):
    for name in CHECKS:
        pattern = getattr(Record, name).__doc__.replace("SPAN", "@").replace("N", N)
        if match := re.fullmatch(pattern.replace("@", SPAN), text):
            yield name, match


def test_among_more_labels_a_values_commonest_is_named():
    rng = np.random.default_rng(0)
    shops = rng.integers(300, size=5000)
    y = np.where(rng.random(5000) < 0.9, shops % 4, rng.integers(4, size=5000))
    rows = {"when": np.datetime64("2026-01-01", "s") + np.arange(5000)}
    rows["shop"] = np.char.add("s", shops.astype(str))
    decisions = demur.Classifier(time="when", guard=False).replay(pa.table(rows), y, explain=True)
    pattern, checked = r"(at least )?(\d+) of this shop's last (\d+) labels? \w+ (\d)", 0
    for row, reasons in enumerate(decisions.explanations):
        for reason in reasons:
            if match := re.fullmatch(pattern, reason["text"]):
                latest = y[:row][shops[:row] == shops[row]][-int(match[3]) :]
                assert (latest == int(match[4])).sum() >= int(match[2])
                assert reason["label"] == int(match[4])
                checked += 1
    assert checked > 100
