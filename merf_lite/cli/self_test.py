"""`merf-lite doctor --test`: the GPU check, and a block to paste into a bug report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from merf_lite.cli.terminal import say
from merf_lite.errors import first_line
from merf_lite.markdown import block
from merf_lite.preflight.doctor import Diagnosis
from merf_lite.preflight.findings import Finding


def run(diagnosis: Diagnosis, tiny: bool) -> tuple[Diagnosis, list[dict[str, Any]]]:
    """The diagnosis with any failure added, and each case's result."""
    results: list[dict[str, Any]] = []
    lines: list[str] = []
    say()
    try:
        from merf_lite.engine.commands.gpu_check import cases_for, describe, run_cases
        from merf_lite.engine.hardware import find_gpu, own_gpu
        from merf_lite.engine.listener import Listener

        class Progress(Listener):
            def notice(self, message: str) -> None:
                say(message, style="dim")

        with own_gpu(Progress()):
            gpu = find_gpu()
            cases, tiny = cases_for(gpu), tiny or not gpu
            lines.append(f"Training a random model of {'tiny' if tiny else 'Qwen2.5-1.5B'} shape in {len(cases)} ways")
            say(f"{lines[0]}, which takes some minutes.", style="dim")
            for result in run_cases(cases, tiny):
                results.append(result)
                lines.append(describe(result))
                say(f"{'passed' if result['ok'] else 'FAILED'}  {result['case']}", None if result["ok"] else "red")
        failed = ", ".join(result["case"] for result in results if not result["ok"])
    except Exception as error:  # The report matters most where torch or transformers is broken, or the disk is full.
        failed = f"{type(error).__name__}: {first_line(error)}"
    if failed:
        finding = Finding("test", "error", f"The test failed: {failed}.", "Paste the block above into a bug report.")
        diagnosis = replace(diagnosis, findings=[*diagnosis.findings, finding])
    say()
    say("For a bug report:", style="bold")
    say(_bug_report(diagnosis, lines))
    return diagnosis, results


def _bug_report(diagnosis: Diagnosis, results: list[str]) -> str:
    device = diagnosis.device
    card = f", capability {device['capability']}, driver {device['driver']}, torch for CUDA {device['torch_cuda']}"
    lines = [
        f"merf-lite {diagnosis.version}, Python {diagnosis.python}, {diagnosis.platform}",
        f"{device['name']}, {device['available_gb']:.1f} of {device['total_gb']:.1f} GB free{card * device['is_gpu']}",
        ", ".join(f"{each.name} {each.installed}" for each in diagnosis.packages if each.installed),
        *(f"{finding.level}: {finding.message}" for finding in diagnosis.findings),
        *results,
    ]
    # Tracebacks would give away the user's name.
    return block("\n".join(lines).replace(str(Path.home()), "~"))
