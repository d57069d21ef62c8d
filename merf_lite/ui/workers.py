"""Work that must stay out of the server: models, users' judges and large files."""

from typing import Any

from merf_lite.errors import MerfError
from merf_lite.tasks.worker import Raised, TimedOut, Worker


class RefusingWorker(Worker):
    """For a function that returns a mapping, with a message under `refusal` if the user can fix what went wrong."""

    def __init__(self, function: str, doing: str, seconds: float) -> None:
        super().__init__(function)
        self._doing, self._seconds = doing, seconds

    def ask(self, *arguments: Any) -> dict[str, Any]:
        try:
            reply = self.call(*arguments, seconds=self._seconds)
        except TimedOut:
            raise MerfError(f"{self._doing} ran out of time or memory. Try something smaller.") from None
        except Raised as error:
            raise MerfError(f"{self._doing} failed with {error}. `merf-lite doctor` checks the install.") from None
        if "refusal" in reply:
            raise MerfError(reply["refusal"])
        return reply
