"""One request and its retries, apart from how it is sent."""

import random
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

import httpx

from .errors import RemitError


@dataclass(frozen=True)
class Request:
    method: str
    template: str
    segments: Sequence[str]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    # A body that is sent as it is.
    content: bytes | None = None
    media: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)
    # The route takes no token.
    anonymous: bool = False
    # Every try has the same key, so the server acts once.
    key: str | None = None
    default_key: str = field(default_factory=lambda: str(uuid.uuid4()))

    def arguments(self, token: str) -> dict[str, Any]:
        """As httpx takes them."""
        headers = httpx.Headers(self.headers)
        if self.method != "GET":
            headers.update({"Content-Type": self.media, "Idempotency-Key": self.key or self.default_key})
        if not self.anonymous:
            if not token:
                raise ValueError("Remit needs a token: pass token=, or set REMIT_TOKEN")
            headers["Authorization"] = f"Bearer {token}"
        params: dict[str, Any] = {}
        for key, value in self.query.items():
            params |= {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, Mapping) else {key: value}
        return {
            "method": self.method,
            "url": self.template.format(*(quote(segment, safe="") for segment in self.segments)),
            "params": {key: value for key, value in params.items() if value is not None},
            "json": self.body,
            "content": self.content,
            "headers": headers,
        }

    def after(self, cursor: object) -> "Request":
        return replace(self, query={**self.query, "after": cursor})

    def pause(self, error: RemitError, attempt: int, retries: int) -> float:
        """Seconds to wait before another try. Raises the error if there is to be none."""
        # Most of the admin plane takes no idempotency keys.
        repeatable = self.method == "GET" or not self.template.startswith("/v1/admin/")
        if attempt >= retries or not repeatable or not error.may_pass:
            raise error
        return backoff(attempt)


def backoff(attempt: int) -> float:
    return min(0.25 * 2.0**attempt, 8.0) * random.uniform(0.75, 1)
