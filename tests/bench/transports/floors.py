"""A grpcio server that does no work, in plain text and over TLS. It prints its two ports.

Echo returns its request, and Sink returns nothing. Neither decodes it.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.max_receive_message_length", -1)])
    methods = {
        "Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request),
        "Sink": grpc.unary_unary_rpc_method_handler(lambda request, _: b""),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Floor", methods)])
    key, certificate = Path("key").read_bytes(), Path("pem").read_bytes()
    credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, True)
    plain = server.add_insecure_port("127.0.0.1:0")
    secure = server.add_secure_port("127.0.0.1:0", credentials)
    server.start()
    print(plain, secure, flush=True)
    server.wait_for_termination()
