import os
import re
import subprocess
import sys

from tests.material import ROOT, SMOLLM3, hub_folder


def demo(**environment):
    command = [sys.executable, ROOT / "scripts" / "demo.py"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_shows_tokens_speed_and_the_round_trip():
    hub_folder(SMOLLM3)
    done = demo(HF_HUB_OFFLINE="1")
    assert done.returncode == 0, done.stderr
    report = done.stdout.partition(f"{SMOLLM3}: 128,256 tokens")[2]
    assert "The| fox| counted| |204|81| stars|." in report
    assert re.search(r"speed +[\d,]+ MB/s.*\n +instruction set +\w+.*\n +round trip +exact", report)
