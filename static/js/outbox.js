// Work that the server has not confirmed. It is kept in this browser, and whichever page opens next sends it.
import { element } from "./dom.js";

const place = document.getElementById("outbox");
const PREFIX = `unsent:${place.dataset.user}:`;
const RETRY_MILLISECONDS = 5000;
const PATIENCE_MILLISECONDS = 30_000;

export const SIGN_IN_URL = place.dataset.signIn;

/** Why a request did not work: "away", "signed-out", or "refused" with the server's message. */
export class Failure extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

export async function post(url, fields, uploads = []) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.set(name, name === "files" ? JSON.stringify(value) : value);
  for (const [name, file] of uploads) body.append("upload", file, name);
  const headers = { "X-CSRFToken": skillnote.csrfToken() };
  const signal = uploads.length ? null : AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const response = await fetch(url, { method: "POST", body, headers, signal, redirect: "manual" }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  if (response?.type === "opaqueredirect" || response?.status === 401 || (response?.status === 403 && !answer))
    throw new Failure("signed-out");
  if (response?.status === 413 || (answer?.error && response.status < 500))
    throw new Failure("refused", answer?.error.message ?? "It is too large.");
  throw new Failure("away");
}

/** False if the browser has no room for it. */
export function keep(work) {
  try {
    localStorage.setItem(PREFIX + work.writer, JSON.stringify(work));
    return true;
  } catch {
    return false;
  }
}

export const forget = (work) => localStorage.removeItem(PREFIX + work.writer);

export async function send(work, uploads) {
  const answer = await post(place.dataset.url, work, uploads);
  if (JSON.parse(localStorage.getItem(PREFIX + work.writer))?.sequence <= work.sequence) forget(work);
  return answer;
}

async function sendLeftovers(keys) {
  const sent = [];
  const alerts = [];
  for (const work of keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean)) {
    try {
      sent.push({ work, address: (await send(work)).address });
    } catch (failure) {
      alerts.push(unsentAlert(work, failure));
    }
  }
  place.replaceChildren(...alerts, ...sent.map(sentAlert));
  if (alerts.length)
    setTimeout(() => place.contains(document.activeElement) || sendLeftovers(keys), RETRY_MILLISECONDS);
  return sent;
}

function sentAlert({ address }) {
  const text = element("span", {}, "What you typed earlier has now been saved as a draft.");
  return element(
    "div",
    { class: "alert alert-success notice", role: "status" },
    text,
    element("a", { class: "btn btn-sm", href: address }, "Open it"),
  );
}

function unsentAlert(work, failure) {
  const texts = Object.entries(work.files).filter(([, file]) => file?.text !== undefined);
  const download = () => {
    const all = texts.map(([path, { text }]) => (texts.length > 1 ? `==> ${path} <==\n${text}` : text)).join("\n");
    element("a", { href: URL.createObjectURL(new Blob([all])), download: "unsent-draft.txt" }).click();
  };
  const discard = () => {
    if (!confirm("Discard that text? It is nowhere else.")) return;
    forget(work);
    alert.remove();
  };
  const alert = element(
    "div",
    { class: "alert alert-warning notice user-text" },
    element(
      "span",
      {},
      `Text that you typed earlier is not saved, and is kept in this browser. ${failure.message || "It is sent when the server answers."}`,
    ),
    element("button", { type: "button", class: "btn btn-sm", click: download }, "Download it"),
    element("button", { type: "button", class: "btn btn-sm", click: discard }, "Discard it"),
  );
  return alert;
}

/** What earlier pages left behind and has now been saved, each as {work, address}. */
export const leftovers = sendLeftovers(Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)));
