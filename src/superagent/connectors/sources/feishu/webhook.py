"""Checks and decrypts Feishu's webhook requests."""

import base64
import hashlib
import hmac
import json
from collections.abc import Mapping

from cryptography.hazmat.primitives import ciphers, padding

from superagent.config.sources.feishu import FeishuSettings
from superagent.connectors.sources.base import BadPayload, BadSignature, NoWebhook
from superagent.connectors.sources.feishu.posts import Json
from superagent.util.credentials import optional_secret


def variables(settings: FeishuSettings) -> tuple[str, str]:
    return settings.variable("ENCRYPT_KEY"), settings.variable("VERIFICATION_TOKEN")


def secrets(settings: FeishuSettings) -> tuple[str, str] | None:
    key, token = map(optional_secret, variables(settings))
    return (key, token) if key and token else None


def open_request(settings: FeishuSettings, headers: Mapping[str, str], body: bytes) -> Json:
    """Returns the event of a signed request, or the unsigned challenge that Feishu sends when the URL is entered."""
    if not (found := secrets(settings)):
        raise NoWebhook
    key, token = found
    stamp = headers.get("x-lark-request-timestamp", "") + headers.get("x-lark-request-nonce", "")
    signed = _same(headers.get("x-lark-signature", ""), hashlib.sha256((stamp + key).encode() + body).hexdigest())
    try:
        event: Json = json.loads(_decrypt(key, json.loads(body)["encrypt"]))
        is_challenge = event.get("type") == "url_verification" and _same(event["token"], token)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        # Every unsigned request fails alike, or the answers would tell a stranger about the padding.
        if signed:
            raise BadPayload("the body is not an event encrypted with the app's Encrypt Key") from error
        raise BadSignature from None
    if not (signed or is_challenge) or (event.get("type") == "url_verification" and not is_challenge):
        raise BadSignature
    return event


def _decrypt(key: str, encrypted: str) -> bytes:
    data = base64.b64decode(encrypted)
    cipher = ciphers.Cipher(ciphers.algorithms.AES(hashlib.sha256(key.encode()).digest()), ciphers.modes.CBC(data[:16]))
    decryptor = cipher.decryptor()
    unpadder = padding.PKCS7(128).unpadder()
    return unpadder.update(decryptor.update(data[16:]) + decryptor.finalize()) + unpadder.finalize()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
