// What every page does: sending forms, keyboard shortcuts, and signing in by a link.

export const one = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const isBusy = () => document.body.classList.contains("busy");

const UNREACHABLE = "The service could not be reached, so this may not have been saved.";

// Send a request as the person for whom this page was made. The reply is JSON, also for an error.
export async function request(path, body) {
  const headers = { accept: "application/json", "demur-user": document.body.dataset.user };
  try {
    const reply = await fetch(path, { method: body ? "POST" : "GET", body, headers });
    return await reply.json();
  } catch {
    return { error: UNREACHABLE, status: 503 };
  }
}

// Show an error in place, so that nothing that was typed or chosen is lost.
export function showProblem({ error, status, field }, retry) {
  const isSignedOut = status === 401 && document.body.dataset.user !== "";
  one("#problem span").textContent = error;
  one("#sign-in-again").hidden = !isSignedOut;
  one("#retry").hidden = !retry || !(isSignedOut || status >= 500 || status === 429);
  one("#retry").onclick = retry;
  one("#switch").hidden = field !== "switch";
  one("#next-row").hidden = field !== "row";
  one("#problem").hidden = false;
}

async function send(form, submitter) {
  if (isBusy()) return; // A second key must not overtake the first.
  document.body.classList.add("busy");
  const fields = new FormData(form, submitter?.form === form ? submitter : null);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  const path = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const reply = await request(path, body);
  if (reply.location) {
    const staysOnPage = new URL(reply.location, location).pathname === location.pathname;
    staysOnPage ? location.replace(reply.location) : location.assign(reply.location);
  } else {
    document.body.classList.remove("busy");
    showProblem(reply, () => send(form, submitter));
  }
}
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  send(event.target, event.submitter);
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) return;
  // By position, since some layouts need Shift for a digit.
  const key = event.code.startsWith("Digit") && event.key !== "/" ? event.code.at(-1) : event.key;
  const control = all("[data-key]").find(
    (each) => each.dataset.key === key.toLowerCase() && each.offsetParent,
  );
  if (!control || event.repeat) return; // A key that is held down would label rows unseen.
  event.preventDefault();
  control.matches("input") ? control.focus() : control.click();
});

// Tokens travel in a URL's fragment, which browsers send to no server or proxy.
function readFragment() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has("token")) {
    history.replaceState(null, "", location.pathname + location.search);
    one("#link").token.value = fragment.get("token");
    send(one("#link"));
  } else if (fragment.has("invitation") && one("#invitation")) {
    history.replaceState(null, "", location.pathname);
    one("#invited").hidden = false;
    one("#invitation").value = new URL(`review#token=${fragment.get("invitation")}`, location);
    one("#invitation").select();
  }
}
addEventListener("hashchange", readFragment);
readFragment();

async function checkSession() {
  if (document.hidden || isBusy() || !document.body.dataset.user) return;
  const reply = await request("session");
  if ([401, 409].includes(reply.status) && !isBusy()) showProblem(reply, one("#retry").onclick);
}
setInterval(checkSession, 30_000);
addEventListener("focus", checkSession);

// Behind a proxy only the browser knows the service's address.
for (const place of all("[data-url]")) place.textContent = new URL(place.dataset.url, location);
// A preview is out of date once a choice has changed, and must not be learned then.
one("#choices")?.addEventListener("change", () => one("#learning")?.remove());
one("#dismiss").addEventListener("click", () => (one("#problem").hidden = true));
