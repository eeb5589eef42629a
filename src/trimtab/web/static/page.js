// Keeps the page up to date, and shows times in the reader's zone. Everything else works without it.
"use strict";

const content = document.getElementById("content");
const lost = document.getElementById("lost");
const pulse = document.getElementById("pulse");
const SILENCE_MS = 20000; // the server speaks every few seconds, unless the cluster hangs or is very large
let source, waiting, silence;
let seenAt = new Date();

function clock(moment) {
  const time = moment.toLocaleTimeString([], { hourCycle: "h23" });
  const isToday = moment.toDateString() === new Date().toDateString();
  return isToday ? time : `${moment.toLocaleDateString([], { month: "short", day: "numeric" })} ${time}`;
}

function ago(moment) {
  const seconds = Math.max(0, (Date.now() - moment) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= each) ?? [];
  return size ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}

function showTimes(selector = "time") {
  for (const element of content.querySelectorAll(selector)) {
    const text = (element.classList.contains("ago") ? ago : clock)(new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text;
    element.title = element.dateTime;
  }
}

// An update waits while the reader selects text, and keeps the keyboard's place.
function show() {
  const selection = getSelection();
  if (!waiting || content.matches(":active") || (!selection.isCollapsed && content.contains(selection.anchorNode))) return;
  const address = content.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const links = () => [...content.querySelectorAll("a")].filter((link) => link.getAttribute("href") === address);
  const index = links().indexOf(document.activeElement);
  content.innerHTML = waiting;
  waiting = "";
  showTimes();
  (links()[index] ?? links()[0])?.focus({ preventScroll: true });
}

function setPulse(state, text, why = "") {
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.className = state;
  lost.hidden = !why;
  const hasData = !content.querySelector(".problem");
  const message = why && `${why}${hasData ? ` What you see is from ${clock(seenAt)}.` : ""}`;
  if (lost.textContent !== message) lost.textContent = message;
  content.classList.toggle("stale", Boolean(why) && hasData);
}

function expectNews() {
  clearTimeout(silence);
  silence = setTimeout(() => setPulse("wait", "Slow", "The cluster is slow to answer."), SILENCE_MS);
}

function connect() {
  let isExplained = false;
  source = new EventSource(location.href);
  expectNews();
  source.addEventListener("content", (event) => {
    waiting = JSON.parse(event.data) || waiting;
    seenAt = new Date();
    show();
    setPulse("good", "Live");
    expectNews();
  });
  source.addEventListener("lost", (event) => {
    isExplained = true;
    setPulse("bad", "Disconnected", `Disconnected: ${JSON.parse(event.data)}.`);
  });
  source.addEventListener("error", () => {
    clearTimeout(silence);
    if (!isExplained) setPulse("bad", "Disconnected", "Disconnected: trimtab ui has ended. Start it again, and open its new address.");
    isExplained = false;
  });
}

showTimes();
if ("live" in document.body.dataset) {
  connect();
  // A browser opens only six connections to one server, so a hidden tab gives its own up.
  document.addEventListener("visibilitychange", () => {
    source.close();
    clearTimeout(silence);
    if (!document.hidden) connect();
  });
  setInterval(() => {
    show();
    showTimes("time.ago");
  }, 1000);
}

document.addEventListener("keydown", (event) => {
  const filter = document.getElementById("name");
  if (event.key === "/" && filter && !event.target.matches("input, select")) {
    event.preventDefault();
    filter.select();
    filter.focus();
  }
});

// A second click must not send a second request.
document.addEventListener("submit", (event) => {
  if (event.target.method === "post") event.submitter.disabled = true;
});
