"""A real open model's request, counted beside Hugging Face's own tokenizer."""

import json

import pytest
from processes import tokwise

hub, tokenizers, jinja2 = (pytest.importorskip(name) for name in ("huggingface_hub", "tokenizers", "jinja2"))
MODEL = "openai-community/gpt2"
# The model has no chat template, so it gets one that uses its special token and has a default system prompt.
TEMPLATE = (
    "{% if messages[0].role != 'system' %}system: Be kind.<|endoftext|>{% endif %}"
    "{% for message in messages %}{{ message.role }}: {{ message.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    hub.hf_hub_download(MODEL, "tokenizer.json", local_dir=folder)
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    return folder


@pytest.mark.parametrize("opening", [[], [{"role": "system", "content": "Be brief."}]])
def test_the_count_is_that_of_the_rendered_template(home, folder, opening):
    turns = [("user", "Größe 大きさ 😀?"), ("assistant", "fn main() {\n    1234\n}"), ("user", "  Why?\n")]
    messages = opening + [{"role": role, "content": text} for role, text in turns]
    prompt = jinja2.Template(TEMPLATE).render(messages=messages, add_generation_prompt=True)
    want = len(
        tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(prompt, add_special_tokens=False).ids
    )

    gauge = json.loads(
        tokwise(
            home,
            "gauge",
            "-",
            "--json",
            "--tokenizer",
            folder,
            input=json.dumps({"model": MODEL, "messages": messages}),
        ).stdout
    )
    assert (gauge["tokens"], gauge["is_estimate"]) == (want, False)
