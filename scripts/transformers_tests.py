"""Run transformers' common tokenizer tests on Lexel, and again on their own back end.

The tests come from the source package of the installed version, and stay in the user's cache. It
fails if a test passes only without Lexel.
"""

import os
import subprocess
import sys
import sysconfig
import tarfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import platformdirs

MODELS = {
    "GPT2Tokenizer": "openai-community/gpt2",
    "RobertaTokenizer": "FacebookAI/roberta-base",
    "BertTokenizer": "google-bert/bert-base-uncased",
    "T5Tokenizer": "google-t5/t5-small",
}
# The package leaves out each model's own test class, so these stand in for them.
HEADER = """
import os, unittest, pytest, transformers
from . import test_tokenization_common as common

if os.environ["ON_LEXEL"]:
    from lexel.compat.transformers import patch
    patch()
    pytestmark = pytest.mark.filterwarnings("error:Lexel leaves")
"""
CLASS = """
class Test{name}{mixin}(common.{mixin}, unittest.TestCase):
    tokenizer_class = rust_tokenizer_class = transformers.{name}
    from_pretrained_id = {model!r}
"""


def unpacked_tests() -> Path:
    name = f"transformers-{version('transformers')}"
    folder = platformdirs.user_cache_path("lexel-tests")
    if not (archive := folder / f"{name}.tar.gz").exists():
        download = ["download", "--quiet", "--no-deps", "--no-binary=transformers", "-d", folder]
        subprocess.run(
            [sys.executable, "-m", "pip", *download, name.replace("-", "==")], check=True
        )
    with tarfile.open(archive) as source:
        wanted = [one for one in source if one.name.startswith(f"{name}/tests/")]
        source.extractall(folder, wanted, filter="data")
    tests = folder / name / "tests"
    (tests / "fixtures").mkdir(exist_ok=True)
    (tests / "__init__.py").touch()
    sample = Path(sysconfig.get_path("stdlib"), "LICENSE.txt").read_text()[:4000]
    (tests / "fixtures/sample_text.txt").write_text(sample)
    classes = [
        CLASS.format(name=name, model=model, mixin=mixin)
        for name, model in MODELS.items()
        for mixin in ("TokenizerTesterMixin", "TokenizersBackendTesterMixin")
    ]
    (tests / "test_models.py").write_text(HEADER + "".join(classes))
    return tests


def outcomes(tests: Path, on_lexel: bool) -> dict[str, str]:
    report = tests / f"{'lexel' if on_lexel else 'original'}.xml"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--junitxml={report}"]
    environment = os.environ | {
        "ON_LEXEL": "1" if on_lexel else "",
        "LEXEL_CACHE": str(tests / "cache"),
    }
    command.append("tests/test_models.py")
    subprocess.run(command, cwd=tests.parent, env=environment, stdout=subprocess.DEVNULL)
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        kinds = {child.tag for child in case}
        result = "failed" if kinds & {"failure", "error"} else "skipped" if kinds else "passed"
        found[f"{case.get('classname')}::{case.get('name')}"] = result
    return found


def main() -> int:
    tests = unpacked_tests()
    ours, theirs = outcomes(tests, on_lexel=True), outcomes(tests, on_lexel=False)
    print("| back end | passed | failed | skipped |\n|---|---|---|---|")
    for name, found in (("Lexel", ours), ("its own", theirs)):
        tally = Counter(found.values())
        print(f"| {name} | {tally['passed']} | {tally['failed']} | {tally['skipped']} |")
    passed = [test for test in theirs if theirs[test] == "passed"]
    if lost := [test for test in passed if ours.get(test) != "passed"]:
        print(f"Only without Lexel (see {tests / 'lexel.xml'}):", *lost, sep="\n")
    return int(bool(lost) or not passed)


if __name__ == "__main__":
    sys.exit(main())
