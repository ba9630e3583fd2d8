"""Named data sets. The public ones are downloaded on request, since their licences allow no copies."""

import dataclasses
import io
import os
import zipfile
from pathlib import Path

import numpy as np

from trustjax.data.dataset import Dataset
from trustjax.data.loading import load_data
from trustjax.data.readers import ReadOptions
from trustjax.data.synthetic import synthetic_data
from trustjax.errors import InputError, require, require_choice

_EPINIONS = (
    "https://raw.githubusercontent.com/DaveYuan/recommendersystem/"
    "fa9fa1fc15b43b892fda9a7225ffbb5ab0cca3c2/0dataset/epinion-datadet/"
)
# For each file, the folder that serves it and its SHA-256.
FILES = {
    "filmtrust/filmtrust.zip": (
        "https://guoguibing.github.io/librec/datasets/",
        "de4a55cb4ae26f663d88e9ad1ba1fae2d0d6d7a7499e37dc5245bab470c2d13c",
    ),
    "epinions/ratings_data.txt.bz2": (_EPINIONS, "7ab4ed8c38bddf4a197f9ab60c71ce4b60264e91e2c98644fc129ac1cdff0176"),
    "epinions/trust_data.txt.bz2": (_EPINIONS, "c31e4eaaf36ee6c9344372b362126ff289d90866b16344425d645332b8e57599"),
    "ciao/ciao.zip": (
        "https://www.cse.msu.edu/~tangjili/datasetcode/",
        "dee78c18b4a0843791e82b522f632a1166296e6048537b13b18c281a12e8f741",
    ),
}


def _fetch(name: str) -> Path:
    import pooch

    address, digest = FILES[name]
    if folder := os.environ.get("TRUSTJAX_DATA_DIR"):
        path = Path(folder, name)
        require(path.is_file(), f"TRUSTJAX_DATA_DIR is set, but {path} does not exist")
        require(pooch.file_hash(str(path)) == digest, f"{path} is not the published file: its checksum differs")
        return path
    path = Path(pooch.os_cache("trustjax"), name)
    try:
        return Path(pooch.retrieve(address + path.name, f"sha256:{digest}", path.name, path.parent))
    except (OSError, ValueError) as error:
        cause = "its checksum differs" if "SHA256" in str(error) else type(error).__name__
        raise InputError(f"cannot download {address}{path.name} ({cause}); or set TRUSTJAX_DATA_DIR") from error


def _filmtrust() -> Dataset:
    with zipfile.ZipFile(_fetch("filmtrust/filmtrust.zip")) as archive:
        ratings, trust = (np.loadtxt(archive.open(name)) for name in ("ratings.txt", "trust.txt"))
    return load_data(ratings, trust, ReadOptions(scale=(0.5, 4)))


def _epinions() -> Dataset:
    ratings, trust = (_fetch(f"epinions/{part}_data.txt.bz2") for part in ("ratings", "trust"))
    return load_data(ratings, trust, ReadOptions(scale=(1, 5)))


def _ciao() -> Dataset:
    import scipy.io

    with zipfile.ZipFile(_fetch("ciao/ciao.zip")) as archive:
        ratings, trust = (
            scipy.io.loadmat(io.BytesIO(archive.read(f"ciao/{key}.mat")))[key] for key in ("rating", "trustnetwork")
        )
    rated = ratings[:, 3] > 0
    data = load_data(ratings[rated][:, [0, 1, 3]], trust, ReadOptions(scale=(1, 5)))
    return dataclasses.replace(data, notes=(*data.notes, f"left out {(~rated).sum()} ratings of 0, outside the scale"))


_PUBLIC = {
    "filmtrust": (_filmtrust, "Guo, Zhang and Yorke-Smith (IJCAI 2013)"),
    "epinions": (_epinions, "Massa and Avesani (RecSys 2007)"),
    "ciao": (_ciao, "Tang, Gao and Liu (WSDM 2012)"),
}
DATASETS = ("synthetic", "synthetic_interactions", *_PUBLIC)


def load_dataset(name: str = "synthetic") -> Dataset:
    """Loads `filmtrust`, `epinions`, `ciao`, or the built-in `synthetic` or `synthetic_interactions`.

    Public data comes from the folder TRUSTJAX_DATA_DIR, which is never written to, or else is downloaded once to
    the user's cache. Either way its checksum is verified.
    """
    require_choice("data set", name, DATASETS)
    if name not in _PUBLIC:
        return synthetic_data(interactions=name == "synthetic_interactions")
    load, collectors = _PUBLIC[name]
    data = load()
    left_out = [note for note in data.notes if note.startswith("left out")]
    return dataclasses.replace(data, name=name, notes=(f"{name} was collected by {collectors}", *left_out))
