"""The summary of `demur run` and `demur report`, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.text import Text

from demur.cli.render.parts import (
    Line,
    counted,
    lines_of,
    paragraphs,
    rate,
    remarked,
    roles,
    state_line,
    table_of,
    target_lines,
    unchecked_lines,
)
from demur.errors import number_of
from demur.monitoring.summaries import (
    Comparison,
    KeyMetrics,
    LabelMetrics,
    Metrics,
    Period,
    Rate,
    RunSummary,
    Triage,
)
from demur.monitoring.wording import (
    amount,
    figure,
    gain,
    headline,
    key_name,
    listed,
    percent,
    plain,
    short,
    sides,
    source_name,
    stoppable,
    worst_first,
)


@group()
def run_summary(summary: RunSummary) -> Iterator[RenderableType]:
    """A run's columns, figures, tables, advice, headline and targets."""
    source = source_name(summary.source)
    pace = f"{number_of(summary.rows, 'row')}, {summary.learner} learner"
    pace += "" if summary.seconds is None else f", {summary.seconds:.1f} s"
    yield Text.assemble((plain(source), "bold"), "  ", (pace, "dim"))
    yield lines_of(roles(summary.columns))
    yield lines_of(_figures(summary))
    if triage := summary.triage:
        yield lines_of(_triage(summary, triage))
        if triage.hindsight:
            yield _hindsight(triage)
    if summary.comparison:
        yield _comparison(summary.comparison)
    if labels := [label for label in summary.labels if label.rows or label.answers]:
        yield _by_label(labels)
    if summary.keys:
        yield _by_key(summary.keys)
    if summary.clean and summary.injected:
        yield _by_origin(summary.attack, {"clean": summary.clean, "injected": summary.injected})
    if outputs := list(_outputs(summary)):
        yield lines_of(outputs)
    yield from paragraphs(summary.notes + summary.advice)
    yield Text("\n" + " ".join(headline(summary)), "bold")
    # Today's rows have no labels yet, so only the ledgers can judge.
    state, labelled = summary.state, any(label.rows for label in summary.labels)
    if state and state.rows > summary.rows and summary.seconds and not labelled:
        yield from target_lines(state.targets, " so far")
    else:
        yield from target_lines(summary.targets)


def _figures(summary: RunSummary) -> Iterator[Line]:
    rows, answered = summary.rows, summary.answered
    if times := summary.times:
        yield "Dates", f"{times.first} to {times.last}"
    yield "Answered", remarked(percent(summary.answered_share, 1), number_of(answered, "row"))
    if reasons := summary.abstentions:
        yield "Abstained", remarked(percent(1 - answered / rows, 1), counted(reasons))
    if summary.options.get("feedback") == "reviewed":
        yield "Error, estimated", rate(summary.audited_error, "audited answers")
        if summary.error:
            title = "Error, matured" if summary.maturing else "Error, true"
            yield title, rate(summary.error, "answers")
    else:
        yield "Error", rate(summary.error, "answers")
    if summary.worst_window is not None:
        worst = percent(summary.worst_window, 1)
        yield "Worst window", remarked(worst, "wrong in 1,000 answers in a row")
    if guesses := summary.guess_error:
        remark = "had it never abstained"
        remark += f"; {number_of(summary.no_guess, 'row')} had no guess" if summary.no_guess else ""
        yield "Error of guess", remarked(percent(guesses.rate), remark)
    yield from unchecked_lines(summary, "are too recent to judge" if summary.maturing else "")


def _triage(summary: RunSummary, triage: Triage) -> Iterator[Line]:
    reviews, outcome = triage.reviews, triage.outcome
    besides = ""
    if summary.no_guess:
        besides += f", besides {number_of(summary.no_guess, 'row')} without a guess"
    if reviews.by_action:
        besides += f"; actions sent {reviews.by_action:,} of the {reviews.total:,}"
    if reviews.mean is not None:
        remark = f"on average, {reviews.most:,} at most{besides}"
        yield "Reviews a day", remarked(amount(reviews.mean), remark)
    else:
        yield "Reviews", remarked(f"{reviews.total:,}", f"audits included{besides}")
    if outcome is None:
        return
    label, usual = stoppable(summary), short(triage.usual)
    for title, part, what in [
        ("Stopped", outcome.stopped, f"labelled {label}, reviewed or declined"),
        ("Missed", outcome.missed, f"labelled {label}, given another answer"),
        ("False declines", outcome.false_declines, f"labelled {usual}, given another answer"),
    ]:
        about = "about " if triage.estimated and not part.bounds else ""
        rows = number_of(figure(part, "rows"), "row")
        remark = f"{about}{rows} {what}"
        if triage.weight:
            remark += f"; worth {figure(part, 'value')}, or {figure(part, 'of_value')}"
        is_unknown = part.share is None and part.bounds
        yield title, remarked("unknown" if is_unknown else percent(part.share), remark)
    if summary.options["cost"]:
        yield "Loss", remarked(amount(outcome.loss), "of the wrong answers, at their costs")


def _hindsight(triage: Triage) -> RenderableType:
    rows = [["In hindsight", "Stopped", "Of their value", "False declines"]]
    for each in triage.hindsight:
        shares = percent(each.stopped.share, 1), percent(each.stopped.of_value, 1)
        rows.append(
            [f"{each.reviews_a_day} reviews a day", *shares, f"{each.false_declines.rows:,}"]
        )
    if not triage.weight:
        rows = [row[:2] + row[3:] for row in rows]
    return table_of(rows[0], rows[1:])


def _comparison(comparison: Comparison) -> RenderableType:
    stopped = "Value stopped" if comparison.weight else "Stopped"
    headers = [number_of(comparison.rows, "row"), "Reviews", stopped, "Gain", "False declines"]
    rows = [
        (
            title,
            f"{side.reviews:,}",
            figure(side.stopped, "of_value", 1),
            gain(side),
            figure(side.false_declines, "rows"),
        )
        for title, side in sides(comparison).items()
    ]
    return table_of(headers, rows)


def _by_label(labels: list[LabelMetrics]) -> RenderableType:
    commonest = sorted(labels, key=lambda label: -label.rows)
    rows = [
        (
            plain(label.label),
            f"{label.rows:,}",
            percent(label.rows_answered / label.rows if label.rows else None, 1),
            _share(label.missed),
            f"{label.answers:,}",
            _share(label.error),
        )
        for label in commonest
    ]
    if not commonest[0].rows:  # No row had a label.
        return table_of(["Label", "Given as answer"], [(row[0], row[4]) for row in rows])
    return table_of(["Label", "Rows", "Answered", "Mistaken", "Given as answer", "Wrongly"], rows)


def _by_key(keys: list[KeyMetrics]) -> RenderableType:
    rows = [
        (
            key_name(key.key),
            f"{key.rows:,}",
            percent(key.answered / key.rows, 1),
            _share(key.error),
        )
        for key in worst_first(keys)
    ]
    return table_of(["Key, worst first", "Rows", "Answered", "Error"], rows)


def _by_origin(attack: str | None, parts: dict[str, Metrics]) -> RenderableType:
    rows = []
    for origin, part in parts.items():
        error = part.error or part.audited_error
        shares = percent(part.answered_share, 1), _share(error)
        rows.append((origin, f"{part.rows:,}", *shares))
    return table_of([f"Attack: {attack}", "Rows", "Answered", "Error"], rows)


def _outputs(summary: RunSummary) -> Iterator[Line]:
    """How the run ended, what it wrote, and the periods that its report found."""
    if summary.stopped:
        yield "Stopped", f"by {summary.stopped}; the rows above are kept"
    if summary.bad_lines:
        yield "Bad lines", remarked(f"{summary.bad_lines:,}", "were reported and left out")
    if summary.out not in (None, "-"):
        yield "Decisions", plain(summary.out)
    if report := summary.report:
        for kind in ("drift", "attack"):
            if spans := [_span(each) for each in report.periods if each.kind == kind]:
                yield f"Possible {kind}", ("" if summary.times else "rows ") + listed(spans)
        if report.path:
            yield "Report", plain(report.path)
    if state := summary.state:
        if state.decided_before:
            count, outcomes = number_of(state.decided_before, "row"), counted(state.outcomes)
            remark = "keep their decisions" + (f"; their labels: {outcomes}" if outcomes else "")
            yield "Seen before", remarked(count, remark)
        yield state_line(state)


def _share(measured: Rate | None) -> str:
    return percent(measured.rate if measured else None)


def _span(period: Period) -> str:
    if period.start:
        return f"{period.start} to {period.end}"
    return f"{period.first:,}-{period.last:,}"
