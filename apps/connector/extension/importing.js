// Proposing the person's own claude.ai skills to the server.

import { ClaudeError, openAccount } from "./claude.js";
import { load } from "./store.js";

export async function importSkills(server) {
  const { versions } = await server.call("GET", "known-skill-ids");
  const account = await openAccount((await load()).account);
  const result = { imported_count: 0, skipped_count: 0 };
  const problems = [];
  for (const skill of await account.listSkills()) {
    const version = String(skill.version ?? "");
    if (version && versions[skill.id] === version) continue;
    try {
      const outcome = await importOne(server, account, skill, version);
      result[outcome && outcome !== "unchanged" ? "imported_count" : "skipped_count"] += 1;
    } catch (error) {
      if (!error.isFinal && !["refused", "failed"].includes(error.kind)) throw error;
      problems.push(new ClaudeError(error.kind ?? "refused", `${skill.name}: ${error.message}`));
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
