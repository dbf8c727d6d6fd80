"""Phrases that the terminal and the report share."""

from pathlib import Path
from typing import Any

from demur.commands.settings import STANDARD_STREAM

LISTED = 12  # Names or labels shown before "and so many more".


def target_detail(target: dict[str, Any]) -> str:
    """How a target fared, as a clause to follow its verdict."""
    label, measured, limit = plain(target["label"]), target["measured"], target["target"]
    if target["verdict"] == "never-appeared":
        return f"no row had the label {label}"
    if target["kind"] == "miss":
        what = f"the share of rows labelled {label} that got another answer"
    else:
        what = "error among answers" + ("" if target["label"] is None else f" of {label}")
    what += " (net of label noise)" if target["denoised"] else ""
    asked = f"at most {limit * 100:g}%"
    if measured is None:
        return f"{what} should be {asked}, and no labelled answer measures it"
    chance = " (a gap within chance)" if measured["low"] <= limit < measured["rate"] else ""
    return f"{what} is {percent(measured['rate'])}, and should be {asked}{chance}"


def worst_first(keys: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The keys whose error is most surely high come first."""
    return sorted(keys, key=lambda key: -key["error"]["low"] if key["error"] else 1)


def source_name(source: str) -> str:
    return "standard input" if source == STANDARD_STREAM else Path(source).name


def key_name(key: str) -> str:
    return plain(key) or "(empty)"


def percent(share: float | None, digits: int = 2) -> str:
    return "-" if share is None else f"{share:.{digits}%}"


def listed(names: list[Any], total: int = 0) -> str:
    shown = names[:LISTED]
    more = max(total, len(names)) - len(shown)
    return ", ".join(map(plain, shown)) + (f" and {more:,} more" if more else "")


def plain(text: Any) -> str:
    """Users' text without the control characters that could drive a terminal or reorder a page."""
    return "".join(character if character.isprintable() else " " for character in str(text))
