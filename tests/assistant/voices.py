"""Piper draws noise at random, and now and then the smallest Whisper mishears the result."""

import json

from lexel.assistant.voice.speech import DEFAULT_VOICE, _find_voice


def steady_voice(folder):
    """The default voice without its noise, so that a text always sounds the same."""
    original, path = _find_voice(DEFAULT_VOICE), folder / "steady.onnx"
    config = json.loads(original.with_suffix(".onnx.json").read_bytes())
    config["inference"] |= {"noise_scale": 0, "noise_w": 0}
    path.with_suffix(".onnx.json").write_text(json.dumps(config))
    path.symlink_to(original)
    return path
