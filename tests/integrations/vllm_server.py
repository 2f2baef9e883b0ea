"""The part of vLLM's server that needs no GPU: from a request to ids, and from ids to a reply."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.material import SMOLLM3, hub_folder

ENVIRONMENT = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1"}


@contextmanager
def serving(mode):
    """Gives a function that posts to the server, and returns the status and the JSON."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("vllm"), "launch", "render", hub_folder(SMOLLM3)]
    command += ["--tokenizer-mode", mode, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]

    def post(route, **body):
        headers = {"Content-Type": "application/json"}
        url = f"http://127.0.0.1:{port}{route}"
        try:
            reply = urllib.request.urlopen(
                urllib.request.Request(url, json.dumps(body).encode(), headers)
            )
        except urllib.error.HTTPError as error:
            reply = error
        return reply.status, json.load(reply)

    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, env=os.environ | ENVIRONMENT, stdout=log, stderr=log)
        try:
            while server.poll() is None:
                with suppress(urllib.error.URLError):
                    post("/tokenize", prompt="Hi")
                    break
                time.sleep(0.5)
            else:
                log.seek(0)
                raise AssertionError(log.read()[-6000:])
            yield post
        finally:
            server.kill()
            server.wait()
