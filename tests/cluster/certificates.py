"""A certificate authority for one test run."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12


class Authority:
    def __init__(self, folder, name):
        self._folder, self._name = folder, name
        self._key = _new_key()
        self._certificate = self._signed(name, self._key, x509.BasicConstraints(ca=True, path_length=None))
        self.pem = self._write("ca.pem", self._certificate.public_bytes(Encoding.PEM))

    def issue(self, name, password):
        """Files for 127.0.0.1, and for no host name: the certificate, its key, both in one, and both as PKCS12."""
        key = _new_key()
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        certificate = self._signed(name, key, address)
        public = certificate.public_bytes(Encoding.PEM)
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
        locked = serialization.BestAvailableEncryption(password.encode())
        store = pkcs12.serialize_key_and_certificates(b"key", key, certificate, None, locked)
        files = {"cert": public, "key": private, "pem": private + public, "p12": store}
        return {kind: self._write(f"{name}.{kind}", content) for kind, content in files.items()}

    def _signed(self, name, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            _named(self._name), _named(name), key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        return builder.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())

    def _write(self, name, content):
        path = self._folder / f"{self._name}-{name}"
        path.write_bytes(content)
        return str(path)


def _new_key():
    return rsa.generate_private_key(65537, 2048)


def _named(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
