"""librankd through ctypes: finding it, and the structs and functions of rankd.h.

Nested structs are flattened, since reaching into one costs ctypes an object each time.
"""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

from ._errors import Error, Status

SONAME = "librankd.so.0"

# An enumeration's values in order, from 0. None is "not given".
DTYPES = (
    *(None, "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
)
ENGINES = ("auto", "cuda", "cpu")
DETERMINISMS = (None, "gpu_to_gpu", "run_to_run", "not_guaranteed")
TIE_BREAKS = (None, "prefer_smaller_index", "prefer_larger_index", "unspecified")
ORDERINGS = (None, "stable_sorted", "sorted", "unsorted")
REDUCTIONS = (None, "sum", "min", "max", "first", "difference")
COMPARISONS = (None, "<", "==", "<=", ">", "!=", ">=")
LAYOUT_ROWS, LAYOUT_SEGMENTS = 2, 3
MAX_BINS, MAX_FIELDS = 1 << 20, 32


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


def _strided(names: str) -> list[tuple[str, Any]]:
    return [f for name in names.split() for f in ((name, c_void_p), (f"{name}_stride", c_uint64))]


_SIZE_AND_SHAPE = (
    ("size", c_size_t),
    ("layout", c_int),
    *_fields(c_uint64, "rows length stride"),
    ("offsets", c_void_p),
    ("longest", c_uint64),
)
_TYPES = _fields(c_int, "dtype index_type")


class SortArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_TYPES,
        ("value_bytes", c_uint32),
        ("descending", c_bool),
        *_fields(c_void_p, "keys values out_keys out_indices out_values length_from"),
    )


class TopkArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_TYPES,
        ("value_bytes", c_uint32),
        ("smallest", c_bool),
        *_fields(c_int, "determinism tie_break ordering"),
        *_fields(c_uint64, "k width"),
        *_fields(c_void_p, "row_k keys values out_keys out_indices out_values out_counts"),
        ("length_from", c_void_p),
    )


class SampleArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_TYPES,
        *_fields(c_void_p, "logits mask"),
        *_fields(c_uint64, "mask_width mask_stride"),
        *_fields(c_void_p, "bias_offsets bias_tokens bias_values"),
        ("bias_length", c_uint64),
        *_fields(c_void_p, "history_offsets history_tokens history_counts"),
        ("history_length", c_uint64),
        *_strided("repetition_penalty frequency_penalty presence_penalty"),
        *_strided("temperature min_p top_k top_p flags seed position"),
        ("entropy", c_uint64),
        *_fields(c_void_p, "out_tokens out_status out_seeds out_logprobs out_ranks"),
        ("top_n", c_uint64),
        *_fields(c_void_p, "out_top_tokens out_top_logprobs"),
    )


class CopyArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        ("item_bytes", c_uint32),
        *_fields(c_void_p, "items out_items length_from"),
    )


class MergeArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        ("other_length", c_uint64),
        ("dtype", c_int),
        ("value_bytes", c_uint32),
        ("descending", c_bool),
        *_fields(c_void_p, "keys other_keys values other_values out_keys out_values out_count"),
        *_fields(c_void_p, "length_from other_length_from"),
    )


class SearchArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        ("other_length", c_uint64),
        *_TYPES,
        ("descending", c_bool),
        *_fields(c_void_p, "keys needles out_lower out_upper length_from other_length_from"),
    )


class GroupArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_fields(c_int, "dtype value_dtype index_type reduction"),
        *_fields(c_void_p, "keys values out_keys out_values out_lengths out_count length_from"),
    )


class RawTest(Structure):
    _fields_ = (("flags", c_void_p), ("comparison", c_int), ("bound", c_void_p))


class RawPart(Structure):
    _fields_ = _fields(c_void_p, "out_keys out_indices out_values out_count")


class SelectArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_TYPES,
        ("value_bytes", c_uint32),
        *_fields(c_void_p, "keys values"),
        *_fields(RawTest, "first_test second_test"),
        *_fields(RawPart, "first second rest"),
        ("length_from", c_void_p),
    )


class ReduceArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_fields(c_int, "dtype reduction"),
        *_fields(c_void_p, "values out_values length_from"),
    )


class ScanArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        *_fields(c_int, "dtype key_dtype reduction"),
        ("exclusive", c_bool),
        *_fields(c_void_p, "values keys out_values length_from"),
    )


class HistogramArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        ("dtype", c_int),
        ("bins", c_uint64),
        *_fields(c_double, "low high"),
        *_fields(c_void_p, "edges keys out_counts length_from"),
    )


class GatherArgs(Structure):
    _fields_ = (
        *_SIZE_AND_SHAPE,
        ("other_length", c_uint64),
        ("index_type", c_int),
        ("item_bytes", c_uint32),
        *_fields(c_void_p, "indices items out_items length_from other_length_from"),
    )


class RawField(Structure):
    _fields_ = (*_fields(c_uint32, "offset count"), ("dtype", c_int), ("descending", c_bool))


# The records are called keys here, so that they can take the same path as other keys.
_RECORDS = (
    *_SIZE_AND_SHAPE,
    *_fields(c_uint32, "record_bytes field_count"),
    ("fields", RawField * MAX_FIELDS),
    ("index_type", c_int),
    *_fields(c_void_p, "keys out_keys out_indices length_from"),
)


class SortRecordsArgs(Structure):
    _fields_ = _RECORDS


class TopkRecordsArgs(Structure):
    _fields_ = (*_RECORDS, ("out_counts", c_void_p), ("k", c_uint64), ("smallest", c_bool))


OPERATIONS: dict[str, type[Structure]] = {
    "sort": SortArgs,
    "topk": TopkArgs,
    "sample": SampleArgs,
    "copy": CopyArgs,
    "merge": MergeArgs,
    "search": SearchArgs,
    "group": GroupArgs,
    "select": SelectArgs,
    "reduce": ReduceArgs,
    "scan": ScanArgs,
    "histogram": HistogramArgs,
    "gather": GatherArgs,
    "sort_records": SortRecordsArgs,
    "topk_records": TopkRecordsArgs,
}


class ResidentOptions(Structure):
    _fields_ = (("size", c_size_t), ("engine", c_int), ("gpu_uuid", c_char_p))


class ConnectOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("timeout_ms", c_uint64),
        ("poll_us", c_int64),
        *_fields(c_char_p, "tls_ca_file tls_cert_file tls_key_file tls_server_name"),
    )


class Fence(Structure):
    _fields_ = (
        *_fields(c_void_p, "ready done status"),
        *_fields(c_uint32, "ready_value done_value"),
    )


class Options(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("engine", c_int),
        ("timeout_us", c_uint64),
        ("context", c_void_p),
        ("fence", Fence),
        ("chain", c_void_p),
    )


class RawReport(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("engine", c_int),
        ("device", c_uint32),
        ("route", c_char * 32),
        *_fields(c_uint64, "queue_ns run_ns"),
        ("shared_with", c_uint32),
    )


class RawDevice(Structure):
    _fields_ = (
        ("engine", c_int),
        *_fields(c_char_p, "name uuid"),
        *_fields(c_uint64, "memory_limit_bytes memory_held_bytes allocations jobs"),
        ("mps", c_bool),
    )


class RawLimit(Structure):
    _fields_ = (("name", c_char_p), ("value", c_uint64))


class RawInfo(Structure):
    _fields_ = (
        *_fields(c_char_p, "version note"),
        ("features", POINTER(c_char_p)),
        ("feature_count", c_size_t),
        ("devices", POINTER(POINTER(RawDevice))),
        ("device_count", c_size_t),
        ("limits", POINTER(POINTER(RawLimit))),
        ("limit_count", c_size_t),
    )


class RawRequestStats(Structure):
    _fields_ = (
        *_fields(c_char_p, "operation route"),
        *_fields(c_int, "engine status"),
        *_fields(c_uint64, "count queue_ns copy_ns kernel_ns"),
    )


class RawStats(Structure):
    _fields_ = (
        *_fields(c_uint64, "uptime_ns connections requests_in_flight regions"),
        *_fields(c_uint64, "host_bytes pinned_bytes"),
        ("requests", POINTER(POINTER(RawRequestStats))),
        ("request_count", c_size_t),
        ("refusals", POINTER(POINTER(RawLimit))),
        ("refusal_count", c_size_t),
        ("resident_bytes", c_uint64),
    )


class RawError(Structure):
    _fields_ = (("status", c_int), ("message", c_char * 380))

    def exception(self) -> Error:
        retryable = load().rankd_status_retryable(self.status)
        return Error(Status(self.status), self.message.decode(errors="replace"), retryable)


_HANDLE, _NEW_HANDLE, _ERROR = c_void_p, POINTER(c_void_p), POINTER(RawError)
_SUBMITTED = (POINTER(Options), _NEW_HANDLE, _ERROR)

# The result's type, and then the arguments'.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "connect": (c_int, c_char_p, POINTER(ConnectOptions), _NEW_HANDLE, _ERROR),
    "reconnect": (c_int, _HANDLE, _ERROR),
    "close": (None, _HANDLE),
    "info_fetch": (c_int, _HANDLE, POINTER(POINTER(RawInfo)), _ERROR),
    "info_free": (None, POINTER(RawInfo)),
    "stats_fetch": (c_int, _HANDLE, POINTER(POINTER(RawStats)), _ERROR),
    "stats_free": (None, POINTER(RawStats)),
    "region_create": (c_int, _HANDLE, c_size_t, _NEW_HANDLE, _ERROR),
    "region_create_cuda": (c_int, _HANDLE, c_int, c_size_t, _NEW_HANDLE, _ERROR),
    "region_data": (c_void_p, _HANDLE),
    "region_pin": (c_int, _HANDLE, _ERROR),
    "region_destroy": (None, _HANDLE),
    "cuda_share": (c_int, _HANDLE, c_void_p, _ERROR),
    "cuda_unshare": (None, _HANDLE, c_void_p),
    "fences_enable": (c_int, _HANDLE, _ERROR),
    "fence_enqueue": (c_int, POINTER(Fence), c_void_p, _ERROR),
    "resident_create": (c_int, _HANDLE, c_size_t, POINTER(ResidentOptions), _NEW_HANDLE, _ERROR),
    "chain_create": (c_int, _HANDLE, _NEW_HANDLE, _ERROR),
    "chain_destroy": (None, _HANDLE),
    **{
        f"{name}_submit": (c_int, _HANDLE, POINTER(args), *_SUBMITTED)
        for name, args in OPERATIONS.items()
    },
    "finished": (c_bool, _HANDLE, c_uint32),
    "wait": (c_int, _HANDLE, POINTER(RawReport), _ERROR),
    "cancel": (None, _HANDLE),
    "status_retryable": (c_bool, c_int),
    "row_status_text": (c_char_p, c_int),
}


@functools.cache
def load() -> ctypes.CDLL:
    """$RANKD_LIBRARY, or else the wheel's copy, or else the system's. Calls release the GIL."""
    bundled = Path(__file__).with_name(SONAME)
    path = os.environ.get("RANKD_LIBRARY") or (str(bundled) if bundled.exists() else SONAME)
    try:
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in _FUNCTIONS.items():
            function = getattr(library, f"rankd_{name}")
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as problem:
        advice = f"install the package with pip, or set RANKD_LIBRARY to the path of {SONAME}"
        raise Error(Status.NOT_FOUND, f"cannot load librankd: {problem}; {advice}") from None
    return library


@functools.cache
def submitter(args_type: type[Structure]) -> Any:
    """The function that submits arguments of this type."""
    (name,) = (name for name, known in OPERATIONS.items() if known is args_type)
    return getattr(load(), f"rankd_{name}_submit")


def checked(function: Any, *arguments: object) -> None:
    """Calls a function whose last argument is a rankd_error, and raises that."""
    error = RawError()
    if function(*arguments, error):
        raise error.exception()
