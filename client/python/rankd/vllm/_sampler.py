"""vLLM's sampler with its whole call replaced. rankd reads its tables by slot."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from vllm.v1.worker.gpu.input_batch import InputBatch, get_num_sampled_and_rejected
from vllm.v1.worker.gpu.metrics.logits import get_num_nans
from vllm.v1.worker.gpu.sample.logits_processor.interface import LogitsContext
from vllm.v1.worker.gpu.sample.output import MAX_COMPACT_SUPPORT, SamplerOutput, SamplingMaskTensors
from vllm.v1.worker.gpu.sample.sampler import Sampler as StockSampler

from .._errors import Error
from .._history import DenseHistory
from .._plugin import open_kernels, warn_once
from ._logprobs import Logprobs
from ._parameters import Parameters

log = logging.getLogger("vllm.rankd")  # vLLM shows only the loggers under its own

# What a request needs. A step passes rankd only the tables that one of its requests needs.
GREEDY, RANDOM, TOP_K, TOP_P, MIN_P, PENALTIES, EDITS, LOGPROBS = (1 << bit for bit in range(8))
_TABLES = {
    RANDOM: ("temperature", "seed"),  # every rank has the same seeds
    TOP_K: ("top_k",),
    TOP_P: ("top_p",),
    MIN_P: ("min_p",),
    PENALTIES: ("repetition_penalty", "frequency_penalty", "presence_penalty"),
}


class Sampler(StockSampler):  # type: ignore[misc]
    """It shares the state of the sampler that it replaces, which the model runner also uses."""

    def __init__(self, stock: StockSampler) -> None:
        self.__dict__.update(vars(stock))
        self.kernels = open_kernels(log)
        self._bias, penalties, self._bad_words, *custom = self.logits_processors
        # Custom processors come after the penalties, so with those vLLM has to apply both.
        self._has_custom = bool(custom)
        self._editors = self.logits_processors if custom else [self._bias, self._bad_words]
        self._history = DenseHistory(penalties.output_bin_counts, penalties.prompt_bin_mask)
        self._parameters, self._has_new_requests = Parameters(self), False
        slots = self.req_states.max_num_reqs
        self._needs = np.full(slots, GREEDY, np.uint8)
        self._ones = torch.ones(slots, dtype=torch.int32, device=self.req_states.device)
        self._zeros = torch.zeros_like(self._ones)

    def add_request(self, slot: int, parameters: Any) -> None:
        super().add_request(slot, parameters)
        states, thinking = self.sampling_states, self.thinking_budget_state
        edits = (
            self._bias.use_logit_bias[slot]
            or self._bad_words.num_bad_words.np[slot]
            or (thinking.enabled and thinking.use_thinking_budget[slot])
            or (self._has_custom and self.needs_logits_processing[slot])
        )
        needs = {
            GREEDY: parameters.temperature == 0,
            RANDOM: parameters.temperature != 0,
            TOP_K: states.top_k.np[slot] != states.vocab_size,
            TOP_P: parameters.top_p != 1,
            MIN_P: parameters.min_p != 0,
            PENALTIES: self.penalties_state.use_penalty[slot] and not self._has_custom,
            EDITS: edits,
            LOGPROBS: parameters.logprobs is not None or parameters.logprob_token_ids,
        }
        self._needs[slot] = sum(need for need, is_needed in needs.items() if is_needed)
        self._has_new_requests = True

    def apply_staged_writes(self) -> None:
        super().apply_staged_writes()
        if self._has_new_requests:
            self._parameters.refresh()
            self._has_new_requests = False

    def __call__(self, logits: torch.Tensor, input_batch: InputBatch) -> SamplerOutput:
        # A token's position is the length of the sequence before it.
        options = {"position": input_batch.seq_lens[: input_batch.num_reqs]}
        try:
            return self.draw(self.kernels.sample, logits, input_batch, options)
        except Error as error:
            warn_once(log, f"vLLM's own sampler runs, since {error}")
            return super().__call__(logits, input_batch)

    def draw(
        self,
        run: Callable[..., Any],
        logits: torch.Tensor,
        batch: InputBatch,
        options: dict[str, Any],
    ) -> SamplerOutput:
        """One step, by rankd's `sample` or `verify`. The options begin with those of that alone."""
        slots = batch.idx_mapping_np
        needs = int(np.bitwise_or.reduce(self._needs[slots]))
        self._add_parameters(options, needs)
        options["slots"] = batch.idx_mapping
        edited = self._edit(logits, batch) if needs & EDITS else logits

        logprobs, outputs = None, {}
        if needs & LOGPROBS:
            logprobs = Logprobs(self, batch, logits, edited, options.get("drafts"))
            outputs = logprobs.options(bool(needs & GREEDY), bool(needs & RANDOM))
        if self.return_sampling_mask:
            most_kept = int(self.sampling_states.top_k.np[slots].max())
            is_compact = most_kept <= MAX_COMPACT_SUPPORT
            outputs |= {"kept": most_kept} if is_compact else {"filtered_logits": True}
        result = run(edited, **options, **outputs)

        sampled, rejected = self._count(batch, result.counts if "drafts" in options else None)
        return SamplerOutput(
            sampled_token_ids=result.tokens.view(batch.num_reqs, -1),
            logprobs_tensors=logprobs.tensors(result, run, options) if logprobs else None,
            num_nans=get_num_nans(logits) if self.compute_nans else None,
            num_sampled=sampled,
            num_rejected=rejected,
            sampling_mask_tensors=(
                _kept_sets(result, sampled, logits.shape[1]) if self.return_sampling_mask else None
            ),
        )

    def _add_parameters(self, options: dict[str, Any], needs: int) -> None:
        options.update(draw="gumbel", temperature=0.0, seed=0)
        for need, names in _TABLES.items():
            for name in names if needs & need else ():
                options[name] = self._parameters.tables[name]
        if needs & PENALTIES:
            options["history"] = self._history

    def _edit(self, logits: torch.Tensor, batch: InputBatch) -> torch.Tensor:
        warn_once(
            log,
            "vLLM's own kernels edit the logits first for logit_bias, allowed_token_ids, "
            "min_tokens, bad_words, thinking budgets and custom processors",
        )
        context = LogitsContext(
            expanded_idx_mapping=batch.expanded_idx_mapping,
            idx_mapping=batch.idx_mapping,
            idx_mapping_np=batch.idx_mapping_np,
            expanded_local_pos=batch.expanded_local_pos,
            input_ids=batch.input_ids[batch.logits_indices],
            pos=batch.positions[batch.logits_indices],
            seq_lens_upper_bound_np=batch.seq_lens_cpu_upper_bound.numpy(),
        )
        edited = logits.new_empty(logits.shape, dtype=torch.float32).copy_(logits)
        for editor in self._editors:
            edited = editor.apply(edited, context)
        self.thinking_budget_state.apply(edited, context)
        return edited

    def _count(self, batch: InputBatch, verified: torch.Tensor | None) -> Any:
        """How many tokens each request gets, and how many of its drafts are rejected."""
        if verified is None and not batch.has_prefill:
            return self._ones[: batch.num_reqs], self._zeros[: batch.num_reqs]
        return get_num_sampled_and_rejected(
            self._ones.new_empty(batch.num_reqs) if verified is None else verified.int(),
            batch.seq_lens,
            batch.cu_num_logits,
            batch.idx_mapping,
            self.req_states.prefill_len.gpu,
            single_token=verified is None,
        )


def _kept_sets(result: Any, sampled: torch.Tensor, vocabulary: int) -> SamplingMaskTensors:
    requests, rows = len(sampled), result.tokens.numel()
    nodes = rows // requests
    if result.kept_tokens is None:  # so many may be kept that vLLM wants a bit for each token
        starts = torch.arange(0, rows + 1, nodes, dtype=torch.int32, device=sampled.device)
        return SamplingMaskTensors.from_logits(
            result.filtered_logits.view(rows, -1), starts, sampled, MAX_COMPACT_SUPPORT, nodes
        )
    no_bits = sampled.new_empty((rows, 0), dtype=torch.uint8)
    tokens, counts = result.kept_tokens.view(rows, -1).int(), result.kept_counts.view(rows)
    return SamplingMaskTensors(tokens, no_bits, counts, vocabulary, nodes)
