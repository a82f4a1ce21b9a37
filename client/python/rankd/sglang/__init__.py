"""rankd as SGLang's sampler: `sglang serve --model-path MODEL --sampling-backend rankd`.

With RANKD_INDEXER=1, rankd does the top-k of sparse attention, whichever sampler is used.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any

BACKEND = "rankd"
log = logging.getLogger(__name__)


def register() -> None:
    """SGLang calls this in each of its processes. It has no effect unless rankd is chosen."""
    from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook
    from sglang.srt.layers.sampler import register_sampler_backend

    register_sampler_backend(BACKEND, _create_sampler)
    for step in ("handle_cpu_backends", "handle_deterministic_inference"):
        register_resolution_hook(step)(_keep_backend)
    if os.environ.get("RANKD_INDEXER") == "1":
        from .._plugin import require_tested_version

        require_tested_version("sglang")
        from . import _indexer

        _indexer.install()


def _keep_backend(arguments: Any, step: Callable[[Any], None]) -> None:
    """Runs a step of SGLang's start that would replace the chosen backend with PyTorch's."""
    if arguments.sampling_backend != BACKEND:
        return step(arguments)
    from .._plugin import require_tested_version, warn_once

    require_tested_version("sglang")
    from sglang.srt.arg_groups.overrides import declare_resolution, resolving_view

    step(arguments)
    resolved = resolving_view(arguments)
    backend = BACKEND
    if obstacle := _obstacle(resolved):
        warn_once(log, f"not in use, since {obstacle}. SGLang's pytorch backend samples")
        backend = "pytorch"
    elif resolved.sampling_backend != BACKEND:
        warn_once(log, "still the sampling backend, although SGLang would choose pytorch here")
    declare_resolution(arguments, __name__, sampling_backend=backend)


def _obstacle(arguments: Any) -> str | None:
    if arguments.device not in ("cuda", "cpu"):
        return f"it has no kernels for --device {arguments.device}"
    if arguments.rl_on_policy_target is not None:
        return "--rl-on-policy-target needs the trainer's own arithmetic"
    if arguments.pp_size > 1:
        return "the stages of a pipeline cannot tell each other of a row that failed"
    return None


def _create_sampler() -> Any:
    from .._plugin import require_tested_version

    require_tested_version("sglang")
    from . import _hooks, _sampler

    _hooks.install()
    return _sampler.Sampler()
