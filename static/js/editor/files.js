// The list of files, and adding, renaming and deleting them.
import { byId, element, icon } from "../dom.js";

const MAX_LISTED = 300;
const FILTER_FROM = 15;
const MARKS = { added: ["A", "green"], changed: ["M", "blue"], deleted: ["D", "red"] };
const CLUTTER = /(^|\/)(\.ds_store|__macosx|thumbs\.db|desktop\.ini|\._[^/]*)(\/|$)/i;

export class FileList {
  constructor(workspace, fileView, onChange) {
    Object.assign(this, { workspace, fileView, onChange });
    const onClick = (id, act) => byId(id).addEventListener("click", act);
    onClick("add-file", () => this.askForPath("Add a file", "Add", "", (path) => workspace.addText(path, "")));
    onClick("rename-file", () =>
      this.askForPath("Rename the file", "Rename", fileView.path, (path) => workspace.rename(fileView.path, path)),
    );
    onClick("toggle-executable", () => this.change(fileView.path, () => (fileView.file.executable = !fileView.file.executable)));
    onClick("revert-file", () => this.confirmLoss("Undo all your changes to") && this.revert(fileView.path));
    onClick("delete-file", () => this.confirmLoss("Delete") && this.delete(fileView.path));
    byId("code").addEventListener("delete-file", () => fileView.path !== workspace.main && this.delete(fileView.path));
    byId("file-filter").addEventListener("input", () => this.show());
  }

  /** Returns whether to go ahead. It asks first only if the user's own work would be lost. */
  confirmLoss(verb) {
    const { file, path } = this.fileView;
    return !file || !this.workspace.status(path) || file.text === "" || confirm(`${verb} ${path}?`);
  }

  revert(path) {
    if (this.fileView.file) this.offerUndo(`Your changes to ${path} were undone.`, [[path, this.fileView.file]]);
    this.change(path, () => this.workspace.revert(path));
  }

  delete(path) {
    this.offerUndo(`${path} was deleted.`, [[path, this.fileView.file]]);
    this.change(this.workspace.main, () => this.workspace.files.delete(path));
  }

  /** Shows an Undo button. `earlier` lists [path, file] pairs, since the text's history cannot restore a whole file. */
  offerUndo(text, earlier) {
    const { workspace } = this;
    const paths = earlier.map(([path]) => path);
    const click = () => {
      const error = paths.map((path) => workspace.pathError(path, path)).find(Boolean);
      if (error) return skillnote.toast(error);
      const edited = paths.filter((path) => workspace.files.get(path)?.text);
      if (edited.length && !confirm(`Replace the present text of ${edited.join(", ")}?`)) return;
      notice.remove();
      this.change(paths[0], () => earlier.forEach(([path, file]) => workspace.files.set(path, file)));
    };
    const notice = element(
      "div",
      { id: "file-undo", class: "alert alert-info notice user-text", role: "status" },
      element("span", {}, text),
      element("button", { type: "button", class: "btn btn-sm", click }, "Bring it back"),
    );
    byId("file-undo")?.remove();
    byId("editor").prepend(notice);
  }

  async change(pathToOpen, act) {
    act();
    this.onChange();
    await this.fileView.open(pathToOpen);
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
      input.setCustomValidity(this.workspace.pathError(path, present));
      if (!input.reportValidity()) return;
      dialog.close();
      if (path !== present) await this.change(path, () => act(path));
      this.fileView.view.focus();
    };
    dialog.showModal();
  }

  /** Adds dropped files. One with no folder goes into the open file's folder, and replaces a file of the same name. */
  upload(dropped) {
    if (!dropped.length) return;
    const { workspace, fileView } = this;
    const folder = fileView.path.replace(/[^/]*$/, "");
    const refusals = [];
    const replaced = new Map();
    let last;
    for (const { path: given, file } of dropped.filter(({ path }) => !CLUTTER.test(path))) {
      const path = (given.includes("/") ? given : folder + given).normalize();
      const error =
        file.size > workspace.limits.file
          ? "It is too large (SKILLNOTE_MAX_FILE_BYTES)."
          : workspace.pathError(path, path);
      if (error) refusals.push(`${path} was not added. ${error}`);
      else if (!workspace.hasDraftContent(path) || confirm(`Replace what you wrote in ${path}?`)) {
        if (workspace.hasDraftContent(path)) replaced.set(path, workspace.files.get(path));
        workspace.addUpload((last = path), file);
      }
    }
    if (replaced.size) this.offerUndo(`The upload replaced ${[...replaced.keys()].join(", ")}.`, [...replaced]);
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
    const { workspace, fileView } = this;
    const all = workspace.paths();
    byId("file-filter").hidden = all.length < FILTER_FROM && !byId("file-filter").value;
    const matching = all.filter((path) => path.toLowerCase().includes(byId("file-filter").value.toLowerCase()));
    const listed = matching.filter((path, index) => index < MAX_LISTED || path === fileView.path);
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

    const canMove = Boolean(fileView.file) && fileView.path !== workspace.main;
    for (const id of ["rename-file", "delete-file", "toggle-executable"]) byId(id).hidden = !canMove;
    byId("toggle-executable").lastChild.textContent = fileView.file?.executable
      ? "Make it not executable"
      : "Make it executable";
    byId("revert-file").hidden = !(workspace.base.has(fileView.path) && workspace.status(fileView.path));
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
        "aria-current": String(path === this.fileView.path),
        click: () => this.fileView.open(path),
      },
      element("span", { class: "file-name" }, path.slice(folder && folder.length + 1)),
      this.workspace.files.get(path)?.executable && icon("terminal-2"),
      status && element("span", { class: `file-mark state hue-${hue}`, "data-letter": letter }),
    );
    return element("li", { class: folder && "in-folder" }, button);
  }
}
