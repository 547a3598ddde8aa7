"""What the server refuses, as exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from .generated_types import Code


class RemitError(Exception):
    """A refusal or a failure. `details["field"]` names a bad field."""

    def __init__(self, message: str, status: int, code: Code, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.details = status, code, details or {}

    @property
    def may_pass(self) -> bool:
        return isinstance(self, UnavailableError | RateLimitError) or self.details.get("retry") is True


class InvalidInputError(RemitError):
    pass


class UnauthorizedError(RemitError):
    pass


class ForbiddenError(RemitError):
    pass


class NotFoundError(RemitError):
    pass


class ConflictError(RemitError):
    pass


class RateLimitError(RemitError):
    pass


class UnavailableError(RemitError):
    """The server or its database did not answer, even after retries. `status` is 0 if nothing answered."""


BY_STATUS: dict[int, type[RemitError]] = {
    400: InvalidInputError,
    401: UnauthorizedError,
    403: ForbiddenError,
    404: NotFoundError,
    409: ConflictError,
    413: InvalidInputError,
    429: RateLimitError,
    502: UnavailableError,
    503: UnavailableError,
    504: UnavailableError,
}


def check(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    status = response.status_code
    kind = BY_STATUS.get(status, RemitError)
    try:
        error = response.json()["error"]
        raise kind(error["message"], status, error["code"], error["details"])
    except (ValueError, KeyError, TypeError):
        # Something between here and Remit has answered.
        code: Code = "agent_runtime_unavailable" if kind is UnavailableError else "internal"
        raise kind(f"HTTP {status}: {response.text[:200]}", status, code) from None


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as cause:
        raise UnavailableError(f"{url} did not answer: {cause!r}", 0, "agent_runtime_unavailable") from cause
