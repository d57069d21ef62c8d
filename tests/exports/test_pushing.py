"""The real client against a stand-in for the hub, on loopback."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from merf_lite.errors import MerfError
from merf_lite.exports.pushing import check_destination, push

TOKEN = "hf_stand_in"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        repo = self.server.repos.get(self.path.partition("?")[0].removeprefix("/api/models/"))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.reply({"error": "Invalid credentials in Authorization header"}, 401)
        elif self.path == "/api/whoami-v2":
            self.reply({"name": "me", "auth": {"accessToken": {"role": self.server.role}}})
        elif repo:
            files = [{"rfilename": name} for name in repo.get("files", ())]
            self.reply({"id": "me/model", "private": repo["private"], "siblings": files})
        else:
            self.reply({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})

    def do_POST(self):
        body, repos = self.rfile.read(int(self.headers["Content-Length"])), self.server.repos
        address = f"{constants.ENDPOINT}/me/model"
        if self.path == "/api/repos/create":
            asked = json.loads(body)
            is_private = asked.get("private") or asked.get("visibility") == "private"
            repos.setdefault(f"{asked['organization']}/{asked['name']}", {"private": is_private})
            self.reply({"url": address})
        elif self.path == "/api/validate-yaml":
            self.reply({})
        elif self.path.endswith("/preupload/main"):
            files = json.loads(body)["files"]
            self.reply({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        elif self.path.endswith("/commit/main") and not self.server.is_full:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            repos["me/model"].setdefault("files", {}).update({f["path"]: base64.b64decode(f["content"]) for f in files})
            self.reply({"commitUrl": f"{address}/commit/{'0' * 40}", "commitOid": "0" * 40})
        else:
            self.reply({"error": "Storage limit reached"}, 400)

    def reply(self, content, status=200, headers=()):
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos, server.is_full, server.role = {}, False, "write"
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_public", [False, True])
def test_every_file_arrives(hub, adapter, is_public):
    assert push(adapter, check_destination("model", "adapter", is_public)).endswith("/me/model")
    files = {path.name: path.read_bytes() for path in adapter.iterdir()}
    assert hub.repos == {"me/model": {"private": not is_public, "files": files}}


def test_a_private_push_never_goes_into_a_public_repository(hub, adapter):
    destination = check_destination("me/model", "adapter", is_public=False)
    hub.repos["me/model"] = {"private": False}
    for attempt in (lambda: push(adapter, destination), lambda: check_destination("me/model", "adapter", False)):
        with pytest.raises(MerfError, match="exists and is public"):
            attempt()
    assert "files" not in hub.repos["me/model"]


def test_a_wrong_name_or_token_is_found_before_the_export(hub, monkeypatch):
    with pytest.raises(MerfError, match="OWNER/NAME"):
        check_destination("a/b/c", "adapter", False)
    hub.role = "read"
    with pytest.raises(MerfError, match="may only read"):
        check_destination("me/model", "adapter", False)
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    with pytest.raises(MerfError, match=r"refused the token.*hf auth login"):
        check_destination("me/model", "adapter", False)


def test_a_failed_upload_keeps_the_export_and_says_how_to_try_again(hub, adapter):
    hub.is_full = True
    with pytest.raises(MerfError, match=r"Storage limit reached.* hf upload me/model .* --private"):
        push(adapter, check_destination("me/model", "adapter", False))
    assert (adapter / "export.json").is_file()


@pytest.mark.parametrize(("there", "then"), [("adapter", "merged"), ("merged", "adapter")])
def test_an_adapter_and_a_merged_model_never_share_a_repository(hub, there, then, request):
    hub.repos["me/model"] = {"private": True, "files": [path.name for path in request.getfixturevalue(there).iterdir()]}
    assert check_destination("me/model", there, False).repo == "me/model"
    with pytest.raises(MerfError, match="loads only the adapter"):
        check_destination("me/model", then, False)
