// The skill's files in this tab: the base that the draft started from, with the user's edits on top.
import { normalised, withEndings } from "./line-endings.js";

export const SKILL_MD = "SKILL.md";

/** A file's content is `doc` once it is edited. Until then it is `upload`, or else the server's file `source`. */
class WorkFile {
  constructor(fields) {
    Object.assign(this, { executable: false }, fields);
  }

  static ofText(text) {
    return new WorkFile({ original: text, size: text.length });
  }

  get doc() {
    return this.state?.doc;
  }

  /** The exact text, or undefined if it is the same as the stored or uploaded file's. */
  get text() {
    if (this.doc && this.doc !== this.cached?.doc) {
      const edited = this.doc.toString();
      this.cached = {
        doc: this.doc,
        text: edited === normalised(this.original) ? undefined : withEndings(edited, this.original),
      };
    }
    return this.cached?.text ?? (this.source || this.upload ? undefined : this.original);
  }
}

export class Workspace {
  /** `main` is the file that cannot be deleted or renamed: SKILL.md, or a plugin's manifest. */
  constructor({ base, overlay, start, main, texts, subject, limits }, fileUrl) {
    Object.assign(this, { base: new Map(base), main, texts, subject, limits, fileUrl, files: new Map() });
    for (const [path, stored] of [...base, ...overlay]) {
      if (stored) this.files.set(path, this.stored(stored));
      else this.files.delete(path);
    }
    for (const [path, text] of Object.entries(start ?? {})) this.addText(path, text);
    if (this.files.get(main)?.original === undefined) this.addText(main, "");
  }

  get isPlugin() {
    return this.main !== SKILL_MD;
  }

  stored(entry) {
    return new WorkFile({ ...entry, original: this.texts[entry.source] });
  }

  addText(path, text) {
    this.files.set(path, WorkFile.ofText(text));
  }

  addUpload(path, upload) {
    this.files.set(
      path,
      new WorkFile({ upload, size: upload.size, executable: this.files.get(path)?.executable ?? false }),
    );
  }

  rename(from, to) {
    this.files.set(to, this.files.get(from));
    this.files.delete(from);
  }

  revert(path) {
    this.files.set(path, this.stored(this.base.get(path)));
  }

  /** Returns SKILL.md and then the other paths by folder. Deleted files are included, so that they can be restored. */
  paths() {
    const key = (path) => (path === SKILL_MD ? "" : path.toLowerCase().replace(/[^/]*$/, " $&"));
    return [...new Set([...this.files.keys(), ...this.base.keys()])].sort((a, b) => (key(a) < key(b) ? -1 : 1));
  }

  /** Returns "added", "changed", "deleted", or null. */
  status(path) {
    const [file, before] = [this.files.get(path), this.base.get(path)];
    if (!file || !before) return file ? "added" : "deleted";
    return file.text !== undefined || file.source !== before.source || file.executable !== before.executable
      ? "changed"
      : null;
  }

  /** Whether the file has content that is only in this draft, whether it was typed in this tab or in an earlier one. */
  hasDraftContent(path) {
    const file = this.files.get(path);
    if (!file) return false;
    if (file.text !== undefined) return file.text !== "";
    return ![...this.base.values()].some(({ source }) => source === file.source);
  }

  get uploads() {
    return [...this.files.values()].filter((file) => file.upload && file.text === undefined);
  }

  /** Returns what differs from the base. A file that is not uploaded yet is included only if it is in `sending`. */
  overlay(sending = []) {
    const entries = [...new Set([...this.files.keys(), ...this.base.keys()])]
      .filter((path) => this.status(path))
      .map((path) => {
        const file = this.files.get(path);
        if (!file) return [path, null];
        const { executable, text, source } = file;
        if (text !== undefined) return [path, { executable, text }];
        if (source) return [path, { executable, source }];
        return sending.includes(file) && [path, { executable, upload: sending.indexOf(file) }];
      });
    return Object.fromEntries(entries.filter(Boolean));
  }

  addressOf(path) {
    return `${this.fileUrl.replace("SOURCE", this.files.get(path).source)}?${new URLSearchParams({ ...this.subject, path })}`;
  }

  /** Sets the file's `original` to its text, or to null if it cannot be edited as text. */
  async load(path) {
    const file = this.files.get(path);
    if (file.original !== undefined) return;
    if (file.size > this.limits.text) return void (file.original = null);
    const content = file.upload ?? (await fetch(this.addressOf(path), { redirect: "error" }));
    if (content.ok === false) throw new Error(`status ${content.status}`);
    file.original = decoded(await content.arrayBuffer());
  }

  /** Returns why `path` is not allowed, or "". The server checks the rarer cases. */
  pathError(path, except) {
    if (path.split("/").some((part) => ["", ".", ".."].includes(part)))
      return "Give a path inside the skill, such as references/notes.md.";
    if (/[<>:"|?*\\]|[. ](\/|$)/.test(path))
      return 'Windows allows none of < > : " | ? * \\ in a name, and no dot or space at its end.';
    if (/(^|\/)((con|prn|aux|nul|com\d|lpt\d)(\.[^/]*)?|\.git|\.hg|\.svn)(\/|$)/i.test(path))
      return "That name is reserved by Windows or by version control.";
    const folded = path.toLowerCase();
    const clashes = (other) => other === folded || other.startsWith(`${folded}/`) || folded.startsWith(`${other}/`);
    const taken = [...this.files.keys()].find((other) => other !== except && clashes(other.toLowerCase()));
    return taken ? `That would clash with ${taken}.` : "";
  }
}

export function decoded(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    return text.includes("\0") ? null : text;
  } catch {
    return null;
  }
}
