"""Time formats, zones and weights from the command line."""

import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from demur import Scored
from tests.cli.harness import read, without, write

START, NEW_YORK = datetime(2026, 2, 1, tzinfo=UTC), ZoneInfo("America/New_York")


def test_each_label_file_has_its_own_date_order(demur):
    write("rows.csv", [{"id": id, "at": "2026-01-03 10:00", "x": 1} for id in "ab"])
    write("eu.csv", [{"id": "a", "label": "ok", "reported": "14/01/2026 09:00"}])
    write("us.csv", [{"id": "b", "label": "fraud", "reported": "02/09/2026 09:00"}])
    demur("run rows.csv --id id --time at --state m.demur")
    options = "--state m.demur --id id --label label --label-time reported"
    demur(f"label eu.csv {options}")
    assert "--time-format" in demur.refusal(f"label us.csv {options}")
    demur(f"label us.csv {options} --time-format mdy")
    write("more.csv", [{"id": "c", "at": "02/03/2026", "x": 1}])
    assert "--time-format" in demur.refusal("run more.csv --state m.demur")


def night_frauds(count, written_in, first=0):
    """Hourly payments. The frauds come before 06:00 in New York."""
    rows = []
    for number in range(first, first + count):
        moment = (START + timedelta(hours=number, minutes=7)).astimezone(NEW_YORK)
        label = "fraud" if moment.hour < 6 else "ok"
        at = moment.astimezone(written_in).isoformat() if written_in else f"{moment:%F %T}"
        rows.append({"id": number, "at": at, "shop": "ab"[number % 5 % 2], "label": label})
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--time at", "", "--time at --key shop"])
def test_a_state_reads_later_files_in_the_zone_of_its_first_row(demur, options):
    winter = timezone(timedelta(hours=-5))
    write("first.csv", night_frauds(600, winter))
    outputs = []
    for name, zone in (("same", winter), ("other", ZoneInfo("Asia/Tokyo"))):
        demur(f"run first.csv --id id --label label {options} --seed 0 --state {name}.demur")
        write("next.csv", without(later := night_frauds(48, zone, 600), "label"))
        demur(f"run next.csv --state {name}.demur --out {name}.csv")
        outputs.append(read(f"{name}.csv"))
    assert outputs[0] == outputs[1]
    assert sum(a["guess"] == b["label"] for a, b in zip(outputs[0], later, strict=True)) >= 42


def test_the_option_gives_the_hours_of_features_and_reasons(demur):
    options = "--label label --time at --timezone America/New_York"
    outputs = []
    for zone in (None, UTC):
        write("in.csv", night_frauds(600, zone, 400))  # The clocks change on the way.
        demur(f"run in.csv --id id {options} --explain --out out.csv")
        outputs.append([(x["guess"], x["risk"], x["reason"]) for x in read("out.csv")])
    assert outputs[0] == outputs[1]
    rows = night_frauds(600, None, 400)
    hours = [
        (int(row["at"][11:13]), int(found[1]))
        for row, line in zip(rows, read("out.csv"), strict=True)
        for found in re.finditer(r"hour from (\d+):00", line["explanation"])
    ]
    assert hours and all(own == told for own, told in hours)


def test_a_budgets_days_are_local():
    random = np.random.default_rng(0)
    scores = random.random(400)
    labels = (random.random(400) < scores).tolist()
    times = [f"{START + timedelta(hours=number):%F %T}" for number in range(400)]

    def reasons(offset, **options):
        model = Scored("score", time="at", review_budget="2/day", seed=0, **options)
        model.preview([{"score": 0.5}])  # This builds a state before the zone is settled.
        rows = {"score": scores, "at": [time + offset for time in times]}
        return model.replay(rows, labels).reason.tolist()

    assert reasons("+09:00") == reasons("") != reasons("+09:00", timezone="UTC")


def test_refunds_and_blank_amounts_are_decided_and_counted(demur):
    amounts = ["25.00", "-25.00", "", "5", "unknown"]
    write("in.csv", [{"amount": amount, "label": "ok"} for amount in amounts])
    summary = demur("run in.csv --label label --weight amount")
    assert summary["rows"] == 5
    notes = " ".join(summary["notes"])
    assert "negative 'amount': 1." in notes and "unreadable 'amount': 2." in notes
