"""Downloading a backbone's pretrained weights."""

import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

CREATE_BACKBONE_SCRIPT = (
    "from equinet.models.backbone import Backbone; Backbone('resnet18.a1_in1k', True, 64)"
)


def test_hub_mirror_is_requested_despite_overflowing_timeout(tmp_path):
    requested_paths = []

    class EmptyMirrorHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), EmptyMirrorHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        # The hub client reads these variables when it is imported, so it needs a new process.
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
        }
        process = subprocess.run(
            [sys.executable, "-c", CREATE_BACKBONE_SCRIPT],
            env=environment,
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert any(path.endswith("model.safetensors") for path in requested_paths)
    assert "could not get backbone" in process.stderr
