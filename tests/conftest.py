import os

import pytest
from upstream import Upstream


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test meets the user's ledger, keys or proxies."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("TOKWISE_", "XDG_", "AWS_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def upstream():
    server = Upstream()
    yield server
    server.release()
