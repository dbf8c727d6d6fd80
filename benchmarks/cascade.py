"""Calls to a reviewer from a cold start: on a stream, on a backlog, and beside TRACER.

The reviewer is the data set's own label, and demur is told only the labels' names. Seed 0 keeps the
file's order, and other seeds shuffle it.
"""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cyclopts
import httpx
import numpy as np
from numpy.typing import NDArray
from pyarrow import parquet

import demur
from benchmarks import data, service
from benchmarks.measure import MAX_ERROR, percent, print_table
from demur.features import sentences

FIRST_ROWS, BACKLOG, TIMED_ROWS = 3000, 5000, 10_000
CLAIMED, NOISE = 50, 0.1
TIMED_LABELS, PAUSE = 1000, 0.02
UNSEEN, HISTORY, LATER = 7, 8000, 3000
TRACER_FITS = 2000, 4000, 7000, 10_000  # The rows after which it is fitted to all replies so far.
TRACER_SKIPPED = "sgd_log", "mlp_1h", "mlp_2h", "dt", "rf", "et", "gbt", "xgb"

app = cyclopts.App(help=__doc__)


class Tickets(NamedTuple):
    texts: NDArray[Any]
    labels: NDArray[Any]

    @classmethod
    def read(cls, folder: Path, name: str, seed: int) -> "Tickets":
        """The columns `text` and `label` of a stream, or of the first rows of NAME.parquet."""
        if (path := folder / f"{name}.parquet").exists():
            columns = parquet.read_table(path, columns=["text", "label"])[:TIMED_ROWS].columns
        else:
            (stream,) = data.read_folder(folder, [name])
            columns = stream.rows["text"], stream.labels
        count = len(columns[0])
        order = np.random.default_rng(seed).permutation(count) if seed else np.arange(count)
        return cls(*(np.array(column.to_pylist(), object)[order] for column in columns))

    def model(self, seed: int, max_error: float = MAX_ERROR, **options: Any) -> demur.Classifier:
        names = sorted(set(self.labels))
        return demur.Classifier(
            max_error, labels=names, feedback="reviewed", embed="text", seed=seed, **options
        )


@cache
def sentence_model() -> sentences.SentenceModel:
    """The default model, made to embed each text only once over all seeds."""
    model = sentences.load(sentences.DEFAULT_MODEL, None, False)
    model.embed = cache(model.embed)  # type: ignore[method-assign]
    return model


def figures(calls: NDArray[np.bool_], wrong: NDArray[np.bool_]) -> list[str]:
    """Calls in all and in the first rows, and the error among the answers."""
    error = percent(wrong.mean()) if len(wrong) else "no answers"
    return [f"{calls.sum():,}", f"{calls[:FIRST_ROWS].sum():,}", error]


@app.command
def stream(
    folder: Path, name: str = "banking77", seeds: int = 5, target: float = MAX_ERROR
) -> None:
    """Rows come one by one, and each reply is learned before the next row."""
    sentence_model()
    lines = []
    for seed in range(seeds):
        tickets = Tickets.read(folder, name, seed)
        made = tickets.model(seed, target).replay({"text": tickets.texts}, tickets.labels)
        wrong = (made.guess != tickets.labels)[made.answered]
        lines.append(
            [str(seed), *figures(~made.answered | made.audit, wrong), str(made.audit.sum())]
        )
    print_table(name, ["Seed", "Calls", "In the first 3,000", "Error", "Audits"], lines)


@app.command
def backlog(folder: Path, name: str = "banking77", seeds: int = 5) -> None:
    """All rows wait before any is labelled. A program claims 50 at a time from the service."""
    sentence_model()
    lines = []
    for seed in range(seeds):
        tickets = Tickets.read(folder, name, seed)
        labels = tickets.labels[:BACKLOG]
        with saved_backlog(tickets, seed) as state:
            with client_of(state) as client:
                calls = sum(iter(partial(label_claimed, client, labels), 0))
            made = demur.load(state).recall(range(len(labels)))
        wrong = (made.guess != labels)[made.answered]
        lines.append([str(seed), f"{calls:,}", percent(wrong.mean()), str(made.audit.sum())])
    print_table(name, ["Seed", "Labels", "Error", "Audits"], lines)


@app.command
def latency(folder: Path, name: str = "banking77") -> None:
    """New tickets come one by one while a program labels the backlog, with sweeps and without."""

    def review() -> float:
        """The mean seconds of a round. A claim waits for the sweep after the last labels."""
        start, rounds = time.perf_counter(), TIMED_LABELS // CLAIMED
        for _ in range(rounds):
            label_claimed(client, tickets.labels)
            time.sleep(CLAIMED * PAUSE / 2)
        return (time.perf_counter() - start) / rounds - CLAIMED * PAUSE / 2

    sentence_model()
    tickets, lines = Tickets.read(folder, name, 0), []
    for flag in "--reconsider", "--no-reconsider":
        seconds: list[float] = []
        with (
            saved_backlog(tickets, 0) as state,
            client_of(state, flag) as client,
            ThreadPoolExecutor(1) as thread,
        ):
            reviewing = thread.submit(review)
            while not reviewing.done():
                at = BACKLOG + len(seconds)
                reply = client.post("/decide", json={"id": at, "row": {"text": tickets.texts[at]}})
                seconds.append(reply.raise_for_status().elapsed.total_seconds())
                time.sleep(PAUSE)
        times = *np.percentile(seconds, [50, 99, 100]), reviewing.result()
        lines.append([flag, *(f"{1000 * each:,.1f}" for each in times)])
    header = ["Flag", "Median decision", "99th percentile", "Longest", "Claim and label 50"]
    print_table(f"{name}, in ms", header, lines)


@contextmanager
def saved_backlog(tickets: Tickets, seed: int) -> Iterator[Path]:
    """A state in which the first tickets wait, with their positions as ids."""
    texts, model = tickets.texts[:BACKLOG], tickets.model(seed)
    model.replay({"text": texts}, ids=range(len(texts)))
    with TemporaryDirectory() as place:
        model.save(state := Path(place, "backlog.demur"))
        yield state


@contextmanager
def client_of(state: Path, *flags: str) -> Iterator[httpx.Client]:
    """A client of a new server of this state."""
    headers = {"authorization": f"Bearer {service.TOKEN}"}
    with (
        service.started("demur", "serve", str(state), *flags, "--port") as server,
        httpx.Client(base_url=server.url, headers=headers, timeout=600, trust_env=False) as client,
    ):
        yield client


def label_claimed(client: httpx.Client, labels: NDArray[Any]) -> int:
    """Claim the first rows of the queue, label them, and count them."""
    rows = client.post(f"/claim?limit={CLAIMED}").raise_for_status().json()
    if rows:
        replies = [{"id": row["id"], "label": labels[int(row["id"])]} for row in rows]
        client.post("/label", json=replies).raise_for_status()
    return len(rows)


@app.command
def noisy(folder: Path, name: str = "banking77", seeds: int = 5) -> None:
    """A tenth of the reviewer's labels are another at random. The error is against the truth."""
    sentence_model()
    lines = []
    for seed, declared in product(range(seeds), (0.0, NOISE)):
        tickets, random = Tickets.read(folder, name, seed), np.random.default_rng(seed)
        names, codes = np.unique(tickets.labels, return_inverse=True)
        shifts = random.integers(1, len(names), len(codes)) * (random.random(len(codes)) < NOISE)
        model = tickets.model(seed, label_noise=declared)
        made = model.replay({"text": tickets.texts}, names[(codes + shifts) % len(names)])
        wrong = (made.guess != tickets.labels)[made.answered]
        lines.append([str(seed), str(declared), *figures(~made.answered | made.audit, wrong)])
    print_table(name, ["Seed", "label_noise", "Calls", "In the first 3,000", "Error"], lines)


@app.command
def novel(folder: Path, name: str = "banking77", seeds: int = 5) -> None:
    """Seven intents are kept out of a labelled history. Then their rows come, with no labels."""
    sentence_model()
    lines = []
    for seed in range(seeds):
        texts, labels = Tickets.read(folder, name, seed)
        unseen = np.random.default_rng(seed).choice(sorted(set(labels)), UNSEEN, replace=False)
        is_new, is_past = np.isin(labels, unseen), np.arange(len(labels)) < HISTORY
        model = demur.Classifier(MAX_ERROR, embed="text", seed=seed)
        model.replay({"text": texts[is_past & ~is_new]}, labels[is_past & ~is_new])
        alone = deepcopy(model).replay({"text": texts[is_new]}).answered
        later = slice(HISTORY, HISTORY + LATER)
        mixed, new = model.replay({"text": texts[later]}).answered, is_new[later]
        lines.append([str(seed), *(percent(x.mean()) for x in (alone, mixed[new], mixed[~new]))])
    print_table(name, ["Seed", "Alone", "Among known intents", "Known intents"], lines)


@app.command
def tracer(folder: Path, name: str = "banking77", target: float = MAX_ERROR) -> None:
    """TRACER (`pip install tracer-llm`) with its linear candidates, on the same embeddings."""
    import tracer

    texts, labels = Tickets.read(folder, name, 0)
    vectors = np.array(list(map(sentence_model().embed, texts)), np.float32)
    calls, wrong, agreement = np.ones(len(texts), bool), np.zeros(len(texts), bool), 1 - target
    config = tracer.FitConfig(
        agreement, (agreement,), verbose=False, skip_candidates=TRACER_SKIPPED
    )
    for start, stop in zip(TRACER_FITS, (*TRACER_FITS[1:], len(texts)), strict=True):
        asked = np.flatnonzero(calls[:start])
        with TemporaryDirectory() as place:
            lines = (json.dumps({"input": texts[at], "teacher": labels[at]}) for at in asked)
            (traces := Path(place, "traces.jsonl")).write_text("\n".join(lines))
            if tracer.fit(traces, place, vectors[asked], config).manifest.selected_method:
                routed = tracer.load_router(place).predict_batch(vectors[start:stop])
                calls[start:stop] = ~routed["handled"]
                wrong[start:stop] = np.array(routed["labels"], object) != labels[start:stop]
    print_table(name, ["Calls", "In the first 3,000", "Error"], [figures(calls, wrong[~calls])])


if __name__ == "__main__":
    app()
