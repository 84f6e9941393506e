"""A model from Python as a run folder, and the optimizer's state beside it."""

import contextlib
import dataclasses
from collections.abc import Mapping

import numpy as np
from safetensors.numpy import load_file

from gemma_keras import runs
from gemma_keras.api.text_trainer import TextTrainer
from gemma_keras.data.resources import Resources
from gemma_keras.errors import UserError
from gemma_keras.formats import keras_file, run_folder, unfinished
from gemma_keras.model import sharding, skeleton


def describe(model: TextTrainer) -> runs.RunRecord:
    loaded, earlier, state = model._loaded(), _continued(model), model._state
    record = run_folder.describe(model.network, state.sample, state.data, loaded.max_seq_len)
    if earlier:
        record = dataclasses.replace(
            record, base=earlier.record().base, base_fingerprint=earlier.record().base_fingerprint
        )
    return dataclasses.replace(
        record, decoding=loaded.decoding, long_source=loaded.long_source, low_confidence=loaded.low_confidence
    )


def write_run(model: TextTrainer, run: runs.Run, *, with_text: bool, overwrite: bool = True) -> None:
    """Without `with_text`, the run gets no memory, no glossary and no examples."""
    if run.exists() and (run.record().settings or not overwrite):
        raise UserError(f"{run.location} holds a run that this would overwrite. Choose another folder.")
    record, resources = describe(model), model._state.resources
    if not with_text:
        record, resources = dataclasses.replace(record, examples=[]), Resources()
    run.check_free(model.network.stored.location)
    run_folder.check_free(run, model.network.template, resources)
    weights = model.network.trained_on_host()
    steps = int(model.optimizer.iterations.value) if model.compiled and model.optimizer else 0
    if not sharding.is_leader():
        return
    facts = {"step": steps}
    if origin := _unchanged_from(model, weights):
        facts, steps = {"step": int(origin.weights_facts()["step"])}, origin.record().steps
        if unfinished.step_of(origin):
            facts["unfinished"] = True
    if not run.exists():  # So that a save that is cut off leaves a folder that the next one knows as ours.
        run.write_record(record)
    run_folder.write_base_files(run, model.network, model._sample(), resources)
    if earlier := _continued(model):
        for name in filter(earlier.has, (runs.BASE_WEIGHTS, runs.KEPT_IDS)):
            run.write(name, earlier.read(name))
        if parent := earlier.parent():
            runs.Run(run.file(runs.PARENT)).copy_model(parent)
    run.write_weights(runs.WEIGHTS, weights, **facts)
    run.write_record(dataclasses.replace(record, steps=steps, finished=True))


def _unchanged_from(model: TextTrainer, weights: Mapping[str, np.ndarray]) -> runs.Run | None:
    """The run that the model was loaded from, if these are still its weights."""
    if model._state.run and (run := model._state.run.run):
        read = run.weight_reader()
        with contextlib.suppress(UserError):  # The run may have been deleted or replaced since.
            return run if all(np.array_equal(read(name), each) for name, each in weights.items()) else None
    return None


def bases_not_copied(model: TextTrainer) -> list[str]:
    """The models that a saved one would refer to, and cannot do without."""
    stored = model.network.stored
    copied = stored.run and (stored.run.record().lora or _continued(model))
    return [*([] if copied else [stored.location]), *(stored.run.bases() if stored.run else ())]


def _continued(model: TextTrainer) -> runs.Run | None:
    """The `.keras` file or unfinished run whose every weight this model goes on training. Neither can be a base."""
    run = model.network.stored.run
    if not (run and model._state.run) or model.network.lora:
        return None
    return run if keras_file.is_unpacked(run) or isinstance(run, unfinished.Snapshot) else None


def write_optimizer(model: TextTrainer, run: runs.Run) -> None:
    if model.compiled and model.optimizer and model.optimizer.built:
        arrays = {str(index): sharding.to_host(each.value) for index, each in enumerate(model.optimizer.variables)}
        run.write_weights(keras_file.OPTIMIZER, arrays)


def read_optimizer(model: TextTrainer, run: runs.Run) -> None:
    if run.has(keras_file.OPTIMIZER):
        model.optimizer.build(model.trainable_variables)
        arrays = load_file(run.file(keras_file.OPTIMIZER))
        for index, variable in enumerate(model.optimizer.variables):
            skeleton.fill(variable, arrays[str(index)])
