"""Makes Colab, Kaggle or a local machine ready to train."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, invalidate_caches, metadata
from pathlib import Path

from merf_lite.errors import MerfError, first_line
from merf_lite.preflight.doctor import Diagnosis, diagnose
from merf_lite.preflight.findings import refuse_errors
from merf_lite.preflight.installation import inspect_installation
from merf_lite.runs.store import MANIFEST, Run

DRIVE = Path("/content/drive")
KAGGLE_WORKING = Path("/kaggle/working")
# A repair can uncover one more, such as a package that was built for the torch it replaced.
_REPAIRS = 2
# A host may have imported these before pip replaced them.
_PRELOADED = ("numpy", "pandas", "plotly", "pyarrow", "pydantic", "scipy")
_KEEPING = {
    "colab": "Old checkpoints go to Drive's trash, and count against your quota until you empty it.",
    "kaggle": "They outlast this session only if Persistence, in the session's options, keeps files.",
}
_GETTING_A_GPU = {
    "colab": "For a GPU: Runtime > Change runtime type.",
    "kaggle": "For a GPU: Accelerator > GPU T4 x2, in the session's options.",
}


@dataclass(frozen=True)
class Host:
    # `colab`, `kaggle` or `local`.
    name: str
    has_gpu: bool
    # For all that should outlast the session.
    folder: Path

    @property
    def runs(self) -> Path:
        return self.folder / "runs"


def set_up(folder: str | Path | None = None, *, repair: bool | None = None) -> Host:
    """Runs `doctor`, and finds the folder that outlasts the session, unless one is given.

    With `repair`, which is the default on Colab and Kaggle, it also runs the install command that `doctor` prints.
    """
    name = _detect()
    # Drive asks for consent, so it comes before the minutes of installing.
    chosen = _lasting_folder(name) if folder is None else Path(folder).expanduser()
    diagnosis = _doctor(name != "local" if repair is None else repair)
    _require_fresh_imports()
    host = Host(name, diagnosis.device["is_gpu"], chosen.absolute())
    try:
        host.runs.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MerfError(f"Cannot make {host.runs}: {error.strerror}. Give set_up another folder.") from None
    print(f"Runs go to {host.runs}. {_KEEPING.get(name, '') if folder is None else ''}".strip())
    if not host.has_gpu:
        print(f"There is no GPU, so only a 135M model is practical. {_GETTING_A_GPU.get(name, '')}".strip())
        if waiting := _unfinished_on_a_gpu(host.runs):
            print(f"Unfinished, and waiting for a session with a GPU: {', '.join(waiting)}.")
    return host


def _unfinished_on_a_gpu(runs: Path) -> list[str]:
    """After a disconnect a host may have no GPU to give, and the notebook then starts another run."""
    names = set()
    for manifest in [*runs.glob(f"*/{MANIFEST}"), *runs.glob(f"*/*/{MANIFEST}")]:
        with suppress(MerfError):
            summary = Run(manifest.parent).summary()
            if summary["state"] != "finished" and not (summary["device"] or "CPU").startswith("CPU"):
                names.add(manifest.relative_to(runs).parts[0])
    return sorted(names)


def _detect() -> str:
    # Kaggle's image is built on Colab's, and has its variables too.
    if os.environ.get("KAGGLE_KERNEL_RUN_TYPE"):
        return "kaggle"
    return "colab" if os.environ.get("COLAB_RELEASE_TAG") else "local"


def _lasting_folder(host: str) -> Path:
    if host != "colab":
        return KAGGLE_WORKING if host == "kaggle" else Path()
    try:
        import_module("google.colab.drive").mount(str(DRIVE))
    except Exception as error:  # Declined consent, a time-out and a domain's policy each raise their own.
        raise MerfError(
            f"Google Drive was not mounted: {first_line(error)}. Run the cell again and allow access, or call "
            "set_up('/content'), whose runs are lost when the session ends."
        ) from None
    return DRIVE / "MyDrive" / "merf-lite"


def _doctor(repair: bool) -> Diagnosis:
    print("Running doctor, which can take a minute.", flush=True)
    diagnosis = diagnose(inspect_installation())
    for _ in range(_REPAIRS if repair else 0):
        if not diagnosis.install:
            break
        _install(diagnosis.install)
        diagnosis = diagnose(inspect_installation())

    device = diagnosis.device
    route = f"{diagnosis.backend} in {diagnosis.dtype}, with {diagnosis.generation}"
    print(f"{device['name']}, {device['total_gb']:.0f} GB: {route}")
    for finding in diagnosis.findings:
        print(f"{finding.level}: {finding.message} {finding.remedy}".strip())
    if diagnosis.install:
        print(f"The install command: {diagnosis.install}")
    refuse_errors(diagnosis.findings)
    return diagnosis


def _install(command: str) -> None:
    """A failure is only reported, since the machine may train well enough without what was to be added."""
    print(f"Installing, which takes some minutes: {command}", flush=True)
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace", check=False)
    invalidate_caches()
    if done.returncode:
        print(f"That failed:\n{done.stderr[-2000:]}")


def _require_fresh_imports() -> None:
    for name in _PRELOADED:
        loaded = getattr(sys.modules.get(name), "__version__", None)
        with suppress(metadata.PackageNotFoundError):
            if loaded and loaded != metadata.version(name):
                raise MerfError(
                    f"{name} was replaced after this session had imported it. Restart the session, which keeps what "
                    "was installed, and run all cells again."
                )
