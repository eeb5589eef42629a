"""What the relay out of a real node takes for a target. Nothing is connected to."""

from trimtab.local import egress


def test_only_a_loopback_port_is_a_target():
    def of(authority, method="CONNECT"):
        return egress.target(f"{method} {authority} HTTP/1.1\r\n\r\n".encode())

    assert [of("127.0.0.1:1"), of("localhost:2"), of("[::1]:3")] == [("127.0.0.1", 1), ("127.0.0.1", 2), ("::1", 3)]
    refused = [of("192.0.2.1:1"), of("example.test:1"), of("127.0.0.1"), of("127.0.0.1:x"), of("127.0.0.1:1", "GET")]
    assert [*refused, egress.target(b"\xff")] == [None] * 6
