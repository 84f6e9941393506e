"""What a `Translator` knows beside its weights."""

import collections
import dataclasses
from typing import Any

from gemma_keras import runs
from gemma_keras.api.orders import Order
from gemma_keras.config import DEFAULT_LENGTH
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import TrainingSample
from gemma_keras.model.loaded import LoadedModel

UNMADE = object()


@dataclasses.dataclass
class TranslatorState:
    """It is kept apart from the model, so that Keras does not track it.

    Attributes:
        resources: the glossary and the whole memory.
        sample: of all the text that it was given to train on.
        streamed: sources that `tf.data` has fed to training, and that `sample` has yet to take in.
        data: what a run's record says of the last such text.
        task_is_open: whether the first training pairs are to decide if the task is translation.
        run: the model as the run that it was loaded from has it, if there is one.
        saved_optimizer: the `.keras` file that it was loaded from, until `compile` has had its optimizer.
        untuned_sums: the sum of each trainable weight as loaded, if the model was not tuned then.
        preprocessor: the attached layer. It is made when it is first asked for, unless it has been set.
        saved_config: what a `.keras` file says of the model, until its weights arrive.
        saves_text: whether the `.keras` file that is being written is to hold training text.
        orders: the last few data sets that it made.
    """

    resources: Resources = dataclasses.field(default_factory=Resources)
    sample: TrainingSample = dataclasses.field(default_factory=TrainingSample)
    streamed: set[str] = dataclasses.field(default_factory=set)
    data: dict[str, Any] = dataclasses.field(default_factory=dict)
    max_seq_len: int = DEFAULT_LENGTH
    task_is_open: bool = False
    run: LoadedModel | None = None
    saved_optimizer: runs.Run | None = None
    untuned_sums: list[float] | None = None
    preprocessor: Any = UNMADE
    saved_config: dict[str, Any] = dataclasses.field(default_factory=dict)
    saves_text: bool = False
    orders: collections.deque[Order] = dataclasses.field(default_factory=lambda: collections.deque(maxlen=8))
