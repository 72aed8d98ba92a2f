"""`skip_padding`. The models are small and random."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import sentence_transformers as st
import torch
import transformers
from torch import nn
from torch_int8 import quantized

import ogive.torch as ot
from ogive.transformers import OgiveConfig

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 96}
TOKENS = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
FAMILIES = {
    **{name: {"intermediate_size": 96} for name in ("bert", "roberta", "xlm-roberta", "mpnet")},
    "distilbert": {"hidden_dim": 96},
    "modernbert": {"intermediate_size": 96, "cls_token_id": 0, "sep_token_id": 2},
}
RIGHT = torch.arange(12) < torch.tensor([[12], [5], [1], [0]])


def tiny(family="bert", kind=transformers.AutoModel, **changes):
    fields = {**SIZES, **TOKENS, **FAMILIES[family], **changes}
    return kind.from_config(transformers.AutoConfig.for_model(family, **fields)).eval()


@torch.no_grad()
def run(model, mask):
    ids = torch.randint(3, 96, mask.shape, generator=torch.Generator().manual_seed(0))
    return model(ids.masked_fill(mask == 0, 1), mask.long())


def assert_skips(ours, whole, mask=RIGHT):
    found, expected = run(ours, mask), run(whole, mask)
    assert torch.equal(found[0][mask], expected[0][mask])
    assert found[0].isfinite().all()
    assert not torch.equal(found[0], expected[0])
    if "pooler_output" in expected:
        assert torch.equal(found.pooler_output, expected.pooler_output)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("attention", ["eager", None])
def test_real_tokens_keep_their_bits(family, attention):
    model = tiny(family, attn_implementation=attention)
    ours, whole = quantized(model, skip_padding=True), quantized(model)
    for mask in (RIGHT, RIGHT.flip(1), torch.rand(RIGHT.shape) < 0.5):
        assert_skips(ours, whole, mask)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_classifier_gives_the_same_logits(family):
    model = tiny(family, transformers.AutoModelForSequenceClassification)
    ours, whole = quantized(model, skip_padding=True), quantized(model)
    for mask in (RIGHT[:3], RIGHT[:3].flip(1)):
        assert torch.equal(run(ours, mask).logits, run(whole, mask).logits)


def test_threads_have_masks_of_their_own():
    model = tiny()
    ours, whole = quantized(model, skip_padding=True), quantized(model)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda mask: assert_skips(ours, whole, mask), torch.rand(40, 4, 12) < 0.5))


@torch.no_grad()
def test_a_mask_does_not_outlive_its_call():
    model, x = tiny(), torch.randn(*RIGHT.shape, 64)
    ours = quantized(model, skip_padding=True)
    with pytest.raises(IndexError):
        ours(torch.full(RIGHT.shape, 1000), RIGHT)
    assert torch.equal(ours.encoder(x)[0], quantized(model).encoder(x)[0])


def test_copies_and_checkpoints_keep_the_option(tmp_path):
    model = tiny()
    model.save_pretrained(tmp_path / "float")
    ours, whole = quantized(model, skip_padding=True), quantized(model)
    ours.save_pretrained(tmp_path / "int8")
    ot.save_quantized(ours, tmp_path / "file")
    ot.load_quantized(filled := tiny(), tmp_path / "file", skip_padding=True)
    load, config = transformers.AutoModel.from_pretrained, OgiveConfig(skip_padding=True)
    for each in (
        *(copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), filled),
        *(load(tmp_path / "int8"), load(tmp_path / "float", quantization_config=config)),
    ):
        assert_skips(each, whole)


def test_sentence_transformers(tmp_path):
    words = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", "a", "b"]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    for part in (tiny(), tokenizer):
        part.save_pretrained(tmp_path)
    model, texts, rows = st.SentenceTransformer(str(tmp_path)), ["a b b a b", "b"], []
    ours, whole = quantized(model, skip_padding=True), quantized(model)
    ours[0].model.encoder.layer[0].output.dense.register_forward_hook(lambda *a: rows.append(a[2]))
    assert (ours.encode(texts) == whole.encode(texts)).all()
    assert rows[0].any(-1).sum(-1).tolist() == [7, 3]


class Smoothed(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x + x.roll(1, 1))


def with_mixing(model):
    layer = model.encoder.layer[1]
    layer.intermediate = Smoothed(layer.intermediate)
    return model


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tiny(is_decoder=True), "the model cannot skip padding: it is a decoder"),
        (lambda: with_mixing(tiny()), "layer.1.intermediate is a Smoothed, which may mix tokens"),
        (lambda: nn.Sequential(nn.Linear(64, 64)), "is for BertModel.* but Sequential holds none"),
    ],
)
def test_what_cannot_be_sure_is_refused(build, message):
    model = build()
    with pytest.raises(ValueError, match=message):
        ot.quantize(model, skip_padding=True)
    assert "Int8" not in repr(model)


def test_a_module_that_is_added_later_turns_it_off():
    model = tiny()
    ours, whole = (with_mixing(quantized(model, skip_padding=each)) for each in (True, False))
    assert torch.equal(run(ours, RIGHT)[0], run(whole, RIGHT)[0])
