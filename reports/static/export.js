// Sorts, filters and pages the tables of an export, by the rules that tables.py follows in the service.
for (const box of document.querySelectorAll(".data-table:has(tbody)")) {
  const body = box.querySelector("tbody"), headings = [...box.querySelectorAll("th")];
  const form = box.querySelector(".filter"), pager = box.querySelector(".pager");
  const [status, previous, next] = pager.children;
  const size = Number(box.dataset.pageRows), noun = box.dataset.noun;
  const count = (number) => number.toLocaleString("en");
  const collator = new Intl.Collator("en", { numeric: true });
  const valueOf = ({ dataset, textContent }) => {
    if (dataset.number === undefined) return dataset.text ?? textContent;
    return dataset.number === "" ? null : isNaN(dataset.number) ? dataset.number : Number(dataset.number);
  };
  const all = [...body.rows].map((row) => ({ row, values: [...row.cells].map(valueOf) }));
  let sorted = all, find = "", page = 0;

  const matching = () => {
    const wanted = find.toLowerCase();
    const having = (test) => sorted.filter(({ values }) => values.some((value) => typeof value === "string" && test(value.toLowerCase())));
    if (!wanted) return sorted;
    const exact = having((text) => text === wanted);
    return exact.length ? exact : having((text) => text.includes(wanted));
  };

  const draw = () => {
    const found = matching(), shown = found.slice(page * size, (page + 1) * size);
    body.replaceChildren(...shown.map(({ row }) => (row.classList.remove("later"), row)));
    const filtered = find ? `${count(found.length)} of ${count(all.length)} ${noun} match “${find}”. ` : "";
    const part = `${count(page * size + 1)} to ${count(page * size + shown.length)} of ${count(found.length)} ${noun}`;
    status.textContent = filtered + (found.length > size ? part : "");
    pager.hidden = !status.textContent;
    previous.hidden = next.hidden = found.length <= size;
    previous.disabled = page === 0;
    next.disabled = (page + 1) * size >= found.length;
  };

  headings.forEach((heading, place) => heading.querySelector("button")?.addEventListener("click", () => {
    const now = heading.getAttribute("aria-sort");
    const sign = (now ? now === "ascending" : heading.classList.contains("number")) ? -1 : 1;
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
    sorted = [...all].sort(({ values: { [place]: a } }, { values: { [place]: b } }) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
    });
    page = 0;
    draw();
  }));
  for (const [button, step] of [[previous, -1], [next, 1]]) button.addEventListener("click", () => {
    page += step;
    draw();
    if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
  });
  if (form) {
    form.hidden = false;
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", (event) => {
      [find, page] = [event.target.value.trim(), 0];
      draw();
    });
  }
  draw();
}
