"""Which proxy leads to an API server. These are Go's rules: Python's own know no address ranges, and differ on dots."""

import contextlib
import ipaddress
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from trimtab.kube.errors import CredentialsError

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def from_environment(server: str, environ: Mapping[str, str]) -> str | None:
    url = urlsplit(server)
    name = _variable(f"{url.scheme}_proxy", environ)
    if not (proxy := environ.get(name)) or _is_direct(url, environ):
        return None
    try:
        return checked(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError as error:
        raise CredentialsError(f"the variable {name} {error}") from None


def checked(proxy: str) -> str:
    """The URL with its port. Raises ValueError, which does not quote it: it may have a password."""
    with contextlib.suppress(ValueError):
        url = urlsplit(proxy.strip())
        if url.scheme in _PORTS and url.hostname:
            port = "" if url.port else f":{_PORTS[url.scheme]}"
            # To Go, the two are the same: the proxy looks up the name.
            return f"{url.scheme.replace('socks5h', 'socks5')}://{url.netloc.removesuffix(':')}{port}"
    raise ValueError("is no proxy's URL; write it as http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT")


def is_socks(proxy: str | None) -> bool:
    return bool(proxy and proxy.startswith("socks5:"))


def shown(proxy: str) -> str:
    url = urlsplit(proxy)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def _variable(name: str, environ: Mapping[str, str]) -> str:
    return name.upper() if environ.get(name.upper()) else name


def _is_direct(url: SplitResult, environ: Mapping[str, str]) -> bool:
    host, port = url.hostname or "", url.port or _PORTS[url.scheme]
    address = _address(host)
    # Unlike in Go, a pod's own API server is exempt: a pod has the variables for git, and no proxy can reach a Service.
    if host in ("localhost", environ.get("KUBERNETES_SERVICE_HOST")) or (address and address.is_loopback):
        return True
    exemptions = environ.get(_variable("no_proxy", environ), "").lower().split(",")
    return any(_matches(each.strip(), host, address, port) for each in exemptions if each.strip())


def _matches(exemption: str, host: str, address: _Address | None, port: int) -> bool:
    if exemption == "*":
        return True
    with contextlib.suppress(ValueError):  # a range, or an address with no port
        network = ipaddress.ip_network(exemption, strict=False)
        return address is not None and address in network
    name, colon, wanted = exemption.rpartition(":")
    if colon and wanted not in ("", str(port)):
        return False
    name = name if colon else exemption
    if address:
        return address == _address(name.strip("[]"))
    if name.startswith((".", "*.")):  # only what is below the domain
        return host.endswith(name.removeprefix("*"))
    return bool(name) and f".{host}".endswith(f".{name}")


def _address(host: str) -> _Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
