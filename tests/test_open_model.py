"""A real open model's request, counted beside Hugging Face's own tokenizer."""

import json

import pytest
from processes import tokwise

hub, tokenizers, jinja2 = (pytest.importorskip(name) for name in ("huggingface_hub", "tokenizers", "jinja2"))
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        hub.hf_hub_download(MODEL, name, local_dir=folder)
    return folder


@pytest.mark.parametrize("opening", [[], [{"role": "system", "content": "Be brief."}]])
def test_the_count_is_that_of_the_rendered_template(home, folder, opening):
    turns = [("user", "Größe 大きさ 😀?"), ("assistant", "fn main() {\n    1234\n}"), ("user", "  Why?\n")]
    messages = opening + [{"role": role, "content": text} for role, text in turns]
    template = jinja2.Template(json.loads((folder / "tokenizer_config.json").read_text())["chat_template"])
    prompt = template.render(messages=messages, add_generation_prompt=True)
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
