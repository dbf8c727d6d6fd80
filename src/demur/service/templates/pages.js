const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

// A link's token is in its fragment, which no server or proxy is sent.
function followLink() {
  if (!location.hash.startsWith("#token=")) return;
  const form = one("#link");
  form.token.value = location.hash;
  form.next.value = location.pathname.split("/").pop();
  history.replaceState(null, "", location.pathname);
  form.submit();
}
addEventListener("hashchange", followLink);
followLink();

// One form at a time, so that a second key cannot overtake the first.
const isBusy = () => document.body.classList.contains("busy");
addEventListener("submit", (event) => {
  if (isBusy()) event.preventDefault();
  document.body.classList.add("busy");
});
addEventListener("pageshow", () => document.body.classList.remove("busy"));

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) {
    const leaves = event.key === "Escape" || (event.key === "Enter" && event.target.name === "note");
    if (leaves && event.target.closest(".verdict")) event.target.blur();
    return;
  }
  // A key that is held down would label row after row unseen.
  const key = event.code.startsWith("Digit") && event.key !== "/" ? event.code.at(-1) : event.key;
  const control = all("[data-key]").find(
    (each) => each.dataset.key === key.toLowerCase() && each.offsetParent,
  );
  if (!control || event.repeat) return;
  event.preventDefault();
  control.matches("input") ? control.focus() : control.click();
});

const search = one("#search input");
if (search) {
  const added = one("#new");
  const labels = all("#matches button").filter((button) => button !== added);
  const known = all(".verdict [name=label][value]").map((button) => button.value.toLowerCase());
  const folded = (text) => text.toLowerCase().replace(/[_-]/g, " ");
  let first;
  search.addEventListener("input", () => {
    const typed = search.value.trim();
    const words = folded(typed).split(/\s+/);
    for (const button of labels) {
      button.hidden = !words.every((word) => folded(button.value).includes(word));
    }
    const shown = labels.filter((button) => !button.hidden);
    const same = (button) => button.value.toLowerCase() === typed.toLowerCase();
    if (added) {
      added.hidden = !typed || known.includes(typed.toLowerCase());
      added.value = typed;
      added.textContent = `Add the new label “${typed}”`;
    }
    first?.classList.remove("first");
    // Among many labels, a slip of the finger must not add one: that takes Tab or a tap.
    const exact = all(".verdict [name=label]:not(#new)").find(same);
    first = typed ? (exact ?? shown[0] ?? (labels.length ? null : added)) : null;
    first?.classList.add("first");
  });
  search.addEventListener("focus", () => search.dispatchEvent(new Event("input")));
  search.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.repeat && !event.isComposing) first?.click();
  });
  one("#other")?.addEventListener("click", () => {
    one("#search").hidden = false;
    search.focus();
  });
}

// A row is held while its reviewer shows signs of life. An empty page waits for the next.
const held = one("[data-hold]");
if (held) {
  const row = held.dataset.row;
  let [isActive, askedAt] = [false, Date.now()];
  const pause = Math.min(held.dataset.hold / 4, row ? 30 : 2) * 1000;
  async function ask() {
    if (Date.now() - askedAt < pause || isBusy() || (row ? !isActive : document.hidden)) return;
    [isActive, askedAt] = [false, Date.now()];
    const body = new URLSearchParams(row ? { row } : {});
    const reply = await fetch("hold", { method: "POST", body }).catch(() => null);
    if (!reply?.ok || isBusy()) return;
    const { changed } = await reply.json();
    if (row) one("#lost").hidden = !changed;
    else if (changed) location.replace("review");
  }
  for (const sign of ["keydown", "pointermove", "pointerdown", "scroll"]) {
    addEventListener(sign, () => (isActive = true), { passive: true });
  }
  setInterval(ask, 250);
}

// Behind a proxy only the browser knows the service's address.
for (const place of all("[data-url]")) place.textContent = new URL(place.dataset.url, location);
const invitation = one("#invitation");
if (invitation) {
  invitation.value = new URL(`review${new URL(invitation.value).hash}`, location);
  invitation.select();
}
one("#back")?.addEventListener("click", (event) => {
  if (!document.referrer) return;
  event.preventDefault();
  history.back();
});
