"""HTTP requests from the tests to the sandbox's machines."""

from http.client import HTTPConnection
from urllib.parse import urlsplit

from machines import ADDRESSES, HANG_SECONDS


class StatusError(AssertionError):
    def __init__(self, url: str, status: int, body: bytes):
        super().__init__(f"{url} gave status {status}: {body[:300]!r}")
        self.status = status


def request(url: str, method: str = "GET", headers: dict[str, str] | None = None) -> bytes:
    """The switch has no hosts file, so names are looked up here, also those of redirections."""
    parts = urlsplit(url)
    address = ADDRESSES.get(parts.hostname, parts.hostname)
    assert address in ADDRESSES.values(), url
    connection = HTTPConnection(address, parts.port, timeout=HANG_SECONDS)
    connection.request(method, url.partition(parts.netloc)[2], headers={"Host": parts.netloc, **(headers or {})})
    response = connection.getresponse()
    body = response.read()
    connection.close()
    if response.status == 307:
        return request(response.headers["Location"], method, headers)
    if response.status != 200:
        raise StatusError(url, response.status, body)
    return body


def succeeds(action) -> bool:
    """For asking a server that may not be up yet."""
    try:
        action()
    except (ConnectionError, StatusError):
        return False
    return True
