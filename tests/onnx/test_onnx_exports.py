"""Small models with random weights, from both of PyTorch's exporters."""

import warnings
from collections import Counter

import onnx
import pytest
import torch
import transformers
from graphs import normal, operators, relative_error, run

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {**SIZES, "vocab_size": 100, "bos_token_id": 0, "eos_token_id": 0, "use_cache": False}
#: The configuration, its activation, and the linear layers of each attention.
MODELS = {
    "bert": (transformers.BertConfig(intermediate_size=128, **TEXT), "gelu", 4),
    "gpt2": (transformers.GPT2Config(**TEXT), "gelu_tanh", 2),
    "vit": (transformers.ViTConfig(intermediate_size=128, image_size=32, **SIZES), "gelu", 4),
    "llama": (transformers.LlamaConfig(intermediate_size=128, **TEXT), "silu", 4),
}


class LastHiddenState(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        mask = {} if x.is_floating_point() else {"attention_mask": x >= 0}
        return self.model(x, **mask).last_hidden_state


def sample(name, batch, tokens):
    if name == "vit":
        return normal(batch, 3, 32, 32)
    return (abs(normal(batch, tokens)) * 20).astype("int64")


def export(name, dynamo, path):
    torch.manual_seed(0)
    model = LastHiddenState(transformers.AutoModel.from_config(MODELS[name][0])).eval()
    for parameter in model.parameters():  # wide enough for the forms of GELU to differ
        parameter.data += 0.15 * torch.randn_like(parameter)
    axes = {"x": {0: "batch"} if name == "vit" else {0: "batch", 1: "tokens"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (torch.from_numpy(sample(name, 2, 7)),),
            path,
            input_names=["x"],
            dynamo=dynamo,
            verbose=False,
            # The default is the Gelu operator, and before version 20 it is spelled out.
            opset_version=None if dynamo else 17,
            **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
        )


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", MODELS)
def test_an_export(cli, capsys, name, dynamo):
    _, activation, projections = MODELS[name]
    export(name, dynamo, "in.onnx")
    capsys.readouterr()
    cli(f"audit in.onnx --expect {activation}")
    original = onnx.load("in.onnx")
    feeds = [{"x": sample(name, *shape)} for shape in ((1, 1), (3, 20))]

    whole = {f"FeedForward:{activation}": 2, "Linear:identity": 2 * projections}
    alone = {f"{'Gated' if name == 'llama' else 'Activation'}:{activation}": 2}
    # The other form of GELU would give an error of 1e-4.
    for flags, due, bound in (
        ("--layers none", alone, 5e-6),
        ("--layers all", whole, 5e-6),
        ("--int8", whole, 0.05),
    ):
        cli(f"convert in.onnx out.onnx {flags}")
        assert Counter(kind for kind in operators("out.onnx") if ":" in kind) == due
        converted = onnx.load("out.onnx")
        assert converted.graph.input == original.graph.input
        assert converted.graph.output == original.graph.output
        for feed in feeds:
            assert relative_error(run("out.onnx", 2, **feed)[0], run("in.onnx", **feed)[0]) < bound

    if name == "llama":
        cli("convert in.onnx out.onnx --int8 --skip q_proj")
        assert operators("out.onnx").count("Linear:identity") == 6
