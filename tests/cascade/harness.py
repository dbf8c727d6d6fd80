"""Tickets whose label can be read off them, and a chat endpoint that does so."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from demur import Classifier

WORDS = {
    "billing": ["invoice", "charge", "refund", "receipt"],
    "shipping": ["parcel", "courier", "delivery", "tracking"],
    "login": ["password", "locked", "username", "signin"],
}
FILLER = ["please", "help", "my", "the", "today", "again", "why", "is"]


def tickets(count, seed=0):
    rng = random.Random(seed)
    topics = rng.choices(list(WORDS.values()), k=count)
    return [{"text": " ".join(rng.sample(own, 2) + rng.sample(FILLER, 4))} for own in topics]


def truth(row):
    return next(label for label, words in WORDS.items() if row["text"].split()[0] in words)


def model(**options):
    return Classifier(0.1, labels=WORDS.keys(), feedback="reviewed", seed=0, trees=False, **options)


class Endpoint(ThreadingHTTPServer):
    """It replies with the truth, once it has used up `script`: statuses, or replies' texts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.keys, self.script = [], set(), []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = f"--ask {self.url} --ask-model tiny"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["authorization"])
        step = self.server.script.pop(0) if self.server.script else None
        if step == "hang":
            self.server.closing.wait()
            return
        label = truth(json.loads(request["messages"][1]["content"]))
        content = step if isinstance(step, str) else json.dumps({"label": label})
        body = json.dumps({"choices": [{"message": {"content": content}}]}).encode()
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
