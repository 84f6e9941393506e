"""`train`: from data and a model to a run folder with a verdict. The same command resumes."""

import json
import shlex

from gemma_keras import runs
from gemma_keras.config import TrainSettings
from gemma_keras.model import devices, sharding
from gemma_keras.training import hosts, inputs, loop, verdict
from gemma_keras.training.active_run import ActiveRun
from gemma_keras.training.job import resolve


def train(settings: TrainSettings) -> None:
    hosts.join()
    devices.mesh_shape(settings.devices, settings.training.batch_size)  # A wrong mesh is refused before any slow work.
    with ActiveRun(settings) as run:
        stored, data = inputs.prepare(run.settings, run.tracker, kept_ids=run.kept_ids())
        job = resolve(run.settings, stored, data, run.earlier.settings if run.earlier else {})
        model = job.build_model()
        if run.accept(job, model.network):
            loop.fit(job, model, run)
            verdict.judge(job, model.network, run)
        run.publish(data.template.directions)
    if sharding.is_leader():
        _print_result(run.folder, settings.prompt.glossary)


def _print_result(run: runs.Run, glossary: str | None) -> None:
    if run.has(runs.SCORES):
        print(json.loads(run.read(runs.SCORES))["verdict"])
        print(f"Report: {run.file(runs.REPORT)}")
    flags = [f"--model={run.location}", *([f"--glossary={glossary}"] if glossary else [])]
    print(f"Translate with: gemma-keras translate {shlex.join(flags)}")
