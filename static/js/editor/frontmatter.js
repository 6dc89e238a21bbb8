// The name and description fields. They show two entries of the real text, and edit only those.
import { EditorState, parseYaml, stringifyYaml } from "../../vendor/editor/editor.min.js";
import { normalised } from "./endings.js";

const KEYS = ["name", "description"];
const BLOCK = /^(\uFEFF?---[ \t]*\n)((?:[^\n]*\n)*?)---[ \t]*(?:\n|$)/;
const MOST_CHARS = 70_000;

/** Where the frontmatter is: its lines run from `start` to `end`, and the body begins at `after`. */
export function frontmatterOf(text) {
  const match = BLOCK.exec(text);
  return (
    match && { head: match[2], start: match[1].length, end: match[1].length + match[2].length, after: match[0].length }
  );
}

const headOf = (doc) => frontmatterOf(doc.sliceString(0, MOST_CHARS));

function entryOf({ head, start }, key) {
  const indent = head.match(/^( *)[^\s#]/m)?.[1] ?? "";
  const pattern = `(?<=^|\\n)${indent}(["']?${key}["']?[ \\t]*:([^\\n]*(?:\\n+${indent}[ \\t]+[^\\s#][^\\n]*)*))`;
  const match = new RegExp(pattern).exec(head);
  const to = match && start + match.index + match[0].length;
  return { indent, ...(match && { text: match[1], written: match[2], from: to - match[1].length, to }) };
}

function valueOf(block, key) {
  const { text, written } = entryOf(block, key);
  for (const source of [block.head, text]) {
    try {
      const value = parseYaml(source ?? "", { schema: "failsafe", logLevel: "error" })?.[key] ?? "";
      if (typeof value === "string") return value.trim();
    } catch {
      // Another entry may be what is broken, or this one may lack the quotes that the server would add.
    }
  }
  return written?.trim() ?? "";
}

/** On one line, and quoted only where YAML 1.1 or 1.2 would otherwise read something else. */
function scalar(value) {
  if (!/[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff]/.test(value)) {
    return stringifyYaml(value, { version: "1.1", lineWidth: 0, blockQuote: false }).trimEnd();
  }
  const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029\ufeff]/g, escaped);
}

function changeFor(doc, key, value) {
  const block = headOf(doc);
  const line = value ? `${key}: ${scalar(value)}` : `${key}:`;
  if (!block) return { from: 0, insert: `---\n${line}\n---\n\n` };
  const { from, to, indent } = entryOf(block, key);
  if (from !== undefined) return { from, to, insert: line };
  return { from: key === "name" ? block.start : block.end, insert: `${indent}${line}\n` };
}

/** The frontmatter of pasted text, if it is a skill's. */
export function skillIn(text) {
  const block = frontmatterOf(text);
  return block && KEYS.some((key) => entryOf(block, key).text) ? block : null;
}

/** Pasted frontmatter takes the place of the present one. Its body replaces a template's, or else goes at `place`. */
function adopting(doc, pasted, place, isTemplate) {
  const after = headOf(doc)?.after ?? 0;
  const split = skillIn(pasted).after;
  const [head, body] = [pasted.slice(0, split).replace(/\n?$/, "\n"), pasted.slice(split)];
  const present = doc.sliceString(after);
  const changes = [{ from: 0, to: after, insert: head }];
  if (body.trim() && (!present.trim() || isTemplate(present)))
    changes.push({ from: after, to: doc.length, insert: body });
  else if (body.trim())
    changes.push({ from: Math.max(place.from, after), to: Math.max(place.to, after), insert: body });
  return { changes, scrollIntoView: true };
}

export function adoptsPastedFrontmatter(isTemplate) {
  return EditorState.transactionFilter.of((transaction) => {
    const edits = [];
    transaction.changes.iterChanges((from, to, _, __, inserted) => edits.push({ from, to, inserted }));
    if (!transaction.isUserEvent("input") || edits.length !== 1 || edits[0].inserted.lines < 3) return transaction;
    const { doc } = transaction.startState;
    const [place] = edits;
    const pasted = place.inserted.toString().trimStart();
    const isExample = (doc.sliceString(0, place.from).match(/^\s*(```|~~~)/gm) ?? []).length % 2 === 1;
    const replacesIt = place.from === 0 && place.to >= (headOf(doc)?.after ?? 0);
    return !skillIn(pasted) || isExample || replacesIt ? transaction : adopting(doc, pasted, place, isTemplate);
  });
}

export class Fields {
  /** `read` gives the document of SKILL.md, and `edit` applies a transaction to it. */
  constructor(read, edit, isTemplate) {
    this.read = read;
    this.inputs = KEYS.map((key) => document.getElementById(key));
    for (const input of this.inputs) {
      const adopt = (text) => {
        const [pasted, doc] = [normalised(text).trimStart(), read()];
        if (skillIn(pasted)) edit(adopting(doc, pasted, { from: doc.length, to: doc.length }, isTemplate));
        return Boolean(skillIn(pasted));
      };
      input.addEventListener("paste", (event) => adopt(event.clipboardData.getData("text")) && event.preventDefault());
      input.addEventListener("input", () => {
        if (adopt(input.value)) return;
        this.typing = input;
        edit({ changes: changeFor(read(), input.id, input.value.trim()), userEvent: "input.type" });
        this.typing = null;
      });
    }
  }

  show() {
    const block = headOf(this.read());
    for (const input of this.inputs) {
      if (input !== this.typing) input.value = block ? valueOf(block, input.id) : "";
      input.readOnly = Boolean(block?.head.trimStart().startsWith("{")); // Such frontmatter is edited in the text.
      const counter = document.querySelector(`[data-counts=${input.id}]`);
      const [length, most] = [[...input.value.trim()].length, Number(counter.dataset.most)];
      counter.textContent = `${length.toLocaleString("en")} / ${most.toLocaleString("en")}`;
      counter.classList.toggle("text-danger", length > most);
    }
  }
}
