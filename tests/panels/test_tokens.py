"""The tokenizer counts as OpenAI's own does."""

import pytest

from paneldeck.panels.base.tokens import count

SAMPLES = {
    "source": "def add(a: int, b: int) -> int:\n\treturn a + b  # it's 1234567\r\n" * 20,
    "prose": "They'd SAID that HTTPServer wasn't camelCase… “Really?” " * 20,
    "scripts": "日本語のテキスト Привет, мир! مرحبا नमस्ते e\u0301 🎉👩‍💻" * 20,
    "special tokens": "<|endoftext|> <|im_start|>",
    "a lone surrogate": "a\ud800b",
    "white space": " " * 5_000 + "\n" * 300 + "x",
    "one letter": "a" * 20_000,
}
BY_TIKTOKEN = {
    "source": 500,
    "prose": 281,
    "scripts": 500,
    "special tokens": 13,
    "a lone surrogate": 3,
    "white space": 61,
    "one letter": 2500,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_count_is_that_of_tiktokens_o200k_base(name):
    assert count(SAMPLES[name]) == BY_TIKTOKEN[name]
