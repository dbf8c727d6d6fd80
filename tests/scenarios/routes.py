"""One state, used through the library, the command line or HTTP. Each route has the same verbs."""

import json
from pathlib import Path

import demur as library
import demur.report
from demur import InputError
from demur.runtime import reconsidering

FIELDS = ("id", "answer", "guess", "risk", "reason", "audit")


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def counted(outcomes):
    return {str(outcome): outcomes.count(outcome) for outcome in set(outcomes)}


def is_sweep_due(model, outcomes):
    """Whether the service would now decide waiting rows again, which other routes must ask for."""
    with model.reading() as reader:
        return outcomes.get("learned", 0) >= 10 and reconsidering.applies(reader.options)


class Library:
    def __init__(self, path, command, serve):
        self.path = path

    def decide(self, rows):
        with library.open(self.path) as model, model.transaction():
            return [tuple(model.decide(row)) for row in rows]

    def label(self, ids, labels, correct=False, force=False):
        with library.open(self.path) as model:
            try:
                outcomes = counted(model.label_many(ids, labels, correct=correct, force=force))
            except InputError as error:
                return str(error)
            if is_sweep_due(model, outcomes):
                model.reconsider()
            return outcomes

    def set_max_error(self, rate):
        with library.open(self.path) as model:
            model.set(max_error=rate)

    def summary(self):
        return demur.report.write(self.path, "page.html")


class CommandLine:
    def __init__(self, path, command, serve):
        self.path, self.command = path, command

    def decide(self, rows):
        # A file's label column would give the labels, which the other routes only leave out.
        write_lines("rows.jsonl", [{k: v for k, v in x.items() if k != "label"} for x in rows])
        self.command(f"run rows.jsonl --state {self.path} --out out.jsonl")
        lines = map(json.loads, Path("out.jsonl").read_text().splitlines())
        return [tuple(line.get(field) for field in FIELDS) for line in lines]

    def label(self, ids, labels, correct=False, force=False):
        write_lines(
            "labels.jsonl", [{"id": id, "label": x} for id, x in zip(ids, labels, strict=True)]
        )
        line = (
            f"label labels.jsonl --state {self.path}" + " --correct" * correct + " --force" * force
        )
        if message := self.command.exit_of(f"{line} --dry-run"):
            return message.removeprefix("demur: ")
        outcomes = {outcome: n for outcome, n in self.command(line)["outcomes"].items() if n}
        with library.open(self.path) as model:
            is_due = is_sweep_due(model, outcomes)
        if is_due:
            self.command(f"reconsider {self.path}")
        return outcomes

    def set_max_error(self, rate):
        self.command(f"set {self.path} --max-error {rate}")

    def summary(self):
        return self.command(f"report {self.path}")


class Http:
    def __init__(self, path, command, serve):
        self.server = serve(command=f"serve {path}")

    def decide(self, rows):
        replies = self.server.post("/decide", json=[{"row": row} for row in rows]).json()
        return [tuple(reply[field] for field in FIELDS) for reply in replies]

    def label(self, ids, labels, correct=False, force=False):
        items = [
            {"id": id, "label": x, "correct": correct} for id, x in zip(ids, labels, strict=True)
        ]
        reply = self.server.post("/label", json=items, params={"force": force})
        if reply.is_error:
            return reply.json()["error"]
        return counted([each["outcome"] for each in reply.json()])

    def set_max_error(self, rate):
        self.server.post("/target", data={"target": "max_error", "value": f"{100 * rate}%"})

    def summary(self):
        return self.server.get("/summary").json()


ROUTES = Library, CommandLine, Http
