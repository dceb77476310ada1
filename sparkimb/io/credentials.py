"""Masking passwords, keys and tokens in everything that a job prints or saves."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from sparkimb.errors import SparkimbError
from sparkimb.params.typed import T, TypedParam

#: Matches the name of a secret setting. It must also be a valid Java regular expression.
SECRET_NAME_PATTERN = (
    r"(?i)secret|passw|passphrase|pwd|token|credential|signature|authorization|jaas"
    r"|(?:access|account|api|private|encryption|shared)[._-]?key"
    r"|(?<![a-z])(?:key|pass|sas|sig|auth)(?![a-z])"
)
_MASK = "***"
_NAME = rf"(?=[\w.-]*?(?:{SECRET_NAME_PATTERN.removeprefix('(?i)')}))[\w.-]+"
_VALUE = r"""\{[^}]*\}|"[^"]*"|'[^']*'|[^\s&;"']+"""
_CREDENTIAL_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<prefix>://[^\s/:@]*:)(?!\d+[/;?])(?P<secret>[^\s]+)(?=@)",
        r"(?P<prefix>https?://)(?P<secret>[^\s/:@]+)(?=@)",
        r"(?P<prefix>jdbc:oracle:\w+:[^\s/@]+/)(?P<secret>[^\s]+)(?=@)",
        # After a slash, key=5 is a partition's directory.
        rf"(?<![\w./-])(?P<prefix>{_NAME}=)(?P<secret>{_VALUE})",
        rf"""(?P<prefix>"{_NAME}": *)(?P<secret>"[^"]*")""",
    )
]


def mask_credentials(text: str) -> str:
    """Mask each credential pattern in `text`, such as user:password@ or token=value."""
    for pattern in _CREDENTIAL_PATTERNS:
        text = pattern.sub(rf"\g<prefix>{_MASK}", text)
    return text


class Credentials:
    """The secret values in `settings`, which `mask` hides in any context."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        secrets = {secret.strip() for secret in _find_secrets(settings)}
        # A log is masked line by line, and a private key spans many lines.
        secrets |= {line.strip() for secret in secrets for line in secret.splitlines()}
        secrets |= {quote(secret, safe="") for secret in secrets} | set(map(unquote, secrets))
        secrets = {secret for secret in secrets if secret.lower() not in ("", "true", "false")}
        self._patterns = [
            re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            for secret in sorted(secrets, key=len, reverse=True)
        ]

    def mask(self, text: str) -> str:
        if self._patterns:
            text = re.sub("|".join(self._patterns), _MASK, text)
        return mask_credentials(text)


class SensitiveParam(TypedParam[T]):
    """Key-value pairs that may contain credentials, so errors do not quote an invalid value."""

    def validate(self, value: Any) -> T:
        try:
            return super().validate(value)
        except SparkimbError:
            raise SparkimbError(
                f"{self.name} must be KEY=VALUE pairs with scalar values. In a flag, put a pair "
                'that contains a comma in double quotes; in a job file, quote a dotted key: "a.b".'
            ) from None


def _find_secrets(settings: Mapping[str, object]) -> list[str]:
    secrets = []
    for name, value in settings.items():
        if isinstance(value, Mapping):
            secrets += _find_secrets(value)
        elif value is not None:
            secrets += [str(value)] if re.search(SECRET_NAME_PATTERN, name) else []
            text = str(value)
            matches = (match for regex in _CREDENTIAL_PATTERNS for match in regex.finditer(text))
            secrets += [match["secret"].strip("{}\"'") for match in matches]
    return secrets
