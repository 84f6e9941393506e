"""What preparing text needs to know of a model: its vocabulary, and how it is prompted."""

import dataclasses

from gemma_keras.config import PromptConfig
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.text.languages import Direction


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextModel:
    """A model without its weights.

    Attributes:
        location: what `--model` takes to find it again.
        vocabulary: None if it is to be learnt from the training text.
        chat: whether the model is instruction-tuned.
        template: the template that gemma-keras tuned it with, if it did.
    """

    location: str
    vocabulary: Vocabulary | None = None
    chat: bool = False
    template: Template | None = None

    def direction(self, prompt: PromptConfig) -> Direction:
        """The languages that the settings name, or else those that the model was tuned for."""
        return (self.template.direction if self.template else Direction()).overridden(prompt)

    def template_for(self, prompt: PromptConfig, *, translation: bool = True) -> Template:
        """The template to train with: the one this model was tuned with, changed only where the settings say so."""
        template = self.template
        if not template or template.contradiction(prompt) or (template.names_language and not translation):
            assert self.vocabulary is not None
            prompt = template.fill_in(prompt, self.location) if template else prompt
            template = Template.choose(prompt, self.vocabulary, chat=self.chat, translation=translation)
        return dataclasses.replace(template, terms=template.terms or bool(prompt.glossary))
