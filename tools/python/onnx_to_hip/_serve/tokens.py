"""The tokenizer's endpoints, as lm-eval and vLLM's clients expect them."""

from .._generate.chat_template import special_tokens
from .choice import Json
from .completions import is_token_list
from .fields import Fields
from .served import Served


def describe_tokenizer(served: Served) -> Json:
    template = served.chat and served.chat.template.source
    ends = sorted(served.model.export.end_tokens)
    usual = {"eos_token": served.tokenizer.piece(ends[0]) if ends else None}
    return usual | special_tokens(served.model.folder) | {"chat_template": template}


def tokenize(body: Fields, served: Served) -> Json:
    served.read_name(body)
    text, adds_start = body.text("prompt", required=True), body.flag("add_special_tokens", True)
    body.finish()
    tokens = served.tokenizer.encode(text, add_special_tokens=adds_start)
    return {"tokens": tokens, "count": len(tokens), "max_model_len": served.info.max_length}


def detokenize(body: Fields, served: Served) -> Json:
    served.read_name(body)
    vocabulary = served.info.vocabulary
    expected = f"a list of token ids below {vocabulary}"
    tokens = body.take(
        "tokens", expected, lambda one: is_token_list(one, vocabulary), required=True
    )
    body.finish()
    return {"prompt": served.tokenizer.decode(tokens)}
