// Loaded in the head, ahead of the first paint, so that a dark page never flashes white.
(() => {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.bsTheme = localStorage.getItem("theme") ?? preferred;

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-switch-theme]")) return;
    root.dataset.bsTheme = root.dataset.bsTheme === "dark" ? "light" : "dark";
    localStorage.setItem("theme", root.dataset.bsTheme);
  });

  // htmx leaves the page as it is when a request fails, and old results would pass for an answer.
  const showFailure = (failed) => () => document.getElementById("request-failed")?.toggleAttribute("hidden", !failed);
  document.addEventListener("htmx:sendError", showFailure(true));
  document.addEventListener("htmx:responseError", showFailure(true));
  document.addEventListener("htmx:afterSwap", showFailure(false));
})();
