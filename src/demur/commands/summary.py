"""What a run has to say, as JSON values."""

from collections import Counter
from typing import Any

from demur.commands import states
from demur.commands.columns import Layout
from demur.commands.wording import listed
from demur.encoding.cells import name_key
from demur.encoding.labels import Labels, label_key
from demur.learners.base import Learner
from demur.store.state import State

_FEW_ROWS = 100


def columns(state: State, layout: Layout | None = None) -> list[dict[str, Any]]:
    met = states.columns(state.streams.summaries(), state.key_column)
    found = {name_key(column.name): column._asdict() for column in met}
    if layout:
        set_aside = [(layout.label, "label"), (layout.id, "id"), (layout.label_time, "label time")]
        set_aside += [(name, "ignored") for name in (*layout.ignored, *layout.unknown)]
        for name, role in set_aside:
            if name:
                found.setdefault(name_key(name), {"name": name, "role": role, "missing": 0})
    return list(found.values())


def targets(model: Learner, figures: dict[str, Any]) -> list[dict[str, Any]]:
    """Each target with what was measured, and a verdict: met, missed, unknown or never-appeared."""
    held = getattr(model, "targets", None)
    if held is None:
        return []
    overall = figures["error"] or figures["audited_error"]
    judged = [_judged("error", None, held.error, overall, held.label_noise)] if held.error else []
    kinds = [("error", held.error_by_label, held.label_noise), ("miss", held.miss, 0.0)]
    for kind, rates, noise in kinds:
        for code, rate in rates.items():
            row = figures["labels"][code]
            measured = row["missed" if kind == "miss" else "error"]
            judged.append(_judged(kind, row["label"], rate, measured, noise))
            if code in model.labels.unseen:
                judged[-1]["verdict"] = "never-appeared"
    return judged


def new_labels(labels: Labels, before: list[Any]) -> list[str]:
    """A mistyped verdict becomes a label of its own, so a saved model tells of each new one."""
    new = [name for name in labels.seen() if name not in before]
    return [f"New to the model, and now among its labels: {listed(new)}."] if new and before else []


def notes(state: State, layout: Layout | None, figures: dict[str, Any]) -> list[str]:
    model = state.shared
    found = _of_models(state) + model.labels.notes()
    named = {label_key(name): name for name in model.options.get("labels") or ()}
    seen = set(map(label_key, model.labels.seen()))
    if seen - named.keys() and (unseen := [name for key, name in named.items() if key not in seen]):
        found = [*found, f"Rows have labels that --labels lacks, and none has: {listed(unseen)}."]
    if 2 * figures["abstentions"].get("awaiting-labels", 0) > figures["rows"]:
        note = (
            "Most rows were held back because earlier answers still await their labels. "
            "Each answer that gets its label lets more be given."
        )
        if model.options.get("feedback") == "all":
            note += " If only abstentions are reviewed, use `demur set --feedback reviewed`."
        found = [*found, note]
    if "injected" in figures and not figures["injected"]["rows"]:
        note = "Nothing was injected: the stream is too short, or the attack found no row to copy."
        found = [*found, note]
    if layout and layout.unknown:
        names = listed([repr(name) for name in layout.unknown])
        found = [
            *found,
            f"Ignored, because the saved model never had them: {names}. "
            "`demur set --add-column` adds one.",
        ]
    return found


def _of_models(state: State) -> list[str]:
    summaries = state.streams.summaries().values()
    counts, keys = Counter(note for own in summaries for note in own["notes"]), len(summaries)
    if state.key_column is None:
        return list(counts)
    found = [f"{note} ({count:,} of {keys:,} keys)" for note, count in counts.most_common(3)]
    if 2 * (young := sum(own["rows"] < _FEW_ROWS for own in summaries)) > keys:
        found.append(
            f"Each key learns alone, and {young:,} of {keys:,} "
            f"have had fewer than {_FEW_ROWS} rows."
        )
    return found


def _judged(
    kind: str, label: Any, target: float, measured: dict[str, Any] | None, noise: float
) -> dict[str, Any]:
    verdict = "unknown"
    if measured:
        # The rate against true labels, if each given label was flipped with probability `noise`.
        measured = measured | {
            key: min(1.0, max(0.0, (measured[key] - noise) / (1 - 2 * noise)))
            for key in ("rate", "low", "high")
        }
        verdict = "met" if measured["rate"] <= target else "missed"
    return {
        "kind": kind,
        "label": label,
        "target": target,
        "measured": measured,
        "denoised": noise > 0,
        "verdict": verdict,
    }
