"""The stored models. Their pickles name this module and its classes, so those must not change."""

import torch
from torch import nn
from torch.nn import functional as F
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D


class OwnSwish(nn.Module):
    def forward(self, x):
        return x * torch.sigmoid(1.5 * x)


class OwnLinear(nn.Linear):
    def forward(self, x):
        return F.linear(x, self.weight, self.bias)


class OwnTransposed(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.randn(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class ToPatch(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = nn.Sequential(
            *(nn.Linear(8, 16), nn.GELU(), Conv1D(16, 16), NewGELUActivation()),
            *(OwnLinear(16, 16), OwnSwish(), OwnTransposed(16, 8)),
            nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True),
        )
        self.act = F.silu

    def forward(self, x):
        return self.act(self.steps(x))


class ToQuantize(nn.Module):
    """Has every kind of layer that 0.2 converted, and no step whose bits could vary."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 70)
        self.first, self.twin = nn.Linear(70, 70), nn.Linear(70, 70)
        self.conv, self.narrow = Conv1D(24, 70), nn.Linear(24, 64)
        self.own, self.transposed = OwnLinear(64, 64), OwnTransposed(64, 70)
        self.head = nn.Linear(70, 20, bias=False)
        self.twin.weight, self.head.weight = self.first.weight, self.table.weight

    def forward(self, ids):
        x = self.twin(self.first(self.table(ids)).relu())
        return self.head(self.transposed(self.own(self.narrow(self.conv(x).relu()))))
