"""What preparing text needs to know of a model: its vocabulary, and how it is prompted."""

import dataclasses

from gemma_keras.config import PromptConfig
from gemma_keras.data.template import Template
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
    """

    location: str
    vocabulary: Vocabulary | None = None
    chat: bool = False
    translator: str | None = None
    template: Template | None = None

    @property
    def tuned(self) -> bool:
        """Whether it translates with no examples, and knows when to stop."""
        return bool(self.template or self.translator)

    def directions(self, prompt: PromptConfig) -> tuple[Direction, ...]:
        """The directions that the settings name, or else those that the model was tuned for."""
        return choose_directions(prompt, self.template.directions) if self.template else choose_directions(prompt)

    def template_for(self, prompt: PromptConfig, *, translation: bool = True) -> Template:
        """The template to train with: the one this model was tuned with, changed only where the settings say so."""
        template = self.template
        if not template or template.contradiction(prompt) or (template.names_language and not translation):
            assert self.vocabulary is not None
            prompt = template.fill_in(prompt, self.location) if template else prompt
            prompt = dataclasses.replace(prompt, template=prompt.template or self.translator)
            template = Template.choose(prompt, self.vocabulary, chat=self.chat, translation=translation)
        return dataclasses.replace(template, terms=template.terms or bool(prompt.glossary))
