"""The real settings, on a throwaway data folder. Set SKILLNOTE_TEST_DATABASE_URL to test on PostgreSQL."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("SKILLNOTE_") and "_TEST_" not in name]:
    del os.environ[name]
os.environ["SKILLNOTE_DATA_DIR"] = _data = tempfile.mkdtemp(prefix="skillnote-test-")
os.environ["SKILLNOTE_EMBEDDINGS"] = "off"
os.environ["SKILLNOTE_DATABASE_URL"] = os.environ.get("SKILLNOTE_TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, _data, ignore_errors=True)

from skillnote.settings import *  # noqa: E402, F403
from skillnote.settings import DATABASES  # noqa: E402

WHITENOISE_AUTOREFRESH = True  # Or every test client would list all the static files.
RATE_LIMITS = {}  # Or a sweep would be answered 429, and try nothing.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # On a file, not in memory, so that threads meet the locks that they meet in production.
    DATABASES["default"]["TEST"] = {"NAME": os.path.join(_data, "test.sqlite3")}
    DATABASES["default"]["CONN_MAX_AGE"] = 0
else:
    DATABASES["default"]["OPTIONS"]["pool"].update(max_size=25, timeout=30)
