"""Usage: with_s3.py FOLDER COMMAND...

Runs the command with an imitation of S3 and of the services that give a role its keys, all on loopback. A role's key is
the token that was shown for it. Prints each key that signed a request to S3.
"""

import json
import os
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

OBJECTS: dict[str, bytes] = {}
KEYS: set[str] = set()
EXPIRY = "2100-01-01T00:00:00Z"


class Handler(BaseHTTPRequestHandler):
    def answer(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), "ETag": '"1"', **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def parse(self) -> tuple[str, dict[str, str]]:
        KEYS.update(re.findall(r"Credential=(\w+)/", self.headers.get("Authorization", "")))
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        return unquote(address.path).removeprefix("/bucket/"), query

    def do_POST(self) -> None:
        fields = credentials(self.parse()[1]["WebIdentityToken"], "SessionToken")
        text = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"):
            text = f"<{tag}>{text}</{tag}>"
        self.answer(200, text.encode())

    def do_PUT(self) -> None:
        OBJECTS[self.parse()[0]] = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        self.answer(200)

    def do_GET(self) -> None:
        name, query = self.parse()
        if name == "/container":
            self.answer(200, json.dumps(credentials(self.headers["Authorization"], "Token")).encode())
        elif "list-type" in query:
            text = "".join(
                f"<Contents><Key>{key}</Key><Size>{len(body)}</Size><LastModified>{EXPIRY}</LastModified></Contents>"
                for key, body in sorted(OBJECTS.items())
                if key.startswith(query.get("prefix", ""))
            )
            self.answer(200, f"<ListBucketResult>{text}</ListBucketResult>".encode())
        elif name not in OBJECTS:
            self.answer(404)
        elif wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            whole, start = OBJECTS[name], int(wanted[1])
            part = whole[start : int(wanted[2]) + 1]
            self.answer(206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(whole)}"})
        else:
            self.answer(200, OBJECTS[name])


def credentials(key: str, token_field: str) -> dict[str, str]:
    return {"AccessKeyId": key, "SecretAccessKey": "not-a-real-secret", token_field: "none", "Expiration": EXPIRY}


def serve(tls: ssl.SSLContext | None = None) -> str:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"


def main() -> None:
    # The client speaks to STS only over TLS.
    key, certificate = Path(sys.argv[1], "key.pem"), Path(sys.argv[1], "certificate.pem")
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    subprocess.run([*request, "-subj", "/CN=sts", "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    plain = serve()
    env = {
        **os.environ,
        "OMR_STORE": "s3://bucket/omr",
        "AWS_REGION": "eu-north-1",
        "AWS_ENDPOINT_URL": plain,
        "AWS_ENDPOINT_URL_STS": serve(tls),
        "AWS_ALLOW_INVALID_CERTIFICATES": "true",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{plain}/container",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": plain,
    }
    status = subprocess.run(sys.argv[2:], env=env, check=False).returncode
    print("signed by:", *sorted(KEYS))
    sys.exit(status)


if __name__ == "__main__":
    main()
