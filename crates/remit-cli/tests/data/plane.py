"""Posts what its task lists, as `[path, body]` or `[path, body, token]`, and prints each status and answer."""

import json
import os
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def post(path: str, body: Any, token: str = os.environ["REMIT_INTERNAL_TOKEN"]) -> Any:
    url = f"{os.environ['REMIT_INTERNAL_URL']}/{path}"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"authorization": f"Bearer {token}"})
    try:
        response = urllib.request.urlopen(request)
    except urllib.error.HTTPError as error:
        response = error
    return {"status": response.status, "text": response.read().decode()}


task = json.loads(os.environ["REMIT_TASK"])
with ThreadPoolExecutor(task["threads"]) as pool:
    print(json.dumps(list(pool.map(lambda request: post(*request), task["requests"]))))
