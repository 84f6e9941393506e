"""The contestants that run on PyTorch, in the peers' venv."""

import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks import harness, prompts, shapes, workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def peft(
    *,
    folder: str,
    rows: int,
    steps: int,
    shape: str | None,
    dtype: str,
    log: str,
    model: str | None,
    lora: str = "cpu",
    liger: bool = False,
) -> dict[str, Any]:
    """transformers + PEFT at its best: batches of equal length, and logits for the targets only, or Liger's kernels."""
    from peft import LoraConfig, get_peft_model

    if liger:
        import liger_kernel.transformers as kernels

        getattr(kernels, f"apply_liger_kernel_to_{_config(shape).model_type}")()
    if shape:
        with torch.device(DEVICE):
            base = transformers.AutoModelForCausalLM.from_config(_config(shape), dtype=getattr(torch, dtype))
    else:
        base = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=getattr(torch, dtype))
    rank, targets = shapes.ADAPTERS[lora]
    modules = [f"{target if target in ('gate', 'up', 'down') else target[0]}_proj" for target in targets]
    tuned = get_peft_model(base.to(DEVICE), LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=modules)).train()
    optimizer = torch.optim.AdamW([weight for weight in tuned.parameters() if weight.requires_grad], 1e-4)

    batches: list[list[workload.Example]] = [[]]
    for example in sorted(workload.examples(folder), key=lambda example: len(example.tokens)):
        if (len(batches[-1]) + 1) * (len(example.tokens) - 1) > rows * workload.ROW:
            batches.append([])
        batches[-1].append(example)
    # A first one to warm up, then batches spread evenly over the lengths.
    chosen = [0, *((np.arange(steps - 1) + 0.5) * len(batches) / (steps - 1)).astype(int)]
    for batch in (batches[index] for index in chosen):
        arrays = workload.padded(batch, len(batch[-1].tokens) - 1)
        began = time.perf_counter()
        ids, _, labels, weights = (torch.tensor(array, device=DEVICE) for array in arrays)
        hidden = base.model(input_ids=ids, use_cache=False).last_hidden_state[weights > 0]
        if liger:
            loss = kernels.LigerFusedLinearCrossEntropyLoss()(base.lm_head.weight, hidden, labels[weights > 0].long())
        else:
            loss = torch.nn.functional.cross_entropy(base.lm_head(hidden).float(), labels[weights > 0].long())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        harness.note_step(log, seconds=time.perf_counter() - began, target_tokens=len(hidden))
    device_gib = torch.cuda.max_memory_allocated() / 2**30 if DEVICE == "cuda" else 0
    return {"device_gib": device_gib}


def _config(shape: str) -> Any:
    sizes = shapes.SHAPES[shape]["config"]
    third = shapes.SHAPES[shape]["class_name"] == "Gemma3Backbone"
    earlier = "gemma2" if sizes.get("use_post_ffw_norm") else "gemma"
    return transformers.AutoConfig.for_model(
        "gemma3_text" if third else earlier,
        vocab_size=sizes["vocabulary_size"],
        num_hidden_layers=sizes["num_layers"],
        num_attention_heads=sizes["num_query_heads"],
        num_key_value_heads=sizes["num_key_value_heads"],
        hidden_size=sizes["hidden_dim"],
        intermediate_size=sizes["intermediate_dim"] // (1 if third else 2),
        head_dim=sizes["head_dim"],
    )


def transformers_decoding(
    *, folder: str, model: str | None, shape: str | None, dtype: str, batch_size: int
) -> dict[str, Any]:
    """On an accelerator it has a static cache, with which `generate` compiles its step."""
    if shape:
        network = transformers.AutoModelForCausalLM.from_config(_config(shape), dtype=getattr(torch, dtype))
    else:
        network = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=getattr(torch, dtype))
    network.to(DEVICE).eval()
    network.generation_config.eos_token_id = None

    def generate(job: prompts.Job, batch: list[list[int]], cap: int) -> list[list[int]]:
        length = len(batch[0])
        ids = torch.tensor([[0] * (length - len(prompt)) + prompt for prompt in batch], device=DEVICE)
        options = {"num_beams": job.beams, "max_new_tokens": cap, "eos_token_id": job.stops or None, "pad_token_id": 0}
        options |= {"do_sample": False, "cache_implementation": "static" if shape else None}
        return network.generate(ids, attention_mask=ids != 0, **options)[:, length:].tolist()

    return prompts.time_jobs(folder, prompts.in_batches(generate, batch_size, rehearse=bool(shape)))


def ctranslate2_decoding(*, folder: str, model: str, dtype: str, batch_size: int) -> dict[str, Any]:
    """With every core, and the prompts' shared start computed once."""
    import ctranslate2

    converted = f"{folder}/ctranslate2"
    if not os.path.exists(converted):
        ctranslate2.converters.TransformersConverter(model).convert(converted)
    pieces = json.loads(Path(converted, "vocabulary.json").read_text())
    generator = ctranslate2.Generator(converted, DEVICE, compute_type=dtype, intra_threads=os.cpu_count())

    def generate(job: prompts.Job, batch: list[list[int]], cap: int) -> list[list[int]]:
        spelt = [[pieces[token] for token in prompt] for prompt in batch]
        results = generator.generate_batch(
            [prompt[job.shared :] for prompt in spelt],
            static_prompt=spelt[0][: job.shared],
            beam_size=job.beams,
            max_length=cap + len(batch[0]) - len(batch[-1]),
            end_token=job.stops,
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    return prompts.time_jobs(folder, prompts.in_batches(generate, batch_size))
