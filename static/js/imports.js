// The page on which the user chooses skills to import.
import { byId, debounced, dropEmpty, updateSelectAll } from "./dom.js";

const form = byId("choose");
const pane = byId("preview");
const isWide = matchMedia("(width >= 75rem)");

const boxesIn = (parent) => [...parent.querySelectorAll("[data-choice]:not([hidden]) [name=skill]")];
const ticked = () => [...form.querySelectorAll("[name=skill]:checked")];

// The server forecasts what the form would do. The Import button waits until the forecast matches the current input.
let forecastInput = null;
let requestedInput = null;
let submitAfterForecast = false;
let isUpdateQueued = false;

/** Returns the input that the forecast depends on, as a query string. */
function currentInput() {
  const data = new URLSearchParams(new FormData(form));
  for (const name of [...data.keys()]) if (/^(form_|csrf|forecast$)/.test(name)) data.delete(name);
  return data.toString();
}

/** Shows a forecast. Returns whether it changes what would happen to a selected skill. */
function showForecast({ rows, notes, is_refused, has_clashes, fingerprint }) {
  const hasChanged = form.dataset.fingerprint !== fingerprint;
  form.dataset.fingerprint = fingerprint;
  const refusal = form.querySelector("#collection ~ #field-error");
  if (refusal && refusal.textContent !== notes) {
    refusal.remove();
    byId("collection").classList.remove("is-invalid");
    byId("collection").removeAttribute("aria-invalid");
  }
  showNotes(refusal?.isConnected ? "" : notes, is_refused);
  byId("general-choice").hidden = !has_clashes;
  for (const row of form.querySelectorAll("[data-choice]")) {
    const forecast = rows[row.dataset.choice];
    const effect = row.querySelector("[data-effect]");
    if (effect.textContent !== forecast.text) effect.textContent = forecast.text;
    effect.classList.toggle("text-danger", forecast.is_refused);
    Object.assign(row.querySelector("[data-badge]"), { textContent: forecast.badge, hidden: !forecast.badge });
    const select = row.querySelector("select");
    if (!select) continue;
    const [usual, ...others] = select.options;
    usual.textContent = forecast.usual;
    for (const option of others) option.hidden = option.disabled = !forecast.offered.includes(option.value);
    if (select.selectedOptions[0].disabled) select.value = "";
    Object.assign(row.querySelector("[data-name]"), { hidden: !forecast.may_name, disabled: !forecast.may_name });
  }
  return hasChanged;
}

function showNotes(text, isProblem) {
  byId("forecast-notes").textContent = text;
  byId("forecast-notes").classList.toggle("text-danger", isProblem);
}

const askForForecast = debounced(150, async () => {
  const question = requestedInput;
  const headers = { "X-CSRFToken": skillnote.csrfToken() };
  const forecast = await fetch(form.dataset.forecastUrl, { method: "POST", headers, body: new URLSearchParams(question), redirect: "error" })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (question !== requestedInput) return;
  forecastInput = question;
  // Without a forecast the form can still be submitted: the server refuses it if the last one shown is wrong.
  if (!forecast) showNotes("The server did not answer, so the rows below may not say what these choices would do.", true);
  const hasChanged = forecast && showForecast(forecast);
  update();
  if (submitAfterForecast && !hasChanged && !byId("apply").disabled) form.requestSubmit();
  submitAfterForecast = false;
});

function update() {
  const now = currentInput();
  if (now !== requestedInput) {
    requestedInput = now;
    forecastInput = null;
    askForForecast();
  }
  recount();
}

/** Batches updates, since restoring a form fires an event for each of its fields. */
function queueUpdate() {
  if (isUpdateQueued) return;
  isUpdateQueued = true;
  queueMicrotask(() => {
    isUpdateQueued = false;
    update();
  });
}

function recount() {
  const count = ticked().length;
  const button = byId("apply");
  button.textContent = `Import ${count.toLocaleString("en")} ${button.dataset.noun}${count === 1 ? "" : "s"}`;
  button.disabled = count === 0 || forecastInput === null;
  for (const section of form.querySelectorAll("[data-choices]")) {
    updateSelectAll(section.querySelector("[data-all]"), boxesIn(section));
  }
}

/** Shows a skill's preview beside the list, or under its row on a narrow screen. */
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
    const rowText = [...row.querySelectorAll("[data-preview], .badge, .text-secondary")].map((part) => part.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => rowText.includes(word));
  }
}

if (form) {
  pane.setAttribute("hx-sync", "this:replace");
  form.addEventListener("input", ({ target }) => {
    if (target.id === "filter") filter(target.value);
    if (target.matches("[data-all]")) {
      for (const box of boxesIn(target.closest("[data-choices]"))) box.checked = target.checked;
    }
    queueUpdate();
  });
  form.addEventListener("change", queueUpdate);
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("input")) return;
    if (event.target.id === "filter") event.preventDefault();
    else submitAfterForecast = forecastInput === null;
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
    formData.set("forecast", form.dataset.fingerprint);
    dropEmpty(formData);
  });
  isWide.addEventListener("change", () => document.querySelector(".import-panes").append(pane));
  // After Back or a reload the browser may have restored input that the rendered forecast does not cover.
  const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (isFresh) forecastInput = requestedInput = currentInput();
  addEventListener("pageshow", update);
  recount();
  if (isWide.matches) showPreview(form.querySelector("[data-preview]"));
}
