"""HTTPS that works on a Python without certificates, and says so where it cannot."""

import contextlib
import ssl
from collections.abc import Iterable

from detox_core.errors import DetoxError


def trusting() -> ssl.SSLContext:
    """The system's authorities, or else certifi's: python.org's build for macOS comes with none."""
    context, places = ssl.create_default_context(), ssl.get_default_verify_paths()
    if not (context.get_ca_certs() or places.capath):
        with contextlib.suppress(ImportError):
            import certifi

            context.load_verify_locations(certifi.where())
    return context


def unverified(failed: str, causes: Iterable[object]) -> DetoxError | None:
    """The refusal, if one of the causes is a certificate. `failed` begins its sentence."""
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in str(cause):
            why = getattr(cause, "verify_message", None) or str(cause)[:200]
            return DetoxError(
                f"{failed}: Python cannot verify the server's certificate ({why}).",
                "On macOS, run Install Certificates.command in Python's folder. Behind a proxy, set "
                "SSL_CERT_FILE and REQUESTS_CA_BUNDLE to a file with its certificate.",
                code="certificate",
            )
    return None
