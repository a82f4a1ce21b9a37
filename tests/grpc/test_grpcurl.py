"""grpcurl, which has Go's gRPC and learns the schema by reflection."""

import base64
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from conftest import sort_request
from google.protobuf.json_format import MessageToJson

from tests.access.conftest import MUTUAL, PATIENCE_S, ROOT, pb, random_keys

pytestmark = pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")

CLIENT = ["-cacert", "ca.pem", "-cert", "client.pem", "-key", "client.key"]


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def grpcurl(daemon, *words, data=""):
    security = CLIENT if daemon.has_tls else ["-plaintext"]
    body = ["-d", "@"] if data else []
    return run(["grpcurl", *security, *body, f"127.0.0.1:{daemon.port}", *words], input=data)


def test_the_example_of_the_manual_works(start):
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/grpc.md").read_text(), re.S)[1]
    done = run(["sh", "-ec", script.replace("localhost:7401", f"127.0.0.1:{start().port}")])
    indices = base64.b64decode(json.loads(done.stdout)["indices"])
    assert np.frombuffer(indices, np.int64).tolist() == [1, 0, 2]


def test_it_lists_and_describes_the_services(start):
    daemon = start()
    assert {"rankd.v1.Rankd", "grpc.health.v1.Health"} <= set(
        grpcurl(daemon, "list").stdout.split()
    )
    described = grpcurl(daemon, "describe").stdout
    for method in pb.DESCRIPTOR.services_by_name["Rankd"].methods:
        assert f"rpc {method.name} ( .{method.input_type.full_name} )" in described
    assert json.loads(grpcurl(daemon, "grpc.health.v1.Health/Check").stdout) == {
        "status": "SERVING"
    }


def test_a_sort_agrees_with_numpy(start, security):
    keys = random_keys(300_000)
    done = grpcurl(start(*security), "rankd.v1.Rankd/Sort", data=MessageToJson(sort_request(keys)))
    assert base64.b64decode(json.loads(done.stdout)["keys"]) == np.sort(keys).tobytes()


def test_an_error_shows_its_code_and_its_cause(start):
    request = MessageToJson(sort_request(random_keys(100_000)))
    done = grpcurl(start("--max-frame", "64K", *MUTUAL), "rankd.v1.Rankd/Sort", data=request)
    assert "Code: ResourceExhausted" in done.stderr and "max-frame limit of 65536" in done.stderr
