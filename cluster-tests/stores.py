"""The three kinds of store. The tests look into them with clients of their own, not through OpenMR."""

import hashlib
import hmac
import json
import os
import time
from contextlib import suppress
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import hadoop
import sandbox
import web
from machines import BASE_ENV, LOGS, Machine, require
from sandbox import CHECKOUT, STATE


class Store:
    """Made before the machines, so that it can share files with them."""

    kind: str
    env: dict[str, str]
    ports: tuple[int, ...] = ()

    def start(self, server: Machine) -> None:
        pass

    def wait_until_ready(self, server: Machine) -> None:
        pass

    def names(self, folder: str) -> list[str]:
        """The objects at any depth under a folder of OMR_STORE."""
        raise NotImplementedError

    def read(self, name: str) -> bytes:
        raise NotImplementedError

    def contents(self, folder: str) -> dict[str, bytes]:
        """Leaves out what is removed meanwhile."""
        found = {}
        for name in self.names(folder):
            with suppress(FileNotFoundError):
                found[name] = self.read(name)
        return found


def _get(url: str, headers: dict[str, str] | None = None) -> bytes:
    try:
        return web.request(url, headers=headers)
    except web.StatusError as error:
        if error.status == 404:
            raise FileNotFoundError(url) from error
        raise


class Folder(Store):
    kind = "folder"
    root = STATE / "store"

    def __init__(self) -> None:
        self.root.mkdir()
        self.env = {"OMR_STORE": str(self.root)}

    def names(self, folder: str) -> list[str]:
        walk = os.walk(self.root / folder)
        return [os.path.relpath(f"{parent}/{file}", self.root) for parent, _, files in walk for file in files]

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()


class S3(Store):
    kind = "s3"
    ports = (9000,)
    authority, bucket, prefix, region = "store:9000", "tests", "omr/", "eu-north-1"
    user, secret = "tester", "not-a-real-secret"

    def __init__(self) -> None:
        require(CHECKOUT / "target/s3/bin/minio")
        self._home = sandbox.share(CHECKOUT / "target/s3", "s3")
        self.env = {
            "OMR_STORE": f"s3://{self.bucket}/{self.prefix.rstrip('/')}",
            "AWS_ENDPOINT_URL": f"http://{self.authority}",
            "AWS_ACCESS_KEY_ID": self.user,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self, server: Machine) -> None:
        quiet = {f"MINIO_{feature}": "off" for feature in ("UPDATE", "BROWSER", "CALLHOME_ENABLE")}
        # Programs are not told the region, and must ask for it.
        quiet["MINIO_SITE_REGION"] = self.region
        env = {**BASE_ENV, **quiet, "MINIO_ROOT_USER": self.user, "MINIO_ROOT_PASSWORD": self.secret}
        server.daemon("minio", self._home / "bin/minio", "server", "--address", self.authority, "/var/tmp/s3", env=env)

    def wait_until_ready(self, server: Machine) -> None:
        url, headers = self._signed("PUT", "")
        server.wait_for("a bucket", lambda: web.succeeds(lambda: web.request(url, "PUT", headers)))

    def _signed(self, method: str, key: str, query: dict[str, str] | None = None) -> tuple[str, dict[str, str]]:
        """The address and headers of a request without a body, by AWS Signature Version 4."""
        path = quote(f"/{self.bucket}/{key}")
        arguments = urlencode(sorted((query or {}).items()), quote_via=quote)
        now, empty = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256().hexdigest()
        headers = {"host": self.authority, "x-amz-content-sha256": empty, "x-amz-date": now}
        lines = [
            method,
            path,
            arguments,
            *(f"{name}:{value}" for name, value in headers.items()),
            "",
            ";".join(headers),
        ]
        scope = f"{now[:8]}/{self.region}/s3/aws4_request"
        digest = hashlib.sha256("\n".join([*lines, empty]).encode()).hexdigest()
        signature = f"AWS4{self.secret}".encode()
        for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"):
            signature = hmac.digest(signature, part.encode(), "sha256")
        fields = f"Credential={self.user}/{scope}, SignedHeaders={';'.join(headers)}, Signature={signature.hex()}"
        del headers["host"]
        return f"http://{self.authority}{path}?{arguments}", {**headers, "Authorization": f"AWS4-HMAC-SHA256 {fields}"}

    def names(self, folder: str) -> list[str]:
        found: list[str] = []
        while True:
            query = {"prefix": f"{self.prefix}{folder}/", "marker": found[-1] if found else ""}
            page = ElementTree.fromstring(_get(*self._signed("GET", "", query)))
            found += [key.text for key in page.iterfind("{*}Contents/{*}Key")]
            if page.findtext("{*}IsTruncated") != "true":
                return [key.removeprefix(self.prefix) for key in found]

    def read(self, name: str) -> bytes:
        return _get(*self._signed("GET", self.prefix + name))


class Hdfs(Store):
    """A folder or name that starts with a slash is outside OMR_STORE."""

    kind = "hdfs"
    ports = (hadoop.NAMENODE, hadoop.DATANODE)
    root, home = "/omr", "/user/root"

    def __init__(self) -> None:
        hadoop.configure()
        self.env = {"OMR_STORE": f"hdfs://store:{hadoop.NAMENODE}{self.root}", "HADOOP_USER_NAME": "root"}

    def start(self, server: Machine) -> None:
        namenode = "hdfs.server.namenode.NameNode"
        server.output(*hadoop.command(namenode, "-format"), env={**BASE_ENV, **hadoop.ENV})
        hadoop.daemon(server, namenode)
        hadoop.daemon(server, "hdfs.server.datanode.DataNode")

    def wait_until_ready(self, server: Machine) -> None:
        server.wait_for("the DataNode", lambda: "processReport" in (LOGS / "store-namenode.log").read_text())
        web.request(self._url(self.home, "MKDIRS"), "PUT")

    def _url(self, name: str, operation: str) -> str:
        path = quote(os.path.join(self.root, name))
        return f"http://store:{hadoop.NAMENODE_WEB}/webhdfs/v1{path}?op={operation}&user.name=root"

    def names(self, folder: str) -> list[str]:
        try:
            entries = json.loads(_get(self._url(folder, "LISTSTATUS")))["FileStatuses"]["FileStatus"]
        except FileNotFoundError:
            return []
        kinds = {f"{folder}/{entry['pathSuffix']}": entry["type"] for entry in entries}
        return [name for path, kind in kinds.items() for name in ([path] if kind == "FILE" else self.names(path))]

    def read(self, name: str) -> bytes:
        return _get(self._url(name, "OPEN"))


STORES = {store.kind: store for store in (Folder, S3, Hdfs)}
