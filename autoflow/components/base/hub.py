"""Finds a pretrained model's files in the Hugging Face cache, and downloads them.

Only an exact commit is ever downloaded. So the files cannot change between two fits, and the name
of a local folder, which has no commit, is never sent to the hub.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from autoflow import downloads

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_TIMEOUT_SECONDS = 10

logger = logging.getLogger("autoflow")


class Unavailable(ValueError):
    """A pretrained model is not on this machine and cannot be downloaded, or cannot be used."""


def cached(model: str, revision: str | None, file: str) -> Path | None:
    """Return the cache's folder for this revision if it holds `file`. Its name is the commit."""
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        path = try_to_load_from_cache(model, file, revision=revision)
    except HFValidationError:
        return None
    return Path(path).parents[file.count("/")] if isinstance(path, str) else None


def is_settled(model: str, commit: str, file: str) -> bool:
    """Tell whether the cache holds `file`, or an earlier download found that there is none."""
    if cached(model, commit, file):
        return True
    with suppress(OSError):
        return file not in _listing(model, commit).read_text("utf-8").splitlines()
    return False


def _listing(model: str, commit: str) -> Path:
    """Return the path at which the names of all files of this commit are kept."""
    from huggingface_hub import cached_assets_path

    return cached_assets_path("autoflow", model, commit) / "files.txt"


def download(model: str, revision: str | None, files: Iterable[str]) -> None:
    """Download those of `files` that the repository has, in their order, into the cache."""
    from huggingface_hub import hf_hub_download, model_info
    from rich.console import Console

    problem = f"The model {model!r} is neither a folder nor complete in the Hugging Face cache"
    if not downloads.are_allowed():
        raise Unavailable(
            f"{problem}, and nothing is downloaded for an untrusted file. If you trust where the "
            "file came from, load it with trusted=True."
        )
    if not (revision and _COMMIT.fullmatch(revision) and _REPOSITORY.fullmatch(model)):
        raise Unavailable(
            f"{problem}. A folder is looked for from {str(Path.cwd())!r}. To download a model, "
            'give `model` as "owner/name", and the 40 digits of a commit as `revision`.'
        )
    try:
        info = model_info(model, revision=revision, timeout=_TIMEOUT_SECONDS)
        available = [file.rfilename for file in info.siblings or ()]
        notice = f"Downloading the pretrained model {model} from the Hugging Face Hub."
        logger.info(notice)
        Console(stderr=True, markup=False, highlight=False, soft_wrap=True).print(notice)
        for file in files:
            if file in available:
                hf_hub_download(model, file, revision=revision)
        _listing(model, revision).write_text("\n".join(available), "utf-8")
    except Exception as error:  # The hub's client also raises the errors of its HTTP library.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise Unavailable(
            f"{problem}, and could not be downloaded ({cause}). Connect once, or give a folder as "
            "`model`."
        ) from error
