"""One request and its retries, apart from how it is sent."""

import random
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

from .errors import RemitError


@dataclass(frozen=True)
class Request:
    method: str
    template: str
    segments: Sequence[str]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    # Every try has the same key, so the server acts once.
    key: str = field(default_factory=lambda: str(uuid.uuid4()))

    def arguments(self) -> dict[str, Any]:
        """As httpx takes them."""
        params: dict[str, Any] = {}
        for key, value in self.query.items():
            params |= {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, Mapping) else {key: value}
        return {
            "method": self.method,
            "url": self.template.format(*(quote(segment, safe="") for segment in self.segments)),
            "params": {key: value for key, value in params.items() if value is not None},
            "json": self.body,
            "headers": {} if self.method == "GET" else {"Idempotency-Key": self.key},
        }

    def after(self, cursor: object) -> "Request":
        return replace(self, query={**self.query, "after": cursor})

    def pause(self, error: RemitError, attempt: int, retries: int) -> float:
        """Seconds to wait before another try. Raises the error if there is to be none."""
        # The admin plane takes no idempotency keys.
        repeatable = self.method == "GET" or not self.template.startswith("/v1/admin/")
        if attempt >= retries or not repeatable or not error.may_pass:
            raise error
        return backoff(attempt)


def backoff(attempt: int) -> float:
    return min(0.25 * 2.0**attempt, 8.0) * random.uniform(0.75, 1)
