"""The injection guard."""

import math

from demur.core.contract import Records, scalars
from demur.core.jit import step
from demur.online import memory as recent
from demur.online.memory import Memory

ORDINARY, REPEAT, SUSPECT = range(3)


def init(enabled: bool) -> Records:
    return scalars(
        enabled=enabled,
        typical=1.0,
        wide=1.0,
        misfit=0.0,
        discord=0.0,
        wrong=0.0,
        novelty=0.0,
        twin=0,
        suspects=0.0,
        kind=0,
    )


@step
def inspect(guard: Records, memory: Memory) -> int:
    state, nearest = guard[0], memory.counts[0]["nearest"]
    state["novelty"] = min(max(math.log((nearest + 1e-9) / (state["wide"] + 1e-9)), -3.0), 3.0)
    strange = min(max((nearest / (state["wide"] + 0.1) - 2.0) * 1.0, 0.0), 1.0)
    state["misfit"] = (1 - strange) * recent.average(memory, recent.MISFIT) + strange * 2.0
    state["discord"] = (1 - strange) * recent.average(memory, recent.DISCORD) + strange * 2.0
    state["wrong"] = recent.average(memory, recent.WRONG)
    state["kind"] = ORDINARY
    if not state["enabled"] or memory.counts[0]["stored"] < 100.0:
        state["misfit"] = state["discord"] = -1.0
        return ORDINARY
    radius = min(0.1, state["wide"] * 0.02)
    if min(state["misfit"], state["discord"]) > 0.0 and state["suspects"] < 0.9:
        state["kind"] = SUSPECT
    elif nearest < radius and radius > 1e-6:
        state["twin"] = recent.latest_within(memory, radius)
        state["kind"] = REPEAT
    return state["kind"]


@step
def update(guard: Records, memory: Memory, chance: float, vote: float) -> tuple[float, float]:
    state, counts = guard[0], memory.counts[0]
    flagged = min(state["misfit"], state["discord"]) > 0.0
    state["suspects"] += 0.02 * (flagged - state["suspects"])
    if state["kind"] != SUSPECT and counts["stored"]:
        rate = max(0.01, 2 / math.sqrt(counts["stored"] + 4.0) - 0.1)
        nearest = max(counts["nearest"], 1e-8)
        state["typical"] *= 1 + rate * (0.3 if nearest > state["typical"] else -0.7 * 0.15)
        state["wide"] *= 1 + rate * (0.9 if nearest > state["wide"] else -0.1)
    misfit = state["misfit"] + 1.0 * (min(math.log(0.5 / chance), 1.5) + 0.0)
    discord = state["discord"] + 1.0 * (1.0 if vote < 0.5 else -0.6)
    return min(max(misfit, -4.0), 4.0), min(max(discord, -4.0), 4.0)
