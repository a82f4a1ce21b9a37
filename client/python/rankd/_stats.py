"""What the daemon has done since it started."""

from __future__ import annotations

from ctypes import POINTER, c_void_p
from dataclasses import dataclass

from ._errors import Status
from ._library import ENGINES, RawRequestStats, RawStats, checked, load


@dataclass(frozen=True)
class RequestStats:
    """The requests that ended in one way, and their times added up."""

    operation: str  # or another method, such as "register"
    engine: str  # empty if none ran them
    route: str
    status: Status
    count: int
    queue_ns: int
    copy_ns: int
    kernel_ns: int


@dataclass(frozen=True)
class Stats:
    uptime_ns: int
    connections: int
    requests_in_flight: int
    regions: int
    host_bytes: int  # held for frames and inline results
    pinned_bytes: int
    requests: tuple[RequestStats, ...]
    refusals: dict[str, int]  # how often each of Info.limits was met
    resident_bytes: int


def _read_requests(raw: RawRequestStats) -> RequestStats:
    return RequestStats(
        raw.operation.decode(errors="replace"),
        ENGINES[raw.engine] if raw.engine else "",
        raw.route.decode(errors="replace"),
        Status(raw.status),
        raw.count,
        raw.queue_ns,
        raw.copy_ns,
        raw.kernel_ns,
    )


def fetch_stats(client: c_void_p) -> Stats:
    pointer = POINTER(RawStats)()
    try:
        checked(load().rankd_stats_fetch, client, pointer)
        raw = pointer.contents
        refusals = (limit.contents for limit in raw.refusals[: raw.refusal_count])
        return Stats(
            raw.uptime_ns,
            raw.connections,
            raw.requests_in_flight,
            raw.regions,
            raw.host_bytes,
            raw.pinned_bytes,
            tuple(_read_requests(row.contents) for row in raw.requests[: raw.request_count]),
            {limit.name.decode(errors="replace"): limit.value for limit in refusals},
            raw.resident_bytes,
        )
    finally:
        load().rankd_stats_free(pointer)
