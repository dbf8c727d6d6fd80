"""Calls to a reviewer from a cold start: on a stream, on a backlog, and beside TRACER.

The reviewer is the data set's own label, and demur is told only the labels' names. Seed 0 keeps the
file's order, and other seeds shuffle it.
"""

import json
from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cyclopts
import numpy as np
from numpy.typing import NDArray

import demur
from benchmarks import data
from benchmarks.measure import MAX_ERROR, percent, print_table
from demur.features import sentences

FIRST_ROWS, BACKLOG = 3000, 5000
UNSEEN, HISTORY, LATER = 7, 8000, 3000
TRACER_FITS = 2000, 4000, 7000, 10_000  # The rows after which it is fitted to all replies so far.
TRACER_SKIPPED = "sgd_log", "mlp_1h", "mlp_2h", "dt", "rf", "et", "gbt", "xgb"

app = cyclopts.App(help=__doc__)


class Tickets(NamedTuple):
    texts: NDArray[Any]
    labels: NDArray[Any]

    @classmethod
    def read(cls, folder: Path, name: str, seed: int) -> "Tickets":
        (stream,) = data.read_folder(folder, [name])
        count = len(stream.rows)
        order = np.random.default_rng(seed).permutation(count) if seed else np.arange(count)
        columns = stream.rows["text"], stream.labels
        return cls(*(np.array(column.to_pylist(), object)[order] for column in columns))

    def model(self, seed: int, max_error: float = MAX_ERROR) -> demur.Classifier:
        names = sorted(set(self.labels))
        return demur.Classifier(
            max_error, labels=names, feedback="reviewed", embed="text", seed=seed
        )


@cache
def sentence_model() -> sentences.SentenceModel:
    """The default model, made to embed each text only once over all seeds."""
    model = sentences.load(sentences.DEFAULT_MODEL, None, False)
    model.embed = cache(model.embed)  # type: ignore[method-assign]
    return model


def figures(calls: NDArray[np.bool_], wrong: NDArray[np.bool_]) -> list[str]:
    """Calls in all and in the first rows, and the error among the answers."""
    return [f"{calls.sum():,}", f"{calls[:FIRST_ROWS].sum():,}", percent(wrong.mean())]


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
    """All rows wait before any is labelled, and `Cascade.settle` clears them."""
    sentence_model()
    lines = []
    for seed in range(seeds):
        tickets = Tickets.read(folder, name, seed)
        texts, labels = (column[:BACKLOG] for column in tickets)
        model, truth = tickets.model(seed), dict(zip(texts, labels, strict=True))
        model.replay({"text": texts}, ids=range(len(texts)))
        calls = demur.Cascade(model, lambda row, of=truth: of[row["text"]]).settle()["calls"]
        made = model.recall(range(len(texts)))
        wrong = (made.guess != labels)[made.answered]
        lines.append([str(seed), f"{calls:,}", percent(wrong.mean())])
    print_table(name, ["Seed", "Calls", "Error"], lines)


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
