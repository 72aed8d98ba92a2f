"""`ogive apply` on files as people save them, and on broken ones."""

import errno
import io
import json
import os
import stat
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import save, save_file

import ogive
from oracle import BFLOAT16, E4M3, assert_same_bits, normal

X = normal(3, 4)


def npy(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asarray(array), **options)
    return stream.getvalue()


def npy_header(shape):
    stream = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


def one_tensor(dtype, shape, end):
    header = json.dumps({"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(4)


def tensors_in(data):
    return {name: dict(tensor) for name, tensor in safetensors.deserialize(data)}


def assert_file_holds(path, tensors):
    assert tensors_in(Path(path).read_bytes()) == tensors_in(save(tensors))


@pytest.mark.parametrize(
    "array",
    [
        X,
        X.astype(np.float16),
        X.astype(">f8"),
        np.asfortranarray(X),
        X.astype(np.int64),
        X > 0,
        np.float32(1),
        np.zeros((0, 3)),
    ],
)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy(cli, array, version):
    Path("in.npy").write_bytes(npy(array, version=version))
    assert cli("apply gelu in.npy out.npy") == ""
    assert_same_bits(np.load("out.npy"), ogive.gelu(array))


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("swish in.npy out.npy --beta 2", ogive.swish(X, 2)),
        ("leaky_relu --slope -.5 in.npy out.npy", ogive.leaky_relu(X, -0.5)),
        ("gelu in.npy --fast out.npy", ogive.gelu(X, fast=True)),
        ("gelu in.npy out.npy --dtype float16", ogive.gelu(X, dtype="float16")),
        ("mish in.npy out.npy --derivative 2", ogive.backward("mish", X, order=2)),
    ],
)
def test_options(cli, line, wanted):
    np.save("in.npy", X)
    cli(f"apply {line}")
    assert_same_bits(np.load("out.npy"), wanted)


def test_safetensors_keep_their_metadata_and_their_integers(cli):
    floats = {"a": X, "é b": X.astype(BFLOAT16), "q": X.astype(E4M3), "none": X[:0]}
    floats["one"] = np.array(1.0)
    others = {"ids": np.arange(3), "mask": X > 0}
    save_file(floats | others, "in.safetensors", {"format": "pt"})
    assert cli("apply silu in.safetensors out.safetensors") == "Copied unchanged: 'ids', 'mask'\n"
    results = {name: np.asarray(ogive.silu(x)) for name, x in floats.items()}
    assert_file_holds("out.safetensors", results | others)
    with safetensors.safe_open("out.safetensors", "numpy") as file:
        assert file.metadata() == {"format": "pt"}


def test_chosen_tensors(cli):
    tensors = {"a": X, "b": X, "scales": np.ones(2, ml_dtypes.float8_e8m0fnu)}
    save_file(tensors, "in.safetensors")
    cli("apply gelu in.safetensors out.safetensors --tensor a --tensor a")
    assert_file_holds("out.safetensors", tensors | {"a": ogive.gelu(X)})
    cli("apply gelu in.safetensors out.npy --tensor b")
    assert_same_bits(np.load("out.npy"), ogive.gelu(X))


def test_npy_in_fortran_order_to_safetensors(cli):
    Path("my data.NPY").write_bytes(npy(np.asfortranarray(X)))
    cli("apply gelu --dtype bfloat16", "my data.NPY", "out.safetensors")
    assert_file_holds("out.safetensors", {"my data": ogive.gelu(X, dtype=BFLOAT16)})


def test_in_place_through_a_link_keeps_the_link_and_the_mode(cli):
    np.save("data.npy", X)
    os.chmod("data.npy", 0o640)
    os.symlink("data.npy", "link.npy")
    cli("apply gelu link.npy link.npy")
    assert_same_bits(np.load("data.npy"), ogive.gelu(X))
    assert os.path.islink("link.npy")
    assert stat.S_IMODE(os.stat("data.npy").st_mode) == 0o640
    assert sorted(os.listdir()) == ["data.npy", "link.npy"]


def test_a_new_file_gets_the_usual_mode(cli):
    np.save("in.npy", X)
    cli("apply gelu in.npy out.safetensors")
    assert os.stat("out.safetensors").st_mode == os.stat("in.npy").st_mode


def refusal(cli, line):
    """The error, after a check that no file was made, changed or left behind."""
    Path("out.npy").write_text("precious")
    before = sorted(os.listdir())
    error = cli(line, fails=True)
    assert Path("out.npy").read_text() == "precious"
    assert sorted(os.listdir()) == before
    return error


BAD_FILES = {
    "empty.npy": (b"", "it is truncated"),
    "half-header.npy": (npy(X)[:40], "it is truncated"),
    "short.npy": (npy(X)[:-1], "promises 48 bytes (float32, shape (3, 4)) but it holds 47"),
    "huge.npy": (npy_header((2**40, 2**40)), f"promises {2**82} bytes"),
    "negative.npy": (npy_header((-1, -1)) + bytes(4), "impossible shape"),
    "bracket.npy": (npy(X).replace(b"4)", b"4("), "not a .npy file"),
    "two.npy": (npy(X) * 2, "were several arrays saved?"),
    "text.npy": (b"1.0, 2.0, 3.0\n", "not a .npy file"),
    "complex.npy": (npy(X + 1j), "holds complex64 data"),
    "strings.npy": (npy(["1"]), "holds <U1 data"),
    "pickle.npy": (npy(X.astype(object)), "holds Python objects"),
    "bfloat16.npy": (npy(X.astype(BFLOAT16)), "how NumPy saves bfloat16"),
    "data.npz": (b"PK", "must end in .npy or .safetensors"),
    "empty.safetensors": (b"", "it is truncated"),
    "short.safetensors": (save({"x": X})[:-1], "it is truncated"),
    "header.safetensors": (b"\xff" * 64, "not a .safetensors file"),
    "huge.safetensors": (one_tensor("F32", [2**40], 2**42), "it is truncated"),
    "fp4.safetensors": (one_tensor("F4", [8], 4), "choose from 'x' with --tensor"),
    "nothing.safetensors": (save({}), "holds no tensors"),
    "ids.safetensors": (save({"ids": np.arange(3)}), "choose from 'ids' with --tensor"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(cli, name):
    data, message = BAD_FILES[name]
    Path(name).write_bytes(data)
    error = refusal(cli, f"apply gelu {name} out.npy")
    assert name in error
    assert message in error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gleu in.npy out.npy", "gelu_tanh"),
        ("gelu in.npy out.npy --alpha 2", "gelu takes no alpha"),
        ("gelu absent.npy out.npy", "absent.npy: there is no such file"),
        ("gelu folder.npy out.npy", "folder.npy: it is not a file"),
        ("gelu in.npy folder.npy", "folder.npy: it is not a file"),
        ("gelu in.npy absent/out.npy", "there is no folder"),
        ("gelu in.npy out.txt", "must end in .npy or .safetensors"),
        ("gelu in.npy out.npy --dtype bfloat16", ".npy cannot hold bfloat16"),
        ("gelu in.npy out.npy --tensor a", "--tensor is for .safetensors"),
        ("gelu in.safetensors out.npy", ".npy holds one array"),
        ("gelu in.safetensors out.npy --tensor c", "has no tensor 'c'; it has 'a', 'b'"),
    ],
)
def test_bad_arguments(cli, line, message):
    np.save("in.npy", X)
    save_file({"a": X, "b": X}, "in.safetensors")
    os.mkdir("folder.npy")
    assert message in refusal(cli, f"apply {line}")


@pytest.mark.parametrize("step", ["numpy.save", "os.fsync"])
def test_a_full_disk(cli, monkeypatch, step):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    np.save("in.npy", X)
    monkeypatch.setattr(step, fail)
    error = refusal(cli, "apply gelu in.npy out.npy")
    assert "out.npy: it could not be written" in error
    assert "No space left" in error


@pytest.mark.parametrize(
    ("kind", "shape"), [("F4", [2, 6]), ("F4", [12, 1]), ("F6_E2M3", [2, 4]), ("F6_E3M2", [8])]
)
def test_packed_tensors_are_copied_but_not_changed(cli, kind, shape):
    header = {
        "w": {"dtype": kind, "shape": shape, "data_offsets": [0, 6]},
        "h": {"dtype": "F32", "shape": [3, 4], "data_offsets": [6, 54]},
    }
    text = json.dumps(header).encode()
    data = len(text).to_bytes(8, "little") + text + b"abcdef" + X.tobytes()
    Path("in.safetensors").write_bytes(data)
    for option in ("", "--tensor h"):
        assert "Copied unchanged: 'w'" in cli(f"apply gelu in.safetensors out.safetensors {option}")
        written = tensors_in(Path("out.safetensors").read_bytes())
        assert written["w"] == tensors_in(data)["w"]
        assert written["h"]["data"] == ogive.gelu(X).tobytes()
    error = cli("apply gelu in.safetensors out.safetensors --tensor w", fails=True)
    assert f"holds {kind} data" in error


def test_the_name_that_safetensors_reserves_is_refused(cli):
    np.save("__metadata__.npy", X)
    assert "reserves the name" in cli("apply gelu __metadata__.npy out.safetensors", fails=True)
    assert os.listdir() == ["__metadata__.npy"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_group_and_mode(cli):
    np.save("x.npy", X)
    os.chown("x.npy", 1234, 5678)
    os.chmod("x.npy", 0o640)
    cli("apply gelu x.npy x.npy")
    status = os.stat("x.npy")
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o640)
