import csv
import html
import os
import re

import numpy as np
import pytest
from msgspec import convert
from msgspec.structs import replace

from demur.commands.run import run
from demur.commands.settings import Settings
from demur.errors import InputError
from demur.monitoring.summaries import KeyMetrics, TargetStatus, as_json
from demur.report import report_on_file, run_with_report
from tests.cli.harness import spawned


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name="in.csv", rows=3000, labels=("no", "yes"), column="x", labelled=1.0, noise=0.1):
    random = np.random.default_rng(0)
    x = random.random(rows)
    codes = np.clip((x + random.normal(0, noise, rows)) * len(labels), 0, len(labels) - 1)
    given = [labels[int(code)] if random.random() < labelled else "" for code in codes]
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([(column, "label"), *zip(x, given, strict=True)])


def report(source="in.csv", **given):
    settings = Settings(source, **{"label": "label", "report": "page.html"} | given)
    summary = run_with_report(settings, lambda rows, share: None)
    with open("page.html", encoding="utf-8") as file:
        return as_json(summary), file.read()


def spoiled(**figures):
    """A run with some figures replaced, since the real model rarely misses a target."""
    return lambda *arguments: replace(run(*arguments), **figures)


def words(page):
    body = page.partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.mark.slow
def test_the_demo_gives_value_reviews_and_dates(tmp_path):
    summary = spawned("demo")
    assert os.listdir() == ["demur-demo.html"]
    text, triage = words((tmp_path / "demur-demo.html").read_text("utf-8")), summary["triage"]
    assert f"Value stopped {triage['outcome']['stopped']['of_value']:.1%}" in text
    assert f"{triage['reviews']['most']} at most" in text
    assert "100, in hindsight" in text and "2026-02-02 to 2026-03-25" in text and "25 Mar" in text
    assert "Target" not in text and "state" not in summary
    incumbent = summary["comparison"]["incumbent"]
    assert f"Incumbent {incumbent['reviews']} {incumbent['stopped']['of_value']:.1%}" in text
    switched = [count for day, count in triage["reviews"]["by_day"].items() if day > "2026-02-14"]
    assert max(switched) <= 12  # Before the switch, the incumbent's reviews are not capped.


def test_the_headline_gives_the_verdict_the_error_and_the_worst_label():
    write()
    summary, page = report(options={"max_error": 0.2})
    assert (
        f"Targets met. demur answered {summary['answered_share']:.1%} of 3,000 rows and was wrong "
        f"on {summary['error']['rate']:.2%} of its answers, against a limit of 20%. "
        "The label missed most was"
    ) in words(page)


def test_users_text_stays_text_and_nothing_is_fetched():
    hostile = "<script src=//x>\"'&amp;{{ 7*7 }}"
    labels = (hostile, "</table><img src=x>\u202e")
    write("<i>.csv", labels=labels, column=hostile)
    _, page = report("<i>.csv", options={"max_miss": {hostile: 0.1}})
    assert not re.search(r"<(script|img|i|link|iframe|a)\b|url\(|@import|\u202e", page)
    assert words(page).count(hostile) >= 3  # As a target, a label and a column.
    assert "<i>.csv" in words(page)


def test_the_page_names_no_folder_and_no_cell(tmp_path):
    write()
    _, page = report(str(tmp_path / "in.csv"), out=str(tmp_path / "out.csv"))
    assert tmp_path.name not in page
    assert (tmp_path / "in.csv").read_text().split()[1].split(",")[0] not in page


def test_only_a_run_with_its_labels_says_that_they_came_at_once(tmp_path):
    write(rows=300)
    assert "Label delay none" in words(report(state="m.demur")[1])
    report_on_file("m.demur", "record.html", None)
    assert "Label delay" not in words((tmp_path / "record.html").read_text("utf-8"))


def test_unlabelled_answers_are_counted_apart():
    write(labelled=0.5)
    summary, page = report()
    assert f"of the {summary['error']['of']:,} answers that have a label" in words(page)
    assert f"No label came for {summary['unverified']:,} of the answers" in words(page)


def test_under_review_the_error_is_the_audits():
    write(labelled=0.7)
    summary, page = report(options={"feedback": "reviewed", "audit": 0.3})
    audits = summary["audited_error"]
    assert f"{audits['rate']:.2%} of the {audits['of']:,} answers that were audited" in words(page)


def test_without_labels_for_abstentions_a_looser_target_is_unknown():
    write(labelled=0.7, noise=0.2)
    _, page = report(options={"feedback": "answered"})
    assert "20% labels cannot tell" in words(page)


@pytest.mark.parametrize(("rows", "labelled"), [(1, 1.0), (500, 0.0)])
def test_a_run_without_evidence_has_no_verdict(rows, labelled):
    write(rows=rows, labelled=labelled)
    assert "No target can be judged. demur answered none" in words(report()[1])


def test_one_missed_target_spoils_the_verdict(monkeypatch):
    write()
    judged = report()[0]["targets"][-1] | {"reason": None}
    targets = [judged | {"verdict": verdict} for verdict in ("met", "missed", "unknown")]
    monkeypatch.setattr(
        "demur.commands.run.run", spoiled(targets=convert(targets, list[TargetStatus]))
    )
    assert "A target was missed." in words(report()[1])


def test_a_drill_shows_real_and_injected_rows_apart():
    write()
    summary, page = report(inject="junk")
    assert f"{summary['injected']['rows']:,} of the rows were injected" in words(page)
    assert f"real 3,000 {summary['clean']['answered_share']:.1%}" in words(page)


def test_a_key_that_misses_the_limit_is_not_hidden_by_the_total(tmp_path, monkeypatch):
    rows = [f"{key},{n % 2},{n % 2}" for n in range(300) for key in ("<b>good", "bad")]
    (tmp_path / "in.csv").write_text("\n".join(["shop,x,label", *rows]))
    summary, page = report(key="shop")
    assert "<b>good 300" in words(page) and "clearly above" not in words(page)

    bad = summary["keys"][1] | {
        "error": {"rate": 0.2, "low": 0.1, "high": 0.3, "count": 20, "of": 100}
    }
    monkeypatch.setattr(
        "demur.commands.run.run", spoiled(keys=convert([summary["keys"][0], bad], list[KeyMetrics]))
    )
    text = words(report(key="shop")[1])
    assert "clearly above the limit for 1 of the 2" in text
    assert text.index("bad 300") < text.index("<b>good 300")


def test_every_one_of_many_labels_is_listed():
    labels = [f"kind-{index:02}" for index in range(30)]
    write(labels=labels, rows=1000)
    text = words(report()[1])
    assert all(label in text for label in labels) and "18 rarer labels" in text


def test_a_learner_without_targets_or_risks_claims_neither():
    write(labels=("0", "1"), rows=400, noise=0)
    text = words(report(learner="abstain-boost")[1])
    assert "This learner holds no target." in text and "No row was given a risk" in text
    assert "limit" not in text


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"report": "link.html"}, "overwrite the input"),
        ({"out": "./page.html"}, "overwrite the output"),
        ({"state": "page.html"}, "overwrite the state"),
        ({"report": "other.csv"}, "ends in .html"),
        ({"report": "nowhere/page.html", "out": "out.csv"}, "folder does not exist"),
    ],
)
def test_a_bad_place_for_the_report_is_refused_before_the_run(given, complaint):
    write(rows=10)
    os.symlink("in.csv", "link.html")
    with pytest.raises(InputError, match=complaint):
        report(**given)
    assert sorted(os.listdir()) == ["in.csv", "link.html"]


def test_a_failed_run_leaves_the_last_report(tmp_path):
    (tmp_path / "page.html").write_text("last week")
    (tmp_path / "in.csv").write_text("x,label\n1,a\n2,b,c,d\n")
    with pytest.raises(InputError):
        report()
    assert (tmp_path / "page.html").read_text() == "last week"
    assert sorted(os.listdir()) == ["in.csv", "page.html"]


def test_dates_and_days_are_in_the_time_zone_of_the_state(tmp_path):
    """In UTC these rows fall on one day, 2 March."""
    times = [f"2026-03-{day}T{hour}:30+09:00" for day, hour in [("02", "23"), ("03", "01")]]
    rows = [f"{times[at >= 50]},{at % 2},{at % 2}" for at in range(100)]
    (tmp_path / "in.csv").write_text("\n".join(["at,x,label", *rows]))
    ran, page = report(state="s.demur", options={"time": "at", "review_budget": "5/day"})
    assert "2026-03-02 to 2026-03-03" in words(page)
    for summary in ran, as_json(report_on_file("s.demur", None, None)):
        assert summary["times"] == {"first": "2026-03-02 23:30:00", "last": "2026-03-03 01:30:00"}
        assert list(summary["triage"]["reviews"]["by_day"]) == ["2026-03-02", "2026-03-03"]
