"""How `ogive convert` replaces a model and its data."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from block_model import X, a_model, save_with_external_data  # noqa: F401
from graphs import relative_error, run


def kind_of(path):
    """Which conversion the file is, after a check that it runs."""
    (due,), (got,) = run("in.onnx", x=X), run(str(path), x=X)
    assert relative_error(got, due) < 0.03
    return "int8" if relative_error(got, due) > 1e-5 else "float32"


@pytest.mark.parametrize("how", [os.rename, shutil.copy])
@pytest.mark.parametrize("kept", ["kept.onnx", "out.onnx.bak"])
def test_another_models_data_is_left_alone(cli, how, kept):
    save_with_external_data("in.onnx", "weights.bin")
    cli("convert in.onnx out.onnx --layers all")
    how("out.onnx", kept)
    for number in (1, 2, 1):
        assert f"out.onnx and out.onnx.{number}.data" in cli("convert in.onnx out.onnx --int8")
        assert (kind_of(kept), kind_of("out.onnx")) == ("float32", "int8")
        assert len(list(Path().glob("*.data"))) == 2


def test_the_originals_data_is_left_alone(cli):
    save_with_external_data("out.onnx", "out.onnx.data")
    shutil.copy("out.onnx", "original.model")
    cli("convert original.model out.onnx --int8")
    assert (kind_of("original.model"), kind_of("out.onnx")) == ("float32", "int8")


def test_replaced_files_keep_their_modes(cli):
    save_with_external_data("in.onnx", "weights.bin")
    cli("convert in.onnx out.onnx")
    assert os.stat("out.onnx.data").st_mode == os.stat("in.onnx").st_mode
    modes = {"out.onnx": 0o640, "out.onnx.data": 0o600}
    for name, mode in modes.items():
        os.chmod(name, mode)
    cli("convert in.onnx out.onnx --int8")
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes


def test_an_output_that_is_a_link_into_another_folder(cli):
    save_with_external_data("in.onnx", "weights.bin")
    os.mkdir("store")
    os.mkdir("served")
    os.symlink("../store/v1.onnx", "served/out.onnx")
    for flags, kind in (("--layers all", "float32"), ("--int8", "int8")):
        cli(f"convert in.onnx served/out.onnx {flags}")
        assert kind_of("served/out.onnx") == kind_of("store/v1.onnx") == kind
        assert os.path.islink("served/out.onnx")
        assert sorted(os.listdir("store")) == ["v1.onnx", "v1.onnx.data"]


def test_at_every_step_the_output_is_the_old_model_or_the_new(cli, monkeypatch):
    """A kill can come between any two changes to the folder."""
    save_with_external_data("in.onnx", "weights.bin")
    cli("convert in.onnx out.onnx --layers all")
    seen = []

    def watched(change):
        return lambda *paths, **more: (change(*paths, **more), seen.append(kind_of("out.onnx")))[0]

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    cli("convert in.onnx out.onnx --int8")
    assert seen == sorted(seen)
    assert set(seen) == {"float32", "int8"}
    assert sorted(Path().glob("out*")) == [Path("out.onnx"), Path("out.onnx.data")]
