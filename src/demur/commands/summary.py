"""What a run has to say, as JSON values."""

from typing import Any

from demur.commands.columns import Layout
from demur.commands.keyed import Keyed, shared_part
from demur.commands.wording import listed
from demur.encoding.labels import label_key
from demur.learners.model import Model


def columns(model: Model | Keyed, layout: Layout) -> list[dict[str, Any]]:
    set_aside = [(layout.label, "label"), (layout.id, "id")]
    set_aside += [(name, "ignored") for name in (*layout.ignored, *layout.unknown)]
    return [column._asdict() for column in model.columns()] + [
        {"name": name, "role": role, "missing": 0} for name, role in set_aside if name
    ]


def targets(model: Model, figures: dict[str, Any]) -> list[dict[str, Any]]:
    """Each target with what was measured, and a verdict: met, missed, unknown or never-appeared."""
    held = getattr(model, "targets", None)
    if held is None:
        return []
    overall = figures["error"] or figures["audited_error"]
    judged = [_judged("error", None, held.error, overall, held.label_noise)]
    kinds = [("error", held.error_by_label, held.label_noise), ("miss", held.miss, 0.0)]
    for kind, rates, noise in kinds:
        for code, rate in rates.items():
            row = figures["labels"][code]
            measured = row["missed" if kind == "miss" else "error"]
            judged.append(_judged(kind, row["label"], rate, measured, noise))
            if code in model.labels.unseen:
                judged[-1]["verdict"] = "never-appeared"
    return judged


def state(model: Model | Keyed) -> dict[str, int]:
    counts = {"rows": model.rows, "pending": model.pending, "expired": model.expired}
    return counts | ({"keys": len(model.streams)} if isinstance(model, Keyed) else {})


def new_labels(model: Model | Keyed, before: list[Any]) -> list[str]:
    """A mistyped verdict becomes a label of its own, so a saved model tells of each new one."""
    new = [name for name in model.labels.seen() if name not in before]
    return [f"New to the model, and now among its labels: {listed(new)}."] if new and before else []


def notes(model: Model | Keyed, layout: Layout, figures: dict[str, Any]) -> list[str]:
    found = model.notes() + model.labels.notes()
    named = {label_key(name): name for name in shared_part(model).options.get("labels") or ()}
    seen = set(map(label_key, model.labels.seen()))
    if seen - named.keys() and (unseen := [name for key, name in named.items() if key not in seen]):
        found = [*found, f"Rows have labels that --labels lacks, and none has: {listed(unseen)}."]
    if 2 * figures["abstentions"].get("awaiting-labels", 0) > figures["rows"]:
        note = (
            "Most rows were held back because earlier answers still await their labels. "
            "Each answer that gets its label lets more be given."
        )
        if shared_part(model).options.get("feedback") == "all":
            note += " If only abstentions are reviewed, start anew with --feedback reviewed."
        found = [*found, note]
    if "injected" in figures and not figures["injected"]["rows"]:
        note = "Nothing was injected: the stream is too short, or the attack found no row to copy."
        found = [*found, note]
    if layout.unknown:
        names = listed([repr(name) for name in layout.unknown])
        found = [*found, f"Ignored, because the saved model never had them: {names}."]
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
