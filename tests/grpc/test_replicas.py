"""Three daemons behind the shipped configuration of HAProxy."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from conftest import RankdStub, failure, open_channel, sort_request, sorts

from tests.access.conftest import MUTUAL, PATIENCE_S, ROOT, pb, random_keys, wait_for

pytestmark = pytest.mark.skipif(not shutil.which("haproxy"), reason="haproxy is not on PATH")

# From one that HAProxy can repeat by itself to many times its buffer.
VOCABULARIES = [100, 1000, 3000, 50_000, 128_256, 500_000]
RETRY_POLICY = re.search(r"```json\n(.*?)```", (ROOT / "docs/grpc.md").read_text(), re.S)[1]


def sample_request(vocabulary):
    logits = np.random.default_rng(vocabulary).standard_normal(vocabulary, np.float32)
    return pb.SampleRequest(
        shape={"length": vocabulary},
        dtype=pb.DTYPE_F32,
        logits={"data": logits.tobytes()},
        seed={"values": [7]},
        out_tokens={},
        out_logprobs={},
    )


class Cluster:
    def __init__(self, stack, start, folder):
        shutil.copy("ca.pem", folder)
        for name in ("server", "client"):
            parts = [Path(f"{name}.{kind}").read_text() for kind in ("pem", "key")]
            (folder / f"{name}.pem").write_text("".join(parts))
        self.stack = stack
        self.replicas = [start(*MUTUAL, "--max-frame", "8M") for _ in range(3)]
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
            settings = {"RANKD_BIND": f"fd@{listener.fileno()}", "RANKD_CERTIFICATES": str(folder)}
            for number, replica in enumerate(self.replicas, 1):
                settings[f"RANKD_REPLICA_{number}"] = f"127.0.0.1:{replica.port}"
            command = ["haproxy", "-db", "-f", ROOT / "deploy/replicas/haproxy.cfg"]
            proxy = subprocess.Popen(
                command, env=os.environ | settings, pass_fds=[listener.fileno()]
            )
        stack.enter_context(proxy)
        stack.callback(proxy.kill)

    def stub(self, identity="client", options=()):
        return RankdStub(self.stack.enter_context(open_channel(self.port, identity, options)))

    @contextlib.contextmanager
    def load(self, sample):
        """Keeps calls of each size going. Each must give the bits that one daemon gave before."""
        requests, stop = list(map(sample_request, VOCABULARIES)), threading.Event()
        with self.replicas[0].channel() as direct:
            answers = list(map(RankdStub(direct).Sample, requests))

        def repeat(request, answer):
            while not stop.is_set():
                reply = sample(request, timeout=PATIENCE_S)
                assert (reply.tokens, reply.logprobs) == (answer.tokens, answer.logprobs)

        def until_busy(replicas):
            goals = {replica: replica.endings()["sample", "OK"] + 40 for replica in replicas}
            wait_for(
                lambda: (
                    any(caller.done() for caller in callers)
                    or all(each.endings()["sample", "OK"] >= goal for each, goal in goals.items())
                )
            )

        with ThreadPoolExecutor(len(requests)) as pool:
            callers = [pool.submit(repeat, *pair) for pair in zip(requests, answers, strict=True)]
            try:
                yield until_busy
            finally:
                stop.set()
        for caller in callers:
            caller.result()


@pytest.fixture
def cluster(stack, start, tmp_path):
    return Cluster(stack, start, tmp_path)


def test_the_calls_of_one_connection_spread_and_errors_pass_through(cluster):
    stub = cluster.stub()
    assert all(sorts(stub, seed=seed) for seed in range(60))
    assert min(replica.endings()["sort", "OK"] for replica in cluster.replicas) >= 10
    assert sorts(stub, 1 << 20)
    code, status, message = failure(stub.Sort, sort_request(random_keys(4 << 20)))
    assert (code, status) == ("RESOURCE_EXHAUSTED", "TOO_LARGE") and "max-frame" in message
    assert failure(cluster.stub("other/client").Info, pb.InfoRequest())[0] == "UNAVAILABLE"


def test_draining_a_replica_under_load_loses_no_call(cluster):
    leaving, *staying = cluster.replicas
    with cluster.load(cluster.stub(options=[("grpc.enable_retries", 0)]).Sample) as until_busy:
        until_busy(cluster.replicas)
        leaving.process.terminate()
        assert leaving.process.wait(PATIENCE_S) == 0
        until_busy(staying)


def test_after_a_replica_is_killed_retried_calls_give_the_same_bits(cluster):
    victim, *survivors = cluster.replicas
    policy = [("grpc.service_config", RETRY_POLICY), ("grpc.per_rpc_retry_buffer_size", 64 << 20)]
    stub = cluster.stub(options=policy)

    def sample(request, timeout):
        try:
            return stub.Sample(request, timeout)
        except grpc.RpcError as error:  # the policy does not cover a reply that was cut short
            assert error.code().name in ("UNKNOWN", "CANCELLED", "INTERNAL")
            assert "rankd-status" not in dict(error.trailing_metadata())
            return stub.Sample(request, timeout)

    with cluster.load(sample) as until_busy:
        until_busy(cluster.replicas)
        victim.kill()
        until_busy(survivors)


def test_with_no_replica_left_a_call_is_unavailable(cluster):
    for replica in cluster.replicas:
        replica.kill()
    error = failure(cluster.stub().Info, pb.InfoRequest())
    assert error == ("UNAVAILABLE", None, "no replica answered")
