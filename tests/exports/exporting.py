"""Making exports, and using them as someone without merf-lite would."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from merf_lite.engine.listener import Listener
from merf_lite.exports.plan import plan_export
from tests.helpers import python

# Means something to Jinja, to Go's templates, to a Modelfile and to Markdown, or is not printable.
AWKWARD = 'Say """hi""" {{ 7 * 7 }} {% if x %} \\n ``` <b>é</b> a\xa0b\u200cc\u3000d\te\x1b {'
LLAMA_CPP = Path(os.environ.get("LLAMA_CPP_DIR", "/nowhere")) / "bin"
NO_LLAMA_CPP = "LLAMA_CPP_DIR does not name an installation of llama.cpp. .ci/llama-cpp makes one."


def export(run, format, out, **options):
    from merf_lite.engine.commands import export as exporting

    exporting.export(plan_export(run.path, format, out, **options), Listener())
    return out


def described(folder):
    return json.loads((folder / "export.json").read_text())


def replies_by_the_card(*folders):
    """Runs each model card's example where merf-lite cannot be imported."""
    script = "import os, sys\nsys.modules['merf_lite'] = None\n"
    for folder in folders:
        (example,) = re.findall(r"^`{3,}python\n(.*?)\n`{3,}$", (folder / "README.md").read_text(), re.M | re.S)
        script += f"os.chdir({str(folder)!r})\n{example}\nprint(end='\\1')\n"
    ended = python("-I", "-c", script)
    assert ended.returncode == 0, ended.stderr
    return [reply.removesuffix("\n") for reply in ended.stdout.split("\1")[:-1]]


@contextmanager
def serving(command_for, ready_path, environment=lambda address: {}):
    """Starts a server on a free loopback port, and yields a function that posts JSON to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def call(path, body=None):
        data = body and json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{port}{path}", data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=300) as response:
            return json.load(response)

    call.environment = os.environ | environment(f"127.0.0.1:{port}")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command_for(port), env=call.environment, **quiet) as server:
        try:
            while True:
                assert server.poll() is None, "The server ended."
                with suppress(OSError):
                    call(ready_path)
                    break
                time.sleep(0.2)
            yield call
        finally:
            server.terminate()


def llama_server(folder):
    options = ["--host", "127.0.0.1", "--threads", "1", "--ctx-size", "1024", "--parallel", "1", "--offline"]
    model = ["--model", folder / "model-f16.gguf"]
    return serving(lambda port: [LLAMA_CPP / "llama-server", *model, *options, "--port", str(port)], "/health")


@contextmanager
def ollama_with(folder, home):
    """Has the export as the model `exported`."""
    settings = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_NO_CLOUD": "1"}
    program = LLAMA_CPP.parent / "ollama" / "bin" / "ollama"
    with serving(lambda _: [program, "serve"], "/api/version", lambda at: settings | {"OLLAMA_HOST": at}) as call:
        command = [program, "create", "exported", "-f", "Modelfile"]
        created = subprocess.run(command, cwd=folder, env=call.environment, capture_output=True, text=True, check=False)
        assert created.returncode == 0, created.stderr
        yield call
