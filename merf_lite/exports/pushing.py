"""Uploads a finished export to the Hugging Face Hub."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from merf_lite.errors import MerfError, first_line

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."
# Where a repository has both, transformers loads the adapter and ignores the merged weights.
_CONFLICTS = {"merged": ("adapter_config.json", "an adapter"), "adapter": ("config.json", "a whole model")}


@dataclass(frozen=True)
class Destination:
    repo: str
    format: str
    is_public: bool

    @property
    def kind(self) -> str:
        return "dataset" if self.format == "verl" else "model"


def check_destination(repo: str, format: str, is_public: bool) -> Destination:
    """Finds out before the export is made whether it can be pushed."""
    try:
        validate_repo_id(repo)
    except HFValidationError:
        raise MerfError(f"--push takes a repository as OWNER/NAME, and '{repo[:100]}' is not one.") from None
    if not get_token():
        raise MerfError(f"--push needs a Hugging Face login. {_LOG_IN}")
    with _explained(repo, "Nothing was exported."):
        user = HfApi().whoami()
        if ((user.get("auth") or {}).get("accessToken") or {}).get("role") == "read":
            raise MerfError(f"The Hugging Face token may only read. {_LOG_IN}")
        destination = Destination(repo if "/" in repo else f"{user['name']}/{repo}", format, is_public)
        _require_suitable(destination)
    return destination


def push(folder: Path, destination: Destination) -> str:
    """Returns the repository's address."""
    repo, kind, api = destination.repo, destination.kind, HfApi()
    again = [
        "hf",
        "upload",
        repo,
        str(folder),
        ".",
        f"--repo-type={kind}",
        *["--private"] * (not destination.is_public),
    ]
    with _explained(repo, f"The export is complete in {folder}. To upload it: {shlex.join(again)}"):
        address = api.create_repo(repo, repo_type=kind, private=not destination.is_public, exist_ok=True)
        _require_suitable(destination)
        api.upload_folder(repo_id=repo, repo_type=kind, folder_path=folder, commit_message="Export from merf-lite")
    return str(address)


def _require_suitable(destination: Destination) -> None:
    """`create_repo` does not change the visibility of a repository that exists."""
    try:
        found = HfApi().repo_info(destination.repo, repo_type=destination.kind)
    except RepositoryNotFoundError:
        return
    if not found.private and not destination.is_public:
        raise MerfError(f"{destination.repo} exists and is public. Add --public to upload there, or choose a new name.")
    if found.private and destination.is_public:
        raise MerfError(f"{destination.repo} exists and is private. Leave out --public, or make it public on the hub.")
    conflict, what = _CONFLICTS.get(destination.format, ("", ""))
    if any(file.rfilename == conflict for file in getattr(found, "siblings", None) or ()):
        raise MerfError(
            f"{destination.repo} holds {what}, and transformers loads only the adapter from a repository with both. "
            "Choose a new name."
        )


@contextmanager
def _explained(repo: str, outcome: str) -> Iterator[None]:
    try:
        yield
    except MerfError:
        raise
    except Exception as error:  # The hub's client, its HTTP library and its uploader share no exception.
        if not isinstance(error, HfHubHTTPError):
            cause = f"{first_line(error)}. Check the network."
        elif error.response.status_code in (401, 403):
            cause = f"the hub refused the token. {_LOG_IN}"
        else:
            cause = f"the hub answered {error.response.status_code}, {(error.server_message or 'no text').rstrip('.')}."
        raise MerfError(f"Cannot push to {repo}: {cause} {outcome}") from None
