"""Servers on loopback that stand in for the hosts of models and data."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@contextlib.contextmanager
def serving(handler, tls=None):
    """The running server, with its address as `url`. `tls` is an `ssl.SSLContext`, for HTTPS."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class HubHandler(Quiet):
    def do_HEAD(self):
        self.do_GET()

    def reply(self, body, commit):
        """With the headers that huggingface_hub needs."""
        part = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        self.send_response(206 if part else 200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        if part:
            size, start = len(body), int(part[1])
            body = body[start : int(part[2] or size) + 1]
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{size}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")


class DatasetHub(HubHandler):
    """The requests that `datasets` makes. The server has one `repository` at one `commit`, with `files` by name."""

    def entries(self):
        folders = {name.rpartition("/")[0] for name in self.server.files} - {""}
        found = [{"type": "directory", "path": name, "oid": self.server.commit} for name in folders]
        for name, content in self.server.files.items():
            found.append({"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()})
        return found

    def reply_json(self, content):
        self.reply(json.dumps(content).encode(), self.server.commit)

    def do_POST(self):
        wanted = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
        self.command = "GET"
        self.reply_json([entry for entry in self.entries() if entry["path"] in wanted])

    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        before, found, rest = unquote(address.path).partition(f"/{server.repository}")
        _, kind, _, name = [*rest.split("/", 3), "", "", ""][:4]
        if found and kind == "resolve" and name in server.files:
            return self.reply(server.files[name], server.commit)
        if found and kind == "tree":
            deep = "recursive=true" in address.query.lower()
            inside = [entry for entry in self.entries() if entry["path"].startswith(f"{name}/".lstrip("/"))]
            return self.reply_json([entry for entry in inside if deep or entry["path"].rpartition("/")[0] == name])
        if found and before == "/api/datasets":
            siblings = [{"rfilename": name} for name in server.files]
            return self.reply_json({"id": server.repository, "sha": server.commit, "siblings": siblings})
        self.send_response(404)
        self.send_header("X-Error-Code", "EntryNotFound" if found else "RepoNotFound")
        self.send_header("Content-Length", "0")
        return self.end_headers()


def use_as_hub(server, monkeypatch, cache):
    """Point this process's `huggingface_hub` and `datasets` at a server, and at an empty cache."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    settings = {
        "huggingface_hub.constants.ENDPOINT": server.url,
        "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE": server.url
        + "/{repo_id}/resolve/{revision}/{filename}",
        "huggingface_hub.constants.HF_HUB_CACHE": str(cache),
        "huggingface_hub.constants.HF_HUB_OFFLINE": False,
        "datasets.config.HF_ENDPOINT": server.url,
        "datasets.config.HF_HUB_OFFLINE": False,
        "datasets.config.HF_DATASETS_CACHE": cache,
        "datasets.config.DOWNLOADED_DATASETS_PATH": cache / "downloads",
        "datasets.config.HF_UPDATE_DOWNLOAD_COUNTS": False,  # these two would ask other hosts
        "datasets.config.USE_PARQUET_EXPORT": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(name, value)
