"""Opens the app from a notebook, always behind a login."""

import atexit
import re
import secrets
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from merf_lite.child import ERROR_PREFIX, start
from merf_lite.errors import MerfError
from merf_lite.notebook.host import Host

_ADDRESS = re.compile(r"^merf-lite is at (\S+)\n", re.MULTILINE)
# A restart kills the kernel before it can close anything, and a public link must not outlive it.
_WHILE_THE_KERNEL_LIVES = """
import os, runpy, signal, threading, time

def watch(kernel):
    while os.getppid() == kernel:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)

threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()
runpy.run_module("merf_lite", run_name="__main__")
"""


@dataclass(frozen=True)
class App:
    address: str
    user: str
    password: str = field(repr=False)
    _process: subprocess.Popen[bytes] = field(repr=False)

    def close(self) -> None:
        """Runs that the app started go on."""
        self._process.terminate()
        self._process.wait()


_opened: dict[Path, App] = {}


def open_app(host: Host) -> App:
    """Serves the host's runs until `close` or the session's end. On Colab and Kaggle it makes a public Gradio link.

    It closes the app that it last opened on them, whose link and login a cell that is run again no longer shows.
    """
    if earlier := _opened.pop(host.runs, None):
        earlier.close()
    user, password, is_remote = "merf", secrets.token_urlsafe(15), host.name != "local"
    # The login stays off the command line, which other users of a machine can read.
    environment = {"MERF_LITE_LOGIN": f"{user}:{password}"}
    program, arguments = ["-c", _WHILE_THE_KERNEL_LIVES], ["app", f"--runs={host.runs}", *["--share"] * is_remote]
    with tempfile.TemporaryDirectory(prefix="merf-lite-", ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "app.log")
        with log.open("wb") as file:
            # In a session of its own, so that interrupting a cell leaves it open.
            process = start(arguments, environment, program, stdout=file, stderr=file, start_new_session=True)
        atexit.register(process.terminate)
        try:
            app = App(_address(process, log), user, password, process)
        except KeyboardInterrupt:
            process.terminate()
            raise
    if is_remote and not app.address.startswith("https://"):
        app.close()
        raise MerfError("Gradio could not make a link to the app. Check that this notebook has internet access.")
    _opened[host.runs] = app
    print(f"The app is at {app.address}\nLog in as {user} with the password {password}")
    if is_remote:
        print("Whoever reads this output can use the app. Clear it before you share the notebook.")
    return app


def _address(process: subprocess.Popen[bytes], log: Path) -> str:
    while True:
        has_ended = process.poll() is not None
        said = log.read_text(encoding="utf-8", errors="replace")
        if has_ended:
            raise MerfError(f"The app did not start: {said.rpartition(ERROR_PREFIX)[2].strip()[-1000:]}")
        if found := _ADDRESS.search(said):
            return found[1]
        time.sleep(0.2)
