"""`--skip-padding` keeps the bits of real tokens, or refuses."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch
import transformers
from graphs import build, normal, operators, run, session

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 100}
IDS = np.int64(3 + abs(normal(5, 9)) * 20)
#: Full, padded on the right, on the left and in the middle, and with no real token.
MASK = np.int64([[1] * 9, [1] * 4 + [0] * 5, [0] * 6 + [1] * 3, [1, 0, 0] * 3, [0] * 9])
FEED = {"input_ids": IDS, "attention_mask": MASK}


class Encoder(torch.nn.Module):
    """Gives the tokens, and what pooling makes of them."""

    def __init__(self, kind):
        super().__init__()
        more = {
            "hidden_dim" if kind == "distilbert" else "intermediate_size": 128,
            "pad_token_id": 1,
        }
        config = transformers.AutoConfig.for_model(kind, **SIZES, **more)
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, input_ids, attention_mask):
        tokens = self.model(input_ids, attention_mask=attention_mask).last_hidden_state
        return tokens, tokens[:, 0], (tokens * attention_mask[..., None]).sum(1)


@pytest.mark.parametrize(
    ("kind", "dynamo"),
    [
        *(
            (kind, False)
            for kind in ("bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "modernbert")
        ),
        ("bert", True),
    ],
)
def test_real_tokens_keep_their_bits(cli, capsys, kind, dynamo):
    torch.manual_seed(0)
    axes = {name: {0: "batch", 1: "tokens"} for name in FEED}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Encoder(kind).eval(),
            tuple(map(torch.from_numpy, FEED.values())),
            "in.onnx",
            input_names=list(FEED),
            dynamo=dynamo,
            verbose=False,
            **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
        )
    capsys.readouterr()
    cli("convert in.onnx all.onnx --int8")
    cli("convert in.onnx out.onnx --int8 --skip-padding")
    assert not any(kind.startswith(("Linear", "FeedForward")) for kind in operators("out.onnx"))
    (tokens, *pooled), (due, *pooled_due) = run("out.onnx", **FEED), run("all.onnx", **FEED)
    assert np.array_equal(tokens[MASK == 1], due[MASK == 1])
    assert all(map(np.array_equal, pooled, pooled_due))
    assert np.isfinite(tokens).all()
    assert not np.array_equal(tokens, due)


def save(body, inputs=""):
    start = "e = Gather(table, input_ids); h = MatMul(e, Square); m = Cast<to=6>(attention_mask);"
    inputs = f"int64[B, T] input_ids, int64[B, T] attention_mask{inputs}"
    arrays = {"one": np.int64([1]), "last": np.int64(-1), "taps": normal(9, 9, 1)}
    arrays |= {"heads": np.int64([0, 0, 2, 16]), "whole": np.int64([0, 0, 32])}
    onnx.save(build(start + body, inputs, table=normal(100, 32), **arrays), "in.onnx")


ATTENTION = "a = com.microsoft.Attention<num_heads=2>(h, Up, b96, m); y = MatMul(a, Square)"


@pytest.mark.parametrize("flags", ["--int8", "--layers all"])
def test_fused_attention_from_several_threads(cli, flags):
    save(ATTENTION)
    np.savez("a.npz", **FEED)
    cli(f"convert in.onnx all.onnx {flags}")
    cli(f"convert in.onnx out.onnx {flags} --skip-padding --inputs a.npz")
    feeds = [{"input_ids": IDS, "attention_mask": np.roll(MASK, shift, 0)} for shift in range(20)]
    skipping, plain = session("out.onnx", 2), session("all.onnx")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: skipping.run(None, feed)[0], feeds))
    for feed, y in zip(feeds, results, strict=True):
        is_real = feed["attention_mask"] == 1
        assert np.array_equal(y[is_real], plain.run(None, feed)[0][is_real])
    assert not results[0][1, 4:].any()


@pytest.mark.parametrize(
    ("body", "inputs", "named"),
    [
        ("y = Conv(h, taps)", "", "Conv"),
        ("y = ReduceSum(h, one)", "", "ReduceSum"),
        ("y = Gather<axis=1>(h, last)", "", "Gather"),
        ("y = Softmax<axis=1>(h)", "", "Softmax"),
        ("t = Transpose<perm=[0, 2, 1]>(h); y = MatMul(t, Square)", "", "Transpose"),
        (ATTENTION.replace(", m)", ")"), "", "MultiHeadAttention"),
        (
            'y = com.microsoft.MultiHeadAttention<num_heads=2>(q, h, h, "", m)',
            ", float[] q",
            "MultiHeadAttention",
        ),
        (
            "k = Reshape(h, heads); c = Concat<axis=1>(past, k); y = Reshape(c, whole)",
            ", float[] past",
            "Concat",
        ),
        (
            "q = Reshape(h, heads); k = Transpose<perm=[0, 1, 3, 2]>(q); s = MatMul(q, k);"
            "y = Softmax(s)",
            "",
            "Softmax",
        ),
    ],
    ids=[
        "convolution",
        "plain sum",
        "last token",
        "softmax",
        "mixer",
        "no mask",
        "cross",
        "cache",
        "no mask on the scores",
    ],
)
def test_a_graph_in_which_padding_may_reach_a_real_token(cli, body, inputs, named):
    save(body, inputs)
    error = cli("convert in.onnx out.onnx --int8 --skip-padding", fails=True)
    assert f"--skip-padding cannot be sure that the {named} which gives" in error


def test_other_refusals(cli):
    onnx.save(build("y = MatMul(x, Up)"), "in.onnx")
    assert "needs --int8" in cli("convert in.onnx out.onnx --skip-padding", fails=True)
    error = cli("convert in.onnx out.onnx --int8 --skip-padding", fails=True)
    assert "needs a model with the inputs input_ids and attention_mask" in error
    save("y = Neg(h)")
    cli("convert in.onnx out.onnx --int8 --skip-padding")
    with pytest.raises(Exception, match=r"the mask has shape \[5, 8\] but x has \[5, 9, 32\]"):
        run("out.onnx", input_ids=IDS, attention_mask=MASK[:, 1:].copy())
