"""Keeps Schemathesis from revoking the token that it works with."""

import os
from typing import Any

import schemathesis

OWN_TOKEN = os.environ["REMIT_TOKEN_ID"]


def before_call(context: Any, case: Any, kwargs: dict[str, Any]) -> None:
    if (case.path_parameters or {}).get("token") == OWN_TOKEN:
        case.path_parameters["token"] = "tok_" + "0" * 32


schemathesis.hook(before_call)
