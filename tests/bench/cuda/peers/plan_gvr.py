"""Asks FlashInfer's GVR V2 how it would run the benchmark's batches on an H100, compiles those
kernels with the CuTe DSL, and writes their objects and their calls for gvr.cu."""

import argparse
import importlib
import itertools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

SHAPES = (
    *((rows, 8192) for rows in (64, 4096)),
    *((rows, 131072) for rows in (1, 64, 256)),
    *((rows, 1 << 20) for rows in (1, 64)),
)
KS = (512, 2048)  # it takes no k below 512
PROPERTIES = SimpleNamespace(multi_processor_count=132)


def arguments(launcher: tuple[Any, ...]) -> list[object]:
    """As run_varlen() passes them. Without a hint, the indices stand in for it."""
    family, _, numbers, *rest = launcher
    if family == "main":
        return ["scores", "indices", "indices", "workspace", *numbers, "lengths", *rest[0]]
    numbers = [numbers] if family == "reg_clus" else numbers
    return ["scores", "indices", "lengths", "indices", *numbers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the folder of the package flashinfer")
    parser.add_argument("output", type=Path, help="a folder")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    sys.path.insert(0, str(options.package / "topk_varlen/kernels"))
    device: Any = importlib.import_module("gvr2_topk_decode")
    torch = sys.modules["torch"] = MagicMock()
    torch.cuda.get_device_properties.return_value = PROPERTIES
    host: Any = importlib.import_module("gvr2_topk_host")
    del sys.modules["torch"]

    def export(name: str, compile_kernel: Callable[[], Any]) -> str:
        symbol = "gvr_" + re.sub(r"\W", "_", name)
        if not (path := options.output / f"{symbol}.o").exists():
            compile_kernel().export_to_c(str(path), function_name=symbol)
        return f"__tvm_ffi_{symbol}"

    device._persist = export
    host._gate_first_call = lambda symbol: symbol
    lines = []
    for (rows, length), k in itertools.product(SHAPES, KS):
        launcher = host._varlen_launcher(rows, length, k, length, 1, 1, hint_free=True)
        call = ", ".join(map(str, arguments(launcher)))
        lines.append(f"PLAN({rows}, {length}, {k}, {launcher[1]}, {call})\n")
    (options.output / "gvr_plans.inc").write_text("".join(lines))
    (options.output / "gvr_workspace.inc").write_text(f"{host.workspace_bytes()}\n")


if __name__ == "__main__":
    main()
