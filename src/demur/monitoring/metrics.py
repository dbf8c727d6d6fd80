"""Coverage, error and misses, from the margins of a confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.contract import Feedback, Floats, Reason, Records
from demur.core.decisions import REASONS
from demur.monitoring.blocked import HIGH, LOW, POINT, BlockedCounts, Unseen
from demur.monitoring.counts import (
    ROWS,
    WEIGHT,
    Table,
    bounded_proportion,
    error_rate,
    proportion,
    values_of,
    weight_per_sample,
    weighted,
)
from demur.monitoring.rows import (
    ABSTAINED,
    AUDITED,
    KINDS,
    NO_GUESS,
    OUTCOMES,
    RIGHT,
    SAMPLE,
    UNAUDITED,
    UNCHECKED,
    WRONG,
    audit_weights,
    kinds_of,
    outcomes_of,
)
from demur.monitoring.summaries import (
    LabelMetrics,
    MajorityBaseline,
    Metrics,
    Rate,
    Unasked,
    Unchecked,
)

ANSWERS = [UNAUDITED, AUDITED]
RISK, UNRATED = 3, 4
"""Further sums by guess: the stated risks, and the rows that have none."""
VALUE = 3
"""A further sum by true label: the rows' values, in units of `VALUE_UNIT`."""

_RISK_UNIT = 2.0**-30
_WINDOW = 1000
_NEARLY_ALL = 0.95  # With a smaller share labelled, the labelled rows may be a biased sample.


class ConfusionCounts:
    """The margins of a confusion matrix, which take memory linear in the number of labels.

    They are kept apart by period between changes of settings, and for real and injected rows.
    """

    def __init__(self) -> None:
        shape = 1, 1, len(KINDS) + 1, len(OUTCOMES), 1
        self._by_guess, self._by_truth = Table(*shape, sums=5), Table(*shape, sums=4)
        self._by_reason = Table(1, 1, len(Reason), sums=1)
        self._blocked = BlockedCounts()

    def add(self, rows: Records, sign: int = 1, periods: Any = 0, by: str = "truth") -> None:
        """Count rows against the labels in their field `by`. A `sign` of -1 takes them out."""
        self._add(rows, sign, periods, by, kinds_of(rows), np.ones(len(rows)))
        if len(audited := np.flatnonzero(rows["audit"])):
            audits, own = rows.take(audited), np.broadcast_to(periods, len(rows))[audited]
            self._add(audits, sign, own, by, SAMPLE, audit_weights(audits))
        index = periods, rows["injected"], rows["reason"]
        self._by_reason.add(index, [np.full(len(rows), float(sign))])
        if by == "truth":
            self._blocked.add(rows, sign, periods)

    def select(self, labels: int, since: int = 0, injected: bool | None = None) -> "Confusion":
        """The counts from a period on: of all rows, or of the real or the injected ones."""
        origins = slice(None) if injected is None else slice(injected, injected + 1)
        tables = self._by_guess, self._by_truth, self._by_reason
        for table in tables[:2]:
            table.grow(1, 1, 1, 1, 1 + labels)
        by_guess, by_truth, by_reason = (t.sums[:, since:, origins].sum((1, 2)) for t in tables)
        return Confusion(
            by_guess[..., : 1 + labels],
            by_truth[..., : 1 + labels],
            by_reason[ROWS],
            self._blocked.select(labels, since, origins),
        )

    def _add(
        self, rows: Records, sign: int, periods: Any, by: str, kinds: Any, weights: Floats
    ) -> None:
        guess, truth = rows["guess"].copy(), np.maximum(rows[by], -1)
        index = periods, rows["injected"].copy(), kinds, outcomes_of(guess, truth)
        basic, risks = weighted(sign, weights), rows["risk"] * weights
        rounded_risks = sign * np.round(np.fmax(risks, 0) / _RISK_UNIT)
        unrated = basic[ROWS] * np.isnan(risks)
        self._by_guess.add((*index, 1 + guess), [*basic, rounded_risks, unrated])
        self._by_truth.add((*index, 1 + truth), [*basic, sign * values_of(rows, weights)])


@dataclass(frozen=True)
class Confusion:
    """The counts of some rows. Both margins are indexed by sum, kind, outcome and label.

    The label's index is one more than its code, and 0 stands for no guess or no label.
    """

    by_guess: Floats
    by_truth: Floats
    by_reason: Floats
    unseen: Unseen

    def rows(self, *kinds: int) -> int:
        """The number of rows of these kinds."""
        return round(self.by_truth[ROWS, list(kinds)].sum())

    def labelled(self, *kinds: int) -> Floats:
        """Each sum by true label, over the rows of these kinds that have one."""
        return self.by_truth[:, list(kinds), :, 1:].sum((1, 2))

    def error(self, *kinds: int) -> Rate | None:
        """The share of wrong guesses among the rows of these kinds."""
        return error_rate(self.by_guess[:, list(kinds)].sum((1, 3)))

    def censoring(self, feedback: Feedback) -> tuple[bool, bool]:
        """Whether only the audits measure the answers, and whether nothing measures the rest.

        Feedback modes censor labels, so the rows that have one say little about the others.
        """
        return (
            feedback == Feedback.REVIEWED and self._labelled_share(*ANSWERS) < _NEARLY_ALL,
            feedback == Feedback.ANSWERED
            and self._labelled_share(NO_GUESS, ABSTAINED) < _NEARLY_ALL,
        )

    def unasked(self, feedback: Feedback) -> Unasked | None:
        """The labels that the feedback mode did not ask for, if they are kept out of the rates."""
        on_audits, blind = self.censoring(feedback)
        kind = UNAUDITED if on_audits else ABSTAINED
        _, right, wrong = self.by_guess[ROWS, kind].sum(1).astype(int).tolist()
        if right + wrong and (on_audits or blind):
            return Unasked(right + wrong, wrong if on_audits else 0)
        return None

    def metrics(self, names: Sequence[Any], feedback: Feedback = Feedback.ALL) -> Metrics:
        """The figures of these rows, given the labels' names."""
        rows, answered = self.rows(*KINDS), self.rows(*ANSWERS)
        on_audits, blind = self.censoring(feedback)
        sample = [SAMPLE] if on_audits else ANSWERS
        sampled = self.labelled(*sample)
        # Each label's rows, with the abstentions scaled down to the sample of answers.
        scale = max(1, sampled[WEIGHT].sum()) / max(1, answered) if on_audits else 1
        cases = sampled[WEIGHT] + scale * self.labelled(NO_GUESS, ABSTAINED)[WEIGHT]
        measurable = not blind and (sampled[ROWS].any() or not answered)

        commonest = None
        if measurable and np.count_nonzero(cases) > 1:
            commonest = MajorityBaseline(
                names[cases.argmax()], float(1 - cases.max() / cases.sum())
            )
        unchecked = answered - round(self.labelled(*ANSWERS)[ROWS].sum())
        reasons = zip(REASONS, self.by_reason, strict=True)
        found = Metrics(
            rows=rows,
            answered=answered,
            answered_share=answered / rows if rows else None,
            unverified=unchecked,
            unchecked=Unchecked(unchecked, self._expected_error(sample)),
            checked_share=self._labelled_share(*sample) if answered else None,
            unasked=self.unasked(feedback),
            error=None if on_audits else self.error(*ANSWERS),
            audited_error=self.error(SAMPLE),
            guess_error=None if on_audits or blind else self.error(ABSTAINED, *sample),
            no_guess=self.rows(NO_GUESS),
            abstentions={reason: round(count) for reason, count in reasons if reason and count},
            labels=self._by_label(names, sample, cases if measurable else 0 * cases),
            commonest=commonest,
            blocked=self.unseen.summary,
        )
        if found.blocked and not on_audits:  # Else the audits already stand for every answer.
            self._estimate_unseen(found, cases if measurable else None)
        return found

    def _estimate_unseen(self, found: Metrics, cases: Floats | None) -> None:
        """Extend the rates of the labelled rows to the blocked answers that have no label."""
        unseen, every = self.unseen, slice(None)
        wrong, answers = unseen.wrong[:, 0], unseen.answers[0]
        covered = np.stack([answers, unseen.estimated[0], answers])

        def error(kinds: list[int], codes: Any) -> Rate | None:
            _, right, known = self.by_guess[ROWS, kinds, :, 1:][..., codes].sum((0, 2))
            counts, totals = known + wrong[:, codes].sum(1), covered[:, codes].sum(1)
            return bounded_proportion(counts, right + known + totals, right + known)

        found.error = error(ANSWERS, every)
        found.guess_error = found.guess_error and error([ABSTAINED, *ANSWERS], every)
        if found.checked_share is not None:
            found.checked_share += float(covered[POINT].sum() / found.answered)
        for code in np.flatnonzero(answers).tolist():
            found.labels[code].error = None if unseen.is_unknown[code] else error(ANSWERS, [code])
        if cases is None:
            return

        # At worst, every other wrong answer hid a row of this label.
        hidden = np.outer(wrong.sum(1), unseen.true_shares)
        hidden[HIGH] = wrong[HIGH].sum() - wrong[HIGH]
        totals = cases + hidden + covered - wrong
        totals[LOW] += unseen.abstentions[0]
        missed = self.by_truth[ROWS, ANSWERS, WRONG, 1:].sum(0) + hidden
        for code, label in enumerate(found.labels):
            label.missed = bounded_proportion(missed[:, code], totals[:, code], cases[code])
            if unseen.is_unknown.sum() > unseen.is_unknown[code]:
                label.missed = None

    def _by_label(self, names: Sequence[Any], sample: list[int], cases: Floats) -> list[Any]:
        answers = self.by_guess[ROWS, ANSWERS, :, 1:].sum((0, 1))
        counts = np.stack([self.labelled(*KINDS)[ROWS], self.labelled(*ANSWERS)[ROWS], answers])
        guesses = self.by_guess[:, sample, :, 1:].sum(1)
        missed = self.by_truth[WEIGHT, sample, WRONG, 1:].sum(0)
        unit = weight_per_sample(self.labelled(*sample).sum(1))
        return [
            LabelMetrics(
                label=names[code],
                rows=rows,
                rows_answered=rows_answered,
                answers=given,
                error=error_rate(guesses[..., code]),
                missed=proportion(missed[code], cases[code], unit),
            )
            for code, (rows, rows_answered, given) in enumerate(counts.T.astype(int).tolist())
        ]

    def _labelled_share(self, *kinds: int) -> float:
        rows = self.rows(*kinds)
        return float(self.labelled(*kinds)[ROWS].sum() / rows) if rows else 1.0

    def _expected_error(self, sample: list[int]) -> float | None:
        """The unchecked answers' mean risk, plus any error that the checked ones understated."""
        unchecked = self.by_guess[:, ANSWERS, UNCHECKED].sum((1, 2))
        if not unchecked[ROWS] or unchecked[UNRATED]:
            return None
        checked, excess = self.by_guess[:, sample, RIGHT:].sum((1, 2, 3)), 0.0
        if (error := self.error(*sample)) and not checked[UNRATED]:
            excess = max(0.0, error.rate - _RISK_UNIT * checked[RISK] / checked[WEIGHT])
        return float(min(_RISK_UNIT * unchecked[RISK] / unchecked[WEIGHT] + excess, 1.0))


def measure(rows: Records, names: Sequence[Any], feedback: Feedback = Feedback.ALL) -> Metrics:
    """The figures of rows that are all at hand."""
    counts, window = ConfusionCounts(), WorstWindow()
    counts.add(rows)
    window.add(rows)
    return window.added_to(counts.select(len(names)).metrics(names, feedback))


class WorstWindow:
    """The most mistakes in a sliding window of checked answers."""

    def __init__(self) -> None:
        self._latest = np.empty(0, np.bool_)
        self._most: int | None = None

    def add(self, rows: Records, among: Any = True) -> None:
        """Take the next rows, or those of them in the mask `among`."""
        checked = (rows["reason"] == Reason.ANSWERED) & (rows["truth"] >= 0) & among
        wrong = np.append(self._latest, (rows["guess"] != rows["truth"])[checked])
        if len(wrong) >= _WINDOW:
            totals = np.append(0, np.cumsum(wrong))
            self._most = max(self._most or 0, int((totals[_WINDOW:] - totals[:-_WINDOW]).max()))
        self._latest = wrong[1 - _WINDOW :].copy()

    def added_to(self, metrics: Metrics) -> Metrics:
        """Set the worst window in the same rows' metrics, if their labels are a fair sample."""
        if metrics.error and not metrics.blocked and self._most is not None:
            metrics.worst_window = self._most / _WINDOW
        return metrics
