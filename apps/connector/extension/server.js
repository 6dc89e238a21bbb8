// The SkillNote server. No cookie is ever sent to it.

const PREFIX = "/v1/integrations/claude-ai/extension/";
const TIMEOUT_MS = 120_000;

export class ServerError extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }

  /** By code as well as status, since a proxy's 401 says nothing of the token. */
  get isRevoked() {
    return ["401 INVALID_EXTENSION_TOKEN", "403 INTEGRATION_DISCONNECTED"].includes(`${this.status} ${this.code}`);
  }

  /** Asking again would get the same answer. */
  get isFinal() {
    return Boolean(this.code) && [400, 403, 404, 409, 410, 413, 422].includes(this.status) && !this.isRevoked;
  }
}

export class Server {
  constructor({ address, token }) {
    Object.assign(this, { address, token });
  }

  /** A path that starts with no slash is one of the extension's own routes. */
  async send(method, path, body) {
    const isJson = body !== undefined && !(body instanceof FormData);
    const response = await fetch(this.address + (path.startsWith("/") ? path : PREFIX + path), {
      method,
      headers: {
        ...(this.token && { Authorization: `Bearer ${this.token}` }),
        ...(isJson && { "Content-Type": "application/json" }),
      },
      body: isJson ? JSON.stringify(body) : body,
      credentials: "omit",
      cache: "no-store",
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    }).catch(() => {
      throw new ServerError(0, "", `${this.address} did not answer.`);
    });
    if (response.ok) return response;
    const error = (await response.json().catch(() => null))?.error;
    throw new ServerError(response.status, error?.code, error?.message ?? `The server answered ${response.status}.`);
  }

  async call(method, path, body) {
    const response = await this.send(method, path, body);
    if (response.status === 204) return null;
    return response.json().catch(() => {
      throw new ServerError(0, "", `${this.address} did not answer as a SkillNote server does.`);
    });
  }
}
