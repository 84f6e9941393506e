"""How these samples were made, with the code of commit bf39422. They are never written again.

Run in an empty folder that holds a copy of `version_1/base`: `python make_samples.py`.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gemma_keras  # isort: skip
import keras

from gemma_keras.corpus.demo import demo_pairs

PROMPT = ["--model=base", "--directions=en:fr,fr:en", "--matches=1", "--glossary=terms.csv", "--max_seq_len=96"]
TRAINING = ["--lora_rank=2", "--batch_size=2", "--learning_rate=0.02", "--validate_every=2", "--keep_checkpoints=1"]
QUICK = {"max_new_tokens": 4, "decoding": "greedy"}
# `train`, stopped by SIGTERM during its third update.
STOPPED = """
import os, signal, sys
from gemma_keras.cli import main
from gemma_keras.training.logs import MetricsFile
from gemma_keras.training.updates import Overlapping

def on_update(self, record, write=MetricsFile.on_update):
    write(self, record)
    if record["step"] == 3:
        os.kill(os.getpid(), signal.SIGTERM)

MetricsFile.on_update, Overlapping.suits = on_update, lambda callbacks: False
main(sys.argv[1:])
"""


def command(*arguments, program=("-m", "gemma_keras"), status=0):
    assert subprocess.run([sys.executable, *program, *arguments, "--wandb_mode=disabled"]).returncode == status


def losses(run):
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [[line["step"], line["loss"], line.get("val_loss")] for line in lines]


def fit(model, pairs, epochs, *callbacks):
    found = []
    listener = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: found.append(logs["update_loss"]))
    listener.async_safe = False
    model.fit(pairs, epochs=epochs, batch_size=2, max_seq_len=48, callbacks=[listener, *callbacks], verbose=0)
    return list(map(float, found))


Path("pairs.tsv").write_text("".join(f"{pair.source}\t{pair.target}\n" for pair in demo_pairs(30, 0)))
Path("terms.csv").write_text("en,fr\nturtle,tortue\ndoctor,médecin\n")
expected = {}

command("preprocess", *PROMPT, "--data=pairs.tsv", "--output_dir=set")
command("train", *PROMPT, *TRAINING, "--data=set", "--steps=3", "--sample_pairs=2", "--output_dir=run")
shutil.copytree("run", "longer")
command("train", "--flagfile=run/train.flags", "--steps=5", "--sample_pairs=0", "--output_dir=longer")
expected["longer"] = losses("longer")

from_text = ["train", *PROMPT, *TRAINING, "--data=pairs.tsv", "--steps=5", "--sample_pairs=0"]
command(*from_text, "--output_dir=halfway", program=("-c", STOPPED), status=143)
command(*from_text, "--output_dir=unbroken")
expected["unbroken"] = losses("unbroken")

run = gemma_keras.load("run")
expected["translations"] = [
    run.translate("A new sentence.", target_lang="fr", **QUICK),
    run.translate("Une phrase nouvelle.", target_lang="en", **QUICK),
]

pairs = gemma_keras.read_pairs("pairs.tsv")[:12]
model = gemma_keras.load("base", lora_rank=2)
fit(model, pairs, 1, gemma_keras.Checkpoints("checkpoints", keep=1))
model.save("model.keras")
expected["keras_translation"] = model.translate("A new sentence.", **QUICK)
expected["keras_goes_on"] = fit(keras.saving.load_model("model.keras"), pairs, 1)
shutil.copytree("checkpoints", "more_checkpoints")
expected["second_epoch"] = fit(
    gemma_keras.load("base", lora_rank=2), pairs, 2, gemma_keras.Checkpoints("more_checkpoints")
)

Path("expected.json").write_text(json.dumps(expected, indent=1, ensure_ascii=False) + "\n")
for scratch in ("longer", "unbroken", "more_checkpoints"):
    shutil.rmtree(scratch)
