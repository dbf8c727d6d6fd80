"""Draws the manual's pictures from real runs: `python docs/draw.py`, with Chromium installed.

The pictures on the papers' pages come from the commands beside them.
"""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import PercentFormatter, StrMethodFormatter
from PIL import Image
from playwright.sync_api import sync_playwright

import demur
from demur.simulate import demo

IMAGES = Path(__file__).parent / "images"
TARGET, DELAY = 0.01, 500
BLUE, ORANGE, GREY, PALE = "#2f6fbf", "#c2570c", "#556070", "#eef2f7"
CAPTION = f"The demo's payments, at a target of {TARGET:.0%} and with labels {DELAY} rows late"


class Run:
    """The demo's payments, decided by the default classifier."""

    def __init__(self) -> None:
        table = demo.payments()
        self.model = demur.Classifier(TARGET, max_miss=None)
        rows, labels = table.drop_columns(["id", "label"]), table["label"]
        self.decisions = self.model.replay(rows, labels, DELAY, ids=table["id"])
        self.labels = labels.to_numpy()
        self.wrong = self.decisions.guess != self.labels


def path_of_a_row(run: Run) -> None:
    """The stages of the classifier, with what each made of one fraud that went to review."""
    decisions = run.decisions
    reviewed = (decisions.reason == "uncertain") & (run.labels == "fraud") & run.wrong
    row = int(np.flatnonzero(reviewed & (np.arange(len(reviewed)) > 20_000))[0])
    found = run.model.explain(decisions.ids[row])
    recent = decisions[row - 100 : row]
    stages = {
        "Row": [", ".join(f"{name}: {cell}" for name, cell in found["cells"].items())],
        "Features\nand experts": [f"For “{x['label']}”: {x['text']}" for x in found["reasons"]],
        "Stacker": [f"The guess is “{found['guess']}”."],
        "Guard": ["The row does not look injected."],
        "Gate": [
            f"The guess's risk is {found['risk']:.0%}. The riskiest answer in the last 100 rows "
            f"had {recent.risk[recent.answered].max():.0%}."
        ],
        "Decision": [f"demur abstains, with the reason “{found['reason']}”."],
        "Label": [f"{DELAY} rows later the label comes, and is “{found['label']}”."],
    }
    _, axes = plt.subplots(figsize=(9, 5.6))
    axes.set_axis_off()
    top, middles = 0.0, []
    for name, facts in stages.items():
        lines = [line for fact in facts for line in textwrap.wrap(fact, 72)]
        height = max(len(lines), 1.5) + 0.5
        middles.append(top - height / 2)
        axes.barh(middles[-1], 7.6, height, left=2.4, color=PALE)
        axes.barh(middles[-1], 1.7, height, left=0.7, color=ORANGE if name == "Label" else BLUE)
        axes.text(1.55, middles[-1], name, color="white", weight="bold", ha="center", va="center")
        axes.text(2.55, middles[-1], "\n".join(lines), va="center", linespacing=1.4)
        if top:
            axes.annotate("", (1.55, top), (1.55, top + 0.9), arrowprops=arrow(GREY))
        top -= height + 0.9
    axes.plot([0.7, 0.3, 0.3], [middles[-1], middles[-1], middles[1]], color=ORANGE, linewidth=1.5)
    for middle in middles[1:5]:
        axes.annotate("", (0.7, middle), (0.3, middle), arrowprops=arrow(ORANGE))
    axes.text(0.1, middles[3], "The label teaches", color=ORANGE, rotation=90, ha="center")
    axes.set(xlim=(0, 10), ylim=(top + 0.8, 0.1))
    save("path-of-a-row")


def risk_and_coverage(run: Run) -> None:
    """The error of each fixed threshold on risk, beside what the gate reached."""
    decisions = run.decisions
    eligible = decisions.answered | (decisions.reason == "uncertain")
    ranked = run.wrong[eligible][np.argsort(decisions.risk[eligible], kind="stable")]
    counts = np.arange(1, len(ranked) + 1)
    coverage, error = counts / len(decisions), np.cumsum(ranked) / counts
    _, axes = plt.subplots(figsize=(8, 3.8))
    axes.plot(coverage[500:], error[500:], color=BLUE, label="Each fixed threshold, in hindsight")
    axes.axhline(TARGET, color=GREY, linestyle="--", label="The target")
    reached = decisions.answered.mean(), run.wrong[decisions.answered].mean()
    axes.plot(*reached, "o", color=ORANGE, label="What the gate reached as it went")
    axes.set(xlabel="Coverage: the share of rows answered", ylabel="Error among the answers")
    axes.set(xlim=(0, 1), ylim=(0, None), title=CAPTION)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    axes.legend(frameon=False, loc="upper left")
    save("risk-coverage")


def ledger(run: Run) -> None:
    """The ledger's balance as the labels come, above the share of rows answered."""
    answered, window = run.decisions.answered, 1000
    balance = np.cumsum(answered * (TARGET - run.wrong))
    rows = np.arange(len(answered))
    _, (upper, lower) = plt.subplots(2, figsize=(8, 4.4), sharex=True)
    upper.plot(rows[DELAY:], balance[:-DELAY], color=BLUE)
    upper.axhline(0, color=GREY, linestyle="--")
    upper.set(ylabel="Ledger's balance,\nin mistakes", title=CAPTION)
    lower.plot(rows[window - 1 :], np.convolve(answered, np.ones(window) / window, "valid"), BLUE)
    lower.set(xlabel="Row", ylabel=f"Answered, of the\nlast {window:,} rows", ylim=(0, 1.05))
    lower.yaxis.set_major_formatter(PercentFormatter(1))
    lower.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    events = {demo.DRIFT_DAY: "Thieves change\ntheir ways", demo.ATTACK_DAYS[0]: "A bot\nattacks"}
    for day, event in events.items():
        row = len(rows) * day / demo.DAYS
        for axes in upper, lower:
            axes.axvline(row, color=ORANGE, linewidth=1)
        lower.text(row - 400, 0.08, event, color=ORANGE, ha="right")
    save("ledger")


def screenshots() -> None:
    """The top of the demo's report, and the review page of the served demo."""
    command = [sys.executable, "-m", "demur", "demo"]
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        page = browser.new_page(viewport={"width": 900, "height": 430})
        page.goto(Path(folder, "demur-demo.html").as_uri())
        page.screenshot(path=IMAGES / "report.png")
        serving = [*command, "--serve", "--port", "0"]
        with subprocess.Popen(serving, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                link = next(line for line in server.stdout if "#token=" in line).split()[-1]
                page = browser.new_page(viewport={"width": 1000, "height": 760})
                page.goto(link)
                page.get_by_text("Points to").first.wait_for()
                page.screenshot(path=IMAGES / "review.png")
            finally:
                server.terminate()
    shrink("report")
    shrink("review")


def arrow(color: str) -> dict[str, object]:
    return {"arrowstyle": "-|>", "color": color, "linewidth": 1.5, "shrinkA": 0, "shrinkB": 0}


def save(name: str) -> None:
    plt.savefig(IMAGES / f"{name}.png", dpi=130, bbox_inches="tight")
    shrink(name)


def shrink(name: str) -> None:
    """Reduce a picture to a palette, which makes its file a third of the size."""
    path = IMAGES / f"{name}.png"
    Image.open(path).convert("RGB").quantize(dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    plt.rcParams |= {"axes.spines.top": False, "axes.spines.right": False, "axes.titlesize": 10}
    run = Run()
    path_of_a_row(run)
    risk_and_coverage(run)
    ledger(run)
    screenshots()
