"""The part of Hugging Face's API that downloads use, on loopback, with faults to switch on."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

LARGE = 1000


def digest_of(content):
    hashed = hashlib.sha256(content) if len(content) > LARGE else hashlib.sha1(b"blob %d\0" % len(content) + content)
    return hashed.hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.requests = 0
        self.transfers = []
        """The name and first byte of each file sent."""
        self.cut_at = None
        """No connection gets past this byte of a file."""
        self.cut_once = self.corrupt = self.ignore_ranges = False

    def commit(self, repository):
        return hashlib.sha1(repr(self.repositories[repository]).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def begin(self, status, length, headers=()):
        self.send_response(status)
        for key, value in {"Content-Length": length, **dict(headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()

    def do_GET(self):
        hub = self.server
        hub.requests += 1
        route = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(\w+)/[^/]+/?(.*)", unquote(urlsplit(self.path).path))
        if not route or route[1] not in hub.repositories:
            return self.begin(404, 0, {"X-Error-Code": "RepoNotFound"})
        repository, kind, name = route.groups()
        files, commit = hub.repositories[repository], hub.commit(repository)
        if kind == "resolve":
            return self.send_file(name, files[name], commit)
        tree = [
            {"type": "file", "path": path, "size": len(content), "oid": digest_of(content)[:40]}
            | ({"lfs": {"oid": digest_of(content), "size": len(content), "pointerSize": 1}} if large else {})
            for path, content in files.items()
            for large in [len(content) > LARGE]
        ]
        body = json.dumps(tree if kind == "tree" else {"id": repository, "sha": commit}).encode()
        self.begin(200, len(body))
        self.wfile.write(body)

    do_HEAD = do_GET

    def send_file(self, name, content, commit):
        hub = self.server
        start = 0 if hub.ignore_ranges else int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        headers = {"ETag": f'"{digest_of(content)}"', "X-Repo-Commit": commit}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self.begin(206 if start else 200, len(content) - start, headers)
        if self.command == "GET":
            hub.transfers.append((name, start))
            end = hub.cut_at
            if hub.cut_once and len(content) > LARGE:
                hub.cut_at = None
            self.wfile.write((content[::-1] if hub.corrupt else content)[start:end])
