"""The version-space vote on a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from demur.abstention.vote import EPSILON, BoxVote, HalfspaceVote, VoteState
from demur.abstention.vote.state import MAX_WIDTH, check_options
from demur.core.contract import NO_LABEL
from demur.core.parts import Parts
from demur.errors import InputError, first_few
from demur.features.numbers import Numbers
from demur.learners.abstain_boost import positive_code
from demur.models.model import MAX_PENDING, Model

_CLASSES: dict[str, type[VoteState]] = {"halfspaces": HalfspaceVote, "boxes": BoxVote}


class Vote(Model):
    """For labels that a halfspace or a box fits exactly, in a stream where any row may be injected.

    It samples the hypotheses that fit the labels so far, and answers when nearly all agree. The
    risk is the share that do not. A label that no hypothesis fits raises an `InputError`.

    Parameters
    ----------
    hypotheses
        "halfspaces" or "boxes", on up to 100 columns of numbers.
    epsilon
        The highest risk at which it answers. At 0.5 it never abstains once it has both labels.
    positive
        For boxes, the label inside. By default "1".
    labels
        Both labels' names. Without them it abstains wherever it would guess one not yet seen.
    seed
        For the sampler.
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    """

    name = "vote"

    def __init__(
        self,
        hypotheses: str = "halfspaces",
        epsilon: float = EPSILON,
        positive: Any = None,
        labels: Sequence[Any] | None = None,
        seed: int = 0,
        max_pending: int = MAX_PENDING,
    ) -> None:
        if not isinstance(hypotheses, str) or hypotheses not in _CLASSES:
            raise InputError(f"the class must be one of {', '.join(_CLASSES)}, not {hypotheses!r}")
        check_options(epsilon, seed)
        options = {
            "hypotheses": hypotheses,
            "epsilon": float(epsilon),
            "positive": "1" if positive is None and hypotheses == "boxes" else positive,
            "labels": labels,
            "seed": int(seed),
            "max_pending": max_pending,
        }
        super().__init__(options, Numbers(allow_missing=False))
        positive, named = options["positive"], len(self.labels.names)
        if positive is not None:
            code = positive_code(self.labels, positive)
        else:
            code = 0 if named else NO_LABEL
        self._codes = code, 1 - code if len(self.labels.names) == 2 else NO_LABEL

    @classmethod
    def needs_label_names(cls, options: Mapping[str, Any]) -> bool:
        """Only so that a wrong `positive` is refused before the first row."""
        return options.get("hypotheses") == "boxes"

    def facts(self) -> dict[str, Any]:
        state = self.engine.state
        return {} if state is None else {"examples": len(state.examples()[1])}

    def skip_to(self, rows: int) -> None:
        super().skip_to(rows)
        if self.engine.state is not None:
            self.engine.state.counts["rows"] = self.rows

    def build_state(self, state: Any, width: int, labels: int) -> VoteState:
        # The first row fixes the columns, so a state of another width has learned nothing.
        if state is not None and state.points.shape[1] == width:
            return state
        if width > MAX_WIDTH:
            raise InputError(
                f"the vote takes at most {MAX_WIDTH} columns, and there are {width:,}: "
                f"{first_few(self.encoder.names)}. Drop some with --ignore"
            )
        kind, epsilon, seed = (self.options[name] for name in ("hypotheses", "epsilon", "seed"))
        state = _CLASSES[kind].blank(width, epsilon, seed, *self._codes)
        state.counts["rows"] = self.rows
        return state

    def state_parts(self, state: VoteState) -> Parts:
        return super().state_parts(state.in_use())

    def restore_state(self, blank: VoteState, parts: Parts) -> VoteState:
        return blank.restored(parts["state@1"])
