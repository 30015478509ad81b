// What the pages do in the browser. Every page and form also works without it.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Times, in the viewer's zone.
const dayAndMinute = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
const coarse = new Intl.DateTimeFormat(undefined, dayAndMinute);
const exact = new Intl.DateTimeFormat(undefined, { ...dayAndMinute, second: "2-digit" });
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

function fromNow(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => Math.abs(seconds) >= 1.5 * size) ?? ["second", 1];
  return relative.format(Math.round(seconds / size), unit);
}

function localize(within) {
  for (const time of all("time", within)) {
    const date = new Date(time.dateTime);
    time.title = date.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
    time.textContent = "relative" in time.dataset ? fromNow(date) : ("coarse" in time.dataset ? coarse : exact).format(date);
  }
  for (const tip of all("[data-at]", within)) tip.textContent = `${exact.format(new Date(tip.dataset.at))}: ${tip.textContent}`;
}

localize(document);
for (const input of all("input[data-utc]")) {
  const date = new Date(input.dataset.utc);
  input.value = new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}
document.addEventListener("formdata", ({ target, formData }) => {
  for (const input of all("[type=datetime-local]", target)) {
    if (input.value) formData.set(input.name, new Date(input.value).toISOString());
  }
}, true);

// A page that answers a form takes its plain address, so that reloading repeats nothing.
const address = new URL(document.querySelector("[data-address]")?.dataset.address ?? location.pathname, location);
address.search = location.search;
const liveAddress = address.href;
address.searchParams.delete("done");
history.replaceState(null, "", address);

// Browsers refuse the autofocus attribute in another site's frame.
document.querySelector("[aria-invalid]")?.focus();
document.addEventListener("toggle", ({ target, newState }) => newState === "open" && target.popover && target.querySelector("[data-focus]")?.focus(), true);

// A second click must not add a second endpoint.
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  else if (event.target.method === "post") event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form[aria-busy]").forEach((form) => form.removeAttribute("aria-busy")));

// Live parts are fetched again, unless someone is working in them.
function inUse(part) {
  const off = all("[data-live-switch]").some((toggle) => toggle.dataset.liveSwitch === part.id && !toggle.checked);
  const selection = getSelection();
  return off || document.hidden || part.querySelector(":focus-visible, :active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

async function refresh(part) {
  const reply = await fetch(liveAddress);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // Signed out, or signed in as another account in a second tab.
  const holder = (root) => root.querySelector("[name=csrf]")?.value;
  if (reply.status < 429 && holder(page) !== holder(document)) return location.reload();
  const fresh = page.getElementById(part.id);
  if (!fresh || inUse(part)) return;
  for (const open of all("details[open][id]", part)) fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  localize(fresh);
  if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  part.dataset.live = fresh.dataset.live ?? "";
}

all("[data-live]").forEach(async (part) => {
  while (part.dataset.live) {
    await new Promise((resolve) => setTimeout(resolve, Number(part.dataset.live)));
    if (!inUse(part)) await refresh(part).catch(() => {}); // the next round tries again
  }
});

// Parts that show only while a control has a value, and families of event types.
function applyChoices() {
  for (const part of all("[data-when]")) {
    const [name, value] = part.dataset.when.split("=");
    part.hidden = document.querySelector(`select[name="${name}"], [name="${name}"]:checked`).value !== value;
  }
  for (const family of all("[data-family]")) {
    for (const box of all("[data-item] input", family.closest("[data-group]"))) {
      if (box.disabled !== family.checked) box.checked = box.disabled = family.checked;
    }
  }
}
applyChoices();
document.addEventListener("change", applyChoices);

for (const search of all("[data-search]")) {
  const list = document.getElementById(search.dataset.search);
  search.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const item of all("[data-item]", list)) item.hidden = !words.every((word) => item.textContent.toLowerCase().includes(word));
    for (const group of all("[data-group]", list)) group.hidden = !group.querySelector("[data-item]:not([hidden])");
    list.querySelector("[data-nothing]").hidden = Boolean(list.querySelector("[data-item]:not([hidden])"));
  });
}

for (const button of all("[data-copy]")) {
  button.ariaLive = "polite";
  button.addEventListener("click", () => {
    // The clipboard API is closed to frames on another site.
    getSelection().selectAllChildren(document.getElementById(button.dataset.copy));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
