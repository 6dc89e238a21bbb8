// The editor's entry point. It creates the parts and connects them.
import { byId, debounced } from "../dom.js";
import { recoveredDrafts } from "../unsent-drafts.js";
import { LiveChecks } from "./live-checks.js";
import { Autosave } from "./autosave.js";
import { FileView } from "./file-view.js";
import { FileList } from "./files.js";
import { Fields, adoptsPastedSkill } from "./frontmatter.js";
import { Sources, isUnwrittenText } from "./sources.js";
import { SKILL_MD, Workspace } from "./workspace.js";

const state = JSON.parse(byId("editor-state").textContent);
const [root, form, home] = [byId("editor"), byId("finish"), byId("collection")];
const isUnwritten = (text) => !state.subject.skill && isUnwrittenText(state.templates, text);
// A change's note is saved only if it was edited, so that an old draft does not undo someone else's later note.
const editedNote = () => (byId("note").value === state.changeNote ? "" : byId("note").value);

// If unsent edits to this draft have just been saved, the page was rendered without them, so load it again.
const isThisDraft = ({ draft, skill, change }) =>
  draft === state.draft ||
  (!state.isSaved && skill && skill === state.subject.skill && change === state.subject.change);
const recovered = (await recoveredDrafts).findLast(({ snapshot }) => isThisDraft(snapshot));
if (recovered) {
  location.replace(recovered.address);
  await new Promise(() => {});
}

const workspace = new Workspace(state, root.dataset.file);
const fileView = new FileView(workspace, {
  onEdit: changed,
  onOpen: opened,
  onScroll: () => checks.previewSoon(),
  forSkillMd: adoptsPastedSkill(isUnwritten),
});
const list = new FileList(workspace, fileView, changed);
const skillMd = {
  read: () => fileView.stateOf(SKILL_MD).doc,
  edit: (transaction) => fileView.edit(SKILL_MD, transaction),
  isUnwritten,
  onAdopt: () => fileView.open(SKILL_MD, 1), // This moves the focus to the text, where Undo works.
};
const fields = workspace.isPlugin ? null : new Fields(skillMd);
const autosave = new Autosave(
  state,
  workspace,
  () => ({ note: editedNote(), collection: home?.value ?? "" }),
  uploaded,
);
const checks = new LiveChecks(fileView, root.dataset, () => autosave.snapshot());
new Sources(state, workspace, fileView, list);
const listSoon = debounced(150, () => list.show());

function changed() {
  autosave.changed();
  fields?.show();
  listSoon();
  refreshChecks();
}

function opened() {
  list.show();
  if (fileView.path === SKILL_MD) fields?.show();
  checks.mark();
  refreshChecks();
}

function uploaded() {
  fileView.layOut();
  refreshChecks();
}

function refreshChecks() {
  checks.previewSoon();
  // An untouched template has no name yet, and should not be reported for that.
  if (!state.start || autosave.sequence) checks.checkSoon();
}

byId("note").addEventListener("input", () => autosave.changed());
byId("save-now").addEventListener("click", async () => (await autosave.save()) && skillnote.toast("Draft saved"));
addEventListener("focus", refreshChecks);
// Going back must not show a draft that has been proposed since.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
setInterval(() => checks.isStale && !autosave.failure && refreshChecks(), 3000);

home?.addEventListener("input", () => {
  const isKnown = [...home.list.options].some(({ value }) => value === home.value.trim().toLowerCase());
  byId("collection-hint").textContent = isKnown || !home.value.trim() ? "" : "new, and private";
  changed();
});

// The server acts on the saved draft, so the form is submitted only after everything is saved.
async function finish(step) {
  if (root.inert) return;
  root.inert = true;
  if (step === "discard") {
    await autosave.abandon();
    if (!autosave.exists) return location.assign(document.querySelector(".crumbs a:last-of-type").href);
  } else if (!(await autosave.saveToSend())) {
    root.inert = false;
    return skillnote.toast("Nothing was sent: the draft is not saved yet.");
  }
  // Sign-in returns to `form_page`, which the server rendered before this draft's id was in the URL.
  const { draft, confirmed: sequence, address } = autosave;
  for (const [name, value] of Object.entries({ draft, sequence, step, path: fileView.path, form_page: address }))
    form.elements[name].value = value;
  form.submit();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (home?.reportValidity() ?? true) finish("propose");
});
byId("merge").addEventListener("click", () => finish("merge"));
byId("edit-existing")?.addEventListener("click", () => finish("edit-existing"));
byId("discard").addEventListener(
  "click",
  () => confirm("Discard this draft? It cannot be brought back.") && finish("discard"),
);

await fileView.open(workspace.files.has(state.path) ? state.path : workspace.main, state.line);
for (const input of root.querySelectorAll("[readonly]")) input.readOnly = false;
fields?.show();
byId("send").disabled = root.inert = false;
const refused = root.querySelector("[aria-invalid]");
refused?.classList.add("is-invalid");
refused?.focus();
