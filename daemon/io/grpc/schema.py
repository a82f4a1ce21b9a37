"""Writes the tables that schema.h declares, from the FileDescriptorSet that protoc has made."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

NAMED_PARTS = {"service", "method", "message_type", "nested_type", "field", "enum_type"}


def symbols(scope: str, descriptor: Any) -> Iterator[str]:
    for field, parts in descriptor.ListFields():
        if field.name in NAMED_PARTS:
            for part in parts:
                yield f"{scope}.{part.name}"
                yield from symbols(f"{scope}.{part.name}", part)


def rpcs(file: Any) -> Iterator[str]:
    """Pairs TopK with METHOD_TOPK, and would pair RunLengths with METHOD_RUN_LENGTHS."""
    (methods,) = (enum.value for enum in file.enum_type if enum.name == "Method")
    by_letters = {method.name.replace("_", ""): method.name for method in methods}
    for service in file.service:
        for rpc in service.method:
            method = by_letters.get(f"METHOD{rpc.name.upper()}")
            if not method:
                sys.exit(f"{file.name}: rpc {rpc.name} needs a value of that name in enum Method")
            yield f'{{"/{file.package}.{service.name}/{rpc.name}", rk_pb_Method_{method}}}'


def table(declaration: str, rows: list[str]) -> str:
    return f"const {declaration}[] = {{\n" + "".join(f"    {row},\n" for row in rows) + "    {0}};"


def source(files: Any) -> Iterator[str]:
    yield '#include "daemon/io/grpc/schema.h"'
    tables: dict[str, list[str]] = {"files": [], "services": [], "symbols": []}
    for number, file in enumerate(files):
        array = f"file_{number}"
        content = ",".join(map(str, file.SerializeToString()))
        yield f"static const uint8_t {array}[] = {{{content}}};"
        for kind, names in (
            ("files", [file.name]),
            ("services", [f"{file.package}.{service.name}" for service in file.service]),
            ("symbols", list(symbols(file.package, file))),
        ):
            tables[kind] += [f'{{"{name}", {{{array}, sizeof {array}}}}}' for name in names]
        if file.name == "rankd.proto":
            yield table("rk_rpc rk_rpcs", list(rpcs(file)))
    for kind, rows in tables.items():
        yield table(f"rk_definition rk_schema_{kind}", rows)


if __name__ == "__main__":
    descriptors = FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[2]).write_text("\n".join(source(descriptors.file)) + "\n")
