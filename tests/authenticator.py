"""What an authenticator app does (RFC 6238), by another library than the one under test."""

import base64
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP


def code_for(key, steps_ahead=0):
    """A code works once, so a test that needs two in the same half minute asks for the next."""
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time() + 30 * steps_ahead).decode()
