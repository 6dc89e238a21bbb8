// Making the account's SkillNote marketplace hold what the server wants, and no more.

import { ClaudeError, openAccount } from "./claude.js";
import { load, save } from "./store.js";

// After one of these the next call would fare no better. Any other problem is one plugin's alone.
const stopsAll = (error) => ["signed-out", "throttled"].includes(error.kind) || error.isRevoked || error.status === 503;

class Marketplace {
  problems = [];
  retired = 0;

  /** It learns what is really there, and believes what it remembers only where the two agree. */
  static async open(name, create) {
    const stored = await load();
    const account = await openAccount(stored.account);
    const remembered = account.id === stored.account ? new Map(Object.entries(stored.plugins)) : new Map();
    const id = (await account.findMarketplace(name)) ?? (create ? await account.createMarketplace(name) : null);
    const { plugins: listed, isWhole } = id ? await account.listPlugins(id) : { plugins: [], isWhole: true };
    const plugins = new Map(isWhole ? [] : remembered);
    for (const { id, name, version, enabled } of listed) {
      const known = remembered.get(name);
      const isSame = known?.id === id && (version === undefined || String(version) === String(known.version));
      plugins.set(name, { id, ...(isSame && known), ...(enabled !== undefined && { enabled }) });
    }
    const marketplace = Object.assign(new Marketplace(), { account, id, plugins });
    if (!isWhole) marketplace.problems.push(new ClaudeError("changed", "claude.ai lists only 100 of the plugins."));
    await save({ account: account.id, marketplaceName: name, plugins: Object.fromEntries(plugins) });
    return marketplace;
  }

  async remember(name, changes) {
    this.plugins.set(name, { ...this.plugins.get(name), ...changes });
    await save({ plugins: Object.fromEntries(this.plugins) });
  }

  /** What may be enabled counts as enabled. */
  get enabled() {
    return [...this.plugins].filter(([, { id, enabled }]) => id && enabled !== false).map(([name]) => name);
  }

  async attempt(name, step) {
    try {
      await step();
      return true;
    } catch (error) {
      if (stopsAll(error)) throw error;
      this.problems.push(new ClaudeError(error.kind ?? "failed", `${name}: ${error.message}`));
      return false;
    }
  }

  async setEnabled(name, enabled) {
    await this.remember(name, { enabled: null });
    await this.account.setEnabled(this.plugins.get(name).id, enabled);
    await this.remember(name, { enabled });
  }

  retire(name) {
    return this.attempt(`Retiring ${name}`, async () => {
      await this.setEnabled(name, false);
      this.retired += 1;
    });
  }

  async upload(server, { name, digest }) {
    if (this.plugins.get(name)?.digest !== digest) {
      const bundle = await server.send("GET", `plugin-bundle?group=${encodeURIComponent(name)}`);
      const zip = await bundle.blob();
      // If the browser dies now, the upload may or may not have landed.
      await this.remember(name, { digest: null, enabled: null });
      const uploaded = await this.account.uploadPlugin(this.id, name, zip);
      await this.remember(name, { ...uploaded, digest: bundle.headers.get("X-Bundle-Digest") });
    }
    if (this.plugins.get(name).enabled !== true) await this.setEnabled(name, true);
  }
}

/** Gives the `problems` that it met, and the fields of its report. It throws if it could not even look. */
export async function publish(server) {
  const { marketplace_name: name, groups } = await server.call("GET", "plugin-groups");
  const marketplace = await Marketplace.open(name, groups.length > 0);
  try {
    // Retiring comes first, since taking something back is the more urgent.
    for (const name of marketplace.enabled) {
      if (!groups.some((group) => group.name === name)) await marketplace.retire(name);
    }
    for (const group of groups) {
      const isUp = await marketplace.attempt(`Uploading ${group.name}`, () => marketplace.upload(server, group));
      if (!isUp && group.holds_withdrawn && marketplace.enabled.includes(group.name)) {
        await marketplace.retire(group.name);
      }
    }
  } catch (error) {
    if (error.isRevoked) throw error;
    marketplace.problems.unshift(error);
  }
  return {
    problems: marketplace.problems,
    plugins: marketplace.enabled.map((name) => ({ name, digest: marketplace.plugins.get(name).digest ?? null })),
    result: {
      group_count: groups.length,
      skill_count: groups.reduce((sum, group) => sum + group.skill_count, 0),
      retired_count: marketplace.retired,
      marketplace_id: marketplace.id,
    },
  };
}

/** Forget what was uploaded and disabled, so that all of it is done again. */
export async function distrustMemory() {
  const known = Object.entries((await load()).plugins);
  await save({ plugins: Object.fromEntries(known.map(([name, { id }]) => [name, { id }])) });
}

export async function retireAll() {
  const marketplace = await Marketplace.open((await load()).marketplaceName, false);
  for (const name of marketplace.enabled) await marketplace.retire(name);
  if (marketplace.problems.length) throw marketplace.problems[0];
}
