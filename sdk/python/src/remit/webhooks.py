"""Signing and checking messages, as Standard Webhooks defines them."""

import base64
import hmac
import json
import time
import uuid
from collections.abc import Mapping
from typing import Any

TOLERANCE_SECONDS = 300


class WebhookError(ValueError):
    pass


def _signature(secret: str, name: str, sent: str, body: bytes) -> bytes:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return b"v1," + base64.b64encode(hmac.digest(key, f"{name}.{sent}.".encode() + body, "sha256"))


def sign_webhook(secret: str, body: bytes, id: str | None = None) -> dict[str, str]:
    """The headers with which `receive_webhook` takes `body`. A trigger fires once for each `id`."""
    name, sent = id or str(uuid.uuid4()), str(int(time.time()))
    signature = _signature(secret, name, sent, body).decode()
    return {"webhook-id": name, "webhook-timestamp": sent, "webhook-signature": signature}


def verify_webhook(secret: str, headers: Mapping[str, str], body: bytes) -> Any:
    """Checks a delivery's signature and age, and returns its JSON. `body` is as it was received."""
    found = {name.lower(): value for name, value in headers.items()}
    try:
        name, sent, signatures = found["webhook-id"], found["webhook-timestamp"], found["webhook-signature"]
        late = abs(time.time() - int(sent)) > TOLERANCE_SECONDS
    except (KeyError, ValueError, OverflowError) as cause:
        raise WebhookError(f"a header is missing or malformed: {cause}") from cause
    if late:
        raise WebhookError("the delivery's time is more than five minutes from now")
    expected = _signature(secret, name, sent, body)
    if not any(hmac.compare_digest(expected, signature) for signature in signatures.encode().split()):
        raise WebhookError("the signature does not match")
    return json.loads(body)
