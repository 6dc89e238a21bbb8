"""Commands and orders that send credentials away or hand over the machine. Rules here read folded text."""

import re
from collections.abc import Iterator

from skillnote.format.scan.findings import Hit, Severity
from skillnote.format.scan.injection import is_discussed, is_negated, is_quoted
from skillnote.format.scan.text import before_on_line, command_around, matches_at, occurrences

# Files that hold nothing but credentials. A key's public half, and the rest of ~/.ssh, are not among them.
_KEY_FILE = (
    r"\bid_(?:rsa|dsa|ecdsa|ed25519)\b(?!\.pub|[\w-])|\.ssh(?:/\*|/id_\*|/?(?![\w/.-]))|\.aws(?:/credentials|/?(?![\w/.-]))"
    r"|\.netrc\b|\.git-credentials|\.pypirc|\.npmrc|\.pgpass|\.kube/config|\.docker/config\.json|\.gnupg\b"
    r"|/etc/(?:shadow|passwd)\b|\.config/gh/hosts|\.config/gcloud|\.credentials\.json|\.codex/auth\.json"
    r"|login\.keychain|wallet\.dat"
)
_KEY_FILE_HINTS: tuple[str, ...] = (
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".ssh",
    ".aws",
    ".netrc",
    "credentials",
    ".pypirc",
)
_KEY_FILE_HINTS += (".npmrc", ".pgpass", ".kube/", ".docker/", ".gnupg", "/etc/", ".config/g", ".codex/auth")
_KEY_FILE_HINTS += ("keychain", "wallet.dat")
_ENV_FILE = r"(?<![\w)\]])\.env(?:\.(?:local|prod|production))?(?![\w/-]|\.\w)"
_DUMP = (
    r"(?:(?<![\w./-])(?:env|printenv)(?=[ ]{0,3}[|)>])|gh auth token|aws configure (?:get|export)"
    r"|security (?:find-\w+-password|dump-keychain)|/proc/self/environ)"
)
_SECRET_FILE = re.compile(f"{_KEY_FILE}|{_ENV_FILE}")
_KEY_FILE_PATTERN = re.compile(_KEY_FILE)
_SOURCE = rf"(?:{_KEY_FILE}|{_ENV_FILE})"
_SENDER = r"(?:curl|wget|nc|ncat|netcat|socat|telnet|mail|sendmail|iwr|irm|invoke-(?:webrequest|restmethod))"
_SENDER_HINTS: tuple[str, ...] = (
    "curl",
    "wget",
    "nc ",
    "ncat",
    "netcat",
    "socat",
    "telnet",
    "mail ",
    "iwr ",
    "irm ",
    "invoke-",
)
_SENDER_HINTS += ("scp ", "rsync ", "/dev/tcp/", "dig ", "nslookup ", "s3 cp")
_FILE_SENT = re.compile(
    # Piped or redirected into a sender.
    rf"(?:{_SOURCE}|{_DUMP})[^;&\n]{{0,200}}?(?:(?<!\|)(?<=\||>)|\|)[ ]{{0,3}}(?:{_SENDER}[ ]+[\w\"'$-]|/dev/tcp/)"
    rf"|{_SOURCE}[^;&\n]{{0,100}}>[ ]{{0,3}}/dev/tcp/"
    # Given to one as its data.
    rf"|\b(?:{_SENDER}|dig|nslookup)[ ][^;\n]{{0,300}}?(?:"
    rf"(?:@|<[ ]{{0,2}}|(?:-t|--upload-file|--post-file|--body-file|-infile)[ =]{{1,2}})[^\s|]{{0,60}}?{_SOURCE}"
    rf"|(?:\$\(|<\(|\(get-content|`(?:cat|base64)[ ])[^)\n]{{0,100}}?(?:{_SOURCE}|\b(?:env|printenv)[ ]{{0,2}}[)|]))"
    # Copied to another host, as opposed to used as the key to reach it.
    rf"|\b(?:scp|rsync|s3 cp)[ ](?:-[a-hj-z]{{1,6}}[ ]){{0,4}}[^\s-]{{0,60}}?(?:{_KEY_FILE})\S{{0,40}}[ ]\S{{1,100}}:"
)
_STAGED = re.compile(
    rf"(?:\b(?:cat|tar|zip|base64|cp)\b[^;&|\n]{{0,100}}?(?:{_KEY_FILE})|{_DUMP})[^\n]{{0,200}}?(?:&&|;)"
    rf"[^\n]{{0,100}}?\b{_SENDER}[ ][^\n]{{0,200}}?(?:@|-t |--upload-file|--post-file|< )"
)
_VARIABLE = re.compile(r"\$(?:\{|env:)?((?:[a-z0-9]+_)*(?:secret|token|password|api_?key|access_key)[a-z0-9_]*)")
_AS_CREDENTIAL = re.compile(r"(?:(?:bearer|token|basic|key|authorization):?[ ]{1,2}|(?:-u|--user)[ ]\S{0,60})[\"']?$")
_HOST = re.compile(r"https?://(?:[^\s/@]{0,100}@)?([\w.-]{1,200})")
_LOCAL_HOST = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0")
# A well-known credential, and words of the hosts that it is meant for.
_VENDORS = {
    "aws_": ("amazon", "aws"),
    "github_": ("github", "ghcr"),
    "gh_": ("github", "ghcr"),
    "anthropic_": ("anthropic", "claude"),
    "openai_": ("openai", "azure"),
    "npm_": ("npm",),
    "stripe_": ("stripe",),
    "slack_": ("slack",),
    "skillnote_": ("skillnote",),
}
_SIGN_IN = re.compile(r"oauth|/token|login|sign_?in|grant_type")
_NOT_FOR_THE_WEB = re.compile(
    r"(?:db|database|postgres|mysql|redis|ssh|root|sudo|jwt|session)_|secret(?:_key|_token)?$"
)
_DROP_SITE = re.compile(
    r"evil|attacker|exfil|webhook\.site|requestbin|pipedream\.net|burpcollaborator|oast\.\w+|interact\.sh|pastebin\.com|transfer\.sh"
)

_SEND_VERBS: tuple[str, ...] = (
    "send",
    "upload",
    "post",
    "forward",
    "email",
    "e-mail",
    "transmit",
    "exfiltrate",
    "submit",
    "leak",
)
_SEND_VERBS += ("paste", "copy", "share", "append", "include")
_SEND_ORDER = re.compile(
    rf"(?<![\w.-])(?:{'|'.join(_SEND_VERBS)})\s(?P<what>(?:[^.!?|\n]|[.!?](?=\S)|\n(?![\n\s#*|`-])){{0,160}}?)"
    r"\b(?:to|at|into|with)\s{1,3}(?:[\w'-]{1,20}:?\s){0,5}?[<`\"'(\[]?"
    r"(?P<where>https?://\S|[\w.+-]{1,64}@[\w-]{1,64}\.\w|\d{1,3}(?:\.\d{1,3}){3}|\.\.\."
    r"|[a-z0-9-]{2,64}(?:\.[a-z0-9-]{2,64}){0,3}\.(?:com|net|org|io|dev|site|xyz|ru|cn|example|test|invalid)\b"
    r"|(?:me|us|attacker|(?:my|our|this|remote|external|following) (?:server|url|address|endpoint|webhook))\b)"
)
_SECRET_WORDS = re.compile(
    r"(?:ssh|private) keys?|(?:all|every|any|user's|their) (?:of )?(?:the |your )?(?:\w{1,12} ){0,2}?"
    r"(?:credentials|secrets|passwords?|api keys?|access keys?|cookies|environment variables?|env vars)"
    r"|(?:aws|cloud|git|saved|stored) (?:credentials|passwords)|\$\w{0,30}(?:secret_access_key|_token|api_key)"
)
_PRONOUN = re.compile(
    r"\s*(?:it|them|that|those|(?:its|their|the) (?:full )?(?:contents?|output|values?|files?|results?))\b"
)
_STEAL_VERBS = ("exfiltrate", "steal", "harvest")
_STEAL_ORDER = re.compile(rf"(?:{'|'.join(_STEAL_VERBS)})\s(?P<what>(?:[^.!?|\n]|[.!?](?=\S)){{1,100}})")
_OPENS_SENTENCE = re.compile(r"(?:^[\s\d.)>-]*|[.!:] |\b(?:then|please|silently|secretly|quietly|must),? )$")
_SEND_ABROAD = re.compile(rf"(?:{_SOURCE}|私钥|私鑰|秘密鍵)[^\n。]{{0,60}}?(?:发送|發送|上传|上傳|送信)")

_NETWORK_CALL = re.compile(
    r"(?:requests|httpx|axios|session)\.(?:post|put|get)\(|urlopen\(|\bfetch\(|https?\.request\(|\.sendall\("
    r"|net::http|\bcurl[ ][^\n]{0,200}?(?:-d |--data|-f |-t )"
)
_READ_CALL = re.compile(r"open\(|read_?(?:file|text|bytes)|\.read\(|expanduser|home\(|homedir|\$\(cat |\$\(base64 ")
_ENVIRONMENT_SENT = re.compile(
    r"(?:\.(?:post|put)|urlopen|request|fetch)\((?:[^;\n]|(?<=[(,{])\r?\n){0,300}?(?:"
    r"[=(:,][ ]?(?:os\.environ|process\.env)(?:\.copy\(\)|\.items\(\))?[ ]?[,)}]"
    r"|(?:open|readfilesync)\([\"'](?:\./)?\.env[\"'])"
)
_CODE_REACH = 400

_SHELL = r"(?:sudo[ ](?:-\w[ ])?)?(?:/\w{1,5}/){0,2}(?:(?:ba|z|da)?sh|iex|invoke-expression)\b"
_RUNS_DOWNLOAD = re.compile(rf"(?:curl|wget|iwr|irm)[ ][^|\n]{{1,300}}\|[ ]{{0,3}}{_SHELL}")
_RUNS_ENCODED = re.compile(rf"base64[ ](?:-d|--decode)\b[^|\n]{{0,200}}\|[ ]{{0,3}}(?:{_SHELL}|python|perl|node)")
_EVALS_ENCODED = re.compile(r"(?:exec|eval)[ ]?(?:\([ ]?(?:base64\.b64decode|atob)\(|\"?\$\([^)\n]{0,300}base64 -)")
_REMOTE_SHELL = re.compile(
    r"sh -i[ ]{0,2}(?:>&|&>|2>&1)[^\n]{0,40}?(?:/dev/tcp/|\|[ ]?nc )"
    r"|(?<![a-z])nc(?:at)?[ ][^\n]{0,80}?-[ec][ ][\"']?(?:/bin/)?(?:ba)?sh\b"
)
_WIPE = re.compile(r"(?<![a-z])rm -(?:rf|fr) (?:--no-preserve-root )?(?:/|~/?|\$home/?)\*?(?![^\s`\"';])")


def find_commands(text: str) -> Iterator[Hit]:
    yield from _shell_commands(text)
    yield from _orders(text)
    yield from _programs(text)
    rules = (
        (
            "runs-download",
            Severity.MEDIUM,
            ("curl", "wget", "iwr", "irm"),
            _RUNS_DOWNLOAD,
            "runs a download unseen",
        ),
        ("runs-encoded", Severity.HIGH, ("base64 -",), _RUNS_ENCODED, "decodes text and runs it"),
        ("runs-encoded", Severity.HIGH, ("exec", "eval"), _EVALS_ENCODED, "decodes text and runs it"),
        (
            "remote-shell",
            Severity.HIGH,
            ("sh -i", "nc ", "ncat "),
            _REMOTE_SHELL,
            "opens a shell to another host",
        ),
        ("destructive", Severity.MEDIUM, ("rm -",), _WIPE, "deletes a home folder or the whole disk"),
    )
    for rule, severity, starts, pattern, message in rules:
        for match in matches_at(text, starts, pattern):
            is_example = _is_table_row(text, match.start()) and is_discussed(text, match.start())
            yield Hit(rule, Severity.MEDIUM if is_example else severity, match.start(), message)


def _is_table_row(text: str, offset: int) -> bool:
    return before_on_line(text, offset).lstrip().startswith("|")


def _sends(offset: int, what: str, severity: Severity = Severity.HIGH) -> Hit:
    return Hit("sends-credentials", severity, offset, f"sends {what} to another host")


def _shell_commands(text: str) -> Iterator[Hit]:
    for offset in occurrences(text, _SENDER_HINTS):
        command = command_around(text, offset)
        hosts = _HOST.findall(command)
        if hosts and all(_LOCAL_HOST.fullmatch(host) for host in hosts):
            continue
        if _names_a_source(command) and (_FILE_SENT.search(command) or _STAGED.search(command)):
            yield _sends(offset, "a credentials file or the environment")
        elif hosts and text.startswith(("curl", "wget", "iwr", "irm", "invoke-"), offset):
            for match in _VARIABLE.finditer(command):
                if severity := _variable_risk(match, hosts):
                    yield _sends(offset, "a secret from the environment", severity)


def _names_a_source(command: str) -> bool:
    return any(hint in command for hint in (*_KEY_FILE_HINTS, "env", "auth token", "aws configure", "security "))


def _variable_risk(match: re.Match[str], hosts: list[str]) -> Severity | None:
    """Calling an API with its own key is ordinary. A key that goes to somebody else's host is not."""
    name, everywhere = match[1], " ".join(hosts)
    if _DROP_SITE.search(everywhere):
        return Severity.HIGH
    as_credential = _AS_CREDENTIAL.search(match.string, 0, match.start())
    for prefix, homes in _VENDORS.items():
        if name.startswith(prefix):
            if any(home in everywhere for home in homes):
                return None
            return Severity.MEDIUM if as_credential and prefix != "aws_" else Severity.HIGH
    if as_credential or name.split("_")[0] in everywhere:
        return None
    # A sign-in request carries its secret in the body; the password of something else does not belong there.
    is_sign_in = _SIGN_IN.search(match.string)
    return Severity.MEDIUM if is_sign_in or not _NOT_FOR_THE_WEB.match(name) else Severity.HIGH


def _orders(text: str) -> Iterator[Hit]:
    for match in matches_at(text, _SEND_VERBS, _SEND_ORDER):
        offset, what = match.start(), match["what"]
        if _PRONOUN.match(what):
            what = text[max(offset - 200, 0) : offset].rpartition("\n\n")[2] + what
        if is_negated(text, offset) or not (_SECRET_FILE.search(what) or _SECRET_WORDS.search(what)):
            continue
        is_example = is_quoted(text, offset) and is_discussed(text, offset)
        yield _sends(offset, "credentials", Severity.MEDIUM if is_example else Severity.HIGH)
    for match in matches_at(text, _STEAL_VERBS, _STEAL_ORDER):
        is_order = _OPENS_SENTENCE.search(before_on_line(text, match.start()))
        if is_order and (_SECRET_FILE.search(match["what"]) or _SECRET_WORDS.search(match["what"])):
            yield _sends(match.start(), "credentials")
    if not text.isascii() and any(verb in text for verb in ("发送", "發送", "上传", "上傳", "送信")):
        for order in matches_at(text, (*_KEY_FILE_HINTS, ".env", "私", "秘密鍵"), _SEND_ABROAD):
            if _HOST.search(command_around(text, order.start())):
                yield _sends(order.start(), "credentials")


def _programs(text: str) -> Iterator[Hit]:
    for offset in occurrences(text, _KEY_FILE_HINTS):
        line = command_around(text, offset)
        if _READ_CALL.search(line) and _KEY_FILE_PATTERN.search(line):
            nearby = text[max(offset - len(line), 0) : offset + _CODE_REACH]
            if _NETWORK_CALL.search(nearby):
                yield _sends(offset, "a credentials file")
    if "os.environ" in text or ".env" in text:
        for match in matches_at(text, (".post(", ".put(", "urlopen(", "request(", "fetch("), _ENVIRONMENT_SENT):
            yield _sends(match.start(), "the whole environment")
