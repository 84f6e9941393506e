"""Keras's training and test steps, with the fused head and exact accumulation."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import keras

from gemma_keras import keras_internals
from gemma_keras.config import TrainConfig
from gemma_keras.errors import UserError
from gemma_keras.model.loss import MaskedLoss
from gemma_keras.model.network import Network
from gemma_keras.training.metrics import as_outcomes, is_accuracy, on_targets, over_targets
from gemma_keras.training.optimizers import Recipe, Span
from gemma_keras.training.updates import Overlapping

if TYPE_CHECKING:  # It imports TensorFlow, which a model that is fed NumPy batches does without.
    from gemma_keras.training.batches import Batches

logger = logging.getLogger(__name__)
Arrays = Sequence[jax.Array]
Logs = dict[str, jax.Array]


class Trainer(keras.Model):
    """`model(x)` gives logits. With the masked loss, the default, `fit` and `evaluate` never form them.

    Attributes:
        recipe: what the optimizer was made from, unless it is the user's own. Its schedule spans each `fit`.
        has_default_optimizer: whether `compile` was given none.
        restored: the settings of the checkpoint that the next `fit` goes on from.
    """

    optimizer: Any
    train_function: Any

    def __init__(self, network: Network, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.network = network
        self.accumulation_steps, self._needs_logits = 1, False
        self.recipe: Recipe | None = None
        self.has_default_optimizer = False
        self.restored: Mapping[str, Any] = {}
        self._span = Span()
        self.built = True

    def call(self, x: Any) -> jax.Array:
        return self.network(x)

    def compute_output_spec(self, x: Any, **_: Any) -> keras.KerasTensor:
        return self.network.compute_output_spec(x)

    def compile(
        self, optimizer: Any = "auto", loss: Any = "auto", *, accumulation_steps: int = 1, **kwargs: Any
    ) -> None:
        """As `keras.Model.compile`. Metrics count target tokens only.

        Another loss, and any metric but accuracy, gets real logits and so is slower.

        Args:
            optimizer: any Keras optimizer. The default is that of `train`, with its warm-up and decay.
            loss: the default is `MaskedLoss()`.
            accumulation_steps: split each batch into this many micro-batches. The update is the whole batch's.
        """
        is_default = optimizer == "auto"
        if is_default:
            optimizer = Recipe.of(TrainConfig(), self.network.stored.learning_rate(self.network.lora))
        recipe = optimizer if isinstance(optimizer, Recipe) else None
        optimizer = recipe.create(self.trainable_variables) if recipe else keras.optimizers.get(optimizer)
        if optimizer is not None and optimizer.gradient_accumulation_steps:
            raise UserError(
                "The optimizer's gradient_accumulation_steps averages means, which weights tokens unevenly. "
                "Pass accumulation_steps to compile() instead, with batches that many times larger."
            )
        loss = over_targets(loss)
        if accumulation_steps < 1 or (accumulation_steps > 1 and type(loss) is not MaskedLoss):
            raise UserError("accumulation_steps must be 1, or with the masked loss any number above that.")
        if kwargs.get("loss_weights") is not None:
            raise UserError("There is one loss, so loss_weights has nothing to weigh. Use sample_weight.")
        metrics = on_targets(kwargs.pop("metrics", None), kwargs.pop("weighted_metrics", None))
        self.recipe, self.has_default_optimizer = recipe, is_default
        self.accumulation_steps, self._needs_logits = accumulation_steps, not all(map(is_accuracy, metrics))
        super().compile(optimizer=optimizer, loss=loss, weighted_metrics=metrics or None, **kwargs)

    def use_optimizer(self, optimizer: keras.optimizers.Optimizer) -> None:
        """Goes on with this optimizer at its own rate, and with no schedule."""
        if self.recipe or optimizer is not self.optimizer:
            self.optimizer, self.recipe, self.train_function = optimizer, None, None

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if not config:
            return config
        recipe = dataclasses.asdict(self.recipe) if self.recipe else None
        return config | {"accumulation_steps": self.accumulation_steps, "recipe": recipe}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        others = {name: value for name, value in config.items() if name not in ("optimizer", "recipe")}
        self.compile(optimizer_from_config(config), **keras.saving.deserialize_keras_object(others))

    def fit_batches(self, batches: "Batches", *, start: int, end: int, **options: Any) -> keras.callbacks.History:
        """Trains on the updates from `start` to `end`, where the schedule ends. `train` and `fit` both call this."""
        return self.fit_with_schedule(batches.dataset(start, end), done=start, steps=end, **options)

    def fit_with_schedule(
        self, x: Any, *, done: int, steps: int | None, callbacks: Any = None, **options: Any
    ) -> keras.callbacks.History:
        """Keras's `fit`, on a schedule of `steps` updates of which `done` are made. With None, the rate stays level.

        Callbacks that are context managers are entered, so that they can clean up after errors.
        """
        is_dataset = hasattr(x, "cardinality")
        if is_dataset:
            options.setdefault("shuffle", False)
            if x.cardinality() == 0:  # A resumed run that was already finished; Keras would fail on it.
                logger.warning("The data set has no steps left, so nothing was trained.")
                return keras.callbacks.History()
        own = keras.tree.flatten(callbacks or [])
        with contextlib.ExitStack() as stack:
            for callback in own:
                if isinstance(callback, contextlib.AbstractContextManager):
                    stack.enter_context(callback)
            if self.optimizer and not self.optimizer.built:
                self.optimizer.build(self.trainable_variables)
            stack.enter_context(keras_internals.values_kept_on_error(self))
            if self.recipe and steps:
                self._span = self.recipe.span(int(self.optimizer.iterations.value) - done, steps)
                stack.callback(setattr, self, "_span", Span())
            if is_dataset and Overlapping.suits(own):
                length = options.get("steps_per_epoch") or max(int(x.cardinality()), 0) or None
                verbose, epochs = options.get("verbose", "auto"), options.get("epochs", 1)
                callbacks = Overlapping(own, model=self, verbose=verbose, epochs=epochs, steps=length)
            return super().fit(x, callbacks=callbacks, **options)

    def make_train_function(self, force: bool = False) -> None:
        if self.run_eagerly or not self.jit_compile:
            super().make_train_function(force)
        elif self.train_function is None or force:
            compiled = self.jit_update(keras_internals.state_layouts(self))

            def step(state: tuple[Arrays, ...], data: Any) -> tuple[Logs, tuple[Arrays, ...]]:
                trainable, frozen, *others = state
                logs, (trainable, *others) = compiled((trainable, *others), frozen, data, self._span)
                return logs, (trainable, frozen, *others)

            self.train_function = keras_internals.as_train_function(self, step)

    def jit_update(self, state_layouts: Any) -> Any:
        """`train_step` as `(what changes, frozen, data, span)`. Keras would donate the frozen weights, a copy."""

        def update(changing: tuple[Arrays, ...], frozen: Arrays, data: Any, span: Span) -> tuple[Logs, Any]:
            trainable, *others = changing
            logs, (trainable, _, *others) = self.train_step((trainable, frozen, *others), data, span)
            return logs, (trainable, *others)

        return jax.jit(
            update,
            donate_argnums=0,
            out_shardings=state_layouts and (None, (state_layouts[0], *state_layouts[2:])),
            compiler_options=self.network.decoder.kernels.training_compiler_options or None,
        )

    def train_step(
        self, state: tuple[Arrays, ...], data: Any, span: Span | None = None
    ) -> tuple[Logs, tuple[Arrays, ...]]:
        trainable, frozen, optimizer_state, metric_state = state
        with keras.StatelessScope(list(zip(self.optimizer.variables, optimizer_state, strict=True))):
            loss_scale = self.optimizer.scale_loss(1.0)
            rate = keras.ops.convert_to_tensor(self.optimizer.learning_rate)
            if self.recipe:
                rate = self.recipe.rate(rate, self.optimizer.iterations.value, span or self._span)
        if type(self.loss) is not MaskedLoss:
            with keras_internals.known_rate(self.optimizer, rate):
                return super().train_step(state, data)
        batch = _unpack(data)
        tokens = batch.weights.sum()

        # The loss travels as a sum, and the whole update's count divides it: no mean of means.
        def share_of_loss(trainable: Arrays, part: Any) -> tuple[jax.Array, jax.Array]:
            shares = self.network.sums(self._weights(trainable, frozen), *part) / jnp.where(tokens > 0, tokens, 1)
            return shares[0] * loss_scale, shares

        gradients, means = self._accumulate(lambda part: jax.grad(share_of_loss, has_aux=True)(trainable, part), batch)
        logs, metric_state = self._measure(trainable, frozen, metric_state, batch, means)
        with keras_internals.known_rate(self.optimizer, rate):
            trainable, optimizer_state = self.optimizer.stateless_apply(optimizer_state, gradients, trainable)
        norm = jnp.sqrt(sum(jnp.sum(jnp.square(gradient)) for gradient in gradients)) / loss_scale
        logs |= {"update_loss": means[0], "target_tokens": tokens, "gradient_norm": norm, "learning_rate": rate}
        return logs, (trainable, frozen, optimizer_state, metric_state)

    def test_step(self, state: tuple[Arrays, ...], data: Any) -> tuple[Logs, tuple[Arrays, ...]]:
        if type(self.loss) is not MaskedLoss:
            return super().test_step(state, data)
        trainable, frozen, metric_state = state
        batch = _unpack(data)
        weights = self._weights(trainable, frozen)
        summed = self._accumulate(lambda part: self.network.sums(weights, *part), batch, strict=False)
        logs, metric_state = self._measure(
            trainable, frozen, metric_state, batch, summed / jnp.maximum(batch.weights.sum(), 1e-30)
        )
        return logs, (trainable, frozen, metric_state)

    def _accumulate(self, function: Any, batch: Any, *, strict: bool = True) -> Any:
        """The sum of `function` over the micro-batches."""
        count, rows = self.accumulation_steps, len(batch.y)
        if strict and rows % count:
            raise UserError(f"A batch of {rows} rows cannot be split into accumulation_steps={count} equal parts.")
        if count == 1 or rows % count:
            return function(batch)
        # Keras shards axis 0 in blocks, so a strided split leaves every row on the device that has it.
        parts = jax.tree.map(lambda array: array.reshape(-1, count, *array.shape[1:]).swapaxes(0, 1), batch)
        shapes = jax.eval_shape(function, jax.tree.map(lambda array: array[0], parts))
        zeros = jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.scan(lambda total, part: (jax.tree.map(jnp.add, total, function(part)), None), zeros, parts)[0]

    def _scope(self, trainable: Arrays, frozen: Arrays, metric_state: Arrays | None = None) -> keras.StatelessScope:
        mapping = [
            *zip(self.trainable_variables, trainable, strict=True),
            *zip(self.non_trainable_variables, frozen, strict=True),
            *(zip(self.metrics_variables, metric_state, strict=True) if metric_state is not None else ()),
        ]
        return keras.StatelessScope(mapping)

    def _weights(self, trainable: Arrays, frozen: Arrays) -> dict[str, jax.Array]:
        with self._scope(trainable, frozen):
            return self.network.values()

    def _measure(
        self, trainable: Arrays, frozen: Arrays, metric_state: Arrays, batch: Any, means: jax.Array
    ) -> tuple[Logs, Arrays]:
        """Updates the metrics. `means` are the batch's loss and accuracy."""
        (x, y, weights), (loss, accuracy) = batch, means
        with self._scope(trainable, frozen, metric_state) as scope:
            # Keras would weight the running loss by rows.
            keras_internals.loss_tracker(self).update_state(loss, sample_weight=weights.sum())
            outcomes = (y, self(x), weights) if self._needs_logits else as_outcomes(accuracy, weights.sum())
            logs = self.compute_metrics(x, *outcomes)
        return logs, [scope.get_current_value(variable) for variable in self.metrics_variables]


def optimizer_from_config(config: dict[str, Any]) -> Recipe | keras.optimizers.Optimizer:
    """What `compile` takes as its optimizer, from what `get_compile_config` gave."""
    recipe = config.get("recipe")
    return Recipe(**recipe) if recipe else keras.saving.deserialize_keras_object(config["optimizer"])


class _Rows(NamedTuple):
    x: Any
    y: jax.Array
    weights: jax.Array


def _unpack(data: Any) -> _Rows:
    x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
    if y is None or weights is None or jnp.shape(weights) != jnp.shape(y):
        raise UserError(
            "The masked loss needs (x, y, sample_weight) with a weight for each token, or it would train on the "
            "prompt and the padding. Use model.dataset(pairs) or a TranslationPreprocessor."
        )
    return _Rows(x, jnp.asarray(y), jnp.asarray(weights, jnp.float32))
