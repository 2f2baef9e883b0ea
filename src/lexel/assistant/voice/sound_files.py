"""Sound files to samples and back, through PyAV's FFmpeg."""

import io

import av
import numpy as np
from numpy.typing import NDArray

from lexel.errors import FormatError, InputError

Samples = NDArray[np.float32]

MAX_SECONDS = 600
# Playlists and the like make FFmpeg open other files and addresses, so only these are read.
_CONTAINERS = "wav,w64,aiff,caf,flac,mp3,aac,ogg,matroska,mov"
# format: (container, codec, samples a second). OpenAI's raw format is at 24 kHz.
FORMATS: dict[str, tuple[str, str, int | None]] = {
    "wav": ("wav", "pcm_s16le", None),
    "flac": ("flac", "flac", None),
    "mp3": ("mp3", "libmp3lame", 24_000),
    "opus": ("ogg", "libopus", 24_000),
    "aac": ("adts", "aac", 24_000),
    "pcm": ("s16le", "pcm_s16le", 24_000),
}


def read_samples(data: bytes, rate: int) -> Samples:
    """The sound in a file's bytes, in mono at `rate` samples a second."""
    resampler = av.AudioResampler(format="flt", layout="mono", rate=rate)
    parts, length = [np.zeros(0, np.float32)], 0
    allowed = {"format_whitelist": _CONTAINERS}
    try:
        with av.open(io.BytesIO(data), "r", options=allowed, metadata_errors="ignore") as file:
            for frame in file.decode(file.streams.audio[0]):
                length += frame.samples
                if length > MAX_SECONDS * frame.sample_rate:
                    raise InputError(f"the audio is longer than the limit of {MAX_SECONDS} seconds")
                parts += [part.to_ndarray()[0] for part in resampler.resample(frame)]
            parts += [part.to_ndarray()[0] for part in resampler.resample(None)]
    except InputError:
        raise
    except (av.FFmpegError, IndexError, ValueError, OSError):
        raise FormatError(
            "the audio is damaged, or is not WAV, FLAC, MP3, AAC, Ogg, WebM or MP4"
        ) from None
    return np.nan_to_num(np.concatenate(parts))


def write_samples(samples: Samples, rate: int, format: str) -> bytes:
    container, codec, new_rate = FORMATS[format]
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = rate
    data = io.BytesIO()
    with av.open(data, "w", container, options={"fflags": "bitexact"}) as file:  # no tags
        stream = file.add_stream(codec, rate=new_rate or rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        file.mux(stream.encode(frame) + stream.encode(None))
    return data.getvalue()
