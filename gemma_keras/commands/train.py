"""`train`: from data and a model to a run folder with a verdict. The same command resumes."""

import json
import shlex

from gemma_keras import cuda, runs
from gemma_keras.config import TrainSettings
from gemma_keras.model import devices, sharding
from gemma_keras.training import hosts, inputs, loop, run_state, scaling
from gemma_keras.training.job import Job, resolve


def train(settings: TrainSettings) -> None:
    hosts.join()
    cuda.check()
    devices.mesh_shape(settings.devices, settings.training.batch_size)  # A wrong mesh is refused before any slow work.
    with run_state.claim(settings) as claim:
        stored, data = inputs.prepare(claim.settings, claim.tracker, kept_ids=claim.kept_ids())
        job = resolve(claim.settings, stored, data, claim.earlier.settings if claim.earlier else {})
        model = job.build_model()
        with run_state.start(claim, job, model.network) as run:
            if run:
                loop.fit(job, model, run)
                low_confidence = loop.judge(job, model.network, run)
                run_state.finish(run, low_confidence)
    if sharding.is_leader():
        _print_result(claim.folder, job)


def _print_result(run: runs.Run, job: Job) -> None:
    if note := scaling.note(run.weights_facts()):
        print(note)
    if run.has(runs.SCORES):
        print(json.loads(run.read(runs.SCORES))["verdict"])
        print(f"Report: {run.file(runs.REPORT)}")
    flags, template = [f"--model={run.location}"], job.data.template
    if template.other_directions:
        flags += [f"--source_lang={template.source_lang}", f"--target_lang={template.target_lang}"]
    if job.flags.get("glossary") and not run.has(runs.GLOSSARY):  # Format versions 1 and 2 kept none.
        flags.append(f"--glossary={job.flags['glossary']}")
    print(f"Translate with: gemma-keras translate {shlex.join(flags)}")
