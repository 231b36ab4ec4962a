"""What etcd holds, read and written behind the API server's back, by its JSON gateway."""

import json
from base64 import b64decode, b64encode
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from tests.harness.wait import DEFAULT_TIMEOUT


@dataclass(frozen=True)
class RawEtcd:
    url: str

    def values(self, prefix: str) -> dict[str, bytes]:
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        found = self._call("range", key=prefix.encode(), range_end=end.encode()).get("kvs", [])
        return {b64decode(each["key"]).decode(): b64decode(each["value"]) for each in found}

    def put(self, key: str, value: bytes) -> None:
        self._call("put", key=key.encode(), value=value)

    def compact(self, revision: int) -> None:
        self._call("compaction", revision=revision)

    def _call(self, method: str, **fields: bytes | int) -> Any:
        body = json.dumps(fields, default=lambda value: b64encode(value).decode())
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=DEFAULT_TIMEOUT)
        with closing(connection):
            connection.request("POST", f"/v3/kv/{method}", body)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)
