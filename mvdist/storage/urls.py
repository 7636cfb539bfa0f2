"""The parts of a URL, and which of them are secret."""

import re
from urllib.parse import unquote

# In s3://bucket/part-?.csv the question mark is a wildcard, so a query must start with NAME=.
_QUERY = re.compile(r"\?[\w.%-]+=.*")
_WEB_QUERY = re.compile(r"\?.*")
_LOGIN = re.compile(r"(?P<scheme>\w+)://(?P<user>[^/:]*)(?::(?P<password>[^/]*))?@")
# Azure writes the container where other URLs have a user, whose name may be a token.
_AZURE_SCHEMES = ("abfs", "abfss", "az", "wasb", "wasbs")


def split_query(url: str) -> tuple[str, str]:
    """Return the URL up to its query, and the query with its question mark or else ""."""
    if "://" not in url:
        return url, ""
    query = (_WEB_QUERY if url.startswith(("http://", "https://")) else _QUERY).search(url)
    return (url[: query.start()], query[0]) if query else (url, "")


def public_url(url: str) -> str:
    """Return the URL without its login and query, either of which can grant access."""
    return _LOGIN.sub(_without_login, split_query(url)[0]) if "://" in url else url


def hide_secrets(text: str, url: str) -> str:
    """Return a library's message about `url` without that URL's password and query."""
    address, query = split_query(url)
    if query:
        # Clients quote a query in their own ways, so every query goes.
        text = re.sub(r"\?[^\s'\"]+", "", text)
    for login in _LOGIN.finditer(address):
        if password := login["password"]:
            text = text.replace(password, "***").replace(unquote(password), "***")
    return _LOGIN.sub(_without_login, text)


def _without_login(login: re.Match[str]) -> str:
    container = f"{login['user']}@" if login["scheme"] in _AZURE_SCHEMES else ""
    return f"{login['scheme']}://{container}"
