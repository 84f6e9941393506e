"""What preparing text needs to know of a model: its vocabulary, and how it is prompted."""

import dataclasses
from collections.abc import Sequence

from gemma_keras import runs
from gemma_keras.config import PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data import stored_resources
from gemma_keras.data.resources import Resources
from gemma_keras.data.template import Template, are_whole_prompts
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.text.languages import Direction, choose_directions


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextModel:
    """A model without its weights.

    Attributes:
        location: what `--model` takes to find it again.
        vocabulary: None if it is to be learnt from the training text.
        chat: whether the model is instruction-tuned.
        translator: the name of the ready-made translator that it is, if it is one.
        template: the template that gemma-keras tuned it with, if it did.
        run: the run folder that holds it, if it is one.
    """

    location: str
    vocabulary: Vocabulary | None = None
    chat: bool = False
    translator: str | None = None
    template: Template | None = None
    run: runs.Run | None = None

    @property
    def tuned(self) -> bool:
        """Whether it translates with no examples, and knows when to stop."""
        return bool(self.template or self.translator)

    def directions(self, prompt: PromptConfig) -> tuple[Direction, ...]:
        """The directions that the settings name, or else those that the model was tuned for."""
        return choose_directions(prompt, self.template.directions) if self.template else choose_directions(prompt)

    def template_for(self, prompt: PromptConfig, sample: Sequence[Pair] = ()) -> Template:
        """The template to train with: the one this model was tuned with, changed only where the settings say so.

        The task is that of `--task`, or else the one that the prompt or a `sample` of the training pairs shows.
        """
        template = self.template
        task = prompt.task or ("other" if are_whole_prompts(sample) else None)
        if not template or template.contradiction(prompt) or (template.names_language and task == "other"):
            assert self.vocabulary is not None
            prompt = template.fill_in(prompt, self.location) if template else prompt
            prompt = dataclasses.replace(prompt, template=prompt.template or self.translator, task=task)
            template = Template.choose(prompt, self.vocabulary, chat=self.chat)
        template = template.with_task(task) if task else template.for_data(sample)
        return dataclasses.replace(template, terms=template.terms or bool(prompt.glossary))

    def resources(self, directions: Sequence[Direction]) -> Resources:
        """The memory and the glossary that its run keeps for these directions."""
        if not (self.run and self.template):
            return Resources()
        return stored_resources.read(self.run.location, self.template, directions)
