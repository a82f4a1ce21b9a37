"""Puts rankd in the place of SGLang's top-k v2, which its sparse-attention indexers call.

Each function has the arguments of the one that it replaces. rankd always lets the smallest indices
win a tie, which is what `deterministic` asks for, and needs no plan.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from .._local import local
from . import log


@functools.cache
def install() -> None:
    for name, ours in ("paged", _paged), ("packed", _packed), ("ragged", _ragged):
        target = f"sglang.kernels.ops.attention.dsv4.topk.topk_transform_{name}_v2"
        HookRegistry._apply_target(target, [(HookType.REPLACE, ours, None)])
    log.info("rankd: selecting the keys of sparse attention")


def _select(scores: torch.Tensor, out: torch.Tensor, **options: Any) -> None:
    local().argtopk(scores, out.shape[1], ordering="unsorted", out=out, **options)


def _paged(
    scores: torch.Tensor,
    seq_lens: torch.Tensor,
    page_tables: torch.Tensor | None,
    out_page_indices: torch.Tensor,
    page_size: int,
    metadata: torch.Tensor,
    out_raw_indices: torch.Tensor | None = None,
    *,
    deterministic: bool = False,
    trigger_at_entry: bool = False,
) -> None:
    if page_tables is None:
        _select(scores, out_page_indices, lengths=seq_lens)
    elif out_raw_indices is None:
        pages = {"page_table": page_tables, "page_size": page_size}
        _select(scores, out_page_indices, lengths=seq_lens, **pages)
    else:  # both outputs must be in the same order
        _select(scores, out_raw_indices, lengths=seq_lens)
        raw = out_raw_indices
        found = page_tables.gather(1, (raw // page_size).clamp_(0, page_tables.shape[1] - 1).long())
        out_page_indices.copy_((found * page_size + raw % page_size).masked_fill_(raw < 0, -1))


def _packed(
    scores: torch.Tensor,
    seq_lens: torch.Tensor,
    page_tables: torch.Tensor,
    out_page_indices: torch.Tensor,
    page_size: int,
    *,
    row_starts: torch.Tensor,
    row_to_batch: torch.Tensor | None = None,
    deterministic: bool = False,
) -> None:
    pages = {"page_table": page_tables, "page_size": page_size, "page_rows": row_to_batch}
    _select(scores, out_page_indices, lengths=seq_lens, starts=row_starts, **pages)


def _ragged(
    scores: torch.Tensor,
    seq_lens: torch.Tensor,
    *,
    out_offsets: torch.Tensor,
    out_indices: torch.Tensor,
    row_starts: torch.Tensor | None = None,
    deterministic: bool = False,
) -> None:
    _select(scores, out_indices, lengths=seq_lens, starts=row_starts, shifts=out_offsets)
