"""Programs written for 0.1 work with today's daemon and library, and today's with 0.1's daemon."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from releases import NEW, OLD, run

# Each is the release of a program, of the librankd that it loads, and of the daemon.
MIXES = [(OLD, OLD, NEW), (OLD, NEW, NEW), (OLD, NEW, OLD), (NEW, NEW, OLD)]
every_mix = pytest.mark.parametrize(("client", "library", "daemon"), MIXES, ids=str)
TOUR = Path(__file__).with_name("tour.py")


def run_c(program, library, address):
    folder = library.library.parent
    assert str(library.library) in run("ldd", program, LD_LIBRARY_PATH=folder)
    return run(program, LD_LIBRARY_PATH=folder, RANKD_ADDRESS=address)


@pytest.fixture(params=["topk", "chain"])
def example(request, addresses):
    """Its name, and what it prints when every part is of 0.1."""
    printed = run_c(OLD.program(f"example_{request.param}"), OLD, addresses[OLD])
    assert len(printed.splitlines()) >= 3
    return request.param, printed


@every_mix
def test_a_c_example_prints_the_same(addresses, example, client, library, daemon):
    name, expected = example
    assert run_c(client.program(f"example_{name}"), library, addresses[daemon]) == expected


@pytest.mark.parametrize("headers", [OLD, NEW], ids=str)
def test_an_old_c_example_compiles_and_links_with_todays_library(
    addresses, example, headers, tmp_path
):
    name, expected = example
    includes = [f"-I{headers.source}/{part}/include" for part in ("client", "proto")]
    source = OLD.source / f"client/examples/{name}.c"
    run("cc", "-std=c11", "-Wall", "-Werror", *includes, source, NEW.library, "-o", tmp_path / name)
    assert run_c(tmp_path / name, NEW, addresses[NEW]) == expected


def test_todays_library_has_every_old_function():
    old, new = (set(run("nm", "-D", "--defined-only", "-j", x.library).split()) for x in (OLD, NEW))
    assert "rankd_connect" in old and old <= new


@pytest.fixture(scope="module")
def old_tour(addresses):
    return OLD.python(addresses[OLD], OLD.library, TOUR)


@every_mix
def test_a_python_program_gets_the_same_results(addresses, old_tour, client, library, daemon):
    assert client.python(addresses[daemon], library.library, TOUR) == old_tour != ""


def test_the_old_python_example_runs(addresses):
    example = OLD.source / "client/examples/top_totals.py"
    old, new = (
        OLD.python(addresses[x], x.library, example, "--events", "50000") for x in (OLD, NEW)
    )
    assert old.splitlines()[:-1] == new.splitlines()[:-1] != []  # the last line is its time


def test_a_feature_that_the_old_daemon_lacks_is_a_clear_error(addresses):
    program = """
import numpy as np, rankd
x = np.int32([2e9, 2e9])
with rankd.connect() as r:
    for call in (lambda: r.reduce(x), lambda: r.scan(x)[-1], lambda: r.group(x, x)[1][0]):
        try:
            print(call())
        except rankd.Error as error:
            print(error.status.name, error.retryable, error.cause)
    print(r.reduce(x, "max"))
"""
    old, new = (
        NEW.python(addresses[x], NEW.library, "-c", program).splitlines() for x in (OLD, NEW)
    )
    assert new == ["4000000000"] * 3 + ["2000000000"] and old[3:] == new[3:]
    for line in old[:3]:
        assert re.match(
            r"UNSUPPORTED False this daemon is too old .*upgrade it to rankd 0\.2", line
        )


def test_an_old_daemon_refuses_the_new_ways_to_sample(addresses):
    program = """
import numpy as np, rankd
x = np.float32([[0, 9], [9, 0]])
def gather_column():  # as a call on a table would, which needs pyarrow
    with r._call(x, "x", "auto", None) as call:
        call.run(rankd._args.GatherColumnArgs(column_dtype=1))
with rankd.connect() as r:
    print(r.sample(x, top_k=np.int32([1, 1])).tokens)
    for call in (
        lambda: r.sample(x, draw="gumbel"),
        lambda: r.sample(x, rank_ties=[False, True]),
        lambda: r.sample(x, slots=[0, 0]),
        lambda: r.sample(x, kept=1),
        lambda: r.verify(x, [1]),
        gather_column,
        lambda: r.topk(x, 1, lengths=[1, 2]),
    ):
        try:
            call()
        except rankd.Error as error:
            print(error.status.name, error.cause)
"""
    drawn, *errors = NEW.python(addresses[OLD], NEW.library, "-c", program).splitlines()
    features = [
        re.match(r"UNSUPPORTED this daemon is too old .*feature (.*)\)", e)[1] for e in errors
    ]
    assert drawn == "[1 0]"
    assert " ".join(features) == (
        "gumbel distributions engine-state distributions drafts columns padded-rows"
    )


@pytest.mark.parametrize(("client", "daemon"), [(OLD, NEW), (NEW, OLD)], ids=str)
def test_rankctl_writes_the_same_files(addresses, client, daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = np.random.default_rng(1).integers(0, 999, 600_000).astype(np.float32)
    np.save("keys.npy", keys)
    np.save("records.npy", np.rec.fromarrays([keys[:99], np.arange(99)], names="price,id"))
    Path("keys.txt").write_text("price\n4\n9\n4.5\n-1\n")
    commands = [
        "sort keys.npy --descending -o out.npy --indices indices.npy",
        "sort keys.npy --memory 2M -o merged.npy",
        "sort records.npy --by price -o sorted_records.npy",
        "sort keys.txt -o out.txt",
        "topk keys.npy -k 7 -o best.raw --indices places.txt",
        "topk keys.txt -k 2",
    ]

    def results(client, address):
        inputs = set(tmp_path.iterdir())
        printed = [client.rankctl(address, *command.split()) for command in commands]
        written = {path: path.read_bytes() for path in set(tmp_path.iterdir()) - inputs}
        for path in written:
            path.unlink()
        return printed, written

    expected = results(OLD, addresses[OLD])
    assert results(client, addresses[daemon]) == expected and len(expected[1]) == 7
    assert "max-frame" in client.rankctl(addresses[daemon], "info")


def test_rankctl_stats_keeps_its_json_fields(addresses):
    def fields(client, daemon):
        return set(json.loads(client.rankctl(addresses[daemon], "stats", "--json")))

    assert fields(OLD, OLD) == fields(OLD, NEW) <= fields(NEW, NEW) == fields(NEW, OLD)


def test_the_schema_keeps_every_old_field_value_and_method(tmp_path):
    """So a gRPC client that was generated from 0.1's rankd.proto keeps working."""

    def entries(scope, messages, enums):
        for enum in enums:
            yield from ((scope, enum.name, value.name, value.number) for value in enum.value)
        for message in messages:
            name = f"{scope}.{message.name}"
            yield from (
                (name, f.name, f.number, f.type, f.type_name, f.label) for f in message.field
            )
            yield from entries(name, message.nested_type, message.enum_type)

    def schema(release):
        run("protoc", f"-I{release.source}/proto", f"-o{tmp_path}/schema", "rankd.proto")
        (file,) = FileDescriptorSet.FromString((tmp_path / "schema").read_bytes()).file
        methods = {
            (service.name, str(method)) for service in file.service for method in service.method
        }
        return methods | set(entries(file.package, file.message_type, file.enum_type))

    old = schema(OLD)
    assert old and not old - schema(NEW)
