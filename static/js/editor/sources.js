// Adds content that is not typed: templates, and files that are dropped or picked.
import { byId } from "../dom.js";
import { openUploadDialog, onDrop, picked } from "../uploads.js";
import { isMarkdown } from "./code.js";
import { normalised } from "./line-endings.js";
import { isSkillText } from "./frontmatter.js";
import { SKILL_MD, decoded } from "./workspace.js";
import { entriesOf, frontmatterOf, valueOf } from "./yaml-entries.js";

const bodyOf = (text) => text.slice(frontmatterOf(text)?.after ?? 0);
const isSkillMd = ({ path }) => /(^|\/)skill\.md$/i.test(path);

const isBlankBody = (templates, body) =>
  !body.trim() || Object.values(templates).some((files) => bodyOf(files[SKILL_MD]).trim() === body.trim());

/** Whether the text of SKILL.md has nothing but a name and a template's body. */
export function isUnwrittenText(templates, text) {
  const head = frontmatterOf(text)?.head ?? "";
  const isEmpty = ({ key }) => key === "name" || (key === "description" && !valueOf(head, key));
  return isBlankBody(templates, bodyOf(text)) && entriesOf(head).every(isEmpty);
}

export class Sources {
  constructor({ templates, home, subject }, workspace, fileView, list) {
    Object.assign(this, { templates, home, isNew: !subject.skill, workspace, fileView, list });
    for (const button of document.querySelectorAll("[data-template]")) {
      button.addEventListener("click", () => this.useTemplate(templates[button.dataset.template]));
    }
    byId("upload-files").addEventListener("change", ({ target }) => {
      list.upload(picked(target.files).filter((item) => !isSkillMd(item)));
      this.take(picked(target.files).filter(isSkillMd));
      target.value = "";
    });
    onDrop((dropped) => this.take(dropped));
  }

  /** The current SKILL.md, split into frontmatter and body. */
  get skillMd() {
    const text = this.fileView.stateOf(SKILL_MD).doc.toString();
    const body = bodyOf(text);
    return {
      head: text.slice(0, text.length - body.length),
      body,
      isBlank: isBlankBody(this.templates, body),
      isUnwritten: isUnwrittenText(this.templates, text),
    };
  }

  /** Applies a template. The frontmatter is kept, and so is any file that the user has edited. */
  useTemplate({ [SKILL_MD]: source, ...others }) {
    const { workspace, fileView } = this;
    const { head, body, isBlank } = this.skillMd;
    if (!isBlank && !confirm("Replace the text of SKILL.md with the template?")) return;
    for (const [path, sample] of Object.values(this.templates).flatMap(Object.entries)) {
      if (path !== SKILL_MD && workspace.files.get(path)?.text === sample) workspace.files.delete(path);
    }
    for (const [path, sample] of Object.entries(others))
      if (!workspace.pathError(path)) workspace.addText(path, sample);
    fileView.edit(SKILL_MD, { changes: { from: head.length, to: head.length + body.length, insert: bodyOf(source) } });
    fileView.open(SKILL_MD);
  }

  /**
   * Whole skills go to the upload form, one skill's text replaces SKILL.md, and other files are added to this skill.
   * A plugin takes them all as files.
   */
  async take(dropped) {
    const { workspace, list } = this;
    if (workspace.isPlugin) return list.upload(dropped);
    const isBundle = (item) => (item.path.includes("/") ? isSkillMd(item) : this.isNew && /\.zip$/i.test(item.path));
    const [source, ...more] = await this.skillTextsIn(dropped);
    // Text that is not UTF-8 also goes to the upload form, since the server can convert it.
    if (dropped.some(isBundle) || more.length || source?.text === null || byId("upload-dialog")?.open) {
      return openUploadDialog(dropped, byId("collection")?.value ?? this.home);
    }
    const losesNothing = source?.keepsHead || this.skillMd.isUnwritten || !workspace.status(SKILL_MD);
    if (source && (losesNothing || confirm("Replace what you wrote in SKILL.md?"))) {
      if (!losesNothing) list.offerUndo("SKILL.md was replaced.", [[SKILL_MD, workspace.files.get(SKILL_MD)]]);
      await list.change(SKILL_MD, () => workspace.addText(SKILL_MD, source.text));
    }
    list.upload(dropped.filter((item) => item !== source?.item));
  }

  /**
   * Returns the dropped files that could be SKILL.md. A blank new skill accepts Markdown under any name, and a lone
   * file even without frontmatter.
   */
  async skillTextsIn(dropped) {
    const { head, isBlank } = this.skillMd;
    const found = [];
    for (const item of dropped.filter(({ path }) => isMarkdown(path) && !path.includes("/"))) {
      const text = decoded(await item.file.arrayBuffer());
      const mayFill = this.isNew && isBlank && text;
      if (isSkillMd(item) || (mayFill && isSkillText(normalised(text)))) found.push({ item, text });
      else if (mayFill && dropped.length === 1) found.push({ item, text: `${head}\n${text}`, keepsHead: true });
    }
    return found;
  }
}
