"""rankd's kernels as PyTorch operators, for autograd, torch.compile and CUDA graphs.

    import rankd.torch

    values, indices = torch.ops.rankd.topk(x, k)

Importing this module registers them. They run in this process, as `rankd.local()` does.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ._errors import invalid
from ._local import local
from ._sampling import Draw

__all__ = ["argtopk", "sample", "sort", "topk"]

_library = torch.library.Library("rankd", "DEF")


def _define(schema: str, kernel: Any, fake: Any) -> None:
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    for device in "CPU", "CUDA":
        _library.impl(name, kernel, device)
    torch.library.register_fake(f"rankd::{name}", fake, lib=_library)


# Sort and top-k


def _topk(
    x: Tensor,
    k: int,
    largest: bool = True,
    axis: int = -1,
    lengths: Tensor | None = None,
    starts: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    return local().topk(x, k, largest, axis=axis, lengths=lengths, starts=starts)


def _fake_topk(
    x: Tensor, k: int, largest: bool = True, axis: int = -1, *_: Tensor | None
) -> tuple[Tensor, Tensor]:
    shape = list(x.shape)
    shape[axis] = torch.sym_min(k, shape[axis])
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


_PADDING = ("lengths", "starts", "shifts", "page_table", "page_rows")


def _argtopk(x: Tensor, k: int, *given: Any, **options: Any) -> Tensor:
    return local().argtopk(x, k, **dict(zip(_PADDING, given, strict=False)), **options)


def _fake_argtopk(x: Tensor, k: int, *_: Any, **__: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], k), dtype=torch.int32)


def _sort(x: Tensor, descending: bool = False, axis: int = -1) -> tuple[Tensor, Tensor]:
    return local()._sort_with_indices(x, descending, axis)


def _fake_sort(x: Tensor, descending: bool = False, axis: int = -1) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(x.shape, dtype=torch.int64)


def _save_sort(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.shape, ctx.axis, ctx.options = inputs[0].shape, inputs[-1], len(inputs) - 1
    ctx.save_for_backward(output[1], None)


def _save_topk(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    x, _, _, axis, _, starts = inputs
    ctx.shape, ctx.axis, ctx.options = x.shape, axis, len(inputs) - 1
    ctx.save_for_backward(output[1], starts)


def _scatter_gradient(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    """Each value's gradient goes to the place that the value came from. Padding has none."""
    indices, starts = ctx.saved_tensors
    is_padding = indices < 0
    if starts is not None:
        shape = list(indices.shape)
        shape[ctx.axis] = 1
        indices = indices + starts.to(indices.device).clamp(min=0).reshape(shape)
    places, gradient = indices.masked_fill(is_padding, 0), gradient.masked_fill(is_padding, 0)
    spread = gradient.new_zeros(ctx.shape).scatter_add(ctx.axis, places, gradient)
    return spread, *[None] * ctx.options


_define(
    "topk(Tensor x, SymInt k, bool largest=True, int axis=-1, Tensor? lengths=None,"
    " Tensor? starts=None) -> (Tensor values, Tensor indices)",
    _topk,
    _fake_topk,
)
_define(
    f"argtopk(Tensor x, SymInt k, {', '.join(f'Tensor? {name}=None' for name in _PADDING)},"
    ' *, int page_size=1, bool largest=True, str ordering="stable_sorted") -> Tensor',
    _argtopk,
    _fake_argtopk,
)
_library.impl("argtopk", torch.library.fallthrough_kernel, "Autograd")  # its results are integers
_define(
    "sort(Tensor x, bool descending=False, int axis=-1) -> (Tensor values, Tensor indices)",
    _sort,
    _fake_sort,
)
for _name, _save in ("rankd::topk", _save_topk), ("rankd::sort", _save_sort):
    torch.library.register_autograd(_name, _scatter_gradient, setup_context=_save, lib=_library)


def topk(
    x: Tensor,
    k: int,
    largest: bool = True,
    *,
    axis: int = -1,
    lengths: Tensor | None = None,
    starts: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The values and indices of the best k, or of all if there are fewer. Earlier keys win ties."""
    result: tuple[Tensor, Tensor] = torch.ops.rankd.topk(x, k, largest, axis, lengths, starts)
    return result


def argtopk(x: Tensor, k: int, largest: bool = True, **options: Any) -> Tensor:
    """The int32 indices alone. The options are those of `Local.argtopk`, with tensors as arrays."""
    result: Tensor = torch.ops.rankd.argtopk(x, k, largest=largest, **options)
    return result


def sort(x: Tensor, descending: bool = False, *, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The values in stable order, and their indices."""
    result: tuple[Tensor, Tensor] = torch.ops.rankd.sort(x, descending, axis)
    return result


# Sampling. The operator needs a seed, so that it is a pure function of its arguments.

_OPTIONAL = ("position", "temperature", "top_k", "top_p", "min_p", "mask")


def _sample(logits: Tensor, seed: Tensor, *given: Any, draw: Draw = "cdf") -> tuple[Tensor, Tensor]:
    options = {name: x for name, x in zip(_OPTIONAL, given, strict=False) if x is not None}
    out = local().sample(logits, seed=seed, draw=draw, **options)
    return out.tokens, out.status


def _fake_sample(logits: Tensor, *_: Any, draw: Draw = "cdf") -> tuple[Tensor, Tensor]:
    rows = logits.shape[:-1]
    return logits.new_empty(rows, dtype=torch.int64), logits.new_empty(rows, dtype=torch.int32)


_define(
    f"sample(Tensor logits, Tensor seed, {', '.join(f'Tensor? {name}=None' for name in _OPTIONAL)},"
    ' *, str draw="cdf") -> (Tensor tokens, Tensor status)',
    _sample,
    _fake_sample,
)
_library.impl("sample", torch.library.fallthrough_kernel, "Autograd")  # its results are integers


def sample(
    logits: Tensor,
    temperature: Tensor | float | None = None,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    seed: Tensor | int | None = None,
    position: Tensor | int | None = None,
    mask: Tensor | None = None,
    *,
    draw: Draw = "cdf",
) -> tuple[Tensor, Tensor]:
    """Each row's token and status, as from `Local.sample`. A row that fails has token -1.

    Without a seed, each row gets one from PyTorch's generator, also at each replay of a CUDA graph.
    """

    def real(value: Any) -> Any:
        is_number = isinstance(value, int | float)
        return logits.new_full((), value, dtype=torch.float32) if is_number else value

    def integer(value: Any, name: str, lowest: int = -(2**63)) -> Any:
        if value is None or isinstance(value, Tensor):
            return value
        if isinstance(value, bool | float) or not lowest <= value < 2**64:
            raise invalid(f"{name} is {value!r}; give an integer from 0 to 2**64 - 1, or a tensor")
        return logits.new_full((), value - 2**64 if value >= 2**63 else value, dtype=torch.int64)

    if seed is None:
        seed = torch.randint(-(2**63), 2**63 - 1, logits.shape[:-1], device=logits.device)
    result: tuple[Tensor, Tensor] = torch.ops.rankd.sample(
        logits,
        integer(seed, "seed"),
        integer(position, "position", 0),
        real(temperature),
        integer(top_k, "top_k"),
        real(top_p),
        real(min_p),
        mask,
        draw=draw,
    )
    return result
