// Chrome stops the service worker whenever it likes, so all that matters is kept here and none of it in variables.

const UNPAIRED = {
  token: null,
  pairing: null, // While a code waits for approval.
  leaving: null, // "revoked" or "asked", until the plugins are disabled.
  operations: [], // Those leased and not yet reported.
  trouble: null, // The last thing that went wrong, as `kind` and `message`.
  countsUse: false,
  counted: [], // Which skill was counted in which chat.
  account: null,
  marketplaceName: "SkillNote",
  plugins: {}, // By name: `id`, `version`, `digest` and `enabled`, as far as they are known for certain.
};

export const load = () => chrome.storage.local.get({ address: "", notice: "", ...UNPAIRED });
export const save = (changes) => chrome.storage.local.set(changes);
export const unpair = (notice) => save({ ...UNPAIRED, notice });
