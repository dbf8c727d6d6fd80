"""The settings of `demur run` and `demur serve`, and checks that keep outputs off inputs."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from demur.errors import InputError
from demur.learners.config import OPTIONS

STANDARD_STREAM = "-"


@dataclass(frozen=True)
class Asking:
    """The chat endpoint that reviews abstentions and audits, and the limits on calling it."""

    url: str
    model: str
    concurrency: int
    timeout: float
    """In seconds, for each request."""
    check: float
    """The share of its labels that people check."""


@dataclass(frozen=True)
class Settings:
    """What a run is asked to do. Where a value is None or empty, a state or default decides."""

    source: str
    label: str | None = None
    id: str | None = None
    key: str | None = None
    ignore: tuple[str, ...] = ()
    delay: int | str | None = None
    label_time: str | None = None
    action: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    """Keywords for `demur.io.read`."""
    learner: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords for the learner's constructor."""
    na: str | None = None
    """Whether the label NA is a "label" or "blank"."""
    seed: int | None = None
    inject: str | None = None
    inject_rate: float | None = None
    out: str | None = None
    probabilities: bool = False
    explain: bool = False
    state: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    report: str | None = None
    asking: Asking | None = None

    def __post_init__(self) -> None:
        for option in ("out", "state"):
            if getattr(self, option) == "":  # As from a shell variable that is not set.
                raise InputError(f"{flag(option)} is empty, and must name a file")
        if self.asking and (self.inject or self.scheduler or self.jobs not in (None, 1)):
            raise InputError("--ask cannot go with --inject, --jobs or --scheduler")
        if self.inject:
            self._check_attack()
        elif self.inject_rate is not None:
            raise InputError("--inject-rate needs --inject")
        self._check_outputs()

    def _check_outputs(self) -> None:
        for option in ("out", "state", "report"):
            if (path := getattr(self, option)) and is_input(path, self.source):
                where = "standard output" if path == STANDARD_STREAM else path
                raise InputError(f"{flag(option)} would overwrite the input, {where}")
        if _same_file(self.out, self.state):
            raise InputError(f"--out would overwrite the state, {self.state}")
        for what, path in (("output", self.out), ("state", self.state)):
            if _same_file(self.report, path):
                raise InputError(f"--report would overwrite the {what}, {path}")
        if self.report is not None:
            check_page("--report", self.report)
        if self.state == STANDARD_STREAM:
            raise InputError("--state must be a file")

    def _check_attack(self) -> None:
        from demur.features.cells import name_key  # It imports NumPy, which `--help` must not.

        if self.state:
            raise InputError("--inject cannot go with --state: the attack would poison the model")
        if self.key:
            raise InputError("--inject cannot go with --key: attack one key's rows at a time")
        for option in ("probabilities", "explain", "action"):
            if getattr(self, option):
                raise InputError(f"--inject cannot go with {flag(option)}")
        for option in ("time", "weight"):
            if name_key(self.options.get(option) or "") in map(name_key, self.ignore):
                raise InputError(f"--inject cannot go with an ignored {flag(option)} column")

    @property
    def piped(self) -> bool:
        """Whether the rows come only once, and maybe slowly."""
        return self.source == STANDARD_STREAM or not (
            os.path.isfile(self.source) or os.path.isdir(self.source)
        )


def flag(option: str) -> str:
    """The command line's name for a constructor keyword."""
    declared = OPTIONS[option].flag if option in OPTIONS else None
    return "--" + (declared.name if declared and declared.name else option.replace("_", "-"))


def contradiction(option: str, given: Any, saved: Any) -> InputError:
    """The error for a flag whose value differs from the one that the state was made with."""
    return InputError(
        f"{flag(option)} contradicts the saved state: it has {option} = {saved!r}, not {given!r}. "
        "Leave the option out, change it with `demur set`, or start a new state"
    )


def single_model() -> InputError:
    """The error for `--key` on a state that was started without it."""
    return InputError("--key contradicts the saved state, which holds a single model")


def check_page(option: str, path: str) -> None:
    """Refuse a report's path unless it names an HTML file."""
    if not path.lower().endswith((".html", ".htm")):
        raise InputError(f"{option} takes a file name that ends in .html, not {path!r}")


def check_output(option: str, path: str, state: str) -> None:
    """Refuse an output's path if it is the state's own file."""
    if is_input(path, state):
        raise InputError(f"{option} would overwrite the state, {state}")


def is_input(path: str, source: str) -> bool:
    """Whether writing to `path` would change the source. Either may be "-", and so redirected."""
    if os.path.isdir(source):
        inside = Path(path).resolve().is_relative_to(Path(source).resolve())
        return inside and path != STANDARD_STREAM and path.lower().endswith((".parquet", ".pq"))
    try:
        written = os.stat(1 if path == STANDARD_STREAM else path)
        read = os.stat(0 if source == STANDARD_STREAM else source)
    except OSError:
        return False
    return stat.S_ISREG(read.st_mode) and os.path.samestat(read, written)


def _same_file(one: str | None, other: str | None) -> bool:
    if one is None or other is None or STANDARD_STREAM in (one, other):
        return False
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)
