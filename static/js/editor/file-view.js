// Shows the open file: its text in CodeMirror, its preview, or a message if it has no text.
import { EditorView } from "../../vendor/editor/editor.min.js";
import { byId, element } from "../dom.js";
import { isMarkdown, stateFor } from "./code.js";
import { firstConflict } from "./conflicts.js";
import { endingsOf, normalised } from "./line-endings.js";
import { FORMATS } from "./formatting.js";
import { SKILL_MD } from "./workspace.js";

const LONG_CHARS = 40_000;

export class FileView {
  /** `forSkillMd` is a CodeMirror extension that applies only to SKILL.md. */
  constructor(workspace, { onEdit, onOpen, onScroll, forSkillMd }) {
    Object.assign(this, { workspace, onEdit, onOpen, forSkillMd, root: document.querySelector(".file-view") });
    this.view = new EditorView({
      parent: byId("code"),
      state: this.stateOf(workspace.main),
      dispatchTransactions: (transactions, view) => {
        view.update(transactions);
        this.shownFile.state = view.state;
        if (transactions.some(({ docChanged }) => docChanged)) onEdit();
      },
    });
    this.shownFile = workspace.files.get(workspace.main);
    for (const button of this.root.querySelectorAll("[data-format]")) {
      button.addEventListener("click", () => FORMATS[button.dataset.format](this.view) && this.view.focus());
    }
    this.panes = localStorage.getItem("editor-panes") ?? (innerWidth < 1100 ? "write" : "split");
    this.root.addEventListener("change", ({ target }) => {
      if (target.name !== "panes") return;
      localStorage.setItem("editor-panes", (this.panes = target.value));
      this.layOut();
      onOpen();
    });
    this.view.scrollDOM.addEventListener("scroll", ({ target }) => {
      if (this.previewLine) return onScroll();
      const range = (box) => box.scrollHeight - box.clientHeight;
      byId("preview").scrollTop = (target.scrollTop / (range(target) || 1)) * range(byId("preview"));
    });
  }

  get file() {
    return this.workspace.files.get(this.path);
  }

  get hasText() {
    return typeof this.file?.original === "string";
  }

  get showsPreview() {
    return this.hasText && isMarkdown(this.path) && this.panes !== "write";
  }

  /** For a long text in the split view, the first visible line. The preview starts there. */
  get previewLine() {
    const { state, scrollDOM } = this.view;
    if (this.panes !== "split" || state.doc.length < LONG_CHARS) return "";
    return state.doc.lineAt(this.view.lineBlockAtHeight(scrollDOM.scrollTop).from).number;
  }

  stateOf(path) {
    const file = this.workspace.files.get(path);
    // A renamed file may need another language mode.
    if (!file.state || file.statePath !== path) {
      file.state = stateFor(
        path,
        file.doc?.toString() ?? normalised(file.original),
        path === SKILL_MD ? this.forSkillMd : [],
      );
      file.statePath = path;
    }
    return file.state;
  }

  /** Apply a transaction to a file's text, whether or not it is the open one. */
  edit(path, transaction) {
    const file = this.workspace.files.get(path);
    if (file === this.shownFile) return this.view.dispatch(transaction);
    file.state = this.stateOf(path).update(transaction).state;
    this.onEdit();
  }

  async open(path, line) {
    this.path = path;
    let isUnreachable = false;
    if (this.file && this.file.original === undefined) {
      this.layOut("Opening…");
      await this.workspace.load(path).catch(() => (isUnreachable = true));
      if (this.path !== path) return;
    }
    if (this.hasText && (this.file !== this.shownFile || this.file.statePath !== path)) {
      this.shownFile = this.file;
      this.view.setState(this.stateOf(path));
      byId("preview").replaceChildren();
    }
    const conflict = this.hasText ? firstConflict(this.view.state.doc) : undefined;
    if ((line || conflict !== undefined) && this.panes === "preview") this.panes = "split";
    this.layOut(isUnreachable && "It could not be fetched. Choose it again when the server is back.");
    if (this.hasText && (line || conflict !== undefined)) {
      const { doc } = this.view.state;
      const anchor = line ? doc.line(Math.min(line, doc.lines)).from : conflict;
      this.view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
      if (line) this.view.focus();
    }
    this.onOpen();
  }

  layOut(message) {
    const { file, path, hasText } = this;
    const hasPreview = hasText && isMarkdown(path);
    this.root.dataset.panes = hasPreview ? this.panes : hasText ? "write" : "none";
    for (const part of this.root.querySelectorAll("[data-for-markdown]")) part.hidden = !hasPreview;
    for (const radio of this.root.querySelectorAll("[name=panes]")) radio.checked = radio.value === this.panes;
    byId("open-path").textContent = path;
    byId("no-text").hidden = hasText;
    byId("no-text").replaceChildren(...(hasText ? [] : message ? [message] : this.insteadOfText()));
    const endings = hasText && endingsOf(file.original);
    const facts = [
      endings && (endings.isMixed ? "Mixed line endings, kept" : endings.usual === "\n" ? "LF" : "CRLF, kept"),
      file?.executable && "Executable",
    ];
    byId("file-facts").textContent = facts.filter(Boolean).join(" · ");
  }

  insteadOfText() {
    if (!this.file) return ["This file is deleted. “Undo all changes” in its menu brings it back."];
    const words = element(
      "p",
      {},
      "It is binary, not UTF-8 or too large, so it is kept as it is. Upload a file of the same name to replace it.",
    );
    if (!this.file.source) return [words];
    const address = this.workspace.addressOf(this.path);
    const picture =
      /\.(png|jpe?g|gif|webp)$/i.test(this.path) &&
      element("img", { class: "picture mb-3 h-50 object-fit-contain", src: address, alt: this.path });
    return [picture, words, element("a", { class: "btn", href: address, download: "" }, "Download")].filter(Boolean);
  }
}
