"""Helps Schemathesis past a request's first check, and keeps it from revoking the token that it works with."""

import atexit
import io
import itertools
import os
import tarfile
from typing import Any

import schemathesis
from hypothesis import strategies

OWN_TOKEN = os.environ["REMIT_TOKEN_ID"]
# The document allows an empty text or a zero in these fields, and Remit does not. No change here alters a type.
SOUND: dict[str, str | int] = {
    "agent": "plain",
    "cap_micro_usd": 1,
    "command": "true",
    "cron": "0 9 * * *",
    "max_task_micro_usd": 1,
    "member": "owner",
    "model": "mock/small",
    "policy": "default",
    "sandbox": "auto",
    "text": "work",
    "token": "dummy-token",
    "tool": "Bash",
    "tz": "UTC",
    "url": "https://127.0.0.1:1/a",
    "yaml": "default: deny",
}
numbers = itertools.count()
succeeded: dict[str, bool] = {}


def made_sound(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: made_sound(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [made_sound(item) for item in value]
    sound = f"n{next(numbers)}" if key == "name" else SOUND.get(key, value)
    return sound if type(sound) is type(value) and value in ("", 0) else value


def before_call(context: Any, case: Any, kwargs: dict[str, Any]) -> None:
    if (case.path_parameters or {}).get("token") == OWN_TOKEN:
        case.path_parameters["token"] = "tok_" + "0" * 32
    if isinstance(case.body, dict):
        case.body = made_sound(case.body)
    # HTTP itself has no way to say these.
    for name, value in list((case.headers or {}).items()):
        if isinstance(value, str) and ("\0" in value or "\ufeff" in value):
            case.headers[name] = "a"


def after_call(context: Any, case: Any, response: Any) -> None:
    label = case.operation.label
    succeeded[label] = succeeded.get(label, False) or response.status_code < 300


def archive(paths: list[str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as files:
        for path in paths:
            files.addfile(tarfile.TarInfo(path))
    return packed.getvalue()


def report() -> None:
    print("Only refusals were seen from:", ", ".join(label for label, ok in succeeded.items() if not ok) or "none")


schemathesis.hook(before_call)
schemathesis.hook(after_call)
schemathesis.openapi.media_type("application/gzip", strategies.lists(strategies.text()).map(archive))
atexit.register(report)
