// Proposing the person's own claude.ai skills to the server.

import { ClaudeError, openAccount } from "./claude.js";
import { load } from "./store.js";

export async function importSkills(server) {
  const { versions } = await server.call("GET", "known-skill-ids");
  const account = await openAccount((await load()).account);
  const result = { imported_count: 0, refusals: [] };
  const problems = [];
  for (const skill of await account.listSkills()) {
    const version = String(skill.version ?? "");
    if (version && versions[skill.id] === version) continue;
    try {
      const outcome = await importOne(server, account, skill, version);
      if (outcome && outcome !== "unchanged") result.imported_count += 1;
    } catch (error) {
      const text = `${skill.name}: ${error.message}`;
      // A refusal, as of a name that is taken, is an answer. Trying again would not change it.
      if (error.isFinal || error.kind === "refused") result.refusals.push(text);
      else if (error.kind === "failed") problems.push(new ClaudeError(error.kind, text));
      else throw error;
    }
  }
  return { problems, result };
}

async function importOne(server, account, { id, name, description }, version) {
  const zip = await account.downloadSkill(id);
  if (!zip) return null;
  const form = new FormData();
  const fields = { claude_ai_skill_id: id, claude_ai_version: version, name, description: description ?? "" };
  for (const [key, value] of Object.entries(fields)) form.append(key, value);
  form.append("bundle", zip, "bundle.zip");
  return (await server.call("POST", "imported-skill", form)).outcome;
}
