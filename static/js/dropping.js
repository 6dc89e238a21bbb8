// Files and folders dropped on the page, as a flat list of {path, file}.

const VERSION_CONTROL = /(^|\/)\.(git|hg|svn)(\/|$)/;

export function onDrop(take) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const mark = (isOver) => document.body.classList.toggle("is-dragged-over", isOver);
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    mark(true);
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || mark(false));
  // On the way down, or the editor would paste a dropped file's text at the pointer.
  document.addEventListener(
    "drop",
    async (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      event.stopPropagation();
      mark(false);
      const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
      const lists = items.map((item) => {
        const entry = item.webkitGetAsEntry();
        return entry ? filesUnder(entry) : picked([item.getAsFile()]);
      });
      try {
        take((await Promise.all(lists)).flat());
      } catch (error) {
        skillnote.toast(`What you dropped could not be read: ${error.message}`);
      }
    },
    true,
  );
}

export const picked = (files) =>
  [...files]
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => !VERSION_CONTROL.test(path));

async function filesUnder(entry) {
  if (VERSION_CONTROL.test(entry.name)) return [];
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const reader = entry.createReader();
  const found = [];
  // A folder is read a hundred entries at a time.
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length;) {
    found.push(...(await Promise.all(batch.map(filesUnder))).flat());
  }
  return found;
}
