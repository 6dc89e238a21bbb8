#!/bin/sh
# Installs the skillnote command in ~/.local/bin, or in $SKILLNOTE_BIN_DIR. It changes nothing else.
set -eu

# Nothing runs until the last line, so a download that is cut short does nothing.
main() {
  for python in python3 python python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 ''; do
    [ -n "$python" ] || { echo "skillnote needs Python 3.9 or later on the PATH." >&2; exit 1; }
    "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 9))' </dev/null 2>/dev/null && break
  done
  "$python" -I - '@ADDRESS@' '@CHECKSUM@' "${SKILLNOTE_BIN_DIR:-$HOME/.local/bin}" <<'PYTHON'
import hashlib, http.client, os, shlex, sys, urllib.request
from pathlib import Path

address, checksum, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3]).absolute()
command, zipapp, mark = folder / "skillnote", folder / "skillnote.pyz", b"# Written by skillnote's installer.\n"
if os.path.lexists(command) and not (command.is_file() and mark in command.read_bytes()):
    sys.exit(f"{command} is another program. Remove it, or set SKILLNOTE_BIN_DIR.")
# The Python outside any virtual environment, which may be deleted with its project.
python = getattr(sys, "_base_executable", sys.executable)
start = f'exec {shlex.join([python, "-I", str(zipapp)])} "$@"\n'
try:
    content = urllib.request.urlopen(f"{address}/client/skillnote.pyz", timeout=120).read()
    if hashlib.sha256(content).hexdigest() != checksum:
        sys.exit("The download does not match its checksum, so nothing was installed.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, data in ((zipapp, content), (command, b"#!/bin/sh\n" + mark + os.fsencode(start))):
        draft = path.with_name(f".{path.name}.new")
        draft.write_bytes(data)
        draft.chmod(0o755)
        draft.replace(path)
except (OSError, http.client.HTTPException) as error:
    sys.exit(f"skillnote was not installed: {error}")
print(f"Installed {command}.")
if str(folder) not in os.get_exec_path():
    print(f"Its folder is not on your PATH. To add it: export PATH={shlex.quote(str(folder))}:$PATH")
print(f"Next: skillnote login {address}")
PYTHON
}

main
