"""A server on loopback with as much of the hub's API as a download needs."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "someone/tiny"


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET" and content and self.path.endswith(self.server.stalls_at):
            self.wfile.write(content[:10])
            self.server.stalled.set()
            self.rfile.read()  # Until the client leaves.
        elif self.command == "GET":
            self.wfile.write(content)

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        found = re.fullmatch(rf"(?:/api/models)?/{NAME}(?:/(\w+)/([^/]+)/?(.*))?", path)
        if not found:
            return self._send(404, X_Error_Code="RepoNotFound")
        action, revision, name = found.groups()
        commit = hub.branches.get(revision or "main", revision)
        if (files := hub.commits.get(commit)) is None:
            return self._send(404, X_Error_Code="RevisionNotFound")
        if action == "tree":
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": _digest(content)}
                for name, content in files.items()
            ]
            return self._send(200, json.dumps(entries).encode())
        if action != "resolve":
            return self._send(200, json.dumps({"id": NAME, "sha": commit}).encode())
        if name not in files:
            return self._send(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        hub.downloads += [name] * (self.command == "GET")
        return self._send(200, files[name], ETag=f'"{_digest(files[name])}"', X_Repo_Commit=commit)

    do_HEAD = do_GET  # noqa: N815


class LocalHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.branches, self.downloads = {}, {}, []
        self.stalls_at, self.stalled = (), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, folder, branch="main"):
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.branches[branch] = commit = _digest(repr(files).encode())
        self.commits[commit] = files
