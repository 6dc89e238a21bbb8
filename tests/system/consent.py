"""A person at a browser who says yes, without the browser."""

import html
import re

import httpx2

from bench.harness import PASSWORD


def _hidden_fields(page):
    fields = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in fields}


def allow(address, name):
    """Sign in and consent, and give the address that the person is then sent to."""
    with httpx2.Client(timeout=120, trust_env=False) as browser:
        login = browser.get(address, follow_redirects=True)
        fields = {**_hidden_fields(login), "login": name, "password": PASSWORD}
        page = browser.post(login.url, data=fields, follow_redirects=True)
        assert page.status_code == 200, page.text
        scopes = re.findall(r'name="scopes" value="(\w+)"', page.text)
        answer = browser.post(page.url, data={**_hidden_fields(page), "scopes": scopes, "action": "grant"})
        assert answer.status_code == 302, answer.text
        return answer.headers["Location"]
