"""The matrix products of a layer in PyTorch, each fused with the step that follows it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tabpfn_ext.backbone.runtime import Runtime, cpu_has


def affine(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    """Use this wherever there is a bias. On Apple's GPUs, `F.linear` with a bias can silently drop
    it or mix up rows (PyTorch's bugs 188438, 189495 and 192934)."""
    return F.linear(x, matrix) + bias if x.is_mps else F.linear(x, matrix, bias)


class Products:
    """Plain operations, which autograd, autocast and the compiler all understand."""

    def linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        return F.linear(x, matrix)

    def add_linear(self, residual: Tensor, x: Tensor, matrix: Tensor) -> Tensor:
        """Return `residual + linear(x, matrix)`. Subclasses may overwrite `residual`."""
        return residual + self.linear(x, matrix)

    def gelu_linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        return F.gelu(F.linear(x, matrix))


class InPlaceProducts(Products):
    """The product accumulates into the residual, which saves a pass over memory."""

    def add_linear(self, residual: Tensor, x: Tensor, matrix: Tensor) -> Tensor:
        return residual.flatten(0, -2).addmm_(x.flatten(0, -2), matrix.T).view(residual.shape)


class FusedGeluProducts(InPlaceProducts):
    """cuBLAS applies GELU as it writes the product, as in torch's own transformer layers.

    It uses the tanh formula, which is within 5e-4 of GELU, so this is for float16 alone.
    """

    def __init__(self, hidden_width: int, runtime: Runtime) -> None:
        self._no_bias = torch.zeros(hidden_width, device=runtime.device, dtype=runtime.dtype)

    def gelu_linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        hidden = torch._addmm_activation(self._no_bias, x.flatten(0, -2), matrix.T, use_gelu=True)
        return hidden.unflatten(0, x.shape[:-1])


class OneDnnProducts(Products):
    """oneDNN's products. For float32 torch would use MKL, which has half the speed on AMD."""

    def linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, matrix, None, "none", [], "")

    def add_linear(self, residual: Tensor, x: Tensor, matrix: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.binary(x, residual, matrix, None, "add")

    def gelu_linear(self, x: Tensor, matrix: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, matrix, None, "gelu", [], "none")


def fastest_products(hidden_width: int, runtime: Runtime) -> Products:
    """For inference. Torch's private operators are used only if they exist and are right."""
    fused: Products | None = None
    if runtime.device.type == "cuda" and runtime.dtype == torch.float16:
        fused = FusedGeluProducts(hidden_width, runtime)
    elif runtime.device.type == "cpu" and runtime.dtype == torch.float32 and cpu_has("avx2"):
        fused = OneDnnProducts()
    if fused and _agrees_with_plain_products(fused, hidden_width, runtime):
        return fused
    return InPlaceProducts()


def _agrees_with_plain_products(fused: Products, hidden_width: int, runtime: Runtime) -> bool:
    values = torch.randn(hidden_width + 8, 16, generator=torch.Generator().manual_seed(0)) / 2
    x, matrix = values.to(runtime.device, runtime.dtype).tensor_split([8])

    def use(products: Products) -> Tensor:
        residual = products.gelu_linear(x, matrix) - products.linear(x, matrix) / 2
        return products.add_linear(residual, x, matrix)

    try:
        return torch.allclose(use(fused), use(Products()), rtol=0.01, atol=0.01)
    except (AttributeError, TypeError, RuntimeError):
        return False
