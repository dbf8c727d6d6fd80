"""What a summary's figures do not mean, and what would improve them."""

from collections.abc import Iterator, Mapping
from typing import Any

from demur.features.labels import Labels
from demur.monitoring.summaries import BacktestFindings, Metrics, Rate, Summary, TrialMetrics
from demur.monitoring.wording import overall_target, percent, plain

_NEARLY_NOTHING = 0.1  # Of the rows answered.
_FEW_LABELS = 200
_WORSE = 1.15  # One rate is clearly worse if its interval begins this far past the other's end.
_NO_BETTER = 0.9  # Guesses with this share of the commonest label's error have learned little.
_NOTABLE_SHARE = 0.1  # Of the judged rows, those that came before any row had matured.


def on_summary(
    summary: Summary, labels: Labels, backtest: BacktestFindings | None = None
) -> list[str]:
    """Advice on a run or a record: one class alone, a flattering backtest, or few answers."""
    options = summary.options
    labelled = sum(label.rows for label in summary.labels)
    if len(seen := labels.seen()) == 1 and labelled > 1 and _may_assume(options):
        return [_one_class(seen[0])]
    found = list(_on_backtest(backtest)) if backtest else []
    if summary.answered < _NEARLY_NOTHING * summary.rows:
        why = _why_so_few(summary, options, labelled)
        found += [f"Few rows were answered, because {why}"] if why else []
    return found


def on_first_rows(summary: Summary) -> list[str]:
    """Advice on figures that begin with a model's first row, where silence stands for a label."""
    # About as many rows came before the first had matured as are now too young.
    young = summary.maturing.rows if summary.maturing else 0
    judged = summary.rows - young
    if not (judged and young >= _NOTABLE_SHARE * judged):
        return []
    after, assumed = summary.options["after"], plain(summary.options["assume"])
    return [
        f"These figures include the model's first {after}, when no silent row had yet come to "
        f"count as {assumed} and its guesses were at their worst. For a saved model, "
        "`demur report --since` leaves those rows out."
    ]


def on_labels(summary: Metrics, options: Mapping[str, Any], labels: Labels) -> list[str]:
    """Advice on the rows just labelled. Reports of one class contradict most of their answers."""
    given = [label.label for label in summary.labels if label.rows]
    error = summary.error
    reports = options.get("feedback") == "all" and error and error.low > 0.5
    alone = len(labels.seen()) == 1 and summary.rows > 1
    is_one_class = len(given) == 1 and (alone or reports) and _may_assume(options)
    return [_one_class(given[0])] if is_one_class else []


def _one_class(label: Any) -> str:
    return (
        f"Every label given is {plain(label)}, and one class alone teaches nothing. If a row that "
        "stays silent has another label, as a payment without a chargeback does, say so: "
        "--time COLUMN --assume LABEL --after 30d"
    )


def _may_assume(options: Mapping[str, Any]) -> bool:
    return "assume" in options and options["assume"] is None


def _why_so_few(summary: Summary, options: Mapping[str, Any], labels: int) -> str | None:
    reason = max(summary.abstentions, key=summary.abstentions.__getitem__)
    if reason == "awaiting-labels" and 2 * summary.abstentions[reason] > summary.rows:
        return None  # A note says so.
    if reason in ("warming-up", "awaiting-labels") or 0 < labels < _FEW_LABELS:
        if labels >= _FEW_LABELS:
            return (
                "the labels that answers must rest on came too late for most rows. "
                "A longer history would help."
            )
        return "the model has had too few labels to trust its guesses. Give it labelled history."
    if reason == "missing-column":
        return "most lacked a column that nearly every labelled row has. Was one renamed?"
    if reason == "suspect":
        return "most looked injected. If nobody can inject rows, --no-guard lets them be answered."
    if reason == "novel":
        return "most resembled no label that the model knows. Their labels will teach it."
    if "max_miss" not in options or options["review_budget"]:
        return None
    limits = "--max-error or --max-miss" if options["max_miss"] else "--max-error"
    looser = f"A higher {limits} answers more, and --review-budget caps the reviews instead."
    guesses, commonest = summary.guess_error, summary.commonest
    target = overall_target(summary)
    if reason == "over-budget":
        return f"earlier mistakes used up what the targets allow. {looser}"
    if not (guesses and target):
        return f"the labelled record supports few answers within the targets. {looser}"
    if guesses.rate <= target.target and len(summary.targets) > 1:
        return (
            "the rarer labels cannot be told apart well enough to meet their own targets. "
            "A higher --max-miss answers more, and lets more of their rows through."
        )
    if commonest and guesses.rate > _NO_BETTER * commonest.error:
        return (
            f"the columns say little about the label: {percent(guesses.rate, 1)} of the guesses "
            f"were wrong, and always guessing {plain(commonest.label)} gets "
            f"{percent(commonest.error, 1)} wrong. More telling columns would help."
        )
    return (
        f"{percent(guesses.rate, 1)} of the guesses were wrong, and few were sure enough for a "
        f"limit of {target.target * 100:g}%. {looser}"
    )


def _on_backtest(backtest: BacktestFindings) -> Iterator[str]:
    repeats, trial = backtest.repeats, backtest.late_labels
    if repeats and repeats.new and repeats.all and _worse(repeats.new, repeats.all):
        yield (
            f"This result rests on repeated rows: {percent(repeats.share, 0)} of the first "
            f"{repeats.rows:,} had come before. On the others, "
            f"{percent(repeats.new.rate, 1)} of the guesses were wrong, against "
            f"{percent(repeats.all.rate, 1)} on all."
        )
    if backtest.sorted_by_label:
        yield "This result rests on the file's order: it is sorted by label." + (
            f" Shuffled, and with labels {trial.delay:,} rows late, a sample of "
            f"{trial.rows:,} rows had {_fared(trial.late)}."
            if trial
            else " Put its rows in the order in which they came."
        )
    elif trial and trial.instant and _fared_worse(trial.late, trial.instant):
        whose = "" if trial.key is None else f" of the key {plain(trial.key)}"
        yield (
            f"This result rests on labels that come at once. With labels {trial.delay:,} rows "
            f"late, the first {trial.rows:,} rows{whose} had {_fared(trial.late)}, in place "
            f"of {_fared(trial.instant)}. Give --delay to match your own labels."
        )


def _fared_worse(one: TrialMetrics, other: TrialMetrics) -> bool:
    return _worse(one.guess_error, other.guess_error) or _worse(one.error, other.error)


def _worse(one: Rate | None, other: Rate | None) -> bool:
    return bool(one and other and one.low > _WORSE * other.high)


def _fared(summary: TrialMetrics) -> str:
    error, guesses = summary.error, summary.guess_error
    found = f"{percent(summary.answered_share, 0)} answered"
    found += f" at {percent(error.rate, 1)} error" if error else ""
    return found + (f" and {percent(guesses.rate, 1)} of guesses wrong" if guesses else "")
