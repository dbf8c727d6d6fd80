"""The injection guard. It sorts rows into three kinds, by the record of their neighbourhood.

- SUSPECT: from a region where the experts do worse than a coin and the labels contradict each
  other, while such regions are costing mistakes. It is blocked: no answer, and no expert learns it.
- REPEAT: nearly a copy of a recent row. Repeats are blocked while the experts get them wrong much
  more often than other rows.
- ORDINARY: every other row.

Two running scores keep that record. Misfit sums the experts' log loss beyond a coin's, and discord
counts labels that disagree with their neighbours'. Each stored row inherits them from its
neighbours and adds its own outcome, and each token keeps them too. A row far from all others
starts with positive scores. An honest new region soon loses them, because its labels agree with
each other even while the experts are still wrong there.

All of this needs labels. While they are late, `ensemble.quotas` holds rows back in the meantime.

This is the noisy-data counterpart of the abstention paper's deletion step, with no theorem.
"""

from typing import NamedTuple

import numpy as np

from demur.core.contract import Floats, Floats32, Records, Row, scalars
from demur.core.simd import clip
from demur.core.steps import step
from demur.ensemble import hash_table
from demur.ensemble.arrays import fields
from demur.ensemble.experts import neighbours
from demur.ensemble.experts.neighbours import GuardScores, Memory
from demur.ensemble.inputs import Inputs

ORDINARY, REPEAT, SUSPECT = range(3)

_FIRST_ROWS = 100  # Until so many are stored, distances mean little.
TOKEN_KEYS = 1 << 15
_RATE = 0.02  # Of the running shares.

_STRANGE = 2.0  # From this multiple of a wide gap on, a row starts to lose its neighbours' record
_PROBATION = 2.0  # and gets this score instead.
_MOST_SCORE = 4.0
_TOKEN_DOUBT = 0.15  # Added to a token's misfit, so that being no better than a coin flags it.
_DISCORD_RELIEF = 0.6  # Taken off for agreeing with the neighbours, where disagreeing adds 1.

# The alarm rises while flagged rows are wrong at least this share as often as a coin is or, with
# many classes, as a random guess is.
_NEAR_CHANCE = 0.82
_ALARM_FADE = 0.002
_ALARM_ARMED = 14.0
_ALARM_MOST = 30.0
_MOST_FLAGGED = 0.9  # If nearly every row is flagged or a repeat, the stream has changed.

_REPEAT_RADIUS = 0.05  # As a share of a wide gap,
_RADIUS_GROWTH = 0.03  # which grows with the gap, so that a text with one more word repeats,
_MOST_RADIUS = 0.25  # up to this share.
_GOOD_RECORD = 1.5  # How far below 0 both scores must be to exempt an exact repeat.
_MOST_ECHOES = 0.1
_FLOOD = 0.25  # The share of repeats from which they count as a flood,
_FLOOD_RISE = 0.2  # if that is also so much above the stream's usual share,
_FLOOD_RATE = 0.005  # averaged at this rate.
_SURGE = 0.07  # A rise from which repeats are stacked apart: three times the noise in that share.
_USUAL_ROWS = 500  # The usual share is that of the first rows,
_USUAL_RATE = 1e-5  # and then follows at this rate.


@fields(growing=("tokens",))
class Guard(NamedTuple):
    """The guard's running statistics, and its two scores for each token."""

    counts: Records
    table: hash_table.Table
    tokens: Floats32  # The two scores of each token in the table.


def init(enabled: bool) -> Guard:
    """Return a blank guard. One that is not `enabled` finds every row ordinary."""
    counts = scalars(
        enabled=enabled,
        typical_gap=1.0,  # Running quantiles of the squared distance to the nearest stored row.
        wide_gap=1.0,
        alarm=0.0,  # A CUSUM of the mistakes on flagged rows.
        flagged=0.0,  # The recent share of rows that were flagged,
        repeats=0.0,  # and of repeats.
        usual_repeats=0.0,
        error=0.0,  # The experts' recent error on ordinary rows,
        echoes=0.0,  # and their mistakes on repeats beyond that rate, as a share of all rows.
        # The current row.
        kind=ORDINARY,
        flag=False,  # Whether both scores are positive, for its neighbours or for its tokens.
        misfit=0.0,
        discord=0.0,
    )
    return Guard(
        counts, hash_table.init(most=TOKEN_KEYS), np.zeros((hash_table.WAYS, 2), np.float32)
    )


@step
def record(guard: Guard, row: Row) -> None:
    """Reserve room for a decided row's tokens."""
    hash_table.reserve(guard.table, len(row.tokens) * guard.counts[0]["enabled"])


@step
def needs_maintenance(guard: Guard) -> bool:
    """Return whether the table of tokens must grow."""
    return hash_table.is_crowded(guard.table)


def maintenance(guard: Guard) -> Guard:
    """Return the guard with a larger table of tokens."""
    return Guard(guard.counts, *hash_table.grown(guard.table, guard.tokens))


@step
def inspect(guard: Guard, memory: Memory, inputs: Inputs) -> None:
    """Find a row's neighbours, and classify it as ordinary, a repeat or suspect."""
    state, near, row = guard.counts[0], memory.counts[0], inputs.row
    around = neighbours.locate(memory, inputs.single, row, state["typical_gap"])
    state["kind"], near["twin"], nearest = ORDINARY, -1, near["nearest"]
    if not state["enabled"] or memory.counts[0]["stored"] < _FIRST_ROWS:
        state["misfit"] = state["discord"] = -1.0
        return
    wide = state["wide_gap"]
    strange = min(max(nearest / (wide + 0.1) - _STRANGE, 0.0), 1.0)
    state["misfit"] = around.misfit + strange * (_PROBATION - around.misfit)
    state["discord"] = around.discord + strange * (_PROBATION - around.discord)
    state["flag"] = min(state["misfit"], state["discord"]) > 0 or _has_bad_tokens(guard, row)
    radius = wide * min(_REPEAT_RADIUS + _RADIUS_GROWTH * wide, _MOST_RADIUS)
    if state["flag"] and state["alarm"] > _ALARM_ARMED and state["flagged"] < _MOST_FLAGGED:
        state["kind"] = SUSPECT
    elif nearest < radius and radius > 1e-6:  # Where nearly all rows recur, none stands out.
        state["kind"], near["twin"] = REPEAT, neighbours.latest_within(memory, radius)


@step
def acquit(guard: Guard) -> None:
    """Stop suspecting the current row, whose labelled neighbours are too far off to judge it by."""
    state = guard.counts[0]
    if state["kind"] == SUSPECT:
        state["kind"] = ORDINARY


@step
def blocks(guard: Guard, memory: Memory) -> bool:
    """Return whether to abstain on the current row, and to keep it from the experts."""
    state = guard.counts[0]
    if (
        state["kind"] == REPEAT
        and state["echoes"] > _MOST_ECHOES
        and state["repeats"] < _MOST_FLAGGED
    ):
        return not _is_exact(memory) or max(state["misfit"], state["discord"]) > -_GOOD_RECORD
    return state["kind"] == SUSPECT


@step
def _refutes(guard: Guard, memory: Memory, truth: int) -> bool:
    """Whether the current row is a blocked copy under another label, which is best forgotten.

    Stored, it would spoil the record of the honest rows around it.
    """
    twin = memory.counts[0]["twin"]
    return twin >= 0 and twin != truth and blocks(guard, memory) and not _is_exact(memory)


@step
def is_flood(guard: Guard, memory: Memory) -> bool:
    """Return whether the current row is one of many near-duplicates, or of many exact ones."""
    if _is_exact(memory) and memory.counts[0]["sharp"] < _FLOOD * neighbours.ROWS:
        return False
    state = guard.counts[0]
    least = max(_FLOOD, state["usual_repeats"] + _FLOOD_RISE)
    return state["kind"] == REPEAT and state["repeats"] > least


@step
def repeats_surge(guard: Guard) -> bool:
    """Return whether repeats are more common than usual."""
    return guard.counts[0]["repeats"] > guard.counts[0]["usual_repeats"] + _SURGE


@step
def is_surge(guard: Guard) -> bool:
    """Return whether the current row is a repeat, while those are more common than usual."""
    return guard.counts[0]["kind"] == REPEAT and repeats_surge(guard)


@step
def novelty(guard: Guard, memory: Memory) -> float:
    """Return the current row's novelty, from −1 for a duplicate to 1 for a row far from all."""
    nearest, wide = memory.counts[0]["nearest"], guard.counts[0]["wide_gap"]
    return (nearest - wide) / (nearest + wide + 1e-9)


@step
def update_alarm(guard: Guard, missed: bool, class_counts: Floats) -> None:
    """Update the alarm by whether the guess on the current row was wrong.

    If flagged rows can be guessed much better than by chance, they are no attack.
    """
    state, change = guard.counts[0], -_ALARM_FADE
    if state["flag"]:
        tolerated = _NEAR_CHANCE * max(_gini_impurity(class_counts), 0.5)
        change += 1.0 if missed else -tolerated / (1 - tolerated)
    state["alarm"] = min(max(state["alarm"] + change, 0.0), _ALARM_MOST)


@step
def update(guard: Guard, memory: Memory, row: Row, truth: int, margin: float) -> None:
    """Learn the class of the current row, and store the row in the memory.

    `margin` is the experts' for that class.
    """
    state, refuted = guard.counts[0], _refutes(guard, memory, truth)
    support = neighbours.votes(memory, truth)[1] / memory.counts[0]["broad"]
    flagged, repeat, wrong = state["flag"], state["kind"] == REPEAT, margin < 0
    state["flagged"] += _RATE * (flagged - state["flagged"])
    state["repeats"] += _FLOOD_RATE * (repeat - state["repeats"])
    stored = memory.counts[0]["stored"]
    rate = 1 / max(stored - _FIRST_ROWS, 1) if stored < _USUAL_ROWS else _USUAL_RATE
    state["usual_repeats"] += rate * (repeat - state["usual_repeats"])
    state["echoes"] += _RATE * (repeat * (wrong - state["error"]) - state["echoes"])
    if state["kind"] == ORDINARY:
        state["error"] += _RATE * (wrong - state["error"])
    if not flagged and stored:
        _track_gaps(guard, memory.counts[0]["nearest"], stored)
    margin = min(max(margin, -1.25), 1.33)
    misfit = margin * (0.3 * margin - 0.8)  # About ln(½ / Φ(margin)): the log loss beyond a coin's.
    discord = 1.0 if support < 0.5 else -_DISCORD_RELIEF
    for index in range(len(row.tokens) * state["enabled"]):
        slot, is_new = hash_table.find_or_insert(guard.table, int(row.tokens[index]) % TOKEN_KEYS)
        scores = guard.tokens[slot]
        if is_new:
            scores[0] = scores[1] = 0
        scores[0], scores[1] = _clipped_scores(
            scores[0] + misfit + _TOKEN_DOUBT, scores[1] + discord
        )
    if not refuted:
        guard_scores = _clipped_scores(state["misfit"] + misfit, state["discord"] + discord)
        neighbours.add_row(memory, row, truth, guard_scores)


@step
def _gini_impurity(class_counts: Floats) -> float:
    """Return the error of guesses that are drawn at random from the labels so far."""
    total = squares = 0.0
    for count in class_counts:
        total, squares = total + count, squares + count * count
    return 1 - squares / (total * total) if total else 0.0


@step
def _clipped_scores(misfit: float, discord: float) -> GuardScores:
    return GuardScores(clip(misfit, _MOST_SCORE), clip(discord, _MOST_SCORE))


@step
def _has_bad_tokens(guard: Guard, row: Row) -> bool:
    """Return whether the row's tokens score as suspect. Distances between texts are too coarse."""
    misfit = discord = 0.0
    for token in row.tokens:
        slot = hash_table.find(guard.table, int(token) % TOKEN_KEYS)
        if slot >= 0:
            misfit, discord = misfit + guard.tokens[slot, 0], discord + guard.tokens[slot, 1]
    return min(misfit, discord) > 0


@step
def _is_exact(memory: Memory) -> bool:
    """Return whether the current row is an exact duplicate, as is normal with categories."""
    return memory.counts[0]["nearest"] < 1e-9


@step
def _track_gaps(guard: Guard, nearest: float, stored: int) -> None:
    """Track the 74th and 90th percentiles of the nearest distance, by stochastic approximation."""
    state, nearest = guard.counts[0], max(nearest, 1e-8)
    rate = max(0.01, 10 / (stored + 11))
    state["typical_gap"] *= 1 + rate * (0.3 if nearest > state["typical_gap"] else -0.105)
    state["wide_gap"] *= 1 + rate * (0.9 if nearest > state["wide_gap"] else -0.1)
