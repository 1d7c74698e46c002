// Live state and instant search. Both ask the server for the page again and renew its regions;
// without this script, the pages work by reloading.
"use strict";

const POLL_INTERVAL_MS = 2000;
const POLL_PATIENCE_MS = 15000;

// What the server last sent for each region. The page itself drifts from it as the reader unfolds things.
const sent = new Map(
  Array.from(document.querySelectorAll("[data-region]"), (region) => [region.id, region.innerHTML]),
);

function renew(region, fresh) {
  if (sent.get(region.id) === fresh.innerHTML) return;
  sent.set(region.id, fresh.innerHTML);
  const focused = region.contains(document.activeElement) && document.activeElement;
  const typed = Array.from(region.querySelectorAll("input[id]"), (input) => [input.id, input.value]);
  region.replaceChildren(...fresh.childNodes);
  for (const [id, value] of typed) Object.assign(document.getElementById(id) ?? {}, { value });
  if (!focused) return;
  const identity = (element) => element.id || element.getAttribute("href") || element.textContent;
  const candidates = Array.from(region.querySelectorAll(focused.localName));
  candidates.find((element) => identity(element) === identity(focused))?.focus({ preventScroll: true });
}

function warn(problem) {
  const banner = document.getElementById("stale");
  const text = problem ? `This page is out of date: ${problem}` : "";
  if (banner.textContent !== text) banner.textContent = text;
}

async function load(address, signal) {
  try {
    const response = await fetch(address, { signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok) return warn(page.getElementById("problem")?.textContent ?? response.statusText);
    for (const fresh of page.querySelectorAll("[data-region]")) {
      renew(document.getElementById(fresh.id), fresh);
    }
    warn(null);
  } catch {
    if (signal.reason?.name === "TimeoutError") warn("the cluster is slow to answer.");
    else if (!signal.aborted) warn("keelson ui does not answer. Start it again, and open its new link.");
  }
}

function poll(address) {
  setTimeout(async () => {
    if (!document.hidden) await load(address, AbortSignal.timeout(POLL_PATIENCE_MS));
    poll(address);
  }, POLL_INTERVAL_MS);
}

function searchAsTyped(form) {
  let request = new AbortController();
  const search = (event) => {
    event.preventDefault();
    request.abort();
    request = new AbortController();
    const address = `hub?${new URLSearchParams(new FormData(form))}`;
    load(address, request.signal);
    history.replaceState(null, "", address);
  };
  form.addEventListener("input", search);
  form.addEventListener("submit", search);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === form.q) return;
    event.preventDefault();
    form.q.focus();
  });
}

// Without its catalog, an icon's address gives the package's initials.
function mend(image) {
  if (!image.matches?.("img.icon")) return;
  const address = new URL(image.src);
  if (!address.searchParams.has("catalog")) return;
  address.searchParams.delete("catalog");
  image.src = address;
}

document.addEventListener("error", (event) => mend(event.target), true);
for (const image of document.images) if (image.complete && image.currentSrc && !image.naturalWidth) mend(image);

const { live } = document.getElementById("main").dataset;
if (live) poll(live);
const form = document.getElementById("search");
if (form) searchAsTyped(form);
