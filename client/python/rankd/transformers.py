"""Has Hugging Face transformers draw its tokens through rankd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from transformers import LogitsProcessorList

from ._client import Client
from ._companions import Engine
from ._errors import Error, Status

__all__ = ["generate"]

# The settings that rankd takes over, with transformers' defaults.
_SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, "min_p": 0.0}

# Those that transformers would apply after the draw or that need more than one draw a step, with
# the value that turns each off.
_UNSUPPORTED = {
    "num_beams": 1,
    "typical_p": 1.0,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "penalty_alpha": 0.0,
    "top_h": None,
    "watermarking_config": None,
    "assistant_model": None,
    "assistant_early_exit": None,
    "prompt_lookup_num_tokens": None,
}


class _Draw:
    """The last logits processor of one generate() call. It leaves only the token that it drew."""

    def __init__(self, client: Client, seed: int | Sequence[int] | None, **options: Any) -> None:
        self._client, self._seed, self._options = client, seed, options
        self._position = 0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if isinstance(self._seed, int):  # rows with one seed would share their random numbers
            self._seed = [(self._seed + row) % 2**64 for row in range(len(scores))]
        drawn = self._client.sample(
            scores, seed=self._seed, position=self._position, **self._options
        )
        self._position += 1
        return torch.full_like(scores, -torch.inf).scatter_(1, drawn.check().tokens[:, None], 0.0)


def generate(
    client: Client,
    model: Any,
    inputs: torch.Tensor | None = None,
    *,
    seed: int | Sequence[int] | None = None,
    engine: Engine = "auto",
    **kwargs: Any,
) -> Any:
    """`model.generate(inputs, **kwargs)`, with each token chosen by rankd.

    The distribution is transformers' own. Sequence i uses `seed + i`, or `seed[i]` of a list, and
    its nth new token uses position n.
    """
    configs = (kwargs.get("generation_config"), model.generation_config)

    def setting(name: str) -> Any:
        if name in kwargs:
            return kwargs[name]
        values = (getattr(config, name, None) for config in configs)
        return next((value for value in values if value is not None), _SAMPLING.get(name))

    for name, off in _UNSUPPORTED.items():
        if setting(name) not in (None, off):
            raise Error(Status.UNSUPPORTED, f"{name} is set, and rankd cannot generate with it")
    options: dict[str, Any] = {"temperature": 0.0}
    if setting("do_sample"):
        options = {name: setting(name) for name in _SAMPLING if setting(name) is not None}
    draw = _Draw(client, seed, engine=engine, keep_ties=True, min_p_last=True, **options)

    # Whatever transformers does next, one token is left. Greedy search is the cheapest way to take
    # it, but only sampling can return several sequences.
    kwargs["do_sample"] = bool(setting("do_sample")) and (setting("num_return_sequences") or 1) > 1
    kwargs.update(dict.fromkeys(_SAMPLING))
    kwargs["logits_processor"] = LogitsProcessorList(
        [*(kwargs.get("logits_processor") or ()), draw]
    )
    return model.generate(inputs, **kwargs)
