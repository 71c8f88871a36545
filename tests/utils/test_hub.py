"""Downloads, from a server that the test starts on this machine."""

import hashlib
import http.server
import io
import threading
import urllib.error
import urllib.request

import pytest

import workbench as wb


@pytest.fixture
def server(tmp_path, monkeypatch):
    saved = io.BytesIO()
    wb.save({"weight": wb.arange(3)}, saved)
    data, requests = saved.getvalue(), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data[:100] if "short" in self.path else data)

        def log_message(self, *message):
            pass

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    monkeypatch.setattr(urllib.request, "_opener", direct)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        running.url, running.requests = f"http://127.0.0.1:{running.server_port}", requests
        running.digest = hashlib.sha256(data).hexdigest()[:8]
        yield running
        running.shutdown()


def test_a_checkpoint_is_fetched_once(server, tmp_path, capsys):
    name = f"model-{server.digest}.pth"
    for _ in range(2):
        state = wb.hub.load_state_dict_from_url(f"{server.url}/{name}?a=b", check_hash=True)
        assert state["weight"].tolist() == [0, 1, 2]
    assert len(server.requests) == 1 and "100%" in capsys.readouterr().err
    assert [each.name for each in (tmp_path / "hub/checkpoints").iterdir()] == [name]


@pytest.mark.parametrize(
    ("path", "digest", "error"),
    [
        ("a", "0000", RuntimeError),
        ("short", None, ConnectionError),
        ("absent", None, urllib.error.HTTPError),
    ],
)
def test_a_failed_download_changes_nothing(server, tmp_path, path, digest, error):
    target = tmp_path / "weights"
    target.write_text("old")
    with pytest.raises(error):
        wb.hub.download_url_to_file(f"{server.url}/{path}", target, digest, progress=False)
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


def test_what_is_refused_before_any_request(server):
    for path, message in (("..", "file_name"), ("", "file_name"), ("model.pth", "check_hash")):
        with pytest.raises(ValueError, match=message):
            wb.hub.load_state_dict_from_url(f"{server.url}/{path}", check_hash=True)
    with pytest.raises(ValueError, match="URL"):
        wb.hub.download_url_to_file("model.pth", "unused")
    assert not server.requests
