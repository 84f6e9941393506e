"""Records that hold a whole prompt: prompt and response, Alpaca, Dolly and chat."""

import json
import math
from typing import Any

from gemma_keras.corpus.context import printable
from gemma_keras.errors import UserError

Turn = tuple[str, str]

_ROLES = {
    **dict.fromkeys(["system", "developer"], "System"),
    **dict.fromkeys(["user", "human", "prompter"], "User"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot", "bard", "bing"], "Assistant"),
}


def as_text(value: Any, origin: str) -> str:
    """A cell or a JSON value as text. A missing one is empty, which the checks count."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, list) and len(value) == 1:
        return as_text(value[0], origin)
    raise UserError(
        f"{origin}: expected text, and found {printable(repr(value), 60)}. "
        "Mend the record, or choose other keys with --source_column and --target_column."
    )


def turns(messages: Any, origin: str) -> list[Turn]:
    """The roles and texts of OpenAI `messages`, ShareGPT `conversations` or Gemini `contents`."""
    if isinstance(messages, str):
        # A table can only hold them as JSON.
        try:
            messages = json.loads(messages)
        except (ValueError, RecursionError):
            messages = None
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise UserError(f'{origin}: a chat must be a list of turns such as {{"role": "user", "content": "Hello"}}.')
    return [_turn({key.strip().lower(): value for key, value in message.items()}, origin) for message in messages]


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def language_codes(messages: Any) -> tuple[Any, Any] | None:
    """The languages of a TranslateGemma chat, which its user's turn names beside the text."""
    match messages:
        case [{"content": [{"source_lang_code": source, "target_lang_code": target}]}, *rest] if len(rest) < 2:
            return source, target
    return None


def exchange(chat: list[Turn]) -> tuple[str, str]:
    """The last assistant turn, and all before it as the prompt. With no such turn the target is empty."""
    last = max((index for index, (role, _) in enumerate(chat) if role == "Assistant"), default=len(chat))
    before = [(role, text) for role, text in chat[:last] if text]
    response = chat[last][1] if last < len(chat) else ""
    if all(role in ("System", "User") for role, _ in before):
        return "\n\n".join(text for _, text in before), response
    return "\n\n".join(f"{role}: {text}" for role, text in before), response


def history_turns(history: Any, origin: str) -> list[Turn]:
    """Alpaca's optional `history`, a list of earlier `[prompt, response]`."""
    if history in (None, "", "[]"):
        return []
    if not isinstance(history, list) or not all(isinstance(item, list) and len(item) == 2 for item in history):
        raise UserError(f'{origin}: "history" must be a list of [prompt, response] lists.')
    return [
        (role, as_text(text, origin))
        for item in history
        for role, text in zip(("User", "Assistant"), item, strict=True)
    ]


def _turn(message: dict[str, Any], origin: str) -> Turn:
    role = next((message[key] for key in ("role", "from", "author") if key in message), None)
    keys = [key for key in ("content", "value", "text", "parts", "tool_calls") if key in message]
    if not isinstance(role, str) or not keys:
        raise UserError(f'{origin}: each turn of a chat needs a "role" and a "content", or a "from" and a "value".')
    content = message[keys[0]] if keys[0] != "tool_calls" else None
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        if None in parts:
            raise UserError(f"{origin}: a turn holds an image or another part that is not text. Remove the record.")
        content = "".join(as_text(part, origin) for part in parts)
    role = role.strip().lower()
    return _ROLES.get(role, role.capitalize()), as_text(content, origin)
