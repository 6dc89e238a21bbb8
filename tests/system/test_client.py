"""The installed client against a real server: a browser login, --watch, kill -9, and the fleet's pages."""

import json
import re
import signal

from tests.samples import read_tree, skill_md, write_tree
from tests.system.browser import assert_accessible
from tests.system.laptop import Laptop
from tests.system.waiting import eventually


def test_a_laptop_from_login_to_logout(sqlite_site, new_page, tmp_path):
    site = sqlite_site
    admin = site.add_user("admin", "read,write,review,admin", "--admin")
    site.call(admin, "POST", "/v1/collections", {"name": "team", "required_approvals": 0})

    def publish(body):
        files = {f"skill-{number}/SKILL.md": skill_md(f"skill-{number}", body) for number in range(3)}
        files |= {f"skill-0/pages/{number}.md": body for number in range(300)}
        source = write_tree(tmp_path / "source", files)
        assert site.run("push", source, "--collection", "team", token=admin).returncode == 0
        return read_tree(source)

    first, laptop = publish("First.\n"), Laptop(site, tmp_path)
    with laptop.start("skillnote", "login", site.url) as login:
        page = new_page.signed_in(site, "admin", re.search(rf"Open {site.url}(\S+)", login.stderr.readline())[1])
        page.get_by_role("button", name="Allow").click()
        assert "Logged in" in login.communicate(timeout=120)[0]
    laptop.run("skillnote", "init", "--collection", "team", "--agent", "claude-code")
    skills = laptop.project / ".claude/skills"

    second = publish("Second.\n")
    with laptop.start("skillnote", "sync") as killed:
        while killed.poll() is None and not (laptop.project / ".claude/.skillnote-staging/skill-0/pages").exists():
            pass  # A pause would miss the moment.
        killed.send_signal(signal.SIGKILL)
    for name in ("skill-0", "skill-1", "skill-2"):
        whole = [{path: file for path, file in tree.items() if path.startswith(name)} for tree in (first, second)]
        assert {f"{name}/{path}": file for path, file in read_tree(skills / name).items()} in whole

    with laptop.start("skillnote", "sync", "--watch", "--json") as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["unavailable"] == []
            assert (read_tree(skills), [path.name for path in skills.parent.iterdir()]) == (second, ["skills"])
            third = publish("Third.\n")
            eventually(lambda: read_tree(skills) == third)
            (skills / "skill-1/SKILL.md").write_text("My edit.")
            site.call(admin, "POST", "/v1/skills/skill-0/withdraw", {"reason": "A drill."})
            eventually(lambda: site.call(admin, "GET", "/v1/devices")[1][0]["edited"] == ["skill-1"])
            eventually(lambda: not (skills / "skill-0").exists())
            laptop.run("skillnote", "logout")
            assert watcher.wait(120) == 1
            assert re.search("not logged in|token was refused", watcher.stderr.read())
        finally:
            watcher.kill()

    site.call(admin, "POST", "/v1/skills/skill-2/withdraw", {"reason": "A drill."})
    page.goto(f"{site.url}/skills/skill-2/devices/")
    page.get_by_text("1 device still has what was withdrawn").wait_for()
    assert_accessible(page)
    page.goto(f"{site.url}/devices/")
    assert_accessible(page)
    page.get_by_label("What the device holds").select_option("stale")
    page.get_by_text("No device matches").wait_for()
    page.get_by_label("What the device holds").select_option("withdrawn")
    page.locator("#rows a").first.click()
    page.get_by_role("cell", name=laptop.project.name).first.wait_for()
    assert_accessible(page)
