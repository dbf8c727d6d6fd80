"""How the writer groups requests, and decides a large group while it commits the one before."""

import asyncio
from contextlib import ExitStack
from itertools import count

import pytest

from demur import Scored, load
from demur.errors import StorageError
from demur.runtime import state, writer
from demur.runtime.copying import copy_state
from demur.runtime.requests import NewLabel, NewRow
from tests.runtime.streams import day, future

SIZE, GROUPS = 100, 8
ROWS, LABELS, IDS = day(300 + SIZE * GROUPS)
REQUESTS = [
    list(map(NewRow, ROWS[start : start + SIZE], IDS[start : start + SIZE]))
    for start in range(300, len(ROWS), SIZE)
]


@pytest.fixture
def unbroken(monkeypatch):
    """The model that is served, in memory. Each request is a group of its own."""
    monkeypatch.setattr(writer, "_GROUP_SIZE", SIZE)
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(state, "_INTERVAL_IN_FILE", 250)
    model = Scored("a")
    model.replay(ROWS[:300], LABELS[:300], ids=IDS[:300])
    model.save("start.demur")
    return model


def served(place, work):
    async def run():
        own.start()
        if not own.is_leading:
            assert await own.lead(lambda connector: connector.lock())
        try:
            return await work(own)
        finally:
            await own.stop()

    copy_state("start.demur", place)
    with ExitStack() as stack:
        own = writer.GroupCommitWriter(stack, place, None)
        result = asyncio.run(run())
        own.finish()
    return result


def one_by_one(model, requests):
    return [[model.decide(new.row, new.id) for new in rows] for rows in requests]


def test_groups_that_follow_each_other_are_decided_as_if_one_by_one(place, unbroken):
    # A group comes again straight after itself, and another is half new.
    requests = [*REQUESTS[:3], REQUESTS[2], REQUESTS[2][50:] + REQUESTS[3][:50], *REQUESTS[3:]]

    async def work(own):
        async def decide(rows):
            decisions = list(await own.decide(rows))
            assert len(load(place).recall([new.id for new in rows])) == len(rows)
            return decisions

        return await asyncio.gather(*map(decide, requests))

    assert served(place, work) == one_by_one(unbroken, requests)
    assert future(load(place)) == future(unbroken)


@pytest.mark.parametrize("failing", [0, 3])
def test_a_commit_that_fails_takes_the_next_group_with_it_and_no_other(place, unbroken, failing):
    async def work(own):
        commit, commits = own._connector.commit, count()

        def commit_or_fail():
            if next(commits) == failing:
                raise StorageError("the disk is full")
            commit()

        own._connector.commit = commit_or_fail
        return await asyncio.gather(*map(own.decide, REQUESTS), return_exceptions=True)

    results = served(place, work)
    assert [type(results.pop(failing)) for _ in range(2)] == [StorageError] * 2
    kept = REQUESTS[:failing] + REQUESTS[failing + 2 :]
    assert list(map(list, results)) == one_by_one(unbroken, kept)
    assert load(place).rows == unbroken.rows
    assert future(load(place)) == future(unbroken)


def test_other_jobs_keep_their_turn_among_large_groups(place, unbroken):
    async def work(own):
        jobs = [
            own.run(lambda runtime: runtime.header.rows),
            *map(own.decide, REQUESTS[:4]),
            own.label([NewLabel(IDS[300], LABELS[300])]),
            own.run(lambda runtime: runtime.header.rows),
            *map(own.decide, REQUESTS[4:]),
        ]
        results = await asyncio.gather(*jobs)
        return results[0], results[5], results[6]

    # Each shares a turn with one group of rows, which goes first.
    assert served(place, work) == (300 + SIZE, ["learned"], 300 + 5 * SIZE)


def test_requests_that_are_being_read_join_a_small_group(place, unbroken):
    async def work(own):
        async def decide(turns, new):
            for _ in range(turns):
                await asyncio.sleep(0)
            return await own.decide([new])

        await own.decide(REQUESTS[0][:1])
        before = own.runtime.header.commits
        await asyncio.gather(*(decide(at // 2, new) for at, new in enumerate(REQUESTS[1][:20])))
        return own.runtime.header.commits - before

    assert served(place, work) == 1
