"""Remarks on a run or a state besides its figures."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict

from demur.features.labels import Labels, label_key
from demur.monitoring import advice
from demur.monitoring.state import StateSummary, merged_columns
from demur.monitoring.summaries import BacktestFindings, RunSummary, Summary
from demur.monitoring.targets import ModelSummaries
from demur.monitoring.wording import listed

_FEW_ROWS = 100


def as_run(
    summary: Summary,
    state: StateSummary,
    models: ModelSummaries,
    source: str,
    backtest: BacktestFindings | None = None,
) -> RunSummary:
    """A summary together with its state's columns, its notes and its advice."""
    remarks = _on_models(models, state.key_column) + on_summary(summary, state.labels)
    advised = advice.on_summary(summary, state.labels, backtest)
    if not advised and state.learner == "default" and summary.rows == state.rows:
        advised = advice.on_first_rows(summary)
    return RunSummary(
        **asdict(summary),
        source=source,
        learner=state.learner,
        delay=state.delay,
        backtest=backtest,
        columns=merged_columns(models, state.key_column),
        notes=remarks + _on_labels_without_rows(state),
        advice=advised,
    )


def on_new_labels(labels: Labels, before: list[Any]) -> list[str]:
    """Names the labels that a saved model has just gained, since a typo becomes a label too."""
    new = [name for name in labels.seen() if name not in before]
    return [f"New to the model, and now among its labels: {listed(new)}."] if new and before else []


def on_unknown_columns(names: Iterable[str]) -> list[str]:
    """Names the columns that a saved model ignores because it never had them."""
    if not (quoted := [repr(name) for name in names]):
        return []
    return [
        f"Ignored, because the saved model never had them: {listed(quoted)}. "
        "`demur set --add-column` adds one."
    ]


def on_summary(summary: Summary, labels: Labels) -> list[str]:
    """Remarks on the labels' spellings, and on figures that point to a mistake in the set-up."""
    found = labels.notes()
    named = {label_key(name): name for name in summary.options.get("labels") or ()}
    seen = set(map(label_key, labels.seen()))
    if seen - named.keys() and (unseen := [name for key, name in named.items() if key not in seen]):
        found.append(f"Rows have labels that --labels lacks, and none has: {listed(unseen)}.")
    if unused := _unused_costs(summary.options, labels):
        found.append(f"--cost has had no effect for {listed(unused)}, which no row has as a label.")
    if 2 * summary.abstentions.get("awaiting-labels", 0) > summary.rows:
        note = (
            "Most rows were held back because earlier answers still await their labels. "
            "Each answer that gets its label lets more be given."
        )
        if summary.options.get("feedback") == "all":
            note += " If only abstentions are reviewed, use `demur set --feedback reviewed`."
        found.append(note)
    if summary.injected and not summary.injected.rows:
        found.append(
            "Nothing was injected: the stream is too short, or the attack found no row to copy."
        )
    return found


def _unused_costs(options: Mapping[str, Any], labels: Labels) -> list[Any]:
    """The labels that have a cost and may be mistyped: two others have come, but they have not."""
    known = {label_key(label) for label in (*labels.seen(), options.get("assume"))} - {None}
    unused = [label for label, _ in options.get("cost") or () if label_key(label) not in known]
    return unused if len(known) > 1 else []


def _on_labels_without_rows(state: StateSummary) -> list[str]:
    counts = {
        "Labels that still wait for a row with their id": state.held_labels,
        "Labels that never found a row, and were dropped": state.unmatched_labels,
    }
    return [f"{which}: {count:,}." for which, count in counts.items() if count]


def _on_models(models: ModelSummaries, key_column: str | None) -> list[str]:
    counts = Counter(note for model in models.values() for note in model["notes"])
    if key_column is None:
        return list(counts)
    keys = len(models)
    found = [f"{note} ({count:,} of {keys:,} keys)" for note, count in counts.most_common(3)]
    if 2 * (young := sum(model["rows"] < _FEW_ROWS for model in models.values())) > keys:
        found.append(
            f"Each key learns alone, and {young:,} of {keys:,} "
            f"have had fewer than {_FEW_ROWS} rows."
        )
    return found
