"""The three data files of the CRstar paper, downloaded once and verified."""

import hashlib
import os
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import pandas as pd

from skcr._checks import check_choice
from skcr._files import PathLike, atomic_path
from skcr.io._mat import read_mat
from skcr.ranking.network import NetworkOfNetworks

_COMMIT = "6c02bc3c58355155c29162928c80ce68e7d3a1ab"
_BASE_URL = f"https://raw.githubusercontent.com/nijingchao/NoNCRstar/{_COMMIT}/Datasets"
# The hashes by which git knows the files at that commit.
_BLOBS = {
    "PPICenter": "a78833450457e9fa13e4143d4865f90672822dc6",
    "GCNCenter": "a9c31c5c9a55f008dcc306920a003a0e45079e73",
    "PPICenter_2GCNs": "30cdfc7fafad57a9b9a3152721bc5227871c2e04",
}
_MAX_BYTES = 2**27  # GitHub serves no larger file


def fetch_paper_network(
    name: str = "PPICenter", *, data_home: PathLike | None = None, base_url: str = _BASE_URL
) -> tuple[NetworkOfNetworks, pd.DataFrame]:
    """Download one of the networks of Ni et al. (2016), unless it is cached, and read it.

    This is tested on files of the same layout, and not on the authors' own. Their repository
    states no licence, so the files are not part of skcr.

    Parameters
    ----------
    name : {"PPICenter", "GCNCenter", "PPICenter_2GCNs"}, default="PPICenter"
        Which of the files ``P_G_NoSN_<name>.mat`` to read.
    data_home : path, optional
        The cache: by default ``$SKCR_DATA``, or else ``~/skcr_data``.
    base_url : str, optional
        A mirror of the authors' ``Datasets`` folder. The files must have the same hashes.

    Returns
    -------
    network, pairs
        As from `read_mat`.

    Examples
    --------
    >>> network, pairs = fetch_paper_network("PPICenter")  # doctest: +SKIP
    """
    check_choice("name", name, _BLOBS)
    home = Path(data_home or os.environ.get("SKCR_DATA") or "~/skcr_data").expanduser()
    path = home / f"P_G_NoSN_{name}.mat"
    if not (path.is_file() and _blob_hash(path.read_bytes()) == _BLOBS[name]):
        url = f"{base_url.rstrip('/')}/{path.name}"
        try:
            with urlopen(url, timeout=60) as response:
                data = response.read(_MAX_BYTES)
        except (OSError, HTTPException) as error:
            raise OSError(f"Cannot download {url} ({error}). Save it as {path} yourself.") from None
        if _blob_hash(data) != _BLOBS[name]:
            raise OSError(f"{url} gave a file with the wrong hash, which was not kept. Try again.")
        home.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_bytes(data)
    return read_mat(path)


def _blob_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
