"""A copy in GPU memory of the numbers that each slot samples by.

vLLM keeps them in pinned host memory. With many rows, reading them from there takes longer than
sampling does.
"""

from __future__ import annotations

from typing import Any

import torch


class Parameters:
    """`tables` has a tensor for each of `sample`'s arguments, which `refresh` brings up to date."""

    def __init__(self, sampler: Any) -> None:
        states, penalties = sampler.sampling_states, sampler.penalties_state
        sources = {
            "seed": states.seeds.cpu,  # the widest comes first, so that all are aligned
            "temperature": states.temperature.cpu,
            "top_k": states.top_k.cpu,
            "top_p": states.top_p.cpu,
            "min_p": states.min_p.cpu,
            "repetition_penalty": penalties.repetition_penalty.cpu,
            "frequency_penalty": penalties.frequency_penalty.cpu,
            "presence_penalty": penalties.presence_penalty.cpu,
        }
        self._sources = [source.view(torch.uint8) for source in sources.values()]
        self._joined = torch.cat(self._sources).to(sampler.req_states.device)
        parts = self._joined.split([len(source) for source in self._sources])
        self.tables = {
            name: part.view(source.dtype)
            for (name, source), part in zip(sources.items(), parts, strict=True)
        }

    def refresh(self) -> None:
        """Queues one copy on the current stream."""
        staged = torch.empty_like(self._joined, device="cpu", pin_memory=self._joined.is_cuda)
        with torch.inference_mode():  # in which it may have been made
            self._joined.copy_(torch.cat(self._sources, out=staged), non_blocking=True)
