"""Puts rankd in the place of every top-k back end of vLLM's sparse-attention indexer."""

from __future__ import annotations

import logging
from typing import Any

import torch
from vllm.model_executor.layers.indexer_topk import SparseIndexerTopk

from .._local import local

log = logging.getLogger("vllm.rankd")


def install() -> None:
    """The list of back ends is closed, and models make their own instances of the class."""
    SparseIndexerTopk.forward = _decode
    SparseIndexerTopk.forward_prefill = _prefill
    SparseIndexerTopk.takes_bf16_logits = _takes_bf16_logits
    SparseIndexerTopk.prefill_takes_bf16_logits = lambda *_: False  # True would call DeepSelect
    log.info("rankd: selecting the keys of sparse attention")


def _select(logits: torch.Tensor, k: int, out: torch.Tensor, **rows: torch.Tensor | None) -> None:
    options: dict[str, Any] = {"ordering": "unsorted", "out": out[: len(logits), :k], **rows}
    local().argtopk(logits, k, **options)


def _decode(
    self: Any,
    logits: torch.Tensor,
    seq_lens: torch.Tensor,
    next_n: int,
    topk_indices: torch.Tensor,
    topk_tokens: int,
    max_seq_len: int,
) -> None:
    lengths = self._row_ends(seq_lens, next_n, len(logits))
    _select(logits, topk_tokens, topk_indices, lengths=lengths[: len(logits)])


def _prefill(
    self: Any,
    logits: torch.Tensor,
    row_starts: torch.Tensor | None,
    row_ends: torch.Tensor,
    topk_indices: torch.Tensor,
    topk_tokens: int,
) -> None:
    lengths = row_ends if row_starts is None else row_ends - row_starts
    _select(logits, topk_tokens, topk_indices, lengths=lengths, starts=row_starts)


def _takes_bf16_logits(self: Any, logits: torch.Tensor, topk_tokens: int, num_rows: int) -> bool:
    return bool(logits.dtype == torch.bfloat16)
