"""The prompt template as Jinja and as a Go template, with its text escaped so that it stays literal.

With several directions, a system message such as `fr:en` chooses one, and the default is the first.
"""

import re

from gemma_keras.data.template import Template

# A tuned model was trained on single exchanges, so it is shown only the last one. The closing turn markers are part
# of its prompt, so they are written with or without `add_generation_prompt`.
_LAST_EXCHANGE = "messages[-2:] if messages[-1]['role'] == 'assistant' else messages[-1:]"
_JINJA = """\
{{%- macro text(message) -%}}
    {{%- if message['content'] is string -%}}
        {{{{- message['content'] -}}}}
    {{%- else -%}}
        {{%- for part in message['content'] -%}}{{{{- part['text'] -}}}}{{%- endfor -%}}
    {{%- endif -%}}
{{%- endmacro -%}}
{{%- set turns = {turns} -%}}
{start}
{{%- for message in turns -%}}
    {{%- if message['role'] == 'user' -%}}
        {{{{- {before} -}}}}
        {{%- if loop.index0 == 1 and turns[0]['role'] == 'system' -%}}
            {{{{- text(turns[0]) + '\\n\\n' -}}}}
        {{%- endif -%}}
        {{{{- text(message) + ({after}) -}}}}
    {{%- elif message['role'] == 'assistant' -%}}
        {{{{- text(message) + {stop} -}}}}
        {{%- if not loop.last -%}}{{{{- '\\n' -}}}}{{%- endif -%}}
    {{%- endif -%}}
{{%- endfor -%}}
"""
# Clients send system messages of their own, such as "You are a helpful assistant.", which name no direction.
_CHOOSE_DIRECTION = """
{{%- set direction = text(messages[0]) | trim if messages[0]['role'] == 'system' else '' -%}}
{{%- if ':' in direction and ' ' not in direction and direction not in {known} -%}}
    {{{{- raise_exception('This model was not trained on ' + direction + '. Its directions are {listed}.') -}}}}
{{%- endif -%}}"""
_JINJA_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


def around(template: Template) -> tuple[str, str]:
    """The text before a source and after it."""
    return template.opening + template.prefix, template.suffix + template.closing


def jinja(template: Template, *, tuned: bool) -> str:
    """The chat template for transformers, vLLM and llama.cpp. The user's message is the source."""

    def literal(text: str) -> str:
        return f"'{text.translate(_JINJA_ESCAPES)}'"

    before, after = map(literal, around(template))
    start = "{{- bos_token -}}" if template.bos else ""
    if template.other_directions:
        known = [str(direction) for direction in template.directions]
        start += _CHOOSE_DIRECTION.format(known=known, listed=", ".join(known))
    for direction in template.directions[1:]:
        own_before, own_after = map(literal, around(template.toward(direction)))
        before = f"{own_before} if direction == '{direction}' else ({before})"
        after = f"{own_after} if direction == '{direction}' else ({after})"
    turns = _LAST_EXCHANGE if tuned else "messages"
    return _JINJA.format(turns=turns, start=start, before=before, after=after, stop=literal(template.stop_token))


def go(template: Template, *, tuned: bool) -> str:
    """The template for Ollama, which adds <bos> itself."""
    before, after = map(_go_literal, around(template))
    if not tuned:
        system = "{{ if .System }}{{ .System }}" + _go_literal("\n\n") + "{{ end }}"
        return before + system + "{{ .Prompt }}" + after + "{{ .Response }}" + _go_literal(template.stop_token + "\n")
    prompt = before + "{{ $m.Content }}" + after
    for direction in template.directions[1:]:
        own = "{{ $m.Content }}".join(map(_go_literal, around(template.toward(direction))))
        prompt = '{{ if eq $.System "' + str(direction) + '" }}' + own + "{{ else }}" + prompt + "{{ end }}"
    return "{{ range $i, $m := .Messages }}{{ if eq (len (slice $.Messages $i)) 1 }}" + prompt + "{{ end }}{{ end }}"


def _go_literal(text: str) -> str:
    """A string constant on one line and without a quote inside, since a Modelfile has no escapes of its own."""
    escaped = re.sub(r'[\x00-\x1f\x7f"\\{}]', lambda found: f"\\x{ord(found[0]):02x}", text).replace("\\x0a", "\\n")
    return '{{ "' + escaped + '" }}' if text else ""
