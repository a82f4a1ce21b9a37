"""The package and rankctl over TLS, with certificates that are made here."""

import contextlib
import re
import socket
import ssl
import subprocess
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import rankd
from rankd import Status

CERTIFICATES = """
new='openssl req -x509 -newkey ed25519 -noenc'
leaf="$new -addext basicConstraints=CA:false"
$new -subj /CN=ca -keyout ca.key -out ca.pem
$new -subj /CN=other -keyout other.key -out other.pem
$leaf -subj /CN=rankd -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
  -addext subjectAltName=DNS:localhost,IP:127.0.0.1
$leaf -subj /CN=rankd -CA ca.pem -CAkey ca.key -keyout far.key -out far.pem \
  -addext subjectAltName=DNS:far.example
$leaf -subj /CN=client -CA ca.pem -CAkey ca.key -keyout client.key -out client.pem
$leaf -subj /CN=stranger -CA other.pem -CAkey other.key -keyout stranger.key -out stranger.pem
openssl req -new -key client.key -subj /CN=localhost |
  openssl x509 -req -CA ca.pem -CAkey ca.key -days 0 -out expired.pem
openssl pkey -in client.key -aes128 -passout pass:secret -out encrypted.key
cat client.pem client.key >both.pem
"""
FILES = {"tls_ca_file": "ca.pem", "tls_cert_file": "client.pem", "tls_key_file": "client.key"}
FLAGS = ["--tls-ca", "ca.pem", "--tls-cert", "client.pem", "--tls-key", "client.key"]
DENIED = Status.PERMISSION_DENIED


@pytest.fixture(scope="module", autouse=True)
def certificates(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("certificates"))
        subprocess.run(["sh", "-ec", CERTIFICATES], check=True)
        for name in ("CA", "CERT", "KEY"):
            patch.delenv(f"RANKD_TLS_{name}", raising=False)
        yield


def listening(address="tls://127.0.0.1:0", identity="server"):
    files = ["--tls-cert", f"{identity}.pem", "--tls-key", f"{identity}.key"]
    return ["--listen", address, *files, "--tls-client-ca", "ca.pem"]


def address_of(daemon):
    return re.search(r"listening on (tls://\S+)", daemon.log.read_text())[1]


@pytest.fixture
def address(start_cpu_daemon):
    return address_of(start_cpu_daemon(*listening()))


@contextlib.contextmanager
def peer(serve):
    """Something other than rankd, for one connection."""

    def accept():
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        yield f"tls://localhost:{listener.getsockname()[1]}"
        thread.join()


def handshake(certificate, key, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.maximum_version = newest
    return lambda connection: context.wrap_socket(connection, server_side=True).close()


@pytest.mark.parametrize("length", [0, 5, 300_000])
def test_every_operation_gives_the_local_answer(r, address, random, length):
    x = random.normal(size=(3, 2 * length)).astype(np.float32)[:, ::2]
    with rankd.connect(address, **FILES) as remote:
        equal(remote.sort(x), np.sort(x))
        equal(remote.argsort(x), np.argsort(x, kind="stable"))
        equal(remote.topk(x, 4), r.topk(x, 4))
        equal(remote.sort_by_key(x, -x), r.sort_by_key(x, -x))
        offsets = [length // 5, length // 2, length // 2, length]
        equal(remote.sort(x[0], offsets=offsets), r.sort(x[0], offsets=offsets))
        if length:
            options = {"top_p": 0.9, "seed": [1, 2, 3], "logprobs": 2, "mask": x > -1}
            there, here = remote.sample(x, **options), r.sample(x, **options)
            equal(there.tokens, here.tokens)
            equal(there.top_logprobs, here.top_logprobs)
        expected, x = np.sort(x), x.copy()
        equal(remote.sort(x, out=x), expected)
        assert remote.info().version and remote.stats().regions == 0


def test_tensors_come_back_on_their_device(address, refused):
    torch = pytest.importorskip("torch")
    x = torch.randn(4, 50_000, device="cuda" if torch.cuda.is_available() else "cpu")
    with rankd.connect(address, **FILES) as remote:
        assert torch.equal(remote.topk(x, 5)[0], x.topk(5).values)
        assert torch.equal(remote.sort(x), x.sort().values)
        cold = torch.zeros(4, device=x.device)
        assert torch.equal(remote.sample(x, temperature=cold).tokens, x.argmax(-1))
        if x.is_cuda:
            with refused("unix:", Status.UNSUPPORTED):
                remote.sample(x, fence=True)


def test_what_tls_cannot_carry_is_refused(start_cpu_daemon, refused):
    address = address_of(start_cpu_daemon(*listening(), "--max-frame", "64K"))
    with rankd.connect(address, **FILES) as remote:
        with refused("request takes .* max-frame of 65536; over TLS", Status.TOO_LARGE):
            remote.topk(np.zeros(70_000, np.uint8), 1)
        with refused("reply takes .* max-frame of 65536; over TLS", Status.TOO_LARGE):
            remote.argsort(np.zeros(10_000, np.uint8))
        with refused("unix:", Status.UNSUPPORTED):
            remote.empty(5)
        equal(remote.sort([2, 1]), [1, 2])


def test_rankctl_cuts_a_job_to_fit_the_frames(start_cpu_daemon, rankctl, random):
    address = address_of(start_cpu_daemon(*listening(), "--max-frame", "64K"))
    x = random.integers(0, 999, 50_000)
    order = np.argsort(x, kind="stable")
    for line, expected in [("sort", order), ("topk -k 700 --smallest", order[:700])]:
        command = ["--address", address, *FLAGS, *line.split(), "-", "--indices", "-"]
        equal(np.array(rankctl(*command, stdin="\n".join(map(str, x))).split(), int), expected)


def test_rankctl_cuts_a_table_to_fit_the_frames(start_cpu_daemon, rankctl, random):
    address = address_of(start_cpu_daemon(*listening(), "--max-frame", "64K"))
    rows = [f"{n:03},{'long ' * (n % 9)}name\n" for n in random.integers(0, 999, 20_000)]
    for by in ("n", "n,name"):
        command = ["--address", address, *FLAGS, "sort", "-", "--by", by]
        for flags, expected in [([], rows), (["--unique"], set(rows))]:
            found = rankctl(*command, *flags, stdin="n,name\n" + "".join(rows))
            assert found == "n,name\n" + "".join(sorted(expected))


def test_the_environment_gives_the_defaults(address, monkeypatch):
    monkeypatch.setenv("RANKD_ADDRESS", address.replace("127.0.0.1", "localhost"))
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")  # where OpenSSL finds the system's authorities
    monkeypatch.setenv("RANKD_TLS_CERT", "both.pem")
    rankd.connect().close()
    monkeypatch.delenv("SSL_CERT_FILE")
    for name, file in [("CA", "ca.pem"), ("CERT", "client.pem"), ("KEY", "client.key")]:
        monkeypatch.setenv(f"RANKD_TLS_{name}", file)
    with rankd.connect() as remote:
        equal(remote.sort(np.arange(50_000)[::-1]), np.arange(50_000))


def test_the_daemon_must_prove_its_name(start_cpu_daemon, refused, rankctl):
    address = address_of(start_cpu_daemon(*listening(identity="far")))
    for host in ("127.0.0.1", "localhost"):
        with refused(f'certificate is not for "{host}"', DENIED):
            rankd.connect(address.replace("127.0.0.1", host), **FILES)
    with refused("is no host name"):
        rankd.connect(address, **FILES, tls_server_name=".example")
    rankd.connect(address, **FILES, tls_server_name="far.example").close()
    assert rankctl("--address", address, *FLAGS, "--tls-server-name", "far.example", "info")


def test_a_rejected_certificate_or_a_bad_file_is_named(address, refused):
    stranger = {"tls_cert_file": "stranger.pem", "tls_key_file": "stranger.key"}
    for changes, cause, *status in [
        ({"tls_ca_file": "other.pem"}, "daemon's certificate is from an unknown authority", DENIED),
        ({"tls_ca_file": None}, "daemon's certificate is from an unknown authority", DENIED),
        ({"tls_cert_file": None, "tls_key_file": None}, "requires a client certificate", DENIED),
        (stranger, "client's certificate: .* does not trust", DENIED),
        ({"tls_cert_file": "expired.pem"}, "client's certificate: it has expired", DENIED),
        ({"tls_ca_file": "absent.pem"}, "authority absent.pem: No such file"),
        ({"tls_ca_file": "ca.key"}, "ca.key holds no usable TLS authority"),
        ({"tls_cert_file": "client.key"}, "client.key holds no usable TLS certificate"),
        ({"tls_cert_file": None}, "without its certificate"),
        ({"tls_key_file": None}, "client.pem holds no usable TLS key"),
        ({"tls_key_file": "encrypted.key"}, "encrypted.key is encrypted"),
        ({"tls_key_file": "server.key"}, "does not belong to the certificate"),
        ({"tls_key_file": 5}, "tls_key_file is 5"),
    ]:
        with refused(cause, *status):
            rankd.connect(address, **FILES | changes)


def test_a_peer_that_is_no_daemon_is_named(refused):
    def speak_http(connection):
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    def stay_silent(connection):
        while connection.recv(4096):
            pass

    old = handshake("server.pem", "server.key", ssl.TLSVersion.TLSv1_2)
    for serve, cause, status in [
        (speak_http, "does not speak TLS 1.3", Status.MALFORMED),
        (old, "TLS 1.3 failed: .*protocol version", Status.MALFORMED),
        (lambda connection: connection.recv(4096), "cut off", Status.UNAVAILABLE),
        (handshake("expired.pem", "client.key"), "daemon's certificate .* has expired", DENIED),
    ]:
        with peer(serve) as address, refused(cause, status):
            rankd.connect(address, **FILES)
    with peer(stay_silent) as address, refused("did not answer", Status.UNAVAILABLE):
        rankd.connect(address, **FILES, timeout=0.3)


def test_a_full_daemon_says_so(start_cpu_daemon, refused):
    address = address_of(start_cpu_daemon(*listening(), "--max-connections", "1"))
    with rankd.connect(address, **FILES), refused("max-connections limit of 1", Status.BUSY):
        rankd.connect(address, **FILES)


def test_reconnecting_shakes_hands_again(start_cpu_daemon, refused):
    daemon = start_cpu_daemon(*listening())
    address = address_of(daemon)
    with rankd.connect(address, **FILES) as remote:
        daemon.kill()
        daemon.start("--engine", "cpu", *listening(address, "far"))
        with refused("certificate is not for", DENIED):
            remote.reconnect()
        daemon.kill()
        daemon.start("--engine", "cpu", *listening(address))
        remote.reconnect()
        equal(remote.sort([2, 1]), [1, 2])


def test_every_command_of_rankctl_works(daemon, address, rankctl, random):
    numbers = "".join(f"{x}\n" for x in random.integers(-9999, 9999, 20_000))
    remote = ["--address", address, *FLAGS]
    for line in ["sort - --descending", "topk - -k 5", "sample - --seed 3 --logprobs 2"]:
        local = rankctl("--address", daemon.address, *line.split(), stdin=numbers)
        assert rankctl(*remote, *line.split(), stdin=numbers) == local
    assert "max-frame" in rankctl(*remote, "info")
    assert "Connections: " in rankctl(*remote, "stats")
    assert "over TLS. Every answer was checked" in rankctl(*remote, "bench", "--keys", "1000")


def test_rankctl_suggests_a_daemon_only_where_none_listens(start_cpu_daemon, rankctl):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{unused.getsockname()[1]}"
        said = rankctl("--address", address, *FLAGS, "info", status=1)
    assert said == f"rankctl: cannot connect to {address}: Connection refused\n"
    daemon = start_cpu_daemon()
    local = ["--address", daemon.address, "info"]
    with daemon.frozen():
        said = rankctl(*local, "--timeout", "50ms", status=1)
    assert "did not answer" in said and "rankd --listen" not in said
    daemon.kill()
    assert "rankd --listen" in rankctl(*local, status=1)
    assert "tls://HOST:PORT" in rankctl(*local, *FLAGS, status=2)


def test_resident_arrays_may_be_larger_than_a_frame(start_cpu_daemon, random):
    daemon = start_cpu_daemon(*listening(), "--max-frame", "64K")
    x = random.integers(0, 50_000, 200_001)
    with rankd.connect(address_of(daemon), **FILES) as remote:
        with remote.chain():
            distinct, counts = remote.unique(remote.upload(x[::-1]), return_counts=True)
        equal([distinct.download(), counts.download()], np.unique(x, return_counts=True))
        equal(remote.select(x[:999], ("<", 9000)), x[:999][x[:999] < 9000])
