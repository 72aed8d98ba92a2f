"""Checks that serve the files of more than one release."""

import torch

import ogive.torch as ot


@torch.no_grad()
def check_patched_model(folder, outputs):
    """Returns it unpatched."""
    model = torch.load(folder / "patched.pt", weights_only=False)
    x, y = (torch.from_numpy(outputs[f"patched_{name}"]) for name in "xy")
    torch.testing.assert_close(model(x), y)
    assert repr(model).count("ogive.GELU") == 2
    ot.unpatch(model)
    torch.testing.assert_close(model(x), y)
    assert "ogive" not in repr(model)
    return model
