// Puts the editor's parts together.
import { debounced } from "../dom.js";
import { onDrop, picked } from "../dropping.js";
import { leftovers } from "../outbox.js";
import { uploadForm } from "../upload-form.js";
import { Advice } from "./advice.js";
import { Autosave } from "./autosave.js";
import { isMarkdown } from "./code.js";
import { Desk } from "./desk.js";
import { normalised } from "./endings.js";
import { FileList } from "./files.js";
import { Fields, adoptsPastedFrontmatter, frontmatterOf } from "./frontmatter.js";
import { SKILL_MD, Workspace, decoded } from "./workspace.js";

const byId = (id) => document.getElementById(id);
const state = JSON.parse(byId("editor-state").textContent);
const [place, form, home] = [byId("editor"), byId("finish"), byId("collection")];
const bodyOf = (text) => text.slice(frontmatterOf(text)?.after ?? 0);
const isTemplate = (body) => Object.values(state.templates).some((files) => bodyOf(files[SKILL_MD]).trim() === body.trim());

// If work on this very draft was left unsent, the page was made without it.
const isThis = ({ draft, skill, change }) => draft === state.draft || (!state.isSaved && skill && skill === state.subject.skill && change === state.subject.change);
const recovered = (await leftovers).findLast(({ work }) => isThis(work));
if (recovered) {
  location.replace(recovered.address);
  await new Promise(() => {});
}

const workspace = new Workspace(state, place.dataset.file);
const desk = new Desk(workspace, { onEdit: changed, onOpen: opened, forSkillMd: adoptsPastedFrontmatter(isTemplate) });
const list = new FileList(workspace, desk, changed);
const fields = new Fields(() => desk.stateOf(SKILL_MD).doc, (transaction) => desk.edit(SKILL_MD, transaction), isTemplate);
const autosave = new Autosave(state, workspace, () => ({ note: byId("note").value, collection: home?.value ?? "" }), uploaded);
const advice = new Advice(desk, place.dataset, () => autosave.work());
const listSoon = debounced(150, () => list.show());

function changed() {
  autosave.changed();
  fields.show();
  listSoon();
  advise();
}

function opened() {
  list.show();
  if (desk.path === SKILL_MD) fields.show();
  advice.mark();
  advise();
}

function uploaded() {
  desk.layOut();
  advise();
}

function advise() {
  advice.previewSoon();
  // An untouched template has no name yet, which is nothing to scold for.
  if (!state.start || autosave.sequence) advice.checkSoon();
}

byId("note").addEventListener("input", () => autosave.changed());
byId("save-now").addEventListener("click", async () => (await autosave.save()) && skillnote.toast("Draft saved"));
byId("upload-files").addEventListener("change", ({ target }) => {
  take(picked(target.files));
  target.value = "";
});
onDrop(take);
addEventListener("focus", advise);
// Going back must not show a draft that has been proposed since.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
setInterval(() => advice.isStale && !autosave.failure && advise(), 3000);

home?.addEventListener("input", () => {
  const isKnown = [...home.list.options].some(({ value }) => value === home.value.trim().toLowerCase());
  byId("collection-hint").textContent = isKnown || !home.value.trim() ? "" : "new, and private";
  changed();
});

for (const button of document.querySelectorAll("[data-template]")) {
  button.addEventListener("click", () => useTemplate(state.templates[button.dataset.template]));
}

/** The frontmatter stays, and so does any file that was written in. */
function useTemplate({ [SKILL_MD]: source, ...others }) {
  const text = desk.stateOf(SKILL_MD).doc.toString();
  const body = bodyOf(text);
  if (body.trim() && !isTemplate(body) && !confirm("Replace the text of SKILL.md with the template?")) return;
  for (const [path, sample] of Object.values(state.templates).flatMap(Object.entries)) {
    if (path !== SKILL_MD && workspace.files.get(path)?.text === sample) workspace.files.delete(path);
  }
  for (const [path, sample] of Object.entries(others)) if (!workspace.objectionTo(path)) workspace.addText(path, sample);
  desk.edit(SKILL_MD, { changes: { from: text.length - body.length, to: text.length, insert: bodyOf(source) } });
  desk.open(SKILL_MD);
}

let takeSkills;

/** Whole skills go to the upload form, one skill's text fills SKILL.md, and anything else joins this skill. */
async function take(dropped) {
  const isSkillMd = ({ path }) => /(^|\/)skill\.md$/i.test(path);
  const isSkills = dropped.some((item) => (isSkillMd(item) && item.path.includes("/")) || (home && /^[^/]*\.zip$/i.test(item.path)));
  if (isSkills || byId("upload-dialog")?.open) return offerUpload(dropped);
  const others = [];
  for (const item of dropped) {
    const isAlone = dropped.length === 1 && home && isMarkdown(item.path) && isTemplate(bodyOf(desk.stateOf(SKILL_MD).doc.toString()));
    const text = isSkillMd(item) || isAlone ? decoded(await item.file.arrayBuffer()) : null;
    if (isSkillMd(item) && text === null) return offerUpload(dropped); // The server can convert its encoding.
    if (isSkillMd(item) || (text && frontmatterOf(normalised(text)))) await replaceSkillMd(text);
    else others.push(item);
  }
  list.upload(others);
}

async function replaceSkillMd(text) {
  const isWritten = workspace.status(SKILL_MD) && !isTemplate(bodyOf(desk.stateOf(SKILL_MD).doc.toString()));
  if (!isWritten || confirm("Replace what you wrote in SKILL.md?")) await list.change(SKILL_MD, () => workspace.addText(SKILL_MD, text));
}

function offerUpload(dropped) {
  if (!takeSkills) {
    place.after(byId("upload-template").content.cloneNode(true));
    htmx.process(byId("upload-dialog"));
    takeSkills = uploadForm(byId("upload"));
  }
  if (home?.value) byId("upload-home").value = home.value;
  byId("upload-dialog").showModal();
  takeSkills(dropped);
}

// The server acts on the saved draft, so the form goes only once the draft is whole.
async function finish(step) {
  if (place.inert) return;
  place.inert = true;
  if (step === "discard") {
    await autosave.abandon();
    if (!autosave.exists) return location.assign(document.querySelector(".crumbs a:last-of-type").href);
  } else if (!(await autosave.save(true))) {
    place.inert = false;
    return skillnote.toast("Nothing was sent: the draft is not saved yet.");
  }
  for (const [name, value] of Object.entries({ draft: autosave.draft, path: desk.path, step })) form.elements[name].value = value;
  form.submit();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (home?.reportValidity() ?? true) finish("propose");
});
byId("merge").addEventListener("click", () => finish("merge"));
byId("discard").addEventListener("click", () => confirm("Discard this draft? It cannot be brought back.") && finish("discard"));

await desk.open(workspace.files.has(state.path) ? state.path : SKILL_MD);
fields.show();
place.inert = false;
