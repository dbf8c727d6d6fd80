// The review page: finding a label, guarding against double clicks, and holding the row.

import fuzzysort from "./fuzzysort.min.js";
import { all, isBusy, one, request, showProblem } from "./pages.js";

// The longest usual gap within a double click. Nobody has read a row in less.
const UNSEEN_MILLISECONDS = 500;

setTimeout(() => {
  for (const button of all("[data-guarded]")) button.disabled = false;
  document.body.classList.add("ready");
}, UNSEEN_MILLISECONDS);

one(".verdict")?.addEventListener("keydown", (event) => {
  const endsNote = event.key === "Enter" && event.target.name === "note" && !event.isComposing;
  if (event.key === "Escape" || endsNote) event.target.blur();
});

const search = one("#search");
if (search) {
  const spaced = (text) => text.replace(/[\s_-]+/g, " ").trim();
  const [matches, adding] = [one("#matches"), one("#new")];
  const labels = [...matches.children].map((button) => ({ button, name: spaced(button.value) }));
  let best;

  function showMatches() {
    const typed = search.value.trim();
    const found = typed
      ? fuzzysort.go(spaced(typed), labels, { key: "name", limit: 0 }).map((match) => match.obj)
      : labels;
    // "a-b" and "a_b" match alike, so the label that was typed exactly comes first.
    const exact = labels.find(({ button }) => button.value.toLowerCase() === typed.toLowerCase());
    const buttons = [...new Set([exact, ...found])].filter(Boolean).map(({ button }) => button);
    for (const { button } of labels) button.hidden = !buttons.includes(button);
    matches.prepend(...buttons);
    matches.hidden = !buttons.length;
    best?.classList.remove("best");
    best = typed ? buttons[0] : null;
    best?.classList.add("best");
    if (adding) {
      adding.hidden = !typed || Boolean(exact);
      adding.value = typed;
      adding.textContent = `Add “${typed}” as a new label`;
    }
  }
  search.addEventListener("input", showMatches);
  search.addEventListener("focus", showMatches);
  search.addEventListener("keydown", (event) => {
    if (event.key === "Escape") matches.hidden = true;
    if (event.key === "Enter" && !event.repeat && !event.isComposing) best?.click();
  });
}

// A row is held while its reviewer shows signs of life. An empty page waits for the next row.
const { row, hold } = one("[data-hold]").dataset;
const pause = Math.min(hold / 4, row ? 30 : 2) * 1000;
let isActive = false;

async function keepHolding() {
  if (!isBusy() && (row ? isActive : !document.hidden)) {
    isActive = false;
    const reply = await request("hold", new URLSearchParams(row ? { row } : {}));
    // That the row is gone must not replace the news that a label was not recorded.
    const isKnown = reply.status === 409 && !one("#problem").hidden && !one("#next-row").hidden;
    if (!isBusy() && !isKnown) {
      if (!row && (reply.has_row || reply.status === 401)) location.reload();
      else if ([401, 409].includes(reply.status)) showProblem(reply, one("#retry").onclick);
    }
  }
  setTimeout(keepHolding, pause);
}
for (const sign of ["keydown", "pointermove", "pointerdown", "scroll"]) {
  addEventListener(sign, () => (isActive = true), { passive: true });
}
setTimeout(keepHolding, pause);
