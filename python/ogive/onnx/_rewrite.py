"""Applies the rules to a model.

Each matrix product with a constant becomes a Linear node, and each activation an Activation node.
The other rules then merge them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ogive.onnx import _layers, _rules, _values
from ogive.onnx._padding import skip_padding
from ogive.onnx._rules import Job, Refusal
from ogive.onnx._values import DOMAIN, label, operand, operator
from ogive.onnx._weights import Weights

_LAYERS = (
    _layers.MatMulToLinear,
    _layers.GemmToLinear,
    _layers.FusedMatMulToLinear,
    _layers.FusedGemmToLinear,
    _layers.AttentionToLinear,
    _layers.GatherToEmbedding,
)
_IN_ORDER = (
    *_LAYERS,
    _layers.SkipNormApart,
    _layers.SkipNormAndSumApart,
    _rules.BiasIntoLinear,
    _rules.ActivationByValue,
    _rules.ActivationIntoLinear,
    _rules.ActivationBeforeReshape,
    _rules.GatedBlock,
    _rules.PlainBlock,
    _rules.ShapeOfReshape,
    _rules.ReshapedBlock,
    _rules.GatedActivation,
    _rules.BiasIntoActivation,
    _rules.BiasIntoGate,
    _rules.BiasIntoUp,
)
# Other operators that may hold a weight, and its position among their inputs.
_FUSED = {"Attention": 1, "Einsum": 1, "EmbedLayerNormalization": 2, "GemmFastGelu": 1}


@dataclass(frozen=True)
class Settings:
    int8: bool
    fast: bool
    layers: str  # "none", "blocks" or "all"
    skip: Sequence[str]
    skip_padding: bool


def _run(job: Job) -> tuple[list[Refusal], list[Refusal]]:
    left, unmerged = list[Refusal](), list[Refusal]()
    for rule in _IN_ORDER:
        replaces = rule in (*_LAYERS, _rules.ActivationByValue)
        (left if replaces else unmerged).extend(rule(job).apply())
        RemoveUnusedNodesPass()(job.model)  # or they would count as readers
    if unused := set(job.skip) - job.skipped:
        raise ValueError(f"`skip` {min(unused)!r} names no linear layer")
    explained = {refusal.result for refusal in left}
    for node in job.model.graph.all_nodes():
        has_weight = (
            node.op_type in _FUSED
            and _values.constant(operand(node, _FUSED[node.op_type])) is not None
        )
        if has_weight and label(node) not in explained:
            reason = f"the weight is inside {operator(node)}"
            left.append(Refusal(_layers.MatMulToLinear.__name__, reason, label(node)))
    return left, unmerged


def _weights_of_blocks(job: Job) -> set[str | None]:
    """Their names, from a trial on a copy of the graph."""
    copy = job.model.clone()
    _run(trial := replace(job, model=copy, weights=Weights(copy, int8=False), wanted=None))
    blocks = (node for node in copy.graph.all_nodes() if operator(node) == f"{DOMAIN}.FeedForward")
    matrices = trial.weights.matrices
    return {matrices[x].source.name for block in blocks for x in block.inputs[1:] if x in matrices}


def rewrite(model: ir.Model, settings: Settings) -> tuple[list[Refusal], list[Refusal]]:
    """Changes the model in place. Returns the refusals to replace a node, and those to merge."""
    RemoveUnusedNodesPass()(model)
    with _values.inferred(model):
        job = Job(model, Weights(model, settings.int8), settings.fast, settings.skip, None)
        if settings.layers != "all":
            job.wanted = _weights_of_blocks(job) if settings.layers == "blocks" else set()
        refusals = _run(job)
    for graph in model.graph.subgraphs():  # the pass leaves their initializers
        for name, value in list(graph.initializers.items()):
            if not (value.uses() or value.is_graph_input() or value.is_graph_output()):
                del graph.initializers[name]
    if settings.skip_padding:
        skip_padding(model)
    return refusals
