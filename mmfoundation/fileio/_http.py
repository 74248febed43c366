"""The one way in which a file is fetched over HTTP."""

import os
from collections.abc import Iterator
from urllib.parse import quote, unquote, urlsplit

__all__ = ["chunks_of"]

_CHUNK_BYTES = 2**20


def chunks_of(url: str, timeout: float = 60, progress: bool = True) -> Iterator[bytes]:
    """The file's bytes, with a progress bar. `timeout` is how long the server may stay silent."""
    from urllib.request import Request, urlopen  # These two are slow to import.

    from tqdm import tqdm

    parts = urlsplit(url)
    quoted = parts._replace(path=quote(parts.path, safe="/%:@!$&'()*+,;=")).geturl()
    with urlopen(Request(quoted, headers={"User-Agent": "mmfoundation"}), timeout=timeout) as response:
        size, received, name = response.length, 0, unquote(os.path.basename(parts.path))
        with tqdm(desc=name, total=size, unit="B", unit_scale=True, delay=1, disable=not progress) as bar:
            while chunk := response.read1(_CHUNK_BYTES):
                received += len(chunk)
                bar.update(len(chunk))
                yield chunk
    if size is not None and received < size:  # urllib takes a closed connection for the end of the file.
        raise ConnectionError(f"the connection broke off after {received:,} of {size:,} bytes")
