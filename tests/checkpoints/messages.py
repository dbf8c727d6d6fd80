"""The stream behind the states in v1-text/.

demur 0.1.0 (commit bb66267) wrote them, when this file was run as a script in that folder. They
stand for users' own files, so they must never be made again.
"""

import csv
import json
import random
import subprocess
import sys

SAVED, WAITING, FOLLOWING = 1200, 60, 500
RUNS = {
    "plain": "--id id",
    "reviewed": "--id id --feedback reviewed --audit 0.2 --max-miss refund=0.2 --delay 15",
    "keyed": "--id id --key shop",
    "no-ids": "--ignore id --delay 15",
}
_TOPICS = {
    "refund": "refund money back charged twice café overpaid reimburse receipt",
    "delivery": "parcel late courier tracking доставка arrived damaged address",
    "account": "password login locked reset e-mail 账户 profile verify",
}
_FILLER = "please help my the order today again thanks still why hello it is not !"


def messages():
    draws, rows = random.Random(0), []

    def pick(words):
        return words[int(draws.random() * len(words))]

    for number in range(SAVED + FOLLOWING):
        topic = pick(list(_TOPICS))
        themes = [topic if draws.random() < 0.75 else pick(list(_TOPICS)) for _ in range(3)]
        words = [pick(_TOPICS[theme].split()) for theme in themes]
        text = " ".join([*words, *(pick(_FILLER.split()) for _ in range(4))])
        amount = round(draws.random() * 50 + 20 * (topic == "refund"), 2)
        cells = {"text": text, "amount": amount, "plan": pick(["free", "pro"]), "shop": pick("ab")}
        rows.append({"id": f"m{number}", **cells, "label": topic})
    return rows


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def past(name):
    """The latest rows await their labels."""
    rows = messages()[:SAVED]
    waiting = 0 if name == "no-ids" else WAITING
    return [row | {"label": ""} if SAVED - at <= waiting else row for at, row in enumerate(rows)]


if __name__ == "__main__":
    import shutil
    from tempfile import TemporaryDirectory

    def demur(line):
        command = [sys.executable, "-m", "demur", *line.split(), "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    for name, options in RUNS.items():
        with TemporaryDirectory() as folder:
            state, table = f"{folder}/{name}.demur", f"{folder}/in.csv"
            write(table, past(name))
            demur(f"run {table} --label label {options} --state {state} --out {folder}/out.csv")
            shutil.copy(state, ".")
            found = demur(f"inspect {state}")
            with open(f"{folder}/out.csv", encoding="utf-8") as file:
                last = list(csv.DictReader(file))[-100:]
            write(table, messages()[SAVED:])
            following = demur(f"run {table} --state {state}")["guess_error"]
        expected = {
            "state": {count: found["state"][count] for count in ("rows", "pending")},
            "ledgers": found["facts"].get("ledgers"),
            "last": [[line[field] for field in ("id", "guess", "reason")] for line in last],
            "wrong_guesses": following["count"],
        }
        with open(f"{name}.json", "w", encoding="utf-8") as file:
            print(json.dumps(expected), file=file)
