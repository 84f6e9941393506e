"""What XLA's GPU compiler makes of the training and decoding steps, for cards that are not there."""

import functools
import math
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks import shapes
from tests.peers.gpu_programs import PROGRAMS, Decoding, Training

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="JAX's CUDA plugin is for Linux.")

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / ".venv-cuda"
TRAINING = [name for name, program in PROGRAMS.items() if isinstance(program, Training)]
STEPS = [name for name, program in PROGRAMS.items() if isinstance(program, Decoding) and not program.prefill]
SMALLEST_MATRIX = 2**18  # Elements. Every adapter is smaller.
ROWS = 256  # The default --decode_batch_size.


def with_plugin(*arguments):
    """What Python prints. It gets none of the settings that make the other tests' compilations cheap."""
    if not (PLUGIN / "jax_plugins").exists():
        pytest.fail(f"There is no CUDA plugin in {PLUGIN}. `make test-peers` installs it.")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    environment["PYTHONPATH"] = str(PLUGIN)
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def shapes_in(text):
    return [tuple(map(int, sizes.split(","))) for sizes in re.findall(r"\b[a-z]+\d+\[([\d,]+)\]", text)]


class Instruction(NamedTuple):
    name: str
    result: str
    operation: str
    operands: list[str]
    attributes: str

    @classmethod
    def of(cls, line):
        name, result, operation, operands, rest = re.search(r"%(\S+) = (.+?) ([\w-]+)\((.*?)\)(.*)", line).groups()
        return cls(name, result, operation, re.findall(r"%([\w.-]+)", operands), rest)

    @property
    def elements(self):
        return max(map(math.prod, shapes_in(self.result)), default=1)

    @property
    def array(self):
        """The result's dtype and shape, without its layout."""
        return self.result.partition("{")[0]


class Compiled:
    """A program's text, and its instructions outside fusions: only those have buffers of their own."""

    def __init__(self, folder, name):
        self.text = Path(folder, f"{name}.txt").read_text()
        self.temporary_bytes = int(Path(folder, f"{name}.bytes").read_text())
        fused = set(re.findall(r" fusion\(.*calls=%([\w.-]+)", self.text))
        self.instructions = []
        for title, body in re.findall(r"^(?:ENTRY )?%([\w.-]+) .*\{\n((?:  .*\n)+)", self.text, re.MULTILINE):
            if title not in fused:
                self.instructions += map(Instruction.of, body.splitlines())

    def all(self, *operations):
        return [each for each in self.instructions if each.operation in operations]

    def copies_of_weights(self):
        """The names of the instructions, other than products, that read a matrix and write as much as it holds."""
        given = (each for each in self.all("parameter") if each.name.startswith("weights"))
        matrices = {each.array for each in given if each.elements >= SMALLEST_MATRIX}
        assert matrices
        # A loop's body gets its arrays as one tuple.
        parameters = {each.name for each in self.all("parameter")}
        unpacked = [each for each in self.all("get-tuple-element") if each.operands[0] in parameters]
        sizes = {each.name: each.elements for each in (*self.all("parameter"), *unpacked) if each.array in matrices}
        for each in self.all("bitcast"):
            if each.operands[0] in sizes:
                sizes[each.name] = each.elements
        return [
            each.name
            for each in self.all("fusion", "copy")
            if "kind=kCustom" not in each.attributes
            and any(each.elements >= sizes[operand] for operand in each.operands if operand in sizes)
        ]

    def beside_the_vocabulary(self, name):
        """For each array with an axis for the vocabulary or for a device's half of it, the size of its other axes."""
        whole = shapes.SHAPES[PROGRAMS[name].shape]["config"]["vocabulary_size"]
        arrays = {shape for each in self.instructions for shape in shapes_in(each.result)}
        return {math.prod(shape) // size for shape in arrays for size in (whole, whole // 2) if size in shape}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """From a name in `PROGRAMS` to its `Compiled`. Starting a process is slow, so each compiles a group of them."""
    folder = tmp_path_factory.mktemp("gpu")
    # JAX fixes its count of devices once, so the mesh goes alone.
    groups = ["mesh"], [name for name in TRAINING if name != "mesh"], ["prefill", *STEPS]

    @functools.cache
    def compile_group(index):
        with_plugin("-m", "tests.peers.gpu_programs", folder, *groups[index])

    @functools.cache
    def program(name):
        compile_group(next(index for index, group in enumerate(groups) if name in group))
        return Compiled(folder, name)

    return program


@pytest.mark.parametrize("name", [name for name in STEPS if name != "greedy_converted"])
def test_a_step_copies_or_converts_no_weight(compiled, name):
    assert compiled(name).copies_of_weights() == []


def test_a_t4_that_has_to_convert_never_holds_the_whole_embedding_in_float32(compiled):
    assert compiled("greedy_converted").temporary_bytes < 262208 * 2560 * 4 / 2


@pytest.mark.parametrize("name", [*TRAINING, "prefill"])
def test_no_matrix_is_joined_to_its_adapter(compiled, name):
    # `gate` and `up` are 6,912 wide, or half of that on the mesh. An adapter adds its rank of 16.
    joined = {count * (width + 16) for width in (6912, 6912 // 2) for count in (1, 2)}
    assert joined.isdisjoint(size for shape in shapes_in(compiled(name).text) for size in shape)


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_block_holds_a_loop(compiled, name):
    program = compiled(name)
    assert "_single_block" in program.text or "_looped_blocks" in program.text
    assert not [loop.name for loop in program.all("while") if "_single_block" in loop.attributes]


def test_the_block_loop_is_one_loop_forward_and_one_back(compiled):
    assert len([loop for loop in compiled("block_loop").all("while") if "_looped_blocks" in loop.attributes]) == 2


@pytest.mark.parametrize("name", STEPS)
def test_the_host_waits_only_for_the_loop_over_tokens_and_for_that_over_banned_ngrams(compiled, name):
    assert len(compiled(name).all("while")) == (2 if PROGRAMS[name].constrained else 1)


@pytest.mark.parametrize("name", STEPS)
def test_a_short_request_reads_256_keys(compiled, name):
    [slots] = [each for each in compiled(name).all("parameter") if each.name.startswith("states_slots")]
    [(_, keys)] = shapes_in(slots.result)
    assert keys == 256


@pytest.mark.parametrize("name", STEPS)
def test_a_step_never_sorts_the_whole_vocabulary(compiled, name):
    sorts = re.findall(r'= (.+?) (?:sort\(|custom-call\(.*target="[^"]*[sS]ort)', compiled(name).text)
    # The most that a search needs is the 64 groups of 128 tokens that hold its best 64.
    assert max(map(math.prod, shapes_in(" ".join(sorts)))) <= ROWS * 64 * 128


@pytest.mark.parametrize("name", [*TRAINING, "prefill"])
def test_training_and_prefilling_make_no_logits(compiled, name):
    assert {1152} <= compiled(name).beside_the_vocabulary(name) <= {1, 1152, 1152 // 2}


def test_plan_compiles_for_a_t4_in_float32_and_against_the_share_that_jax_may_use(tmp_path):
    shapes.write_weightless_preset("toy", tmp_path, num_layers=1)
    flags = ("--batch_size=1", "--max_seq_len=2040", "--lora_targets=query", "--device_memory=0.1")
    text = with_plugin("-m", "gemma_keras", "plan", f"--model={tmp_path}", "--device=t4", *flags)
    assert "one T4 device, float32, compiled for gpu" in text
    assert "in 0.075 GiB. That is the 75% of a GPU's 0.1 GiB" in text
