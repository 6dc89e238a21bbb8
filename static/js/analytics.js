const REFRESH_MILLISECONDS = 10_000;
const figures = document.getElementById("figures");
const filters = document.getElementById("filters");

filters.addEventListener("change", ({ target }) => target.matches("select") && filters.requestSubmit());
filters.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

// Not while someone is reading closely: a refresh would take away their focus or their selection.
setInterval(() => {
  const isInUse = figures.contains(document.activeElement) || !getSelection().isCollapsed;
  if (!document.hidden && !isInUse) figures.dispatchEvent(new Event("refresh"));
}, REFRESH_MILLISECONDS);
