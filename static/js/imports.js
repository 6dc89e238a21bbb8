import { byId, dropEmpty, showWhetherAll } from "./dom.js";

const form = byId("choose");
const pane = byId("preview");
const isWide = matchMedia("(width >= 75rem)");

const boxesIn = (parent) => [...parent.querySelectorAll("[data-choice]:not([hidden]) [name=skill]")];
const ticked = () => [...form.querySelectorAll("[name=skill]:checked")];

function recount() {
  const count = ticked().length;
  const button = byId("apply");
  button.textContent = `Import ${count.toLocaleString("en")} skill${count === 1 ? "" : "s"}`;
  button.disabled = count === 0;
  for (const section of form.querySelectorAll("[data-choices]")) {
    showWhetherAll(section.querySelector("[data-all]"), boxesIn(section));
  }
}

/** Beside the list where there is room, and otherwise under the skill's own row. */
function showPreview(link) {
  const wasOpen = link.hasAttribute("aria-current") && !isWide.matches && pane.closest("[data-choice]");
  form.querySelector("[aria-current]")?.removeAttribute("aria-current");
  (isWide.matches || wasOpen ? document.querySelector(".import-panes") : link.closest("[data-choice]")).append(pane);
  if (wasOpen) return;
  link.setAttribute("aria-current", "true");
  htmx.ajax("GET", link.href, { source: pane, target: pane });
}

function filter(text) {
  const words = text.toLowerCase().split(/\s+/);
  for (const row of form.querySelectorAll("[data-choice]")) {
    const said = row.children[1].textContent.toLowerCase();
    row.hidden = !words.every((word) => said.includes(word));
  }
}

if (form) {
  pane.setAttribute("hx-sync", "this:replace");
  form.addEventListener("input", ({ target }) => {
    if (target.id === "filter") filter(target.value);
    if (target.matches("[data-all]")) {
      for (const box of boxesIn(target.closest("[data-choices]"))) box.checked = target.checked;
    }
    recount();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.id === "filter") event.preventDefault();
  });
  form.addEventListener("click", (event) => {
    const link = event.target.closest("[data-preview]");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    showPreview(link);
  });
  // The server takes a thousand fields at most, and a source may have five thousand skills.
  form.addEventListener("formdata", ({ formData }) => {
    formData.set("skill", ticked().map((box) => box.value).join(","));
    dropEmpty(formData);
  });
  isWide.addEventListener("change", () => document.querySelector(".import-panes").append(pane));
  recount();
  if (isWide.matches) showPreview(form.querySelector("[data-preview]"));
}
