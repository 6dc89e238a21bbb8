"""The real agents, with our plugin, against a mock model: a skill arrives, its use is counted, and it goes."""

import json
import re

import pytest

from tests.model_server import ModelServer, Use
from tests.samples import skill_md, write_tree
from tests.system.laptop import Laptop
from tests.system.waiting import eventually

CODEX_CONFIG = """model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""


class Story:
    """One user and one collection, named after the agent, and the skill that they pass through review."""

    def __init__(self, site, admin, agent):
        self.site, self.admin, self.agent, self.skill = site, admin, agent, f"tide-tables-{agent}"
        self.token = site.add_user(agent, "read,feedback,write")
        self.as_admin("POST", "/v1/collections", {"name": agent})
        self.as_admin("PUT", f"/v1/collections/{agent}/members/{agent}", {"role": "editor"})

    def as_admin(self, method, path, body=None):
        status, reply = self.site.call(self.admin, method, path, body)
        assert status < 300, reply
        return reply

    def set_up(self, laptop, *scope):
        laptop.run("skillnote", "login", self.site.url, "--token-stdin", given=self.token)
        laptop.run("skillnote", "init", "--collection", self.agent, "--agent", self.agent, *scope)

    def approve(self):
        skill = {"name": self.skill, "description": "Reads tide tables.", "content_md": "HIGH-WATER\n"}
        change = self.site.call(self.token, "POST", "/v1/skills", {**skill, "collections": [self.agent]})[1]["change"]
        self.as_admin("POST", f"/v1/changes/{change['id']}/approve", {"digest": change["digest"]})

    def withdraw(self):
        self.as_admin("POST", f"/v1/skills/{self.skill}/withdraw", {"reason": "A drill."})

    def setup(self):
        agents = self.site.call(self.token, "GET", "/v1/setup/agents")[1]
        return next(each for each in agents if each["agent"] == self.agent)

    def assert_uses(self, count):
        eventually(lambda: self.setup()["calls_24h"] >= count)
        assert self.setup()["calls_24h"] == count


@pytest.fixture(scope="module")
def admin(shared_site):
    return shared_site.add_user("admin", "read,write,review,admin", "--admin")


@pytest.fixture
def model():
    with ModelServer() as running:
        yield running


def conversation(laptop, model, *command):
    def talk(prompt, *script, options=()):
        """Each request that offers tools is answered by the next (tool, input) of `script`. Gives their texts."""
        calls, heard = (Use(*call) for call in script), []

        def answer(asked):
            if "tools" not in asked.body:
                return "Done."
            heard.append(asked.text)
            return next(calls, "Done.")

        model.script = answer
        laptop.run(*command, prompt, *options)
        return heard

    return talk


def test_claude_code(shared_site, admin, model, tmp_path):
    story = Story(shared_site, admin, "claude-code")
    laptop = Laptop(
        shared_site, tmp_path, ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="dummy", DISABLE_AUTOUPDATER="1"
    )
    own_settings = {"permissions": {"allow": ["Skill", "Agent", "Bash(skillnote:*)"]}}
    settings = write_tree(laptop.home, {".claude/settings.json": json.dumps(own_settings)}) / ".claude/settings.json"
    story.set_up(laptop)
    laptop.run("skillnote", "connect", "claude-code")
    laptop.run("skillnote", "connect", "claude-code", "--status-line")
    talk = conversation(laptop, model, "claude", "-p")

    story.approve()
    subagent = {"description": "Look", "prompt": "Look", "subagent_type": "general-purpose", "run_in_background": False}
    listing, loaded, delegated, *_ = talk("Hello", ("Skill", {"skill": story.skill}), ("Agent", subagent))
    assert (f"{story.skill}: Reads tide tables." in listing, "保存为技能" in str(json.loads(listing))) == (True, True)
    assert ("HIGH-WATER" in listing, "HIGH-WATER" in loaded) == (False, True)
    assert f"installed here: {story.skill}" in delegated
    story.assert_uses(1)
    talk("/compact", options=["--continue"])
    assert f"installed here: {story.skill}" in talk("Go on", options=["--continue"])[0]

    rate = re.search(r"`(skillnote rate .*?)`", loaded)[1].replace(" N ", " 5 ")
    assert "HIGH-WATER" in talk(f"/{story.skill}", ("Bash", {"command": rate}))[0]
    story.assert_uses(2)
    assert story.as_admin("GET", f"/v1/analytics/ratings/{story.skill}")["avg_rating"] == 5
    status_line = json.loads(settings.read_text())["statusLine"]["command"]
    assert laptop.run("sh", "-c", status_line, given="{}") == "SkillNote: 1 skill\n"

    story.withdraw()
    write_tree(laptop.project, {"draft/SKILL.md": skill_md("saved-from-chat")})
    push = {"command": "skillnote push draft --collection claude-code --json"}
    listing, routed, pushed = talk("Save this as a skill", ("Skill", {"skill": "skillnote:skillnote"}), ("Bash", push))
    assert (story.skill in listing, "references/propose.md" in routed) == (False, True)
    (change,) = story.as_admin("GET", "/v1/changes?state=open&collection=claude-code")
    assert re.search(rf"{shared_site.url}/\S*{change['id']}", pushed)

    assert {each["result"] for each in laptop.json("skillnote", "doctor")["checks"][:4]} == {"ok"}
    laptop.run("skillnote", "disconnect", "claude-code")
    assert {key: value for key, value in json.loads(settings.read_text()).items() if value} == own_settings
    assert "skillnote:skillnote" not in talk("Hello")[0]


def approve_hooks(laptop):
    """What a user does with /hooks."""
    with laptop.start("codex", "app-server") as server:
        hello = {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}}
        for message in (hello, {"method": "initialized"}, {"id": 2, "method": "hooks/list", "params": {}}):
            print(json.dumps(message), file=server.stdin, flush=True)
        listed = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
        server.terminate()
    with open(laptop.home / ".codex/config.toml", "a") as config:
        for hook in listed["result"]["data"][0]["hooks"]:
            command, _, content = hook["currentHash"].partition("/")
            print(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{command}"', file=config)
            print(f'trusted_content_hash = "{content}"', file=config)


def test_codex(shared_site, admin, model, tmp_path):
    story, laptop = Story(shared_site, admin, "codex"), Laptop(shared_site, tmp_path, MOCK_KEY="dummy")
    config = write_tree(laptop.home, {".codex/config.toml": CODEX_CONFIG.format(url=model.url)}) / ".codex/config.toml"
    story.set_up(laptop)
    laptop.run("skillnote", "connect", "codex")
    approve_hooks(laptop)
    # Its sandbox needs rights that a container lacks, and the only command is this test's own.
    talk = conversation(laptop, model, "codex", "exec", "--sandbox", "danger-full-access")

    story.approve()
    talk("Hello")  # Codex lists its skills before it runs a hook.
    listing, loaded = talk("Hello", ("exec_command", {"cmd": f"cat .agents/skills/{story.skill}/SKILL.md"}))
    assert (story.skill in listing, "skillnote/SKILL.md" in listing, "HIGH-WATER" in listing) == (True, True, False)
    assert ("HIGH-WATER" in loaded, f"skillnote rate {story.skill} N --agent codex" in loaded) == (True, True)
    story.assert_uses(1)
    assert "HIGH-WATER" in talk(f"Use ${story.skill}")[0]
    story.assert_uses(2)

    story.withdraw()
    talk("Hello")
    assert not (laptop.project / ".agents/skills" / story.skill).exists()
    assert story.skill not in talk("Hello")[0]
    laptop.run("skillnote", "disconnect", "codex")
    assert config.read_text().startswith(CODEX_CONFIG.format(url=model.url))
    assert ("skillnote/SKILL.md" in talk("Hello")[0], story.setup()["installed_at"]) == (False, None)


def test_openclaw(shared_site, admin, model, tmp_path):
    story, laptop = Story(shared_site, admin, "openclaw"), Laptop(shared_site, tmp_path, OPENCLAW_NO_AUTO_UPDATE="1")
    provider = {"baseUrl": model.url, "apiKey": "dummy", "api": "anthropic-messages"}
    own_settings = {
        "models": {"providers": {"mock": {**provider, "models": [{"id": "mock", "name": "Mock"}]}}},
        "agents": {"defaults": {"model": {"primary": "mock/mock"}}},
    }
    settings = write_tree(laptop.home / ".openclaw", {"openclaw.json": json.dumps(own_settings)}) / "openclaw.json"
    story.set_up(laptop, "--user")
    story.approve()
    laptop.run("skillnote", "connect", "openclaw")
    listed = {skill["name"] for skill in laptop.json("openclaw", "skills", "list")["skills"] if skill["modelVisible"]}
    assert {story.skill, "skillnote"} <= listed

    talk = conversation(laptop, model, "openclaw", "agent", "--local", "--agent", "main", "--message")
    folder = laptop.home / ".openclaw/skills" / story.skill
    listing, loaded = talk("Hello", ("read", {"path": str(folder / "SKILL.md")}))
    assert (story.skill in listing, "HIGH-WATER" in loaded) == (True, True)
    story.assert_uses(1)
    talk(f"/skill {story.skill}")
    story.assert_uses(2)

    story.withdraw()
    talk("Hello")
    assert not folder.exists()
    laptop.run("skillnote", "disconnect", "openclaw")
    assert "skillnote" not in settings.read_text()
