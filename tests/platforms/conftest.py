import json
import shutil

import pytest

from lexel import _kernel
from tests.material import SMOLLM2, hub_folder
from tests.random_text import random_texts

MODELS = {"smollm2": SMOLLM2, "bert": "google-bert/bert-base-uncased", "t5": "google-t5/t5-small"}


@pytest.fixture
def tour_folder(tmp_path):
    """Real tokenizers of each kind, with the reference's ids, for `tour.py`."""
    import tokenizers

    folder, texts, ids = tmp_path / "tour", [t for t in random_texts(0, 300) if t.strip()], {}
    for name, model in MODELS.items():
        shutil.copytree(hub_folder(model), folder / name)
        theirs = tokenizers.Tokenizer.from_file(str(folder / name / "tokenizer.json"))
        ids[name] = [encoding.ids for encoding in theirs.encode_batch(texts)]
    cases = {"texts": texts, "ids": ids, "instruction_sets": _kernel.INSTRUCTION_SETS}
    (folder / "cases.json").write_text(json.dumps(cases))
    return folder
