// All that is known of claude.ai's private endpoints. None is documented, and any may change without notice.
// The browser adds the sign-in cookie itself: the extension can neither read it nor send it elsewhere.

const ORIGIN = "https://claude.ai";
const HEADERS = { "anthropic-client-platform": "web_claude_ai", "anthropic-client-version": "1.0.0" };
const PAGE = 100;
const TIMEOUT_MS = 150_000;
const KINDS = { 400: "refused", 401: "signed-out", 404: "changed", 413: "refused", 429: "throttled" };

export const SIGN_IN = `${ORIGIN}/login`;
export const CHATS = `${ORIGIN}/chat/*`;

/** `kind` is signed-out, changed, refused, throttled or failed. */
export class ClaudeError extends Error {
  constructor(kind, message, retryAfter = 0) {
    super(message);
    Object.assign(this, { kind, retryAfter });
  }
}

const changed = (what) => new ClaudeError("changed", `claude.ai's answer about ${what} has an unknown shape.`);
const nameOf = (path) => path.split("?")[0].split("/").pop();

async function send(method, path, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const response = await fetch(`${ORIGIN}/api/${path}`, {
    method,
    headers: isJson ? { ...HEADERS, "Content-Type": "application/json" } : HEADERS,
    body: isJson ? JSON.stringify(body) : body,
    credentials: "include",
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new ClaudeError("failed", "claude.ai did not answer.");
  });
  if (response.ok) return response;
  const kind = KINDS[response.status] ?? "failed";
  if (kind === "signed-out") throw new ClaudeError(kind, "This browser is signed out of claude.ai.");
  // Only a refusal's own reason is passed on, since any other body may say something of the account.
  const reason = kind === "refused" && (await response.json().catch(() => null))?.error?.message;
  const text = `claude.ai answered ${response.status} to ${nameOf(path)}${reason ? `: ${reason}` : "."}`;
  throw new ClaudeError(kind, text.slice(0, 400), Math.ceil(Number(response.headers.get("Retry-After"))) || 0);
}

async function json(method, path, body) {
  const reply = await (await send(method, path, body)).json().catch(() => null);
  if (reply === null) throw changed(nameOf(path));
  return reply;
}

function named(items, what) {
  if (!Array.isArray(items) || !items.every((item) => item?.id && typeof item.name === "string")) throw changed(what);
  return items;
}

/** The organization that was used before if it is still there, or else the best one for chats. */
export async function openAccount(earlierId) {
  const found = await json("GET", "organizations");
  if (!Array.isArray(found) || !found.length) throw changed("organizations");
  const idOf = (each) => each.uuid ?? each.id;
  const rank = (each) => {
    const capabilities = Array.isArray(each.capabilities) ? each.capabilities : [];
    const isPaid = capabilities.some((name) => /pro|max|team|enterprise/.test(name));
    return 4 * (idOf(each) === earlierId) + 2 * capabilities.includes("chat") + isPaid;
  };
  const id = idOf(found.toSorted((one, other) => rank(other) - rank(one))[0]);
  if (!id) throw changed("organizations");
  return new Account(id);
}

class Account {
  constructor(id) {
    this.id = id;
    this.path = `organizations/${id}`;
  }

  async findMarketplace(name) {
    const { marketplaces } = await json("GET", `${this.path}/marketplaces/list-account-marketplaces`);
    return named(marketplaces, "marketplaces").find((each) => each.name === name)?.id;
  }

  async createMarketplace(name) {
    const body = { name, source: "manual", source_url: "" };
    const { id } = await json("POST", `${this.path}/marketplaces/create-account-marketplace`, body);
    if (!id) throw changed("a new marketplace");
    return id;
  }

  /** Only `limit` has been seen in use. Should `offset` be ignored, a page repeats, and the list is not whole. */
  async listPlugins(marketplace) {
    const path = `${this.path}/marketplaces/${marketplace}/plugins/account-list-plugins?limit=${PAGE}`;
    const found = new Map();
    for (let offset = 0; ; offset += PAGE) {
      const page = named((await json("GET", offset ? `${path}&offset=${offset}` : path)).plugins, "plugins");
      const before = found.size;
      for (const { id, name, version, enabled } of page) found.set(id, { id, name, version, enabled });
      const isWhole = page.length < PAGE;
      if (isWhole || found.size === before) return { plugins: [...found.values()], isWhole };
    }
  }

  async uploadPlugin(marketplace, name, zip) {
    const form = new FormData();
    form.append("file", zip, `${name}.zip`);
    const path = `${this.path}/marketplaces/${marketplace}/plugins/account-upload?overwrite=true`;
    const { id, version } = await json("POST", path, form);
    if (!id) throw changed("an upload");
    return { id, version };
  }

  async setEnabled(plugin, enabled) {
    await send("PUT", `${this.path}/plugins/${plugin}/enabled`, { enabled });
  }

  async listSkills() {
    const reply = await json("GET", `${this.path}/skills/list-skills`).catch((error) => {
      if (error.kind !== "changed") throw error;
      return json("GET", `${this.path}/skills`);
    });
    return named(reply.skills ?? reply.data ?? reply, "skills");
  }

  /** Null for a skill that came in a plugin, which cannot be downloaded. */
  async downloadSkill(id) {
    try {
      return await (await send("GET", `${this.path}/skills/${encodeURIComponent(id)}/download`)).blob();
    } catch (error) {
      if (error.kind === "changed") return null;
      throw error;
    }
  }

  /** The skills that Claude read in the chat at `address`, each as its `plugin` and `name`. Nothing else is kept. */
  async skillsReadIn(address) {
    const query = "tree=True&rendering_mode=messages&render_all_tools=true&consistency=eventual";
    const chat = await json("GET", `${this.path}/chat_conversations/${chatId(address)}?${query}`);
    return [...pathsRead(chat)]
      .map((path) => path.match(/^\/mnt\/skills\/[^/]+\/(?:([^/:]+):)?([^/:]+)\/SKILL\.md$/))
      .filter(Boolean)
      .map(([, plugin, name]) => ({ plugin, name }));
  }
}

export const chatId = (address) => new URL(address).pathname.split("/")[2];

function* pathsRead(value) {
  if (typeof value?.input?.path === "string") yield value.input.path;
  if (value && typeof value === "object") for (const inner of Object.values(value)) yield* pathsRead(inner);
}
