"""A conversation's tokens. Only the template writes control tokens: what users type stays text."""

import re
import secrets

from .chat_template import ChatTemplate
from .tokenizer import AddedToken, Tokenizer


def _is_control(token: AddedToken, template: ChatTemplate) -> bool:
    """Many tokenizers leave some unmarked, such as <think>. Others add plain runs of spaces."""
    text = token["content"]
    is_markup = text.startswith("<|") or (text in template.source and not text.isspace())
    return bool(token.get("special")) or is_markup


def encode_chat(
    tokenizer: Tokenizer, template: ChatTemplate, prompt: str, system: str | None
) -> list[int]:
    """The template writes the BOS token, if the model has one."""
    controls = [one["content"] for one in tokenizer.added_tokens() if _is_control(one, template)]
    control_ids = {tokenizer.token(text): text for text in controls}
    typed = [text for text in (system, prompt) if text]
    if not any(
        control_ids.keys() & tokenizer.encode(text, add_special_tokens=False)
        or any(control in text for control in controls)
        for text in typed
    ):
        return tokenizer.encode(template.render(prompt, system), add_special_tokens=False)

    # Users' spellings hide while the template's are renamed, and then match no added token.
    spelling = re.compile("|".join(map(re.escape, sorted(controls, key=len, reverse=True))))
    hiding, renaming = secrets.token_hex(8), secrets.token_hex(8)

    def hidden(text: str) -> str:
        return spelling.sub(lambda found: f"{hiding}{controls.index(found[0])}.", text)

    text = template.render(hidden(prompt), system and hidden(system))
    text = spelling.sub(lambda found: renaming + found[0], text)
    text = re.sub(rf"{hiding}(\d+)\.", lambda found: controls[int(found[1])], text)
    renamed, original_ids = tokenizer.renaming({one: renaming + one for one in controls})

    tokens = []
    for token in renamed.encode(text, add_special_tokens=False):
        if token in original_ids:
            tokens.append(original_ids[token])
        elif token in control_ids and any(control_ids[token] in one for one in typed):
            # The vocabulary itself has this piece.
            for letter in control_ids[token]:
                tokens += renamed.encode(letter, add_special_tokens=False)
        else:
            tokens.append(token)
    return tokens
