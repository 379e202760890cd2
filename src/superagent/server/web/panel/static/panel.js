// Keeps the page current, and sends its forms without a reload. The pages work without it.

import { follow, isMisaimed, show } from "./steady.js";

const RETRY_MS = 1500;
const SILENCE_MS = 40_000; // The service sends a sign of life every 15 seconds.
const NOTICE_MS = 5000;
const AS_HTML = { Accept: "text/html" };
const byId = (id) => document.getElementById(id);
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const placeOf = (url) => `${url.pathname}?${url.searchParams}`;
const draftKey = (box) => `${location.pathname} ${box.form.room?.value} ${box.id}`;

let noticeTimer;

// Says how an action has ended. A failure stays until the next action, or until it is clicked away.
function tell(text, failed = false) {
  Object.assign(byId("notice"), { textContent: text, className: failed ? "bad" : "" });
  clearTimeout(noticeTimer);
  if (!failed && text) noticeTimer = setTimeout(() => tell(""), NOTICE_MS);
}

let looking = null;
let stale = false;
let wantsOlder = false;

// Loads the page again. Calls that come while it does are answered by one more load.
function refresh() {
  stale = true;
  return (looking ??= look().finally(() => (looking = null)));
}

async function look() {
  try {
    while (stale) {
      const older = wantsOlder;
      stale = wantsOlder = false;
      const response = await fetch(location.href, { headers: AS_HTML });
      if (response.redirected) return location.assign(response.url);
      byId("offline").hidden = response.status < 500;
      if (response.ok) show(parse(await response.text()), { older });
      restoreDrafts();
    }
  } catch {
    byId("offline").hidden = false;
  }
}

async function send(event) {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  const box = form.querySelector("textarea");
  const [body, sent] = [new URLSearchParams(new FormData(form)), box?.value];
  if (form.ariaBusy || (box?.required && !sent.trim())) return;
  if (form.closest(".gone") && !box) return tell("That has changed in the meantime, so nothing was done.", true);
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  form.ariaBusy = "true";
  try {
    const response = await fetch(form.action, { method: "POST", body, headers: AS_HTML });
    if (!response.ok) {
      return tell(parse(await response.text()).getElementById("detail")?.textContent ?? response.statusText, true);
    }
    const landed = new URL(response.url);
    if (landed.pathname === "/sign-in") return location.assign(landed);
    const done = landed.searchParams.get("outcome") ?? form.dataset.done ?? "";
    landed.searchParams.delete("outcome");
    for (const tick of form.querySelectorAll("[type=checkbox]")) tick.checked = false;
    if (box?.value.startsWith(sent)) keepDraft(Object.assign(box, { value: box.value.slice(sent.length) }));
    if (placeOf(landed) !== placeOf(new URL(location))) {
      sessionStorage.setItem("notice", done);
      return location.assign(landed);
    }
    tell(done);
    await refresh();
  } catch {
    tell("The service did not answer. Look whether it worked before you try again.", true);
  } finally {
    form.ariaBusy = null;
  }
}

function keepDraft(box) {
  if (box.tagName === "TEXTAREA") sessionStorage.setItem(draftKey(box), box.value);
}

function restoreDrafts() {
  for (const box of document.querySelectorAll("textarea")) box.value ||= sessionStorage.getItem(draftKey(box)) ?? "";
}

// Keeps the thread that is being answered in view, in place of the chat's end.
function beginReply() {
  const thread = document.querySelector(".thread.chosen");
  if (!thread) return;
  thread.scrollIntoView({ block: "center" });
  byId("say-text").focus({ preventScroll: true });
}

let changes;
let retryTimer;

// Browsers allow a site few connections, so a tab that is out of sight gives its own up.
function listen() {
  const listenAgainIn = (ms) => {
    clearTimeout(retryTimer);
    retryTimer = setTimeout(() => refresh().then(listen), ms);
  };
  changes?.close();
  clearTimeout(retryTimer);
  if (document.hidden) return;
  changes = new EventSource("/changes");
  changes.onmessage = () => {
    listenAgainIn(SILENCE_MS);
    refresh();
  };
  changes.onerror = () => {
    changes.close();
    refresh();
    listenAgainIn(RETRY_MS);
  };
}

// On a phone the rooms and the search are above the messages, so there only the link loads older ones.
function loadOlder() {
  if (matchMedia("(max-width: 46rem)").matches) return;
  if (!byId("older") || looking || byId("older").getBoundingClientRect().bottom < 0 || scrollY > 300) return;
  history.replaceState(null, "", byId("older").href);
  wantsOlder = true;
  refresh();
}

function signInByLink() {
  if (!location.hash) return;
  byId("token").value = decodeURIComponent(location.hash.slice(1).replace(/%(?![0-9a-f]{2})/gi, "%25"));
  history.replaceState(null, "", location.pathname);
  byId("sign-in").submit();
}

if (byId("sign-in")) {
  sessionStorage.clear();
  signInByLink();
  addEventListener("hashchange", signInByLink);
} else if (byId("live")) {
  restoreDrafts();
  tell(sessionStorage.getItem("notice") ?? "");
  sessionStorage.removeItem("notice");
  follow();
  beginReply();
  listen();
  byId("notice").addEventListener("click", () => tell(""));
  document.addEventListener("visibilitychange", listen);
  addEventListener("scroll", () => (looking ?? Promise.resolve()).then(loadOlder));
  addEventListener("submit", send);
  addEventListener("input", (event) => keepDraft(event.target));
  addEventListener("click", (event) => {
    if (!isMisaimed(event)) return;
    event.preventDefault();
    tell("The list moved just as you clicked, so nothing was done.", true);
  });
  addEventListener("keydown", (event) => {
    if (event.target.tagName === "TEXTAREA" && event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      event.target.form.requestSubmit();
    }
  });
}
