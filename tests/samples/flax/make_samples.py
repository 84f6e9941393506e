"""Writes the small Flax releases in this folder, and the logits that Google DeepMind's `gemma` computes for them.

    NEW/bin/python make_samples.py OLD/bin/python

NEW has gemma 3.3.0, kauldron 1.3.0, flax 0.12.0, jax 0.8.0, orbax-checkpoint 0.11.28 and sentencepiece 0.2.1.
OLD has orbax-checkpoint 0.5.3 and jax 0.4.25, of early 2024.
"""

import dataclasses
import io
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

HERE = Path(__file__).resolve().parent
SMALL = {"num_embed": 48, "embed_dim": 16, "hidden_dim": 24, "num_heads": 2, "head_dim": 4}


def tokenizer():
    """Fewer pieces than the embedding has rows, as in the real releases."""
    import sentencepiece

    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["Translate this into French: the quick brown fox jumps over a lazy dog."]),
        model_writer=written,
        model_type="char",
        normalization_rule_name="identity",
        user_defined_symbols=["<start_of_turn>", "<end_of_turn>", "\n"],
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        eos_piece="<eos>",
        bos_piece="<bos>",
    )
    return written.getvalue()


def configs():
    """Gemma 2 is the library's own three models, narrowed. Gemma 1 is its plain transformer."""
    from gemma import gm

    first = gm.nn.config.TransformerConfig(
        **SMALL,
        num_kv_heads=1,
        final_logit_softcap=None,
        use_post_attn_norm=False,
        use_post_ffw_norm=False,
        attention_types=(gm.nn.AttentionType.GLOBAL,) * 2,
    )

    def narrowed(model, **changes):
        kinds = model.config.attention_types[:2]
        return dataclasses.replace(model.config, **(SMALL | changes), attention_types=kinds)

    return {
        "2b": first,
        "7b-it": dataclasses.replace(first, num_kv_heads=2),
        "gemma2-2b": narrowed(gm.nn.Gemma2_2B, num_kv_heads=1),
        "gemma2-9b-it": narrowed(gm.nn.Gemma2_9B, num_heads=4, num_kv_heads=2, head_dim=6),
        "gemma2-27b": narrowed(gm.nn.Gemma2_27B, num_kv_heads=1),
    }


def save(name, params, folder, old_python):
    """Each release in another of the forms that Orbax and the library have written."""
    from gemma import gm
    from gemma.gm.ckpts import _compat

    flat = _compat.flatten_and_remap_params({"transformer": params})
    if name in ("2b", "7b-it"):
        # Plain lists, since NumPy 1 cannot unpickle NumPy 2's arrays.
        tree = {key: {leaf: array.astype(float).tolist() for leaf, array in node.items()} for key, node in flat.items()}
        subprocess.run([old_python, __file__, "--old", folder], input=pickle.dumps(tree), check=True)
    elif name == "gemma2-2b":
        gm.ckpts.save_params(params, folder, wait_until_finished=True)
    else:
        ocp.Checkpointer(ocp.PyTreeCheckpointHandler(use_zarr3=name == "gemma2-27b")).save(folder, flat)


def save_old(folder):
    """In `2b` the `checkpoint` file only points to the arrays. In `7b-it` it holds them."""
    flat = {
        key: {leaf: np.array(values).astype(jax.numpy.bfloat16) for leaf, values in node.items()}
        for key, node in pickle.load(sys.stdin.buffer).items()
    }
    arguments = jax.tree.map(lambda _: ocp.SaveArgs(aggregate=folder.name == "7b-it"), flat)
    ocp.PyTreeCheckpointer().save(folder, flat, save_args=arguments)


def main(old_python):
    from gemma import gm

    random = np.random.default_rng(0)
    pieces = tokenizer()
    # The long row is past Gemma 2's window. It starts with one token repeated, so that the window's edge matters.
    results = {"short": random.integers(4, 32, (2, 12)), "long": random.integers(4, 32, (1, 4200))}
    results["long"][0, :100] = 5
    for name, config in configs().items():
        model = gm.nn.Transformer(config=config, dtype=np.float32)
        shapes = jax.eval_shape(model.init, jax.random.key(0), results["short"])["params"]
        params = jax.tree.map(lambda like: random.normal(0, 0.4, like.shape).astype(jax.numpy.bfloat16), shapes)
        exact = {"params": jax.tree.map(lambda array: array.astype(np.float32), params)}
        results[name] = model.apply(exact, results["short"]).logits
        if name == "gemma2-2b":
            results["long_end"] = model.apply(exact, results["long"]).logits[:, 4096:]
        shutil.rmtree(HERE / name, ignore_errors=True)
        (HERE / name).mkdir()
        (HERE / name / "tokenizer.model").write_bytes(pieces)
        save(name, params, HERE / name / name, old_python)
    np.savez_compressed(HERE / "logits.npz", **results)


if __name__ == "__main__":
    save_old(Path(sys.argv[2])) if sys.argv[1] == "--old" else main(sys.argv[1])
