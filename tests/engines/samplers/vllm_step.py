"""One step of vLLM's real sampler, and of the plug-in, on the state that the model runner keeps."""

import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton
import triton.language.extra.libdevice
from isolation import DEVICE, ON_GPU, Isolation


def _seen_from_gpu(pinned: torch.Tensor) -> torch.Tensor:
    """A CUDA tensor in host memory, which vLLM makes with a compiled operator."""
    memory = torch._C._construct_storage_from_data_pointer(pinned.data_ptr(), DEVICE, pinned.nbytes)
    return pinned.new_empty(0, device=DEVICE).set_(memory, 0, pinned.shape, pinned.stride())


def _upload(data: Any, device: Any, dtype: Any) -> torch.Tensor:
    x = torch.tensor(data, dtype=dtype)
    return (x.pin_memory() if ON_GPU else x).to(device, non_blocking=True)


def _ignore(*_: Any, **__: Any) -> None:
    pass


_PLATFORM = SimpleNamespace(
    device_type=DEVICE.type,
    is_cuda=lambda: ON_GPU,
    get_device_capability=lambda: torch.cuda.get_device_properties(DEVICE),
    is_device_capability_family=_ignore,
    has_device_capability=_ignore,
    get_accelerator_view_from_cpu_tensor=_seen_from_gpu,
    **dict.fromkeys(("is_cpu", "is_rocm", "is_xpu", "is_confidential_compute"), lambda: False),
)
Isolation(
    "vllm",
    """envs model_executor.layers.indexer_topk utils.math_utils v1.outputs
    v1.sample.ops.topk_topp_sampler v1.sample.ops.topk_topp_triton v1.watermarking.prfs.philox
    v1.worker.gpu.buffer_utils v1.worker.gpu.input_batch v1.worker.gpu.metrics.logits
    v1.worker.gpu.sample v1.worker.gpu.states v1.worker.gpu.spec_decode.draft_logits
    v1.worker.gpu.spec_decode.fly v1.worker.gpu.spec_decode.rejection_sampler
    v1.worker.gpu.spec_decode.rejection_sampler_utils""",
    {
        "config": {"get_current_vllm_config_or_none": _ignore},
        "config.model": {"PROCESSED_LOGPROBS_MODES": ("processed_logits", "processed_logprobs")},
        "logger": {
            "init_logger": lambda _: SimpleNamespace(info_once=_ignore, warning_once=_ignore)
        },
        "model_executor.warmup.jit_warmup_triton_helper": {
            "triton_kernel_dispatcher_with_warmup": lambda **_: _ignore
        },
        "platforms": {"current_platform": _PLATFORM},
        "sampling_params": {"MAX_LOGPROB_TOKEN_IDS": 256},
        "triton_utils": {
            "HAS_TRITON": True,
            "triton": triton,
            "tl": triton.language,
            "tldevice": triton.language.extra.libdevice,
        },
        "utils": {"random_uuid": str},
        "utils.flashinfer": {"has_flashinfer": _ignore},
        "utils.platform_utils": dict.fromkeys(
            ("is_pin_memory_available", "is_uva_available"), lambda: ON_GPU
        ),
        "utils.torch_utils": {
            "PIN_MEMORY": ON_GPU,
            "TORCH_DTYPE_TO_ARRAY_TYPECODE": {torch.int32: "i", torch.float32: "f"},
            "async_tensor_h2d": _upload,
        },
    },
)

from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers  # noqa: E402
from vllm.v1.worker.gpu.sample import sampler as stock  # noqa: E402
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler  # noqa: E402
from vllm.v1.worker.gpu.states import RequestState  # noqa: E402

from rankd.vllm._sampler import Sampler  # noqa: E402
from rankd.vllm._verifier import Verifier  # noqa: E402

stock.flashinfer_sampler_supported = lambda: ON_GPU  # as by default

DTYPE = torch.bfloat16
PROMPT = (5, 6, 7, 8)
MOST_DRAFTS = 3
_DEFAULTS = {
    **dict.fromkeys(("temperature", "top_p", "repetition_penalty"), 1.0),
    **dict.fromkeys(("top_k", "min_p", "frequency_penalty", "presence_penalty", "min_tokens"), 0),
    **dict.fromkeys(("seed", "logprobs", "logprob_token_ids", "logit_bias", "allowed_token_ids")),
    **dict.fromkeys(("bad_words_token_ids", "all_stop_token_ids", "structured_outputs")),
    "kept": False,
    "generated": (9, 9),
    "drafts": (),
}


class Step:
    """A request has vLLM's parameters, and perhaps `generated`, `drafts` and `kept`."""

    def __init__(
        self,
        requests: list[dict[str, Any]],
        vocabulary: int,
        mode: str = "raw_logprobs",
        method: str = "standard",
    ) -> None:
        given = [SimpleNamespace(**_DEFAULTS | request) for request in requests]
        slots = max(len(given), 256 if ON_GPU else 8)
        state = RequestState(slots, 16, 1024, MOST_DRAFTS, vocabulary, DEVICE)
        self.stock_sampler = stock.Sampler(
            SimpleNamespace(speculative_config=None, reasoning_config=None),
            *(slots, vocabulary, DEVICE, state, mode),
            return_sampling_mask=given[0].kept,
        )
        self.sampler = Sampler(self.stock_sampler)
        for name, request in enumerate(given):
            state.add_request(name, len(PROMPT), [*PROMPT, *request.generated], 0, 8)
            self.sampler.add_request(state.req_id_to_index[name], request)
        state.apply_staged_writes()
        self.sampler.apply_staged_writes()
        state.prefill_len.np[:] = len(PROMPT)  # the rest was generated in earlier steps
        state.prefill_len.copy_to_uva()
        self.batch = _batch(given, np.array(list(state.req_id_to_index.values())))
        self.rows = len(self.batch.logits_indices)

        self._stock, self._rankd = self.stock_sampler, self.sampler
        if self.batch.num_draft_tokens:
            config = SimpleNamespace(
                num_speculative_tokens=MOST_DRAFTS,
                draft_sample_method="greedy",
                rejection_sample_method=method,
                enable_adaptive_verification=False,
                fly_entropy_threshold=0.0,
                fly_entropy_top_k=0,
            )
            self._stock = RejectionSampler(self.stock_sampler, config, DEVICE)
            self._rankd = Verifier(self.sampler, config, DEVICE)

    def stock(self, logits: torch.Tensor) -> Any:
        return self._stock(logits, self.batch)

    def rankd(self, logits: torch.Tensor) -> Any:
        output = self._rankd(logits, self.batch)
        output.sampled_token_ids.clamp(min=0)  # which rankd's worker adds to each step
        return output


def _batch(requests: list[Any], slots: Any) -> InputBatch:
    counts = [1 + len(request.drafts) for request in requests]
    starts = np.cumsum([0, *counts], dtype=np.int32)
    places = np.concatenate([np.arange(count) for count in counts])
    lengths = np.array([len(PROMPT) + len(request.generated) for request in requests])
    inputs = [token for each in requests for token in (each.generated[-1], *each.drafts)]
    return dataclasses.replace(
        InputBatch.make_dummy(len(slots), len(slots), InputBuffers(256, 1024, DEVICE)),
        idx_mapping=_upload(slots, DEVICE, torch.int64),
        idx_mapping_np=slots,
        expanded_idx_mapping=_upload(slots.repeat(counts), DEVICE, torch.int64),
        expanded_local_pos=_upload(places, DEVICE, torch.int32),
        num_draft_tokens=len(inputs) - len(requests),
        seq_lens=_upload(lengths + counts - 1, DEVICE, torch.int32),
        has_prefill=False,
        input_ids=_upload(inputs, DEVICE, torch.int32),
        positions=_upload(lengths.repeat(counts) - 1 + places, DEVICE, torch.int64),
        logits_indices=torch.arange(len(inputs), device=DEVICE),
        cu_num_logits=_upload(starts, DEVICE, torch.int32),
        cu_num_logits_np=starts,
    )
