import functools
import types

import pytest

from tests.export import exports

_OPTIONS = {
    "gemma1": {"lora_rank": 0},
    "gemma2-27b": {"lora_rank": 3, "lora_alpha": 5, "template": "chat"},
    "gemma3-27b": {"lora_rank": 2, "quantize": "int8", "template": "chat", "prefix": exports.AWKWARD_PREFIX},
    "gemma4": {"lora_rank": 2, "lora_targets": "query,value", "target_lang": "de"},
}


@pytest.fixture(scope="session")
def tuned(tmp_path_factory):
    """Gives a name's `base`, `run`, `model`, `logits()` and `export(format, precision)`, each made once."""

    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        base, run = exports.save_base(name, folder / "base"), folder / "run"

        @functools.cache
        def export(form, precision=None):
            return exports.export(run, form, folder / f"{form}-{precision}", precision)

        model = exports.nudged_run(base, run, **_OPTIONS[name])
        logits = functools.cache(lambda: exports.logits(model))
        return types.SimpleNamespace(base=base, run=run, model=model, logits=logits, export=export)

    return make
