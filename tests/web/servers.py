"""Running `lexel serve` as a user does, and calling it."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.material import ROOT

LEXEL = ["-m", "lexel"]
PARROT = ["-m", "tests.web.parrot"]
_ABSENT = ["torch", "transformers", "llama_cpp", "gguf", "faster_whisper", "piper", "av"]
ONLY_THE_SERVE_EXTRA = [
    "-c",
    f"import sys; sys.modules.update(dict.fromkeys({_ABSENT})); from lexel.cli import main; main()",
]


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)

    def refusal(self):
        """The status and the code, once the body is seen to have OpenAI's shape."""
        error = self.json()["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        assert error["message"] and "\n" not in error["message"]
        return self.status, error["code"]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    folder: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def call(self, path, body=None, headers=None, method=None):
        if isinstance(body, dict | list):
            body = json.dumps(body)
        with closing(self.connect()) as connection:
            method = method or ("GET" if body is None else "POST")
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read().decode())

    def client(self, api_key="unused"):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=api_key, max_retries=0)

    def wait_for_requests(self, count):
        wait_for(lambda: self.call("/health").json()["requests"] == count)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def command(folder, *arguments, program=LEXEL):
    place = ["--port", "0", "--data-dir", folder / "data"]
    return [sys.executable, *program, "serve", *map(str, [*place, *arguments])]


def environment():
    inherited = {name: value for name, value in os.environ.items() if name != "LEXEL_API_KEY"}
    return inherited | {"OMP_NUM_THREADS": "1"}


def refusal_to_start(folder, *arguments, program=LEXEL):
    done = subprocess.run(
        command(folder, *arguments, program=program),
        capture_output=True,
        text=True,
        env=environment(),
        timeout=120,
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@contextmanager
def running(folder, *arguments, program=LEXEL):
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command(folder, *arguments, program=program),
            stderr=output,
            cwd=ROOT,
            env=environment(),
        )

    def announced():
        assert process.poll() is None, log.read_text()
        return re.search(r"http://127\.0\.0\.1:(\d+)\n", log.read_text())

    try:
        yield Server(process, int(wait_for(announced, 500)[1]), folder)
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(30)
        finally:
            process.kill()
