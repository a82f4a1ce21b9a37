"""One step of SGLang's real sampler, and of the plug-in, on the tensors of its scheduler."""

import dataclasses
from types import SimpleNamespace
from typing import Any

import msgspec
import torch
from isolation import DEVICE, ON_GPU, Isolation

CONFIG = SimpleNamespace(
    deterministic=SimpleNamespace(rl_on_policy_target=None, enable_deterministic_inference=False),
    kernel=SimpleNamespace(sampling_backend="flashinfer" if ON_GPU else "pytorch"),  # the defaults
    features=SimpleNamespace(sampling_mask_max_tokens=4096),
)
SPECULATION = SimpleNamespace(
    speculative_use_rejection_sampling=False,
    speculative_accept_threshold_single=1.0,
    speculative_accept_threshold_acc=1.0,
)
_ONE_RANK = SimpleNamespace(
    tp_group=SimpleNamespace(device_group=None), tp_size=1, attn_dp_enabled=False
)
_PLATFORM = {
    **{
        f"is_{name}": lambda: False
        for name in ("hip", "musa", "npu", "xpu", "cpu", "gfx1250_supported")
    },
    "is_cuda": lambda: ON_GPU,
    "get_bool_env_var": lambda _: False,
    "is_pin_memory_available": lambda _: ON_GPU,
    "async_h2d_tensor": lambda x, to: (x.pin_memory() if ON_GPU else x).to(to, non_blocking=True),
}
Isolation(
    "sglang",
    """_lazy_import kernels srt.environ srt.layers.logits_processor srt.layers.logprob_processor
    srt.layers.sampler srt.layers.sampling_renorm srt.sampling.sampling_batch_info
    srt.model_executor.forward_mode srt.sampling.verify_accept
    srt.layers.attention.dsa.dsa_topk_backend srt.plugins.hook_registry""",
    {
        "srt.layers.dp_attention": {"is_dp_attention_enabled": lambda: False},
        "srt.runtime_context": {
            "get_exec": lambda: CONFIG,
            "get_parallel": lambda: _ONE_RANK,
            "get_spec": lambda: SPECULATION,
        },
        "srt.sampling.sampling_params": {"TOP_K_ALL": 1 << 30},
        "srt.utils": _PLATFORM,
        "srt.utils.aiter": {"use_aiter": lambda: False},
        "srt.utils.common": _PLATFORM,
        "srt.utils.device": _PLATFORM,
    },
)

from sglang.srt.layers.logits_processor import LogitsProcessorOutput  # noqa: E402
from sglang.srt.layers.sampler import Sampler as StockSampler  # noqa: E402
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo, SamplingFacts  # noqa: E402

from rankd.sglang._sampler import Sampler  # noqa: E402

DTYPE = torch.float32
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("seed", "logprobs", "logprob_token_ids")),
    **{"temperature": 1.0, "top_k": 1 << 30, "top_p": 1.0, "min_p": 0.0},
    **{"kept": False, "position": 5},
}
_GREEDY = {"temperature": 1.0, "top_k": 1}


class Step:
    """A request's parameters have the names that they have in `vllm_step`."""

    def __init__(self, requests: list[dict[str, Any]], vocabulary: int) -> None:
        given = [
            _DEFAULTS | request | (_GREEDY if request.get("temperature") == 0 else {})
            for request in requests
        ]
        columns = {name: [request[name] for request in given] for name in _DEFAULTS}
        top_ks, kept = columns["top_k"], [row for row, each in enumerate(given) if each["kept"]]
        seeds = [row if seed is None else seed for row, seed in enumerate(columns["seed"])]
        self.info = SamplingBatchInfo(
            vocab_size=vocabulary,
            device=DEVICE,
            temperatures=_tensor(columns["temperature"], torch.float32).view(-1, 1),
            top_ps=_tensor(columns["top_p"], torch.float32),
            top_ks=_tensor(top_ks, torch.int32),
            min_ps=_tensor(columns["min_p"], torch.float32),
            sampling_seeds=_tensor(seeds),
            facts=SamplingFacts.from_top_ks(
                min(top_ks),
                max(top_ks),
                need_top_p=min(columns["top_p"]) < 1,
                need_min_p=max(columns["min_p"]) > 0,
            ),
        )
        if kept:
            self.info.sampling_mask_batch_indices = _tensor(kept)
            self.info.sampling_support_logprobs_capture_indices = _tensor(range(len(kept)))
            self.info.sampling_mask_top_ks = [
                each["top_k"] if each["kept"] else 1 for each in given
            ]
        self._stock_info = self.info
        if not any(columns["seed"]):
            self._stock_info = dataclasses.replace(self.info, sampling_seeds=None)
        self._arguments = (
            any(n is not None for n in columns["logprobs"]),
            [n or 0 for n in columns["logprobs"]],
            columns["logprob_token_ids"],
            _tensor(columns["position"]),
        )
        self.rows, self._stock, self.sampler = len(given), StockSampler(), Sampler()
        self.output = LogitsProcessorOutput(next_token_logits=None)

    def mark_as_edited(self) -> None:
        self.info.facts = msgspec.structs.replace(self.info.facts, grammar=True)

    def stock(self, logits: torch.Tensor) -> Any:
        """The tokens. It fills in `output`, and overwrites the logits."""
        self.output.next_token_logits = logits
        return self._stock(self.output, self._stock_info, *self._arguments)

    def rankd(self, logits: torch.Tensor) -> Any:
        self.output.next_token_logits = logits
        return self.sampler(self.output, self.info, *self._arguments)


def _tensor(values: Any, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype, device=DEVICE)
