"""The files of a run's head start: the warm start's log and checkpoint, and start/, the weights of step 0.

The runs of a study lie beside a `shared-warm-starts` folder. The first to finish a warm start puts it there, and every
run that asks for the same one takes it, even one that trained its own meanwhile. That needs no lock and no order.
"""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from merf_lite.config import Config
from merf_lite.errors import MerfError
from merf_lite.files import remove, replacing, to_json, write_text
from merf_lite.plan import ADAPTER, REPLIES, Plan
from merf_lite.runs import checkpoints, store
from merf_lite.runs.checkpoints import Checkpoint
from merf_lite.runs.resuming import settings_of
from merf_lite.stats import stable_hash

SHARED = "shared-warm-starts"
_LOG = "metrics.jsonl"
_DECIDING = ("model.name", "model.precision", "lora.", "prompt.", "warm_start.", "train.seed")

Save = Callable[[Path], None]


def recipe_settings(config: Config) -> dict[str, Any]:
    """With the starting adapter and the replies, these decide a warm start's result. The motivation does not."""
    settings = settings_of(config)
    return {key: value for key, value in settings.items() if key.startswith(_DECIDING) and key != "warm_start.file"}


class HeadStartFiles:
    def __init__(self, run_folder: Path, plan: Plan) -> None:
        self.start = Checkpoint(0, run_folder / store.START)
        self._log = run_folder / store.WARM_START / _LOG
        self._checkpoint = run_folder / store.WARM_START / "checkpoint"
        shared = run_folder.absolute().parent / SHARED
        # Arms with other token caps may keep other replies.
        contents = [plan.fingerprint.get(ADAPTER), plan.fingerprint.get(REPLIES), len(plan.demonstrations)]
        name = f"seed{plan.config.train.seed}-{stable_hash(recipe_settings(plan.config), contents):012x}"
        self._shared = Checkpoint(0, shared / name) if plan.demonstrations and shared.is_dir() else None

    def rewind(self) -> Checkpoint | None:
        """Goes back to the warm start's checkpoint, or to its beginning if it has no intact one."""
        found = Checkpoint(checkpoints.read_marker(self._checkpoint).get("step", 0), self._checkpoint)
        is_intact = found.is_intact
        write_text(self._log, (found.path / _LOG).read_text(encoding="utf-8") if is_intact else "")
        return found if is_intact else None

    def add_step(self, metrics: Mapping[str, Any]) -> None:
        with self._log.open("a", encoding="utf-8") as file:
            file.write(to_json(metrics))

    def add_checkpoint(self, step: int, save: Save) -> None:
        checkpoints.write_marked(self._checkpoint, step, self._with_log(save), ())

    def finish(self, save: Save) -> None:
        """Writes start/. In a study it may get another arm's weights in place of these."""
        if self._shared:
            # Hosts that share the folder may have the same process ids, so `replacing` would not do.
            with tempfile.TemporaryDirectory(prefix=".", dir=self._shared.path.parent) as scratch:
                checkpoints.write_marked(ours := Path(scratch, store.START), 0, self._with_log(save), ())
                try:
                    ours.rename(self._shared.path)
                except OSError:
                    if not self._shared.path.exists():
                        raise
        if not self.take_shared():
            checkpoints.write_marked(self.start.path, 0, self._with_log(save), ())
            self._drop_checkpoint()

    def take_shared(self) -> bool:
        """Copies the study's warm start into start/, if an arm has finished it."""
        if not self._shared or not self._shared.path.exists():
            return False
        if not self._shared.is_intact:
            raise MerfError(
                f"The warm start {self._shared.path}, which the study's arms share, is damaged. Replace it with a "
                f"copy of {store.START}/ from another run of this seed, or delete it if there is none."
            )
        with replacing(self.start.path) as sibling:
            shutil.copytree(self._shared.path, sibling, copy_function=shutil.copyfile)
        write_text(self._log, (self.start.path / _LOG).read_text(encoding="utf-8"))
        self._drop_checkpoint()
        return True

    def _drop_checkpoint(self) -> None:
        if self._checkpoint.exists():
            remove(self._checkpoint)

    def _with_log(self, save: Save) -> Save:
        def save_both(folder: Path) -> None:
            save(folder)
            if self._log.exists():
                shutil.copyfile(self._log, folder / _LOG)

        return save_both
