"""patch on small random models from transformers. Nothing is downloaded."""

import copy

import pytest
import torch
from torch_forms import products

import ogive.torch as ot

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.usefixtures("any_size")

TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, **TOKENS}
WIDE = {**SIZES, "intermediate_size": 40}
GROUPED = {**WIDE, "num_key_value_heads": 1, "head_dim": 8}
T5 = {**SIZES, "d_ff": 40, "d_kv": 8, "num_decoder_layers": 1, "decoder_start_token_id": 0}
WHISPER = {
    **{
        f"{half}_{k}": v
        for half in ("encoder", "decoder")
        for k, v in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 40)]
    },
    **{"d_model": 16, "num_mel_bins": 4, "max_source_positions": 6, "decoder_start_token_id": 1},
    **TOKENS,
}

# By class: the configuration, and what the report says of each block.
FAMILIES = {
    "GPT2LMHeadModel": (SIZES, "c_fc -> gelu_tanh -> c_proj"),
    "BertForMaskedLM": (WIDE, "intermediate.dense -> gelu -> output.dense"),
    "RobertaForMaskedLM": (WIDE, "intermediate.dense -> gelu -> output.dense"),
    "DistilBertForMaskedLM": ({**SIZES, "hidden_dim": 40}, "lin1 -> gelu -> lin2"),
    "T5ForConditionalGeneration": (
        {**T5, "feed_forward_proj": "gated-gelu"},
        "wi_0 and wi_1 -> gelu_tanh -> wo",
    ),
    "ViTForImageClassification": ({**WIDE, "image_size": 8, "patch_size": 4}, "fc1 -> gelu -> fc2"),
    "WhisperForConditionalGeneration": (WHISPER, "fc1 -> gelu -> fc2"),
    "LlamaForCausalLM": (GROUPED, "gate_proj and up_proj -> silu -> down_proj"),
    "GemmaForCausalLM": (GROUPED, "gate_proj and up_proj -> gelu_tanh -> down_proj"),
    "Phi3ForCausalLM": (GROUPED, "gate_up_proj -> silu -> down_proj"),
    "ModernBertForMaskedLM": (
        {**WIDE, "cls_token_id": 1, "sep_token_id": 2},
        "Wi -> gelu -> Wo",
    ),
    "BloomForCausalLM": (SIZES, "dense_h_to_4h -> gelu_tanh -> dense_4h_to_h"),
    "GPTNeoXForCausalLM": (WIDE, "dense_h_to_4h -> gelu -> dense_4h_to_h"),
    "OPTForCausalLM": ({**SIZES, "ffn_dim": 40, "word_embed_proj_dim": 16}, "fc1 -> ReLU -> fc2"),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def build(family, **changes):
    kind = getattr(transformers, family)
    model = kind(kind.config_class(**{**FAMILIES[family][0], **changes}))
    with torch.no_grad():  # large enough for the forms of GELU to differ, and no bias is zero
        for name, parameter in model.named_parameters():
            if ".q." not in name:  # T5 does not scale its attention, and training would be chaotic
                parameter += 0.3 * torch.randn_like(parameter)
    return model.eval()


def batch(model):
    ids = torch.randint(3, 50, (2, 7))
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(2, 3, 8, 8), "labels": torch.tensor([0, 1])}
    if model.main_input_name == "input_features":
        return {"input_features": torch.randn(2, 4, 12), "labels": ids}
    return {"input_ids": ids, "labels": ids}


def assert_rounding_apart(found, expected):
    """The tanh form in place of the exact one is at least five times as far."""
    assert (found - expected).norm() <= 3e-6 * expected.norm()


@each_family
@pytest.mark.parametrize("ffn", [False, True])
def test_outputs_agree(family, ffn):
    model = build(family)
    inputs, keys, printed = batch(model), list(model.state_dict()), repr(model)
    with torch.no_grad():
        expected = model(**inputs).logits
        report = ot.patch(model, ffn=ffn)
        assert_rounding_apart(model(**inputs).logits, expected)
        assert report.swapped or family == "OPTForCausalLM"
        assert set(report.fused.values()) == ({FAMILIES[family][1]} if ffn else set())
        assert not report.unfused
        layers = 3 if " and " in FAMILIES[family][1] else 2
        assert products(model, **inputs) == len(report.linear) == layers * len(report.fused)
        assert list(model.state_dict()) == keys
        ot.unpatch(model)
        assert repr(model) == printed
        assert torch.equal(model(**inputs).logits, expected)


@each_family
@torch.no_grad()
def test_every_linear_layer_runs_our_kernel(family):
    model = build(family)
    inputs = batch(model)
    expected = model(**inputs).logits
    report = ot.patch(model, ffn=True, linear=True)
    kinds = (torch.nn.Linear, transformers.Conv1D)
    layers = [name for name, module in model.named_modules() if isinstance(module, kinds)]
    assert (list(report.linear), report.linear_left) == (layers, {})
    assert products(model, **inputs) == len(layers)
    assert_rounding_apart(model(**inputs).logits, expected)


def test_the_tolerance_tells_the_forms_apart():
    exact = build("BertForMaskedLM")
    other, inputs = build("BertForMaskedLM", hidden_act="gelu_new"), batch(exact)
    other.load_state_dict(exact.state_dict())
    expected = exact(**inputs).logits
    with pytest.raises(AssertionError):
        assert_rounding_apart(expected + (other(**inputs).logits - expected) / 5, expected)


def loss_curve(model, steps=12):
    torch.manual_seed(1)
    optimizer, inputs, losses = torch.optim.SGD(model.parameters(), 0.02), batch(model), []
    for _ in range(steps):
        loss = model.train()(**inputs).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@each_family
def test_training_follows_the_unpatched_loss_curve(family):
    original = build(family)
    swapped, layers = copy.deepcopy(original), copy.deepcopy(original)
    ot.patch(swapped)
    ot.patch(layers, ffn=True, linear=True)
    expected = loss_curve(original)
    assert expected[-1] < expected[0]
    assert loss_curve(swapped) == pytest.approx(expected, rel=2e-5)
    assert loss_curve(layers) == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("family", ["BertForMaskedLM", "LlamaForCausalLM"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(family, reentrant):
    model = build(family, use_cache=False)
    expected = loss_curve(copy.deepcopy(model), 3)
    ot.patch(model, ffn=True)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    assert loss_curve(model, 3) == pytest.approx(expected, rel=2e-5)


FORMS = {
    **dict.fromkeys(["gelu", "gelu_python"], "GELU(approximate='none', flush=True)"),
    **dict.fromkeys(
        ["gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"],
        "GELU(approximate='tanh', flush=True)",
    ),
    "quick_gelu": "GELU(approximate='sigmoid', flush=True)",
    **dict.fromkeys(["silu", "swish"], "SiLU(flush=True)"),
    "mish": "Mish(flush=True)",
    "relu2": "ReLU2(flush=True)",
    "sigmoid": "Sigmoid()",
    "tanh": "Tanh()",
}


@pytest.mark.parametrize("key", transformers.activations.ACT2FN)
def test_every_activation_that_transformers_has(key):
    model = torch.nn.Sequential(transformers.activations.ACT2FN[key])
    report = ot.patch(model)
    if key in FORMS:
        assert repr(model[0]) == f"ogive.{FORMS[key]}"
    elif key == "gelu_10":
        assert model(torch.tensor(30.0)) == 10
    else:
        assert not report.swapped
        assert report.left or key == "linear"


def test_the_built_module_counts_and_not_the_configuration():
    model = build("GemmaForCausalLM")
    model.config.hidden_act = "gelu"
    ot.patch(model)
    assert "approximate='tanh'" in repr(model.model.layers[0].mlp.act_fn)


def test_calls_inside_a_forward_are_reported():
    report = ot.patch(build("WhisperForConditionalGeneration"))
    assert report.left == {"model.encoder": "WhisperEncoder: it calls gelu inside its forward"}


def test_experts_are_reported():
    model = transformers.GptOssModel(transformers.GptOssConfig(**GROUPED, num_local_experts=4))
    report = ot.patch(model, ffn=True)
    assert "it calls sigmoid" in report.left["layers.0.mlp.experts"]
    assert report.unfused["layers.0.mlp.experts"] == "its weights are not in linear layers"


def test_t5_with_its_last_layer_kept_in_float32():
    model = build("T5ForConditionalGeneration").half()
    ot.patch(model, ffn=True)
    block, x = model.encoder.block[0].layer[1].DenseReluDense, torch.randn(5, 16).half()
    block.wo.float()
    found = block(x)
    ot.unpatch(model)
    assert found.dtype == torch.float32
    assert (found - block(x)).norm() <= torch.finfo(torch.float16).eps * found.norm()


def test_bert_in_chunks_with_its_hidden_states():
    model = build("BertForMaskedLM", chunk_size_feed_forward=1)
    inputs = {**batch(model), "output_hidden_states": True}
    expected = torch.stack(model(**inputs).hidden_states)
    ot.patch(model, ffn=True)
    assert_rounding_apart(torch.stack(model(**inputs).hidden_states), expected)


@pytest.mark.parametrize("patch_first", [False, True])
def test_lora(patch_first):
    peft = pytest.importorskip("peft")

    def adapted(model):
        torch.manual_seed(2)
        config = peft.LoraConfig(r=2, target_modules=["up_proj"], layers_to_transform=[0])
        return peft.get_peft_model(model, config)

    model = build("LlamaForCausalLM")
    expected = loss_curve(adapted(copy.deepcopy(model)))
    if patch_first:
        ot.patch(model, ffn=True)
    model = adapted(model)
    if not patch_first:
        report = ot.patch(model, ffn=True)
        assert [name[-12:] for name in (*report.unfused, *report.fused)] == [
            "layers.0.mlp",
            "layers.1.mlp",
        ]
        assert len(report.swapped) == 2
        (reason,) = report.unfused.values()
        assert reason == "up_proj wraps other layers"
    assert loss_curve(model) == pytest.approx(expected, rel=2e-5)


def test_a_saved_model_loads_without_ogive(tmp_path):
    model = build("GPT2LMHeadModel")
    inputs = batch(model)
    expected = model(**inputs).logits
    ot.patch(model, ffn=True)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert "ogive" not in repr(loaded)
    assert torch.equal(loaded(**inputs).logits, expected)


@pytest.mark.usefixtures("fresh_compiler")
@pytest.mark.parametrize("family", ["GPT2LMHeadModel", "BertForMaskedLM", "Phi3ForCausalLM"])
def test_a_patched_model_compiles_whole(family):
    model = build(family, use_cache=False)
    ids = batch(model)["input_ids"]
    expected = model(ids).logits
    ot.patch(model, ffn=True, linear=True)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert_rounding_apart(compiled(ids).logits, expected)
