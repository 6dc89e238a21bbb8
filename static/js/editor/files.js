// The list of files, and adding, renaming and deleting them.
import { byId, element, icon } from "../dom.js";
import { SKILL_MD } from "./workspace.js";

const MOST_LISTED = 300;
const FILTER_FROM = 15;
const MARKS = { added: ["A", "green"], changed: ["M", "blue"], deleted: ["D", "red"] };
const CLUTTER = /(^|\/)(\.ds_store|__macosx|thumbs\.db|desktop\.ini|\._[^/]*)(\/|$)/i;

export class FileList {
  constructor(workspace, desk, onChange) {
    Object.assign(this, { workspace, desk, onChange });
    const onClick = (id, act) => byId(id).addEventListener("click", act);
    onClick("add-file", () => this.askForPath("Add a file", "Add", "", (path) => workspace.addText(path, "")));
    onClick("rename-file", () =>
      this.askForPath("Rename the file", "Rename", desk.path, (path) => workspace.rename(desk.path, path)),
    );
    onClick("toggle-executable", () => this.change(desk.path, () => (desk.file.executable = !desk.file.executable)));
    onClick(
      "revert-file",
      () => this.mayLose("Undo all your changes to") && this.change(desk.path, () => workspace.revert(desk.path)),
    );
    onClick(
      "delete-file",
      () => this.mayLose("Delete") && this.change(SKILL_MD, () => workspace.files.delete(desk.path)),
    );
    byId("file-filter").addEventListener("input", () => this.show());
  }

  /** Asks only where something would be gone for good. */
  mayLose(verb) {
    const { file, path } = this.desk;
    return !file || !this.workspace.status(path) || file.text === "" || confirm(`${verb} ${path}?`);
  }

  async change(pathToOpen, act) {
    act();
    this.onChange();
    await this.desk.open(pathToOpen);
  }

  askForPath(title, verb, present, act) {
    const [dialog, input] = [byId("path-dialog"), byId("file-path")];
    dialog.querySelector("h2").textContent = title;
    byId("path-done").textContent = verb;
    input.value = present;
    input.setCustomValidity("");
    input.oninput = () => input.setCustomValidity("");
    input.form.onsubmit = async (event) => {
      event.preventDefault();
      const path = input.value.trim().normalize();
      input.setCustomValidity(this.workspace.objectionTo(path, present));
      if (!input.reportValidity()) return;
      dialog.close();
      if (path !== present) await this.change(path, () => act(path));
      this.desk.view.focus();
    };
    dialog.showModal();
  }

  /** A file without a folder of its own joins the open file's, or replaces the one of its name. */
  upload(dropped) {
    if (!dropped.length) return;
    const { workspace, desk } = this;
    const folder = desk.path.replace(/[^/]*$/, "");
    const refusals = [];
    let last;
    for (const { path: given, file } of dropped.filter(({ path }) => !CLUTTER.test(path))) {
      const path = (given.includes("/") ? given : folder + given).normalize();
      const objection =
        file.size > workspace.limits.file
          ? "It is too large (SKILLNOTE_MAX_FILE_BYTES)."
          : workspace.objectionTo(path, path);
      const isEdited = workspace.files.get(path)?.text && workspace.status(path);
      if (objection) refusals.push(`${path} was not added. ${objection}`);
      else if (!isEdited || confirm(`Replace what you wrote in ${path}?`)) workspace.addUpload((last = path), file);
    }
    byId("upload-refusals")?.remove();
    if (refusals.length)
      byId("editor").before(
        element(
          "div",
          { id: "upload-refusals", class: "alert alert-danger user-text", role: "alert" },
          refusals.join(" "),
        ),
      );
    if (last) this.change(last, () => {});
  }

  show() {
    const { workspace, desk } = this;
    const all = workspace.paths();
    byId("file-filter").hidden = all.length < FILTER_FROM && !byId("file-filter").value;
    const matching = all.filter((path) => path.toLowerCase().includes(byId("file-filter").value.toLowerCase()));
    const listed = matching.filter((path, index) => index < MOST_LISTED || path === desk.path);
    const focused = document.activeElement.closest("#file-list button")?.title;
    let folder = "";
    const rows = listed.flatMap((path) => {
      const [before, own] = [folder, path.replace(/\/?[^/]*$/, "")];
      folder = own;
      return [
        own !== before && own && element("li", { class: "folder" }, icon("folder"), own),
        this.row(path, own),
      ].filter(Boolean);
    });
    if (listed.length < matching.length)
      rows.push(element("li", { class: "folder" }, `${matching.length - listed.length} more; filter to find them`));
    byId("file-list").replaceChildren(...rows);
    [...byId("file-list").querySelectorAll("button")].find(({ title }) => title === focused)?.focus();

    const canMove = Boolean(desk.file) && desk.path !== SKILL_MD;
    for (const id of ["rename-file", "delete-file", "toggle-executable"]) byId(id).hidden = !canMove;
    byId("toggle-executable").lastChild.textContent = desk.file?.executable
      ? "Make it not executable"
      : "Make it executable";
    byId("revert-file").hidden = !(workspace.ground.has(desk.path) && workspace.status(desk.path));
    byId("file-menu").classList.toggle("invisible", !canMove && byId("revert-file").hidden);
  }

  row(path, folder) {
    const status = this.workspace.status(path);
    const [letter, hue] = MARKS[status] ?? [];
    const button = element(
      "button",
      {
        type: "button",
        title: path,
        class: status,
        "aria-label": [path, status].filter(Boolean).join(", "),
        "aria-current": String(path === this.desk.path),
        click: () => this.desk.open(path),
      },
      element("span", { class: "file-name" }, path.slice(folder && folder.length + 1)),
      this.workspace.files.get(path)?.executable && icon("terminal-2"),
      status && element("span", { class: `file-mark state hue-${hue}`, "data-letter": letter }),
    );
    return element("li", { class: folder && "in-folder" }, button);
  }
}
