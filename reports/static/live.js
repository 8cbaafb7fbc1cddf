// Keeps a page of the service fresh, and sorts, filters and pages its tables in place. Pages work without it.
// The new page is merged into the old one, so scroll position, focus, typed text and open details stay.
(() => {
  "use strict";
  const ANSWER_SECONDS = 20, TYPING_SECONDS = 0.25;
  const root = document.documentElement;
  // A chart is redrawn only when the HTML that the service sent for it has changed.
  const served = new WeakMap();
  const isChart = (node) => node.classList?.contains("chart");
  const remember = (node) => {
    for (const chart of [node, ...(node.querySelectorAll?.(".chart") ?? [])].filter(isChart)) served.set(chart, chart.outerHTML);
    return node;
  };
  const isSame = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id && isChart(old) === isChart(fresh);

  function mergeChildren(old, fresh) {
    const ids = new Set([...fresh.children].map((child) => child.id));
    for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
    let next = old.firstChild;
    for (const child of [...fresh.childNodes]) {
      // Nodes are never moved, since that would take the focus from them. Those before the match go instead.
      let match = next;
      if (child.nodeType === Node.ELEMENT_NODE) {
        while (match && !isSame(match, child) && (child.id || !match.id)) match = match.nextSibling;
      }
      if (!match || !isSame(match, child)) {
        old.insertBefore(remember(child), next);
        continue;
      }
      while (next !== match) next = removed(next);
      next = match.nextSibling;
      merge(match, child);
    }
    while (next) next = removed(next);
  }

  function removed(node) {
    const next = node.nextSibling;
    node.remove();
    return next;
  }

  function merge(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    } else if (isChart(old)) {
      if (served.get(old) === fresh.outerHTML) return;
      remember(fresh);
      const opened = [...old.querySelectorAll("details")].map((each) => each.open);
      fresh.querySelectorAll("details").forEach((each, place) => (each.open = opened[place] ?? each.open));
      old.replaceWith(fresh);
    } else if (!old.hasAttribute("data-keep")) {
      for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
        const value = fresh.getAttribute(name);
        if (name === "open" || value === old.getAttribute(name)) continue;
        if (value === null) old.removeAttribute(name);
        else old.setAttribute(name, value);
      }
      mergeChildren(old, fresh);
    }
  }

  let timer, latest, loadedAt = Date.now();
  const say = (text) => (document.getElementById("offline").textContent = text);
  const versionOf = (page) => page.querySelector("link[rel=stylesheet]")?.getAttribute("href");

  function schedule() {
    clearTimeout(timer);
    const seconds = Number(root.dataset.refreshSeconds);
    if (seconds) timer = setTimeout(() => (document.hidden ? schedule() : load(location.href)), 1000 * seconds);
  }

  // Returns whether the page now shows this address. A later call wins over an earlier one.
  async function load(address) {
    const own = (latest = {});
    clearTimeout(timer);
    try {
      const response = await fetch(address, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(1000 * ANSWER_SECONDS) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (own !== latest) return false;
      if (response.status >= 500 || !page.getElementById("content")) {
        throw new Error(response.status === 401 ? "You are signed out." : page.getElementById("answer")?.textContent ?? "");
      }
      if (response.redirected || response.status === 401 || versionOf(page) !== versionOf(document)) {
        location.replace(address.split("#")[0]);
        return false;
      }
      document.title = page.title;
      root.dataset.refreshSeconds = page.documentElement.dataset.refreshSeconds ?? "";
      for (const part of ["#top", "#bar", "#content", "body > footer"]) merge(document.querySelector(part), page.querySelector(part));
      loadedAt = Date.now();
      say("");
      document.dispatchEvent(new Event("jobcast:refreshed"));
      return true;
    } catch (error) {
      const cause = (error.name === "Error" && error.message) || "The service does not answer.";
      if (own === latest) say(`${cause} This page is out of date: it is from the time shown above.`);
      return false;
    } finally {
      if (own === latest) schedule();
    }
  }

  async function show(address, table) {
    address.hash = "";
    if (!(await load(address.href))) return;
    history.replaceState(null, "", address);
    if (table?.getBoundingClientRect().top < 0) table.scrollIntoView();
  }

  function filter(form) {
    const address = new URL(form.action);
    address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    show(address);
  }

  document.addEventListener("click", (event) => {
    const menu = document.getElementById("sites");
    if (menu && !menu.contains(event.target)) menu.open = false;
    const link = event.target.closest("a[data-in-place]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.closest(".filtered")) link.closest(".data-table").querySelector("[type=search]").value = "";
    show(new URL(link.href), link.closest(".data-table"));
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-in-place]")) return;
    event.preventDefault();
    filter(event.target);
  });
  let typing;
  document.addEventListener("input", ({ target: { form } }) => {
    if (!form?.matches(".filter")) return;
    clearTimeout(typing);
    typing = setTimeout(() => filter(form), 1000 * TYPING_SECONDS);
  });
  document.addEventListener("visibilitychange", () => {
    const seconds = Number(root.dataset.refreshSeconds);
    if (seconds && !document.hidden && Date.now() - loadedAt > 1000 * seconds) load(location.href);
  });
  remember(document.body);
  schedule();
})();
