// Both sides of a merge conflict in colour, with buttons that keep one or both.
import { Decoration, EditorView, StateField, WidgetType } from "../../vendor/editor/editor.min.js";
import { element } from "../dom.js";

const CONFLICT = /^<<<<<<< proposed\n([^]*?)^=======\n([^]*?)^>>>>>>> latest(?:\n|$)/gm;

const conflictsIn = (doc) =>
  [...doc.toString().matchAll(CONFLICT)].map(({ 0: all, 1: mine, 2: theirs, index }) => ({
    from: index,
    to: index + all.length,
    mine,
    theirs,
  }));

export const firstConflict = (doc) => conflictsIn(doc)[0]?.from;

class Choices extends WidgetType {
  eq() {
    return true;
  }

  toDOM(view) {
    const choice = (label, kept) => {
      const click = () => {
        const { from, to, ...sides } = conflictsIn(view.state.doc).find(
          (conflict) => conflict.to > view.posAtDOM(buttons),
        );
        view.dispatch({ changes: { from, to, insert: kept(sides) }, selection: { anchor: from } });
        view.focus();
      };
      return element("button", { type: "button", class: "btn btn-sm", click }, label);
    };
    const buttons = element(
      "div",
      { class: "conflict-choices" },
      choice("Keep mine", ({ mine }) => mine),
      choice("Keep theirs", ({ theirs }) => theirs),
      choice("Keep both", ({ mine, theirs }) => mine + theirs),
    );
    return buttons;
  }
}

function decorations({ doc }) {
  const marks = conflictsIn(doc).flatMap(({ from, to, mine }) => {
    const [first, last] = [doc.lineAt(from).number, doc.lineAt(to - 1).number];
    const divider = first + mine.split("\n").length;
    const lines = Array.from({ length: last - first + 1 }, (_, offset) => first + offset).filter(
      (line) => line !== divider,
    );
    return [
      Decoration.widget({ widget: new Choices(), block: true, side: -1 }).range(from),
      ...lines.map((line) =>
        Decoration.line({ class: line < divider ? "conflict-mine" : "conflict-theirs" }).range(doc.line(line).from),
      ),
    ];
  });
  return Decoration.set(marks, true);
}

export const conflictChoices = StateField.define({
  create: decorations,
  update: (marks, transaction) => (transaction.docChanged ? decorations(transaction.state) : marks),
  provide: (field) => EditorView.decorations.from(field),
});
