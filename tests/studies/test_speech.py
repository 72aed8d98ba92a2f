"""TIMIT's two layouts, its frames and its speakers."""

import shutil

import numpy as np
import pytest
import soundfile
import torch

from studies import speech, timit
from studies.__main__ import main
from studies.sources import TIMIT

SPEAKER = ["train/faaa0"]


@pytest.fixture
def corpus(data, tmp_path):
    shutil.copytree(data / "TRAIN", tmp_path / "TIMIT" / "TRAIN")
    return tmp_path


def test_the_corpus_and_the_sample_read_alike(corpus, tmp_path_factory):
    sample = tmp_path_factory.mktemp("sample")
    for sphere in corpus.rglob("*.WAV"):
        assert sphere.read_bytes().startswith(b"NIST_1A")
        riff = sample / f"dr1-{sphere.parent.name}/{sphere.name}".lower()
        riff.parent.mkdir(exist_ok=True)
        soundfile.write(riff, *soundfile.read(sphere, dtype="int16"))
        shutil.copy(sphere.with_suffix(".PHN"), riff.with_suffix(".phn"))
    licensed, free = TIMIT.find(corpus), TIMIT.find(sample)
    assert list(licensed) == list(free)
    assert {path.stem for path in licensed.values()} == {"SI1", "SX1", "SX2"}  # and not SA1
    assert all(map(torch.equal, timit.windows(licensed, SPEAKER), timit.windows(free, SPEAKER)))


def test_frames_phones_and_windows(tmp_path):
    files = {"train/faaa0/si1.wav": tmp_path / "audio", "train/faaa0/si1.phn": tmp_path / "labels"}
    # The amplitude grows by e ** 0.1 a frame, so the logarithm of the energy grows by 0.2.
    time = np.arange(400 + 19 * 160)
    tone = 0.1 * np.exp(time / 1600) * np.sin(time * np.pi / 8)
    soundfile.write(tmp_path / "audio", tone, 16_000, format="NIST")
    # The frames' centres are 200, 360, 520 and so on.
    (tmp_path / "labels").write_bytes(b"0 360 h#\r\n360 521 ao\r\n521 900 q\r\n900 3440 aa\r\n")
    frames, _ = timit.recording(*files.values())
    assert frames.shape == (20, 26)
    assert frames[2:-2, 13].tolist() == pytest.approx([0.2] * 16, abs=1e-3)

    x, y = timit.windows(files, SPEAKER)
    assert [timit.PHONES[at][:2] for at in y] == ["h#"] + ["aa"] * 17
    assert torch.equal(x[0], frames[[0] * 6 + [1, 2, 3, 4, 5]].flatten())
    assert torch.equal(x[3], frames[:11].flatten())  # frames 3 and 4 are context only
    assert torch.equal(x[-1], frames[[14, 15, 16, 17, 18] + [19] * 6].flatten())


def test_61_labels_fold_into_39():
    assert len(timit.PHONES) == 39
    assert len({"q", *"/".join(timit.PHONES).split("/")}) == 61


def test_no_speaker_is_in_two_parts():
    train = [f"train/{sex}{number:03}0" for sex in "fm" for number in range(231)]
    valid = [f"test/m{number:03}1" for number in range(144)]
    core = [f"test/{name}" for name in timit._CORE_TEST_SPEAKERS]
    files = dict.fromkeys(f"{name}/si1.wav" for name in train + valid + core)
    assert timit.speakers(files, True) == [train, valid, core]
    assert len(set(core)) == 24

    few = timit.speakers(files, False)
    assert [len(part) for part in few] == [10, 2, 4]
    assert len(set().union(*few)) == 16

    del files["test/mdab0/si1.wav"]
    with pytest.raises(ValueError, match="some speakers are missing"):
        timit.speakers(files, True)
    with pytest.raises(ValueError, match="need three or more"):
        timit.speakers(dict.fromkeys(list(files)[:2]), False)


def test_only_training_frames_set_the_scale(corpus):
    files = TIMIT.find(corpus)
    before = speech._examples.__wrapped__(tuple(files.items()), False)
    (tested,) = timit.speakers(files, False)[2]
    audio = files[f"{tested}/si1.wav"]
    soundfile.write(audio, soundfile.read(audio)[0] / 4, 16_000)
    after = speech._examples.__wrapped__(tuple(files.items()), False)
    assert [torch.equal(a[0], b[0]) for a, b in zip(before, after, strict=True)] == [1, 1, 0]


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("SI1.WAV", lambda path: path.write_bytes(path.read_bytes()[:9000]), "is it truncated"),
        ("SI1.WAV", lambda path: path.write_bytes(b""), "is not SPHERE or WAV audio"),
        ("SI1.WAV", lambda path: soundfile.write(path, np.zeros(12_000), 8000), "at 16 kHz"),
        ("SI1.WAV", lambda path: soundfile.write(path, np.zeros((12_000, 2)), 16_000), "in mono"),
        ("SI1.WAV", lambda path: path.unlink(), "found no .wav file for"),
        ("SI1.PHN", lambda path: path.unlink(), "found no .phn file for"),
        ("SI1.PHN", lambda path: path.write_text("0 900 xx"), "'0 900 xx' is not a start"),
        ("SI1.PHN", lambda path: path.write_text(""), "'' is not a start"),
        ("SI1.PHN", lambda path: path.write_text("0 900 q"), "gives no frame a phone"),
        ("SI1.PHN", lambda path: path.write_bytes(b"\xff\xfe0"), "is not a start"),
    ],
)
def test_damage_is_named(corpus, name, spoil, message):
    spoil(corpus / "TIMIT/TRAIN/DR1/FAAA0" / name)
    with pytest.raises((OSError, ValueError), match=message) as caught:
        timit.windows(TIMIT.find(corpus), SPEAKER)
    assert "SI1." in str(caught.value)
    assert TIMIT.origin in str(caught.value)


@pytest.mark.parametrize("named", [False, True])
def test_missing_data_says_where_to_get_it(tmp_path, capsys, named):
    assert main(["speech", "--out", str(tmp_path), *["--data", str(tmp_path)] * named]) == 1
    assert "Linguistic Data Consortium" in capsys.readouterr().err
