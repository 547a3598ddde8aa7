"""The Python client of Remit."""

from . import generated_types as types
from .client import AsyncRemit, Remit
from .errors import (
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    RateLimitError,
    RemitError,
    UnauthorizedError,
    UnavailableError,
)
from .streams import AsyncStream, Event, Stream
from .tools import ToolCall, client_tool
from .webhooks import WebhookError, sign_webhook, verify_webhook

__all__ = [
    "AsyncRemit",
    "AsyncStream",
    "ConflictError",
    "Event",
    "ForbiddenError",
    "InvalidInputError",
    "NotFoundError",
    "RateLimitError",
    "Remit",
    "RemitError",
    "Stream",
    "ToolCall",
    "UnauthorizedError",
    "UnavailableError",
    "WebhookError",
    "client_tool",
    "sign_webhook",
    "types",
    "verify_webhook",
]
