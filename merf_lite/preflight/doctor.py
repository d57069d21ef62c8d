"""From the facts about an installation to what is wrong with it, and the one command that fixes it."""

import platform
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from merf_lite.config import EngineSettings
from merf_lite.preflight.findings import Finding, Level, has_error
from merf_lite.preflight.installation import Installation
from merf_lite.preflight.machine import choose_route, host_memory_gb
from merf_lite.preflight.versions import ACCEPTED, BUILT_FOR_TORCH, TESTED, UNSLOTH, pins, pip
from merf_lite.version import __version__

_GPU_ONLY = (*UNSLOTH, "vllm")
# Without one of these, training works but for one task or command.
_NEEDED_BY = {"math-verify": "the math task", "gradio": "the app"}
_TORCH_BUILDS = "https://download.pytorch.org/whl/"
# The oldest drivers that run CUDA 12 and CUDA 13, and the cards that each of torch's builds has code for.
_CUDA_12_DRIVER, _CUDA_13_DRIVER = 525, 580
_CUDA_13_LEAST_CARD, _CUDA_12_LAST_CARD = 7.5, 9.0
_UNSLOTH_LEAST_CARD = 7.0
_RUN_IT = "Run the install command."


@dataclass(frozen=True)
class Package:
    name: str
    installed: str | None
    tested: str
    # tested, accepted (not the tested release, but within the declared range), unsupported, broken or missing.
    state: str
    needed: bool


@dataclass(frozen=True)
class Diagnosis:
    device: dict[str, Any]
    backend: str
    why_backend: str
    generation: str
    why_generation: str
    dtype: str
    packages: list[Package]
    imports_tried: bool
    findings: list[Finding]
    install: str | None
    version: str = __version__
    python: str = field(default_factory=platform.python_version)
    executable: str = sys.executable
    platform: str = field(default_factory=platform.platform)

    def as_json(self) -> dict[str, Any]:
        return {"ok": not has_error(self.findings), **asdict(self)}


def diagnose(installation: Installation) -> Diagnosis:
    card = installation.card
    route = choose_route(EngineSettings(), card.gpu if card else None, installation.versions)
    repair = _Repair(installation)
    packages = [_package(name, installation, repair.has_gpu) for name in TESTED]
    repair.reach_the_gpu()
    for package in packages:
        if package.needed:
            repair.fix(package)
    repair.add_speed()

    ram_gb, free_ram_gb = host_memory_gb()
    device = {
        "name": card.name if card else f"CPU ({platform.machine()})",
        "is_gpu": bool(card),
        "total_gb": card.total_gb if card else ram_gb,
        "available_gb": card.free_gb if card else free_ram_gb,
        "ram_gb": ram_gb,
        "capability": card.capability if card else None,
        "driver": installation.driver,
        "torch_cuda": installation.torch_cuda,
    }
    own_generation = "Unsloth's generation" if route.backend == "unsloth" else "merf-lite's own sampling"
    return Diagnosis(
        device=device,
        backend=route.backend,
        why_backend=route.why_backend,
        generation="vLLM" if route.vllm else own_generation,
        why_generation=route.why_generation,
        dtype=route.dtype,
        packages=packages,
        imports_tried=bool(installation.errors),
        findings=repair.findings,
        install=repair.command(),
    )


def _package(name: str, installation: Installation, has_gpu: bool) -> Package:
    installed = installation.versions.get(name)
    if installed is None:
        state = "missing"
    elif installation.errors.get(name):
        state = "broken"
    elif _satisfies(installed, f"=={TESTED[name]}"):
        state = "tested"
    else:
        state = "accepted" if _satisfies(installed, ACCEPTED[name]) else "unsupported"
    in_use = has_gpu and (bool(installed) or (name in UNSLOTH and "unsloth" in installation.versions))
    return Package(name, installed, TESTED[name], state, needed=name not in _GPU_ONLY or in_use)


def _satisfies(installed: str, specifier: str) -> bool:
    try:
        return SpecifierSet(specifier).contains(Version(installed), prereleases=True)
    except InvalidVersion:
        return False


class _Repair:
    """Gathers findings, and what must be removed and installed to clear them."""

    def __init__(self, installation: Installation) -> None:
        self.facts = installation
        self.findings: list[Finding] = []
        self.removed: set[str] = set()
        self.wanted: set[str] = set()
        self.card = None if installation.gpu_is_hidden else installation.card or installation.driver_card
        self.build = self._torch_build()
        # Now, or once torch is fixed.
        self.has_gpu = bool(installation.card or self.build)
        # The tested vLLM is a CUDA 13 build for Linux.
        self.takes_vllm = self.build == "cu130" and installation.system == "linux"

    def reach_the_gpu(self) -> None:
        facts, card = self.facts, self.facts.driver_card
        if facts.card or not card:
            return
        if facts.gpu_is_hidden:
            self._found("gpu", "warning", f"CUDA_VISIBLE_DEVICES hides the {card.name}.", "Unset it to use the card.")
        elif not self.build:
            self._found(
                "gpu",
                "warning",
                f"Driver {facts.driver} is too old for torch to use the {card.name}, so runs would use the CPU.",
                f"Install NVIDIA's driver {_CUDA_13_DRIVER} or later.",
            )
        elif "torch" in facts.versions and not facts.errors.get("torch"):
            build = f"for CUDA {facts.torch_cuda}" if facts.torch_cuda else "without CUDA"
            message = f"torch, built {build}, cannot use the {card.name} on driver {facts.driver}"
            self._found("gpu", "warning", f"{message}, so runs would use the CPU.")
            self._replace("torch")

    def fix(self, package: Package) -> None:
        name = package.name
        is_idle = name in _GPU_ONLY and not (self.facts.card and "unsloth" in self.facts.versions)
        level: Level = "warning" if name in _NEEDED_BY or is_idle else "error"
        if package.state == "missing":
            self._found(name, level, f"{name} is not installed, and {_NEEDED_BY.get(name, 'training')} needs it.")
            self.wanted.add(name)
        elif package.state in ("broken", "unsupported"):
            trouble = f"is broken: {self.facts.errors[name]}" if package.state == "broken" else None
            trouble = trouble or f"is outside the range that merf-lite works with, {ACCEPTED[name]}"
            self._found(name, level, f"{name} {package.installed} {trouble}.", self._replace_faulty(package))

    def add_speed(self) -> None:
        installed, card = self.facts.versions, self.card
        if not card or not self.has_gpu or card.capability < _UNSLOTH_LEAST_CARD:
            return
        if "unsloth" not in installed:
            self._found("unsloth", "warning", f"Unsloth is not installed, so the {card.name} will train slowly.")
            self.wanted.update(UNSLOTH)
        if self.facts.xformers_lacks_kernels:
            message = "xformers has no kernels, since PyPI's mslk is empty. Unsloth uses torch's attention instead."
            self._found("xformers", "ok", message, "")
        if "vllm" in installed:
            return
        if self.takes_vllm:
            self._found("vllm", "warning", "vLLM is not installed, so generation is slower.")
            self.wanted.add("vllm")
        else:
            needs = f"Linux, driver {_CUDA_13_DRIVER} or later and a T4 or newer"
            self._found("vllm", "ok", f"The tested vLLM needs {needs}. Runs here work without it.", "")

    def command(self) -> str | None:
        if not self.wanted and not self.removed:
            return None
        versions = self.facts.versions
        if "vllm" in self.wanted and not self._has_vllms_torch():
            self._replace("torch")
        commands = [pip("uninstall", "-y", *sorted(self.removed))] if self.removed else []
        if "torch" in self.wanted and self.build and (self.build, self.facts.system) != ("cu130", "linux"):
            # PyPI has the CUDA 13 build, and for Linux alone.
            from_torch = self.wanted & {"torch", *BUILT_FOR_TORCH}
            commands.append(pip("install", *pins(from_torch), "--index-url", _TORCH_BUILDS + self.build))
        if self.wanted:
            # Left unnamed, these would be moved by pip to whatever the new packages like best.
            held = pins(self.wanted | {name for name in TESTED if name not in ("torch", *_GPU_ONLY, *_NEEDED_BY)})
            torch = [] if "torch" in self.wanted else [f"torch=={versions['torch'].partition('+')[0]}"]
            commands.append(pip("install", *torch, *held))
        return " && ".join(commands)

    def _replace_faulty(self, package: Package) -> str:
        """Returns the remedy."""
        if package.name == "vllm" and not self.takes_vllm:
            self.removed.add("vllm")
            return f"{_RUN_IT} It removes vLLM, whose tested release does not run on this machine."
        if package.name in UNSLOTH and self.card and self.card.capability < _UNSLOTH_LEAST_CARD:
            self.removed.update(UNSLOTH)
            return f"{_RUN_IT} It removes Unsloth, which does not run on the {self.card.name}."
        if package.state == "broken" and self.facts.suspects:
            self._replace("torch")
            return f"{_RUN_IT} The likely cause is {min(self.facts.suspects)}, built for another release of torch."
        for name in UNSLOTH if package.name in UNSLOTH else [package.name]:
            self._replace(name)
        without = "engine.vllm=false" if package.name == "vllm" else "engine.backend=transformers"
        return f"{_RUN_IT} Until then, train with --set {without}." if package.name in _GPU_ONLY else _RUN_IT

    def _replace(self, name: str) -> None:
        # pip leaves alone what has the right version, however damaged it is or whatever it was built for.
        names = {name, *(BUILT_FOR_TORCH.keys() & self.facts.versions.keys() if name == "torch" else ())}
        self.removed |= names & self.facts.versions.keys()
        self.wanted |= names

    def _has_vllms_torch(self) -> bool:
        is_tested = _satisfies(self.facts.versions.get("torch", ""), f"=={TESTED['torch']}")
        return is_tested and (self.facts.torch_cuda or "13").startswith("13")

    def _torch_build(self) -> str | None:
        """The newest of torch's builds that this card and driver can run."""
        if not self.card:
            return None
        if self.facts.driver:
            driver = int(self.facts.driver.partition(".")[0])
        else:
            driver = _CUDA_13_DRIVER if (self.facts.torch_cuda or "").startswith("13") else _CUDA_12_DRIVER
        if driver >= _CUDA_13_DRIVER and self.card.capability >= _CUDA_13_LEAST_CARD:
            return "cu130"
        return "cu126" if driver >= _CUDA_12_DRIVER and self.card.capability <= _CUDA_12_LAST_CARD else None

    def _found(self, name: str, level: Level, message: str, remedy: str = _RUN_IT) -> None:
        self.findings.append(Finding(name, level, message, remedy))
