"""int8 embedding tables."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch_int8 import assert_near, is_int8, quantized

import ogive.torch as ot

pytestmark = pytest.mark.filterwarnings("error:the weight of")

ROWS, WIDTH = 2**14, 64
IDS = torch.tensor([[0, 7, ROWS - 1], [7, 1, 2]])


class Scaled(nn.Embedding):
    def forward(self, ids):
        return 8 * super().forward(ids)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(ROWS, WIDTH), nn.Linear(WIDTH, ROWS, bias=False)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return self.head(self.table(ids))


@pytest.mark.parametrize("kind", [nn.Embedding, Scaled])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("ids", [IDS, IDS.int().T, IDS[0, 1]])
def test_a_look_up(kind, dtype, ids):
    table = kind(ROWS, WIDTH, padding_idx=0, dtype=dtype)
    ours = quantized(table)
    assert_near(ours(ids), table(ids))
    assert torch.equal(ours(ids), ours.weight.dequantize()[ids] * (8 if kind is Scaled else 1))
    assert not ours(torch.tensor(0)).any()
    assert ours(IDS[:0]).shape == (0, 3, WIDTH)


@pytest.mark.parametrize("index", [-1, ROWS])
def test_an_index_out_of_range(index):
    with pytest.raises(IndexError, match=f"index {index} is out of range for a table of {ROWS}"):
        quantized(nn.Embedding(ROWS, WIDTH))(torch.tensor([3, index]))


@pytest.mark.parametrize(
    "table", [lambda: nn.Embedding(ROWS - 1, WIDTH), lambda: nn.Embedding(ROWS, WIDTH, max_norm=1)]
)
def test_tables_that_stay_float(table):
    assert list(ot.quantize(model := nn.Sequential(table())).tensors_left) == ["0.weight"]
    assert not is_int8(model[0])


@pytest.mark.parametrize(
    ("skip", "int8", "left"),
    [
        ([], [True, True], {}),
        (["table"], [False, True], {"table.weight": "4.19 MB, as it was skipped"}),
        (["head"], [False, False], {"table.weight": "4.19 MB, as head keeps the same floats"}),
    ],
)
def test_a_tied_head(skip, int8, left, tmp_path):
    model = Tied()
    truth = model(IDS)
    report = ot.quantize(model, skip=skip)
    assert ([is_int8(model.table), is_int8(model.head)], report.tensors_left) == (int8, left)
    assert (model(IDS) - truth).norm() < 0.03 * truth.norm()
    ot.save_quantized(model, tmp_path / "file")
    assert (tmp_path / "file").stat().st_size < report.bytes_after + 1000
    with torch.device("meta"):
        loaded = Tied()
    ot.load_quantized(loaded, tmp_path / "file")
    for each in (model, loaded, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert (each.head.weight is each.table.weight) == (int8[0] == int8[1])
        assert torch.equal(each(IDS), model(IDS))


def test_ties_outlast_a_new_type_and_float_weights():
    floats = Tied()
    model = quantized(floats).bfloat16().float()
    assert is_int8(model.head)
    assert model.head.weight is model.table.weight
    model.load_state_dict(floats.state_dict())
    assert model.head.weight is model.table.weight
    assert torch.equal(model(IDS), floats(IDS))


@pytest.mark.usefixtures("fresh_compiler")
@torch.no_grad()
def test_compiling_and_exporting():
    model = quantized(Tied())
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    program = torch.export.export(model, (IDS,))
    assert "ogive.rows" in program.graph_module.code
    for each in (compiled, program.module()):
        assert torch.equal(each(IDS), model(IDS))
