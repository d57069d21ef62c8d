import httpx
import psutil
import pytest

from merf_lite.errors import MerfError
from merf_lite.notebook import Host, open_app
from tests.helpers import python
from tests.ui.scripts import wait_until


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """In the working folder it is found before the real command. It listens nowhere, and makes no link."""
    (tmp_path / "merf_lite").mkdir()
    (tmp_path / "merf_lite" / "__init__.py").touch()
    script = "import os, time\nprint(f'merf-lite is at http://{os.getpid()}')\ntime.sleep(60)"
    (tmp_path / "merf_lite" / "__main__.py").write_text(script)
    monkeypatch.chdir(tmp_path)


def is_open(address):
    try:
        return psutil.Process(int(address.removeprefix("http://"))).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_cell_run_again_closes_the_earlier_app(stand_in, tmp_path):
    first, second = (open_app(Host("local", has_gpu=False, folder=tmp_path)) for _ in range(2))
    try:
        assert (is_open(first.address), is_open(second.address)) == (False, True)
    finally:
        second.close()


def test_the_app_ends_with_a_kernel_that_is_killed(stand_in, tmp_path):
    kernel = (
        "import os, pathlib, sys; from merf_lite.notebook import Host, open_app; os.chdir(sys.argv[1]); "
        "open_app(Host('local', False, pathlib.Path())); os._exit(1)"
    )
    address = python("-u", "-c", kernel, tmp_path).stdout.split()[4]
    assert wait_until(lambda: not is_open(address), seconds=30)


@pytest.mark.slow
def test_the_app_opens_behind_a_login(tmp_path, capsys):
    app = open_app(Host("local", has_gpu=False, folder=tmp_path))
    try:
        assert app.address.startswith("http://127.0.0.1:")
        assert app.password in capsys.readouterr().out
        with httpx.Client(base_url=app.address, trust_env=False, timeout=120) as browser:
            assert browser.get("/config").status_code == 401
            browser.post("/login", data={"username": app.user, "password": app.password})
            assert browser.get("/config").status_code == 200
    finally:
        app.close()


@pytest.mark.slow
def test_an_app_that_cannot_start_says_why(tmp_path):
    (tmp_path / "runs").touch()
    with pytest.raises(MerfError, match="runs is a file"):
        open_app(Host("local", has_gpu=False, folder=tmp_path))
