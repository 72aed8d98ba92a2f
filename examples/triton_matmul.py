"""gelu(x @ weight + bias) in one Triton kernel, with the exact GELU in its epilogue.

Without a GPU, set TRITON_INTERPRET=1.
"""

import torch
import triton
import triton.language as tl

import ogive.triton

TILE = 64


@triton.jit
def linear_gelu_kernel(x, weight, bias, y, tokens, inputs, outputs, TILE: tl.constexpr):
    row = (tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE))[:, None]
    column = (tl.program_id(1).to(tl.int64) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, inputs, TILE):
        k = start + tl.arange(0, TILE).to(tl.int64)
        a = tl.load(x + row * inputs + k[None, :], (row < tokens) & (k[None, :] < inputs), 0.0)
        b_mask = (k[:, None] < inputs) & (column < outputs)
        total = tl.dot(a, tl.load(weight + k[:, None] * outputs + column, b_mask, 0.0), total)
    total += tl.load(bias + column, column < outputs, 0.0)
    # The sum is still float32, so the store is the only rounding to 16 bits.
    inside = (row < tokens) & (column < outputs)
    tl.store(y + row * outputs + column, ogive.triton.gelu(total), inside)


def linear_gelu(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """x is [tokens, inputs] and the weight is [inputs, outputs]. All three are contiguous."""
    (tokens, inputs), outputs = x.shape, weight.shape[1]
    y = x.new_empty(tokens, outputs)
    grid = triton.cdiv(tokens, TILE), triton.cdiv(outputs, TILE)
    linear_gelu_kernel[grid](x, weight, bias, y, tokens, inputs, outputs, TILE)
    return y


if __name__ == "__main__":
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    x, weight, bias = (torch.randn(size).half() / 2 for size in [(100, 80), (80, 150), 150])
    exact = torch.nn.functional.gelu(x.double() @ weight.double() + bias)
    print("largest error:", (linear_gelu(x, weight, bias) - exact).abs().max().item())
