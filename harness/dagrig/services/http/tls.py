"""A certificate authority that lives and dies with this process, and is trusted only inside the sandbox."""

import ssl
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_AUTHORITY_KEY = ec.generate_private_key(ec.SECP256R1())
_SERVER_KEY = ec.generate_private_key(ec.SECP256R1())
_AUTHORITY = x509.Name.from_rfc4514_string("CN=dagrig test authority")


@cache
def authority() -> str:
    """Its certificate, as PEM."""
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return _certificate(_AUTHORITY, _AUTHORITY_KEY, [x509.BasicConstraints(True, 0), signs_certificates]).decode()


def server_context(hosts: Iterable[str]) -> ssl.SSLContext:
    """Shows a certificate for whichever name a client asks for, or else for the numbers among `hosts`."""
    names: list[x509.GeneralName] = [x509.DNSName("localhost")]
    for host in sorted(hosts):
        with suppress(ValueError):
            names.append(x509.IPAddress(ip_address(host)))
    return _context(tuple(names))


@lru_cache(maxsize=64)
def _context(names: tuple[x509.GeneralName, ...]) -> ssl.SSLContext:
    def choose(connection: ssl.SSLSocket, host: str | None, _: ssl.SSLContext) -> None:
        if host:
            connection.context = _context((x509.DNSName(host),))

    subject = x509.Name.from_rfc4514_string("CN=dagrig test server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = choose  # type: ignore[assignment]
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(_SERVER_KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.write(_certificate(subject, _SERVER_KEY, [x509.SubjectAlternativeName(names)]))
        context.load_cert_chain(file.name)
    return context


def _certificate(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: Iterable[x509.ExtensionType]
) -> bytes:
    builder = x509.CertificateBuilder(
        issuer_name=_AUTHORITY,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),  # whatever the run's clock says
        not_valid_after=datetime(2200, 1, 1, tzinfo=UTC),
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(_AUTHORITY_KEY.public_key()),
    )
    for extension in (*extensions, *identifiers):
        builder = builder.add_extension(
            extension, critical=isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        )
    return builder.sign(_AUTHORITY_KEY, SHA256()).public_bytes(Encoding.PEM)
