"""Reads TIMIT's recordings into frames of features, each with its phone."""

import re
from pathlib import Path

import kaldi_native_fbank as kaldi
import numpy as np
import soundfile
import torch
from scipy.signal import savgol_filter
from torch import Tensor

from studies.sources import TIMIT, Files

# The usual folding of TIMIT's 61 labels into 39 phones. The glottal stop, q, is not scored.
PHONES = re.findall(
    r"\S+",
    """aa/ao ae ah/ax/ax-h aw ay b ch d dh dx eh er/axr ey f g hh/hv ih/ix iy jh k l/el m/em n/en/nx
    ng/eng ow oy p r s sh/zh t th uh uw/ux v w y z h#/pau/epi/bcl/dcl/gcl/pcl/tcl/kcl""",
)
_UNSCORED = -1
_CLASSES = {label: at for at, phone in enumerate(PHONES) for label in phone.split("/")}
_CLASSES["q"] = _UNSCORED

_CORE_TEST_SPEAKERS = re.findall(
    r"\S+",
    """fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0
    mjdh0 mjln0 mjmp0 mklt0 mlll0 mlnt0 mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0""",
)
_SAMPLE_SPEAKERS = 16
_RATE, _LENGTH, _STEP = 16_000, 400, 160  # Kaldi's default frames, in samples
_CONTEXT = 5  # frames on each side


def speakers(files: Files, full: bool) -> list[list[str]]:
    """Those for training, for validation and for testing, each like "train/fcjf0"."""
    found = sorted({name.rpartition("/")[0] for name in files})
    if full and (tested := [name for name in found if name.startswith("test/")]):
        core = [f"test/{name}" for name in _CORE_TEST_SPEAKERS]
        train, valid = sorted({*found} - {*tested}), sorted({*tested} - {*core})
        if not (train and valid and {*core} <= {*tested}):
            raise ValueError(f"some speakers are missing from TRAIN or TEST. {TIMIT.origin}")
        return [train, valid, core]
    if len(found) < 3:
        raise ValueError(f"found {len(found)} speakers, and need three or more. {TIMIT.origin}")
    if not full and len(found) > _SAMPLE_SPEAKERS:
        found = [found[at * len(found) // _SAMPLE_SPEAKERS] for at in range(_SAMPLE_SPEAKERS)]
    # A name starts with the speaker's sex, so taking turns gives each part both.
    valid, test = found[1::8], found[2::4]
    return [sorted({*found} - {*valid, *test}), valid, test]


def _samples(path: Path) -> list[float]:
    try:
        samples, rate = soundfile.read(path)
    except soundfile.SoundFileError as error:
        raise ValueError(f"{path} is not SPHERE or WAV audio ({error}). {TIMIT.origin}") from None
    if rate != _RATE or samples.ndim != 1 or len(samples) < _LENGTH:
        raise ValueError(f"{path} must hold 25 ms or more, in mono at 16 kHz. {TIMIT.origin}")
    return list(32_768 * samples)  # Kaldi expects the range of 16-bit integers


def recording(audio: Path, labels: Path) -> tuple[Tensor, Tensor]:
    """Each frame's energy, 12 MFCCs and their 13 slopes, and the phone at its centre."""
    samples = _samples(audio)
    options = kaldi.MfccOptions()
    options.frame_opts.dither = 0  # its noise is not seeded
    mfcc = kaldi.OnlineMfcc(options)
    mfcc.accept_waveform(_RATE, samples)
    levels = np.stack([mfcc.get_frame(at) for at in range(mfcc.num_frames_ready)])
    slopes = savgol_filter(levels, 5, 1, deriv=1, axis=0, mode="nearest")

    centres = _LENGTH // 2 + _STEP * torch.arange(len(levels))
    phones = torch.full_like(centres, _UNSCORED)
    for line in labels.read_text("utf-8-sig", "replace").strip().split("\n"):
        fields = re.fullmatch(r"\s*(\d+)\s+(\d+)\s+(\S+)\s*", line)
        if not fields or fields[3] not in _CLASSES:
            raise ValueError(
                f"{labels}: {line!r} is not a start, an end and a phone. {TIMIT.origin}"
            )
        start, end = int(fields[1]), int(fields[2])
        if max(start, end) > len(samples) + _LENGTH:
            raise ValueError(f"{audio} ends before its labels do: is it truncated? {TIMIT.origin}")
        phones[(start <= centres) & (centres < end)] = _CLASSES[fields[3]]
    if phones.max() == _UNSCORED:
        raise ValueError(f"{labels} gives no frame a phone that is scored. {TIMIT.origin}")
    return torch.from_numpy(np.hstack([levels, slopes])), phones


def windows(files: Files, chosen: list[str]) -> tuple[Tensor, Tensor]:
    """Eleven frames around each scored frame of these speakers, and its phone."""
    names = [name for name in files if name.endswith(".wav") and name.rpartition("/")[0] in chosen]
    features, phones = zip(
        *(recording(files[n], files[f"{n[:-4]}.phn"]) for n in names), strict=True
    )
    rows, start = [], 0
    for some in phones:  # a window repeats its recording's first or last frame, past the ends
        around = torch.arange(len(some))[:, None] + torch.arange(-_CONTEXT, _CONTEXT + 1)
        rows.append(start + around.clamp(0, len(some) - 1)[some != _UNSCORED])
        start += len(some)
    scored = torch.cat(rows)
    return torch.cat(features)[scored].flatten(1), torch.cat(phones)[scored[:, _CONTEXT]]
