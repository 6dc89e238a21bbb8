// A secret is shown in the reply to the form that made it. Without this, a reload would send the form again.
if (document.querySelector("[data-shown-once]")) history.replaceState(null, "", location.href);
