"""An export from a cell that may be run any number of times."""

import json
from itertools import count
from pathlib import Path

from merf_lite import api
from merf_lite.errors import MerfError, suggest
from merf_lite.notebook.host import Host
from merf_lite.notebook.views import show_markdown
from merf_lite.runs.store import Run
from merf_lite.runs.weights import weights_of
from merf_lite.stats import stable_hash

_WEIGHTS = {"adapter": "adapter_model.safetensors", "merged": "model.safetensors", "gguf": "model-f16.gguf"}


def take_home(run: Run, host: Host, format: str = "merged", *, push: str | None = None) -> Path:
    """Exports the newest weights unless that is done, shows their model card, and returns their folder.

    `push` uploads them to a private repository. It does so from the kernel, which can read Colab's secrets.
    """
    if format not in _WEIGHTS:
        raise MerfError(f"take_home has no format '{format[:40]}'. {suggest(format, _WEIGHTS)}")
    if push:
        from merf_lite.exports import pushing

        destination = pushing.check_destination(push, format, is_public=False)

    weights = weights_of(run)
    step = weights.step
    for notice in weights.notices:
        print(notice)
    # The mark tells this run from an earlier one of the same name.
    name = f"{run.path.name}-step{step}-{format}-{stable_hash(run.manifest['created']) % 16**6:06x}"
    folders = (host.folder / "exports" / (f"{name}-{n}" if n > 1 else name) for n in count(1))
    folder = next(each for each in folders if not each.exists() or _is_whole(each, format))
    if not folder.exists():
        api.export(run, format=format, out=folder, checkpoint=step)

    show_markdown((folder / "README.md").read_text(encoding="utf-8").partition("\n---\n")[2])
    print(f"The export is in {folder}")
    if push:
        print(f"Pushed to {pushing.push(folder, destination)}")
    return folder


def _is_whole(folder: Path, format: str) -> bool:
    """Drive uploads file by file, so a session that ends soon after an export can leave it without its weights."""
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else [_WEIGHTS[format]]
    return all((folder / name).is_file() for name in {*weights, "README.md", "export.json"})
