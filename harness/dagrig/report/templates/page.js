const search = document.querySelector("nav [type=search]");
const cases = [...document.querySelectorAll(".case")];
const wordsOf = new Map();

function words(entry) {
  if (!wordsOf.has(entry)) {
    const names = [...entry.querySelectorAll(".title, h2, .name")].map((element) => element.textContent);
    wordsOf.set(entry, names.join("\n").toLowerCase());
  }
  return wordsOf.get(entry);
}

document.querySelector("nav").addEventListener("input", () => {
  const outcomes = [...document.querySelectorAll("nav :checked")].map((box) => box.value);
  const wanted = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const entry of cases) {
    entry.hidden = !outcomes.includes(entry.dataset.outcome) || !wanted.every((word) => words(entry).includes(word));
  }
});

// A box in the graph leads to its task's row and log.
document.addEventListener("click", ({ target }) => {
  const box = target.closest("g[data-task]");
  if (!box) return;
  const rows = box.closest(".run").querySelectorAll(".task");
  const row = [...rows].find((each) => each.dataset.task === box.dataset.task);
  row.open = true;
  row.scrollIntoView({ block: "center" });
});

// What opens shows its most telling part: a log its end, a large graph its first failure.
function reveal(details) {
  const log = details.querySelector(":scope > .log");
  if (log) log.scrollTop = log.scrollHeight;
  if (!details.matches(".case[open], .case[open] .run[open]")) return;
  for (const canvas of details.querySelectorAll(".run[open] > .graph .canvas")) {
    const box = (canvas.querySelector("g.failed") ?? canvas.querySelector("g")).getBoundingClientRect();
    const view = canvas.getBoundingClientRect();
    canvas.scrollBy(box.x + box.width / 2 - view.x - view.width / 2, box.y + box.height / 2 - view.y - view.height / 2);
  }
}

document.addEventListener("toggle", ({ target }) => reveal(target), true);
document.querySelectorAll(".case[open]").forEach(reveal);
