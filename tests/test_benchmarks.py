import json
import subprocess
import sys

from benchmarks import harness, prompts, workload
from tests.commands_run import ROOT


def test_the_modes_for_accelerators_and_the_translate_command_need_no_tensorflow(tmp_path):
    common = {"folder": str(tmp_path), "shape": "toy"}
    workload.write(model=None, data=None, rows=1, steps=2, **common)
    prompts.write_random(count=3, **common)
    log = tmp_path / "log.jsonl"
    code = f"""
import json, sys
sys.modules.update(tensorflow=None, tensorflow_text=None)
import gemma_keras.commands.translate
from benchmarks import jax_contestants
jax_contestants.ours(rows=1, steps=2, dtype="bfloat16", log={str(log)!r}, **{common})
assert max(jax_contestants.parity(dtype="float32").values()) < 1e-4
print(json.dumps(jax_contestants.our_decoding(model=None, dtype="bfloat16", **{common})))
"""
    [decoded] = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT))["jobs"]
    assert [step["target_tokens"] > 0 for step in harness.steps_in(log)] == [True, True]
    assert list(map(len, decoded["outputs"])) == prompts.jobs_in(tmp_path)[0].caps


def test_contestants_take_turns_and_their_results_keep_their_order(tmp_path):
    def contestant(name, turns):
        code = f"""
from benchmarks import harness
for _ in range({turns}):
    with open({str(tmp_path / "order")!r}, "a") as file:
        file.write({name!r})
    harness.end_turn()
print('{{"turns": {turns}}}')
"""
        return sys.executable, "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{code}"

    results = harness.in_turns(contestant("a", 3), contestant("b", 1), contestant("c", 2))
    assert (tmp_path / "order").read_text() == "abcaca"
    assert [result["turns"] for result in results] == [3, 1, 2]
