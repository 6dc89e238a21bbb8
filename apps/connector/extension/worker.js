// The service worker. It alone talks to claude.ai, and it does one thing at a time.

import { workThroughQueue } from "./operations.js";
import { distrustMemory, retireAll } from "./publish.js";
import { Server, ServerError } from "./server.js";
import { load, save, unpair } from "./store.js";
import { countUse } from "./usage.js";

const PAIRING_POLL_MS = 2000;
const KEEP_ALIVE_MS = 20_000;

const COMMANDS = {
  tick,
  async pair({ address, label }) {
    if ((await load()).token) return;
    const pairing = await new Server({ address }).call("POST", "pair", { browser_label: label });
    await save({ address, pairing, notice: "", trouble: null });
    await chrome.tabs.create({ url: pairing.redemption_url });
    wake();
  },
  async sync() {
    // A failure here is met again, and dealt with, in the tick.
    await new Server(await load()).call("POST", "reconcile").catch(() => {});
    await tick();
  },
  async disconnect() {
    await startLeaving("asked");
    await tick();
  },
  cancelPairing: () => unpair(""),
  giveUp: () => finishLeaving(false),
};

async function tick() {
  try {
    if ((await load()).pairing) await askAboutPairing();
    const stored = await load();
    if (stored.token && !stored.leaving) {
      await work(new Server(stored)).catch((error) => {
        if (!error.isRevoked) throw error;
        return startLeaving("revoked");
      });
    }
    if ((await load()).leaving) {
      await retireAll();
      await finishLeaving(true);
    }
  } catch (error) {
    await save({ trouble: { kind: error instanceof ServerError ? "server" : error.kind, message: error.message } });
  }
}

async function askAboutPairing() {
  const { address, pairing } = await load();
  try {
    const reply = await new Server({ address }).call("GET", `pair/status?pairing_token=${pairing.pairing_token}`);
    if (reply.extension_token) await save({ token: reply.extension_token, pairing: null, trouble: null });
  } catch (error) {
    if (!error.isFinal && Date.parse(pairing.expires_at) > Date.now()) throw error;
    await unpair(error.message);
  }
}

async function work(server) {
  const status = await server.call("GET", "status");
  if ((await load()).trouble?.kind === "server") await save({ trouble: null });
  if (status.rotate_token) {
    server.token = (await server.call("POST", "rotate-token")).extension_token;
    await save({ token: server.token });
  }
  await workThroughQueue(server);
  // Counting is no reason to alarm anyone: whatever stops it will show in the next sync.
  if ((await load()).countsUse) await countUse(server).catch(() => {});
}

/** The token is kept until the plugins are disabled, so that this is tried again until it has worked. */
async function startLeaving(why) {
  await distrustMemory();
  await save({ leaving: why });
}

async function finishLeaving(retired) {
  const stored = await load();
  if (stored.leaving === "asked") {
    await new Server(stored).call("POST", "disconnect", { retired }).catch((error) => {
      if (retired && !error.isRevoked) throw error;
    });
  }
  const why = stored.leaving === "revoked" ? "The server revoked this browser." : "Disconnected.";
  await unpair(`${why} ${retired ? "Its plugins are disabled." : "Disable its plugins on claude.ai yourself."}`);
}

function run(command, message) {
  return navigator.locks.request("work", async () => {
    // Chrome stops a worker that makes no call of its API for 30 seconds, even in the middle of an upload.
    const keepAlive = setInterval(chrome.runtime.getPlatformInfo, KEEP_ALIVE_MS);
    try {
      await COMMANDS[command](message);
    } finally {
      clearInterval(keepAlive);
      const { trouble, notice } = await load();
      await chrome.action.setBadgeText({ text: trouble || notice ? "!" : "" });
    }
  });
}

let pairingTimer;
async function wake() {
  if (!(await chrome.alarms.get("tick"))) await chrome.alarms.create("tick", { periodInMinutes: 1 });
  await run("tick");
  clearTimeout(pairingTimer);
  if ((await load()).pairing) pairingTimer = setTimeout(wake, PAIRING_POLL_MS);
}

chrome.alarms.onAlarm.addListener(wake);
chrome.runtime.onStartup.addListener(wake);
chrome.runtime.onInstalled.addListener(wake);
chrome.runtime.onMessage.addListener((message, sender, reply) => {
  run(message.command, message).then(
    () => reply({}),
    (error) => reply({ error: error.message }),
  );
  return true;
});
// An extension that is switched back on gets neither of the start events, and has lost its alarm.
chrome.alarms.get("tick").then((alarm) => alarm ?? wake());
