"""What the daemon says about itself, and about a request that it served."""

from __future__ import annotations

from ctypes import POINTER, c_void_p
from dataclasses import dataclass

from ._library import ENGINES, RawDevice, RawInfo, RawReport, checked, load


@dataclass(frozen=True)
class Device:
    engine: str
    name: str
    uuid: str  # "GPU-...", as nvidia-smi prints it; empty for the CPU
    memory_limit_bytes: int
    memory_held_bytes: int
    allocations: int
    jobs: int
    mps: bool


@dataclass(frozen=True)
class Info:
    version: str
    note: str  # why there is no GPU among the devices, or empty
    features: tuple[str, ...]
    devices: tuple[Device, ...]
    limits: dict[str, int]  # by the daemon's option that sets each


@dataclass(frozen=True)
class Report:
    engine: str
    device: int  # an index into Info.devices
    route: str
    queue_ns: int
    run_ns: int
    shared_with: int  # how many other requests were served by the same launch


def read_report(raw: RawReport) -> Report:
    engine, route = ENGINES[raw.engine], raw.route.decode()
    return Report(engine, raw.device, route, raw.queue_ns, raw.run_ns, raw.shared_with)


def _read_device(raw: RawDevice) -> Device:
    return Device(
        ENGINES[raw.engine],
        raw.name.decode(),
        raw.uuid.decode(),
        raw.memory_limit_bytes,
        raw.memory_held_bytes,
        raw.allocations,
        raw.jobs,
        raw.mps,
    )


def fetch_info(client: c_void_p) -> Info:
    pointer = POINTER(RawInfo)()
    try:
        checked(load().rankd_info_fetch, client, pointer)
        raw = pointer.contents
        limits = (limit.contents for limit in raw.limits[: raw.limit_count])
        return Info(
            raw.version.decode(),
            raw.note.decode(errors="replace"),
            tuple(feature.decode() for feature in raw.features[: raw.feature_count]),
            tuple(_read_device(device.contents) for device in raw.devices[: raw.device_count]),
            {limit.name.decode(): limit.value for limit in limits},
        )
    finally:
        load().rankd_info_free(pointer)
