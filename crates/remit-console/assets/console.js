// Sends forms, keeps pages live, and checks a policy as it is typed. All HTML comes from the server.

const POLL_MS = 3000;
const RETRY_MS = 1000;
const SETTLE_MS = 150;
const MOVED_MS = 600;

const byId = (id) => document.getElementById(id);
const find = (selector, within = document) => within.querySelector(selector);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function say(words, tone = "") {
  const line = element("p", { textContent: words, className: tone });
  byId("toast").replaceChildren(line);
  setTimeout(() => line.remove(), tone ? 8000 : 3500);
}

function localiseTimes(within) {
  for (const time of within.querySelectorAll("time")) {
    const local = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    time["local" in time.dataset ? "textContent" : "title"] = local;
  }
}

// Live pages

function keyOf(node) {
  return node.nodeName + (node.getAttribute?.("id") ?? "") + (node.getAttribute?.("action") ?? "");
}

// Makes `old` look like `fresh`, and leaves alone what a person has typed, opened or focused.
function morph(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches("form, dialog, .slot")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = Map.groupBy(old.children, keyOf);
  const texts = [...old.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  // Text is put in afresh, so that no element has to move round it and lose the focus.
  [...texts, ...[...spare.values()].flat()].forEach((node) => node.remove());
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}

const live = { source: null, seq: 0, turn: 0, text: "", message: "", timer: 0, busy: false, stale: false };

// How far a live timeline, with the cards after it, reaches past the window. NaN on any other page.
function belowTheFold() {
  return find("[data-follow]")?.parentElement.getBoundingClientRect().bottom + 24 - innerHeight;
}

// Runs `change`, and keeps the end of a timeline in view if it was.
function following(change) {
  const before = belowTheFold();
  change();
  const writing = byId(`writing-${live.turn}`);
  if (writing) writing.textContent = live.text;
  if (before < 80 && belowTheFold() > before) scrollBy(0, Math.max(0, belowTheFold()));
}

// Keeps a click that was meant for one card from landing on another that has just taken its place.
function guarding(change) {
  const places = () => new Map([...document.querySelectorAll(".ask > form")].map((form) => [form, form.getBoundingClientRect().top]));
  const before = places();
  change();
  for (const [form, top] of places()) {
    if (before.get(form) === top) continue;
    form.classList.add("moved");
    setTimeout(() => form.classList.remove("moved"), MOVED_MS);
  }
}

async function load() {
  const response = await fetch(location.href);
  if (response.redirected) return location.assign(response.url);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  localiseTimes(fresh);
  document.title = fresh.title;
  // The box for a message changes as its task does, and is away while a question is open.
  live.message = find("#composer textarea")?.value ?? live.message;
  guarding(() => following(() => ["nav", "main"].forEach((id) => morph(byId(id), fresh.getElementById(id)))));
  const box = find("#composer textarea");
  if (box && !box.value) box.value = live.message;
}

// One load at a time, and one more if anything happened during it.
async function refresh() {
  live.stale = true;
  if (live.busy) return;
  live.busy = true;
  while (live.stale && !document.hidden) {
    live.stale = false;
    const loaded = await load().then(() => true, () => false);
    byId("offline").hidden = loaded;
    live.stale ||= !loaded;
    await pause(loaded ? SETTLE_MS : RETRY_MS);
  }
  live.busy = false;
  watch();
}

function hear({ seq, turn, offset, text }) {
  if (seq) {
    if (seq > live.seq) refresh();
    return;
  }
  // Whoever arrives in the middle of a reply sees its start once it is stored.
  const before = offset === 0 ? "" : turn === live.turn ? live.text : "…";
  following(() => Object.assign(live, { turn, text: before + text }));
}

// A hidden tab holds no connection, since browsers allow few to one server.
function watch() {
  const { stream, seq } = (!document.hidden && find("[data-stream]")?.dataset) || {};
  live.seq = Number(seq);
  clearTimeout(live.timer);
  if (!document.hidden && find("[data-poll]")) live.timer = setTimeout(refresh, POLL_MS);
  if (!stream) {
    live.source?.close();
    live.source = null;
  } else if (!live.source) {
    live.source = new EventSource(stream);
    live.source.onmessage = (message) => hear(JSON.parse(message.data));
    live.source.onerror = () => {
      live.source.close();
      Object.assign(live, { source: null, turn: 0 });
      clearTimeout(live.timer);
      live.timer = setTimeout(refresh, RETRY_MS);
    };
  }
}

// Forms

async function post(url, fields) {
  try {
    const headers = { "content-type": "application/json" };
    return await (await fetch(url, { method: "POST", headers, body: JSON.stringify(fields) })).json();
  } catch {
    return { error: { message: "Remit did not answer, so this may not have been done", details: {} } };
  }
}

// Resolves with the dialog's value once it is closed.
function ask(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

function confirmed(action, consequence) {
  const dialog = byId("confirm");
  find("h2", dialog).textContent = `${action}?`;
  find("p", dialog).textContent = consequence;
  find(".primary", dialog).textContent = action;
  return ask(dialog);
}

// Puts an error beside the field that it names. One about a setting with no field of its own belongs to the YAML.
function showError(form, { message, details }) {
  if (details.field === "yaml" && byId("draft")) return showDraftState({ message, details }, true);
  const named = details.field && form.elements.namedItem(details.field);
  const control = named || (details.field && form.elements.namedItem("more"));
  const words = named ? message.replace(`${details.field}: `, "").replace(/^\p{Ll}/u, (first) => first.toUpperCase()) : message;
  if (!find("input:not([type=hidden]), textarea", form)) return say(words, "bad");
  const note = element("p", { className: "error", role: "alert", textContent: words });
  const field = control?.closest?.(".field");
  if (field) field.append(note);
  else form.insertBefore(note, find(":scope > footer", form));
  control?.setAttribute("aria-invalid", "true");
  control?.focus();
}

async function submit(form, button) {
  if (form.dataset.confirm && !(await confirmed(button.textContent, form.dataset.confirm))) return;
  const fields = Object.fromEntries(new FormData(form, button));
  if ("draft" in form.dataset) fields.yaml = byId("draft").value;
  form.querySelectorAll(".error").forEach((note) => note.remove());
  form.querySelectorAll("[aria-invalid]").forEach((control) => control.removeAttribute("aria-invalid"));
  form.ariaBusy = "true";
  const { error, html, secrets, said, go } = await post(form.getAttribute("action") ?? location.pathname, fields);
  // It stays busy on its way to another page, so that a second click sends nothing.
  if (!go) form.ariaBusy = null;
  if (form.dataset.into) byId(form.dataset.into).innerHTML = html ?? "";
  if (error) return showError(form, error);
  if (html) return;
  form.closest("dialog")?.close();
  if (secrets) {
    byId("secrets").innerHTML = secrets;
    await ask(byId("secrets"));
    byId("secrets").replaceChildren();
  }
  if (go) {
    if (said) sessionStorage.setItem("said", said);
    window.onbeforeunload = null;
    if (/^https?:$/.test(new URL(go, location.href).protocol)) location.assign(go);
    return;
  }
  if (said) say(said);
  form.reset();
  refresh();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (!form.ariaBusy) submit(form, event.submitter);
});

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
  const { open, close, copy } = button?.dataset ?? {};
  if (open) byId(open).showModal();
  if (close !== undefined) button.closest("dialog").close();
  if (copy) {
    find("input", button.parentElement).select();
    await navigator.clipboard.writeText(copy);
    button.textContent = "Copied";
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.name !== "kind") return;
  for (const group of target.form.querySelectorAll("[data-kinds]")) {
    group.disabled = !group.dataset.kinds.split(" ").includes(target.value);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("form textarea")) {
    event.target.form.requestSubmit();
  }
});

// The policy editor

function numberLines(mistake) {
  const number = (_, at) => element("span", { textContent: at + 1, className: at + 1 === mistake ? "mistake" : "" });
  byId("gutter").replaceChildren(...byId("draft").value.split("\n", 5000).map(number));
  byId("gutter").scrollTop = byId("draft").scrollTop;
}

function showDraftState(error, goThere) {
  const [draft, line] = [byId("draft"), error?.details.line];
  Object.assign(byId("draft-state"), { textContent: error?.message ?? "The draft is valid.", className: error ? "bad" : "good" });
  draft.ariaInvalid = String(Boolean(error));
  numberLines(line);
  if (goThere && line) {
    const start = draft.value.split("\n", line - 1).reduce((length, text) => length + text.length + 1, 0);
    draft.setSelectionRange(start + error.details.column - 1, start + error.details.column - 1);
    draft.focus();
  }
}

function editPolicy(draft) {
  numberLines();
  draft.addEventListener("scroll", () => (byId("gutter").scrollTop = draft.scrollTop));
  draft.addEventListener("input", async () => {
    const yaml = draft.value;
    numberLines();
    window.onbeforeunload = yaml === draft.defaultValue ? null : (event) => event.preventDefault();
    await pause(300);
    if (yaml !== draft.value) return;
    const { error } = await post("/new/policy/check", { yaml });
    if (yaml === draft.value) showDraftState(error);
  });
}

if (byId("draft")) editPolicy(byId("draft"));
if (sessionStorage.said) say(sessionStorage.said);
sessionStorage.removeItem("said");
localiseTimes(document);
document.querySelectorAll("nav [aria-current]").forEach((link) => {
  link.parentElement.scrollLeft = link.offsetLeft - link.parentElement.clientWidth / 2;
});
if (belowTheFold() > 0) scrollBy(0, belowTheFold());
document.addEventListener("visibilitychange", () => (!document.hidden && find("[data-poll]") ? refresh() : watch()));
window.addEventListener("pageshow", (event) => event.persisted && location.reload());
watch();
