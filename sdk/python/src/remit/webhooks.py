"""Checking a delivery, as Standard Webhooks defines it."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from typing import Any

TOLERANCE_SECONDS = 300


class WebhookError(ValueError):
    pass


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
    key = base64.b64decode(secret.removeprefix("whsec_"))
    expected = b"v1," + base64.b64encode(hmac.digest(key, f"{name}.{sent}.".encode() + body, "sha256"))
    if not any(hmac.compare_digest(expected, signature) for signature in signatures.encode().split()):
        raise WebhookError("the signature does not match")
    return json.loads(body)
