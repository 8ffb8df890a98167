"""Java's `ssl.*` properties as a Python TLS context."""

import secrets
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat, pkcs12

from lastword.errors import CannotRun

_JKS_MAGIC = b"\xfe\xed\xfe\xed"


def tls_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    store = "ssl.truststore"
    try:
        context = ssl.create_default_context(cadata=_trusted(properties))
        store = "ssl.keystore"
        if identity := _identity(properties):
            # OpenSSL takes a key from a file only.
            with tempfile.NamedTemporaryFile() as file:
                file.write(identity[0])
                file.flush()
                context.load_cert_chain(file.name, password=identity[1])
    except (OSError, ValueError) as error:
        raise CannotRun(
            f"cannot use the {store} of `properties`: {error}. Check its location, its password and its type, "
            "which is PEM or PKCS12."
        ) from None
    context.check_hostname = properties.get("ssl.endpoint.identification.algorithm") != ""
    return context


def _trusted(properties: Mapping[str, str]) -> str | None:
    if "ssl.truststore.location" not in properties:
        return properties.get("ssl.truststore.certificates")
    content = _read(properties, "ssl.truststore")
    if properties.get("ssl.truststore.type") == "PEM":
        return content.decode("ascii", "ignore")
    return _certificates(_opened(content, properties.get("ssl.truststore.password"))).decode()


def _identity(properties: Mapping[str, str]) -> tuple[bytes, str] | None:
    """The client's key and certificates as PEM, and the key's password."""
    password = properties.get("ssl.key.password", "")
    if "ssl.keystore.location" not in properties:
        parts = properties.get("ssl.keystore.key"), properties.get("ssl.keystore.certificate.chain")
        return ("\n".join(map(str, parts)).encode(), password) if all(parts) else None
    content = _read(properties, "ssl.keystore")
    if properties.get("ssl.keystore.type") == "PEM":
        return content, password
    store, password = _opened(content, properties.get("ssl.keystore.password")), secrets.token_hex()
    if store.key is None:
        raise ValueError("it holds no private key")
    key = store.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password.encode()))
    return key + _certificates(store), password


def _read(properties: Mapping[str, str], store: str) -> bytes:
    path = Path(properties[f"{store}.location"])
    if not path.is_absolute():
        raise CannotRun(f"`{store}.location` is {path}. Give an absolute path: workers run in other folders.")
    content = path.read_bytes()
    if content.startswith(_JKS_MAGIC):
        raise CannotRun(
            f"{path} is in JKS, which only Java reads. Convert it with `keytool -importkeystore -srckeystore {path} "
            f"-destkeystore {path.with_suffix('.p12')} -deststoretype PKCS12`, and name the new file."
        )
    return content


def _opened(content: bytes, password: str | None) -> pkcs12.PKCS12KeyAndCertificates:
    return pkcs12.load_pkcs12(content, password.encode() if password else None)


def _certificates(store: pkcs12.PKCS12KeyAndCertificates) -> bytes:
    entries = filter(None, [store.cert, *store.additional_certs])
    return b"".join(entry.certificate.public_bytes(Encoding.PEM) for entry in entries)
