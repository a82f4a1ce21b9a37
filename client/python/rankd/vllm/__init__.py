"""rankd as vLLM's sampler: `vllm serve MODEL --worker-cls rankd.vllm.Worker`.

With RANKD_INDEXER=1, rankd does the top-k of sparse attention, whichever sampler is used.

vLLM calls `register` in each of its processes, whether or not rankd is used. So the classes, which
import much of vLLM, are loaded only when they are named.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from typing import Any

_MODULES = {"Worker": "._worker", "Scheduler": "._scheduler", "AsyncScheduler": "._scheduler"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require_tested_version()
    return getattr(importlib.import_module(_MODULES[name], __name__), name)


def register() -> None:
    if os.environ.get("RANKD_INDEXER") == "1":
        _require_tested_version()
        importlib.import_module("._indexer", __name__).install()
    _choose_scheduler_with_worker()


def _choose_scheduler_with_worker() -> None:
    """Makes the choice of our worker choose our scheduler too, which runs in another process."""
    if not (module := sys.modules.get("vllm.engine.arg_utils")):
        return  # this process is handed a finished configuration
    create = module.EngineArgs.create_engine_config

    @functools.wraps(create)
    def create_engine_config(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.worker_cls != f"{__name__}.Worker":
            return create(self, *arguments, **keywords)
        _require_tested_version()
        config = create(self, *arguments, **keywords)
        scheduling = config.scheduler_config
        if scheduling.scheduler_cls is None:
            scheduling.scheduler_cls = f"{__name__}.{scheduling.get_scheduler_cls().__name__}"
        return config

    module.EngineArgs.create_engine_config = create_engine_config


def _require_tested_version() -> None:
    from .._plugin import require_tested_version  # which needs PyTorch

    require_tested_version("vllm")
