"""What to type into each client, for one collection. Every part is safe in a shell as it stands."""

import json

from apps.packaging.layout import marketplace_name

TOKEN_TO_FILL_IN = "YOUR_TOKEN"


def client_commands(site: str, collection: str, plugin: str, token: str) -> dict[str, str]:
    # As a password where the client can send one, since a proxy logs paths.
    repository = site.replace("://", f"://token:{token}@", 1) + f"/git/{collection}.git"
    with_token, mcp = f"{site}/t/{token}", f"{site}/mcp?collections={collection}"
    marketplace, bearer = marketplace_name(plugin), f"Bearer {token}"
    claude_mcp = f'claude mcp add --transport http skillnote "{mcp}"'
    codex_mcp = f'codex mcp add skillnote --url "{mcp}"'
    feed = {"Name": marketplace, "Url": f"{site}/c/{collection}", "ApiKey": token, "Enabled": True}
    return {
        "install": f"curl -fsSL {site}/client/install.sh | sh",
        "install_on_windows": f"irm {site}/client/install.ps1 | iex",
        "start": f"skillnote login {site}\nskillnote init --collection={collection}",
        "claude_plugin": f"claude plugin marketplace add {repository}\nclaude plugin install {plugin}@{marketplace}",
        "claude_update": f"claude plugin marketplace update {marketplace}\nclaude plugin update {plugin}@{marketplace}",
        "claude_single": f"claude plugin marketplace add {with_token}/marketplace/{collection}.json",
        "claude_mcp": f"{claude_mcp}\nclaude mcp login skillnote",
        "claude_mcp_with_token": f'{claude_mcp} --header "Authorization: {bearer}"',
        "codex_plugin": f"codex plugin marketplace add {repository}\ncodex plugin add {plugin}@{marketplace}",
        "codex_update": f"codex plugin marketplace upgrade {marketplace}",
        "codex_mcp": codex_mcp,
        "codex_mcp_with_token": f"export SKILLNOTE_TOKEN={token}\n{codex_mcp} --bearer-token-env-var SKILLNOTE_TOKEN",
        "mcp": mcp,
        "mcp_with_token": _json({"mcpServers": {"skillnote": {"url": mcp, "headers": {"Authorization": bearer}}}}),
        "skills_add": f"DO_NOT_TRACK=1 npx skills add {with_token}/c/{collection}",
        "skills_update": "DO_NOT_TRACK=1 npx skills update",
        "netclaw": _json({"SkillFeeds": {"Feeds": [feed]}}),
        "clone": f"git clone {repository}",
        "clone_update": "git fetch && git reset --hard origin/main",
        "original": with_token,
    }


def _json(settings: object) -> str:
    return json.dumps(settings, indent=2)
