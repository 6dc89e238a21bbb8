// Working through the server's queue. Each step is safe to repeat, so a restart picks up where this stopped.

import { importSkills } from "./importing.js";
import { distrustMemory, publish } from "./publish.js";
import { load, save } from "./store.js";

const KINDS = { publish_group: publish, list: importSkills };

export async function workThroughQueue(server) {
  for (;;) {
    let [operation] = (await load()).operations;
    if (!operation) {
      // One at a time, so that no lease runs while its operation waits for another.
      [operation] = await server.call("GET", "operations?limit=1");
      if (!operation) return;
      if (operation.force && operation.kind === "publish_group") await distrustMemory();
      await save({ operations: [operation] });
    }
    await report(server, operation, await perform(server, operation));
    await save({ operations: [] });
  }
}

async function perform(server, { kind }) {
  if (!KINDS[kind]) return { problems: [{ kind: "refused", message: `Update the extension, to do ${kind}.` }] };
  try {
    return await KINDS[kind](server);
  } catch (error) {
    if (error.isRevoked) throw error;
    return { problems: [error] };
  }
}

async function report(server, operation, { problems, ...fields }) {
  const first = problems.find(({ kind }) => ["signed-out", "changed"].includes(kind)) ?? problems[0];
  await save({ trouble: first ? { kind: first.kind ?? "failed", message: first.message } : null });
  const body = {
    ...fields,
    lease_id: operation.lease_id,
    success: !first,
    ...(first && {
      error: problems.map(({ message }) => message).join(" ").slice(0, 2000).toWellFormed().replaceAll("\0", ""),
      auth_expired: first.kind === "signed-out",
      permanent: problems.every(({ kind }) => kind === "refused"),
      retry_after: Math.min(Math.max(first.retryAfter ?? 0, 0), 3600),
    }),
  };
  await server.call("POST", `operations/${operation.id}/complete`, body).catch((error) => {
    if (!error.isFinal) throw error;
  });
}
