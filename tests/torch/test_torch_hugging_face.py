"""Quantised models in Hugging Face's libraries. The models are small and random."""

import copy
import json
import subprocess
import sys

import diffusers
import huggingface_hub
import peft
import pytest
import sentence_transformers as st
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch_int8 import assert_near, is_int8

import ogive.torch as ot
from ogive.torch import _quantize
from ogive.transformers import OgiveConfig

pytestmark = pytest.mark.filterwarnings("error:the weight of")

IDS = torch.tensor([[5, 17, 42]])
SIZES = {"vocab_size": 96, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
WIDE = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
HEADS = {**WIDE, "num_attention_heads": 2, "num_key_value_heads": 2}
SEQ2SEQ = {"d_model": 64, "decoder_start_token_id": 0}
BART = {
    f"{half}_{name}": value
    for half in ("encoder", "decoder")
    for name, value in (("layers", 1), ("ffn_dim", 96), ("attention_heads", 2))
}
FAMILIES = {
    "gpt2": ("AutoModelForCausalLM", {"n_embd": 64, "n_layer": 1, "n_head": 2}),
    "llama": ("AutoModelForCausalLM", {**HEADS, "tie_word_embeddings": True}),
    "bert": ("AutoModelForMaskedLM", HEADS),
    "t5": ("AutoModelForSeq2SeqLM", {**SEQ2SEQ, "d_ff": 96, "num_layers": 1}),
    "bart": ("AutoModelForSeq2SeqLM", {**SEQ2SEQ, **BART}),
    # Its checkpoints hold Q, K and V as one tensor, which the loader splits.
    "nomic_bert": ("AutoModelForMaskedLM", HEADS),
    "qwen3_moe": (
        "AutoModelForCausalLM",
        {**HEADS, "num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 64},
    ),
    # Its checkpoints leave out the table of positions.
    "marian": ("AutoModelForSeq2SeqLM", {**SEQ2SEQ, **BART, "decoder_vocab_size": 96}),
    "rwkv": ("AutoModelForCausalLM", {**WIDE, "num_hidden_layers": 2, "rescale_every": 1}),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def loader(family):
    return getattr(transformers, FAMILIES[family][0])


def tiny(family):
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family][1])
    return loader(family).from_config(config).eval()


@torch.no_grad()
def logits(model):
    decoder = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    return model(IDS, **decoder).logits


def assert_same_logits(one, other):
    """Of copies, since the last bits of MKL's products depend on the floats' alignment."""
    assert torch.equal(logits(copy.deepcopy(one)), logits(copy.deepcopy(other)))


def int8_layers(model):
    return [name for name, module in model.named_modules() if is_int8(module)]


@pytest.fixture(params=["float table", "int8 table"])
def either_table(request, monkeypatch):
    if request.param == "int8 table":
        monkeypatch.setattr(_quantize, "_LEAST_TABLE", 0)


@pytest.fixture
def complaints(caplog, monkeypatch):
    """What transformers has logged, which is where it tells of weights that it did not load."""
    monkeypatch.setattr(transformers.logging.get_logger(), "propagate", True)
    return lambda: [record.getMessage() for record in caplog.records]


@each_family
def test_a_quantised_model_is_near_the_original(family):
    model = tiny(family)
    truth = logits(copy.deepcopy(model))
    ot.quantize(model)
    assert len(int8_layers(model)) >= 5
    assert_near(logits(model), truth)
    if model.can_generate():
        assert model.generate(IDS, min_new_tokens=4, max_new_tokens=4).shape[1] >= 4


@each_family
@pytest.mark.usefixtures("either_table")
def test_saving_over_the_floats_and_loading(family, tmp_path, complaints):
    tiny(family).save_pretrained(tmp_path, max_shard_size="20KB")
    model = loader(family).from_pretrained(tmp_path)
    ot.quantize(model)
    for _ in range(2):
        model.save_pretrained(tmp_path, max_shard_size="20KB")
        known = len(complaints())
        loaded = loader(family).from_pretrained(tmp_path)
        assert complaints()[known:] == []
        assert int8_layers(loaded) == int8_layers(model)
        assert_same_logits(loaded, model)
        model = loaded


@each_family
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_quantising_while_loading(family, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(_quantize, "_LEAST_TABLE", 0)
    tiny(family).save_pretrained(tmp_path / "float")
    expected = loader(family).from_pretrained(tmp_path / "float", dtype=dtype)
    ot.quantize(expected, fast=True)
    options = {"dtype": dtype, "quantization_config": OgiveConfig(fast=True)}
    model = loader(family).from_pretrained(tmp_path / "float", **options)
    model.save_pretrained(tmp_path / "int8")
    truth = logits(expected)
    for each in (model, loader(family).from_pretrained(tmp_path / "int8")):
        assert (int8_layers(each), repr(each)) == (int8_layers(expected), repr(expected))
        assert torch.equal(logits(each), truth)


def test_no_layer_ever_holds_its_floats_while_loading(tmp_path):
    tiny("llama").save_pretrained(tmp_path)
    floats = []

    def note(module, _, weight):
        if isinstance(module, torch.nn.Linear) and not weight.is_meta:
            floats.append(tuple(weight.shape))

    with torch.nn.modules.module.register_module_parameter_registration_hook(note):
        config = OgiveConfig(skip=["down_proj"])
        model = loader("llama").from_pretrained(tmp_path, quantization_config=config)
    assert floats == [(64, 96), (96, 64)]  # the skipped layer, and the head that is tied
    assert len(int8_layers(model)) == 7


@pytest.mark.parametrize("how", ["skipped", "tied again"])
def test_a_float_head_stays_tied(how, tmp_path):
    model = tiny("gpt2")
    ot.quantize(model, skip=["lm_head"] * (how == "skipped"))
    model.tie_weights()
    model.save_pretrained(tmp_path)
    loaded = loader("gpt2").from_pretrained(tmp_path)
    assert loaded.lm_head.weight is loaded.transformer.wte.weight
    assert torch.equal(logits(loaded), logits(model))


@pytest.mark.usefixtures("either_table")
def test_a_checkpoint_loads_under_another_head(tmp_path):
    model = tiny("bert")
    ot.quantize(model)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModel.from_pretrained(tmp_path)
    assert torch.equal(loaded(IDS)[0], model.bert(IDS)[0])
    assert loaded.pooler.dense.weight.isfinite().all()


def test_a_checkpoint_that_does_not_name_ogive_loads_when_told(tmp_path):
    model = tiny("llama")
    ot.quantize(model)
    model.save_pretrained(tmp_path)
    del model.config.quantization_config
    model.config.save_pretrained(tmp_path)
    loaded = loader("llama").from_pretrained(tmp_path, quantization_config=OgiveConfig())
    assert torch.equal(logits(loaded), logits(model))


@pytest.mark.usefixtures("either_table")
def test_the_generation_config_is_restored(tmp_path):
    model = tiny("bart")
    model.generation_config.update(num_beams=4, max_length=7)
    ot.quantize(model)
    model.save_pretrained(tmp_path)
    ot.save_quantized(model, tmp_path / "own.safetensors")
    with torch.device("meta"):
        filled = tiny("bart")
    ot.load_quantized(filled, tmp_path / "own.safetensors")
    for loaded in (filled, loader("bart").from_pretrained(tmp_path)):
        assert loaded.generation_config.num_beams == 4
        assert torch.equal(loaded.generate(IDS), model.generate(IDS))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda stored: stored[:-1].clone(), r"up_proj\.weight cannot be loaded: .* bytes"),
        (lambda stored: torch.ones(3, 5), r"up_proj\.weight has shape \(3, 5\)"),
    ],
)
def test_a_damaged_checkpoint_is_refused(damage, message, tmp_path):
    model, key = tiny("llama"), "model.layers.0.mlp.up_proj.weight"
    ot.quantize(model)
    model.save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    save_file(tensors | {key: damage(tensors[key])}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=message):
        loader("llama").from_pretrained(tmp_path)


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(ValueError, match="version 2, which needs a newer Ogive"):
        OgiveConfig.from_dict({"quant_method": "ogive", "version": 2, "new": True})
    model = tiny("llama")
    model.save_pretrained(tmp_path)
    for options, message in (
        ({"quantization_config": OgiveConfig(skip=["absent"])}, "no module of that name"),
        ({"quantization_config": OgiveConfig(), "device_map": {"": "disk"}}, "CPU alone"),
    ):
        with pytest.raises(ValueError, match=message):
            loader("llama").from_pretrained(tmp_path, **options)
    model.config.quantization_config = {"quant_method": "gptq"}
    with pytest.raises(ValueError, match="already quantised, by gptq"):
        ot.quantize(model)
    assert not int8_layers(model)


@pytest.mark.parametrize("family", ["gpt2", "bert", "t5", "qwen3_moe"])
@pytest.mark.parametrize("size", [90, 100])
@pytest.mark.filterwarnings("ignore:the weight of")
def test_resizing_and_tying_int8_tables(family, size, monkeypatch, tmp_path):
    monkeypatch.setattr(_quantize, "_LEAST_TABLE", 0)
    model = tiny(family)
    is_tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    ot.quantize(model)
    before = logits(model)
    model.tie_weights()
    assert torch.equal(logits(model), before)
    assert is_int8(model.get_input_embeddings())
    for step in (lambda: model.resize_token_embeddings(size), lambda: ot.quantize(model)):
        step()
        assert (
            model.get_output_embeddings().weight is model.get_input_embeddings().weight
        ) == is_tied
        assert logits(model).shape[-1] == size
        assert_near(logits(model)[..., :90], before[..., :90])
        model.save_pretrained(tmp_path)
        assert_same_logits(loader(family).from_pretrained(tmp_path), model)
    assert is_int8(model.get_input_embeddings())


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_model_around_a_quantised_part_says_how_to_save_it(tmp_path):
    model = tiny("t5")
    model.save_pretrained(tmp_path)
    before = files(tmp_path)
    ot.quantize(model.encoder)
    with pytest.raises(RuntimeError, match="quantize on the whole model"):
        model.save_pretrained(tmp_path)
    assert files(tmp_path) == before
    layers = int8_layers(model)
    ot.quantize(model, skip=["*"])
    model.save_pretrained(tmp_path)
    loaded = loader("t5").from_pretrained(tmp_path)
    assert int8_layers(loaded) == layers
    assert_same_logits(loaded, model)


class OnTheHub(torch.nn.Module, huggingface_hub.PyTorchModelHubMixin):
    def __init__(self, width=64):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)


class Diffusing(diffusers.ModelMixin, diffusers.ConfigMixin):
    config_name = "config.json"

    @diffusers.configuration_utils.register_to_config
    def __init__(self, width=64):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)


@pytest.mark.parametrize(("kind", "part"), [(OnTheHub, ""), (Diffusing, ""), (Diffusing, "layer")])
def test_libraries_that_could_not_load_it_do_not_save_it(kind, part, tmp_path):
    model = kind()
    model.save_pretrained(tmp_path)
    before = files(tmp_path)
    ot.quantize(model.get_submodule(part))
    with pytest.raises(RuntimeError, match="save_quantized"):
        model.save_pretrained(tmp_path)
    assert files(tmp_path) == before


def test_a_new_head_while_quantising(tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    kind.from_config(tiny("bert").config).save_pretrained(tmp_path)
    options = {"num_labels": 5, "quantization_config": OgiveConfig()}
    with pytest.raises(RuntimeError, match="ignore_mismatched_sizes"):
        kind.from_pretrained(tmp_path, **options)
    model = kind.from_pretrained(tmp_path, **options, ignore_mismatched_sizes=True)
    assert logits(model).shape == (1, 5)


def test_an_adapter_with_its_own_classifier_loads_onto_int8(tmp_path):
    base = transformers.AutoModelForSequenceClassification.from_config(tiny("bert").config).eval()
    config = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    adapted = peft.get_peft_model(copy.deepcopy(base), config).eval()
    adapted.save_pretrained(tmp_path)
    ot.quantize(base)
    assert_near(logits(peft.PeftModel.from_pretrained(base, tmp_path)), logits(adapted))


def test_large_tensors_that_are_left_are_listed():
    report = ot.quantize(tiny("qwen3_moe"))
    assert report.tensors_left["model.layers.0.mlp.experts.gate_up_proj"] == "0.13 MB"
    assert report.linear_left == {"model.layers.0.mlp.gate": "it chooses experts"}
    assert "Large tensors left" in repr(report)


def test_adapters_stay_float_and_load_again(tmp_path):
    config = peft.LoraConfig(r=64, target_modules=["up_proj"], init_lora_weights=False)
    model = peft.get_peft_model(base := tiny("llama"), config).eval()
    truth, floats = logits(model), copy.deepcopy(model).unload()
    report = ot.quantize(model)
    assert [text for text in report.linear_left.values() if "adapter" in text] == [
        "it is an adapter"
    ] * 2
    assert is_int8(base.model.layers[0].mlp.up_proj.base_layer)
    assert_near(logits(model), truth)
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(peft.PeftModel.from_pretrained(floats, tmp_path)), truth)


TEXTS = ["a b c", "c a"]
RESULTS = f"""
def results(embedder, ranker, pipeline):
    texts = {TEXTS}
    scores = [guess["score"] for guess in pipeline("a [MASK] c")]
    return [embedder.encode(texts).tolist(), ranker.predict([texts]).tolist(), scores]
"""
LOAD = """
import json, os, sys
import ogive.torch
assert "transformers" not in sys.modules
import sentence_transformers as st, transformers
os.chdir(sys.argv[1])
try:
    transformers.AutoModel.from_pretrained("masked")
except RuntimeError:
    import ogive.transformers
    loaded = st.SentenceTransformer("embedder"), st.CrossEncoder("ranker")
    print(json.dumps(results(*loaded, transformers.pipeline("fill-mask", "masked"))))
"""


def test_a_new_process_loads_the_same_bits(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c"]
    words += [f"word{i}" for i in range(96 - len(words))]
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words)})
    for part in (tiny("bert"), tokenizer):
        part.save_pretrained(tmp_path / "masked")
    folder = str(tmp_path / "masked")
    embedder, ranker = st.SentenceTransformer(folder), st.CrossEncoder(folder)
    embedder.append(st.sentence_transformer.modules.Dense(64, 1024))
    embedder.append(st.sentence_transformer.modules.Dense(1024, 256))
    pipeline = transformers.pipeline("fill-mask", folder)
    for model in (embedder, ranker, pipeline.model):
        assert "int8" in ot.quantize(model).linear.values()
    embedder.save(str(tmp_path / "embedder"), create_model_card=False)
    ranker.save(str(tmp_path / "ranker"), create_model_card=False)
    pipeline.save_pretrained(folder)

    command = [sys.executable, "-c", RESULTS + LOAD, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Unknown quantization type, got ogive" in done.stderr
    exec(RESULTS, scope := {})
    assert json.loads(done.stdout or "null") == scope["results"](embedder, ranker, pipeline), (
        done.stderr
    )
