"""How a run tells whoever started it what is happening."""

from collections.abc import Mapping
from typing import Any

from merf_lite.runs.store import Run


class Listener:
    """Hears nothing unless a method is overridden."""

    def notice(self, message: str) -> None: ...

    def started(self, run: Run) -> None: ...

    def warmed(self, metrics: Mapping[str, Any]) -> None:
        """After each step of the warm start."""

    def stepped(self, metrics: Mapping[str, Any]) -> None: ...

    def alarmed(self, alarm: Mapping[str, Any]) -> None: ...

    def evaluated(self, summary: Mapping[str, Any]) -> None: ...

    def evaluated_untrained(self, summary: Mapping[str, Any]) -> None:
        """Only in a run with a head start. In any other, step 0 is the untrained model."""
