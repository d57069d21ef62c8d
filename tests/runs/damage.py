"""What crashes, unfinished copies and earlier releases do to a run's folder."""

import json
import shutil

WEIGHTS = "adapter_model.safetensors"


def zero_the_tail(path):
    data = path.read_bytes()
    path.write_bytes(data[:-4000] + bytes(4000))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def delete(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def edit(path, drop=(), **changes):
    content = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in content.items() if key not in drop}))


def as_released(run):
    """Removes what the first release did not store."""
    (run.path / "adapter/complete.json").unlink(missing_ok=True)
    edit(run.path / "status.json", drop=["checkpoint"])
    for marker in run.path.glob("checkpoints/*/complete.json"):
        edit(marker, drop=["evaluations"])
