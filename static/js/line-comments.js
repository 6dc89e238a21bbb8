// Comments on lines. A file has one button, which follows the pointer and the arrow keys: a button on each of
// thousands of lines would slow the page, and leave no way to tab past it.
import { element, icon } from "./dom.js";

const files = document.getElementById("files");
const LINE = "newSideOnly" in files.dataset ? ".number[data-side=new]" : ".number[data-side]";
const STEPS = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20 };

const pathOf = (node) => node.closest(".diff-file").dataset.path;

function placeButton(cell) {
  const table = cell.closest("table");
  const button = table.querySelector(".comment-here") ?? element("button", { type: "button", class: "comment-here" }, icon("plus"));
  const line = `${cell.dataset.side === "old" ? "removed line" : "line"} ${cell.textContent}`;
  button.setAttribute("aria-label", `Add a note to ${line} of ${pathOf(cell)}`);
  button.title = "The arrow keys choose another line";
  cell.append(button);
  return button;
}

function offerButtons() {
  for (const table of files.querySelectorAll(".diff-table:not(:has(.comment-here))")) {
    const first = table.querySelector(LINE);
    if (first) placeButton(first);
  }
}

function notesUnder(row) {
  if (!row.nextElementSibling?.matches(".notes")) row.after(element("tr", { class: "notes" }, element("td", { colspan: 4 })));
  return row.nextElementSibling.firstElementChild;
}

function openForm(holder, side, line) {
  let form = holder.querySelector(`form[data-place="${side}${line}"]`);
  if (!form) {
    form = document.getElementById("line-comment").content.firstElementChild.cloneNode(true);
    form.dataset.place = side + line;
    const fields = Object.entries({ path: pathOf(holder), side, line });
    form.append(...fields.map(([name, value]) => element("input", { type: "hidden", name, value })));
    holder.append(form);
  }
  form.elements.body.focus();
}

function closeForm(form) {
  const [holder, file] = [form.parentElement, form.closest(".diff-file")];
  const cell = holder.closest("tr")?.previousElementSibling.querySelector(LINE);
  form.remove();
  if (!holder.children.length) holder.closest("tr").remove();
  (cell ? placeButton(cell) : file.querySelector(".diff-fold")).focus();
}

/** Whatever goes wrong, the text stays in its box. */
async function send(form) {
  const headers = { "HX-Request": "true", "X-CSRFToken": skillnote.csrfToken() };
  const reply = await fetch(form.action, { method: "POST", headers, body: new URLSearchParams(new FormData(form)) }).catch(() => null);
  if (!reply) return "Not sent: the server did not answer.";
  if (reply.headers.has("HX-Refresh") || reply.redirected) return "Not sent: sign in again in another tab, then try again.";
  if (!reply.ok) return `Not sent: ${reply.headers.get("Content-Type")?.startsWith("text/plain") ? await reply.text() : `the server answered ${reply.status}.`}`;
  form.insertAdjacentHTML("beforebegin", await reply.text());
  closeForm(form);
  skillnote.toast("Your comment is added");
  return "";
}

files.addEventListener("pointerover", ({ target }) => {
  const row = target.closest(".diff-table > tbody > tr");
  const beside = target.closest("td")?.previousElementSibling;
  const cell = target.closest(LINE) ?? (beside?.matches(LINE) ? beside : row?.querySelector(LINE));
  if (cell && !cell.querySelector(".comment-here") && !document.activeElement.matches(".comment-here:focus-visible")) placeButton(cell);
});

files.addEventListener("click", ({ target }) => {
  const [cell, reply] = [target.closest(LINE), target.closest("[data-reply]")];
  if (cell) openForm(notesUnder(cell.parentElement), cell.dataset.side, cell.textContent);
  else if (reply) openForm(reply.closest(".remark").parentElement, reply.dataset.side, reply.dataset.line);
  else if (target.matches("[data-cancel]")) closeForm(target.form);
});

files.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches(".line-comment")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  form.querySelector("[role=alert]").textContent = await send(form);
  form.ariaBusy = null;
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.matches(".comment-here") && key in STEPS) {
    event.preventDefault();
    const cells = [...target.closest("table").querySelectorAll(LINE)];
    const place = Math.min(Math.max(cells.indexOf(target.parentElement) + STEPS[key], 0), cells.length - 1);
    placeButton(cells[place]).focus();
  } else if (target.matches("[data-sends-on-enter]") && key === "Enter" && (event.ctrlKey || event.metaKey)) {
    target.form.requestSubmit();
  } else if (key === "Escape" && target.matches(".line-comment textarea") && !target.value) {
    closeForm(target.form);
  }
});

addEventListener("beforeunload", (event) => {
  if ([...files.querySelectorAll(".line-comment textarea")].some((box) => box.value.trim())) event.preventDefault();
});

offerButtons();
document.addEventListener("htmx:afterSettle", offerButtons);
