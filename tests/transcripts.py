"""Small made-up transcripts of Claude Code."""

import json
from datetime import UTC, datetime, timedelta

PROMPT = "my-private-question"
KEY = "sk-made-up-key"


def write(folder, name, day, *, requests=3, project="shop", model="claude-opus-4-6", tools=("Read",), **more):
    """Each request calls the next of the tools. Those in `misses` come after an hour's pause."""
    now = datetime.fromisoformat(day).replace(hour=1, tzinfo=UTC)
    head = {"parentUuid": None, "sessionId": name, "cwd": f"/srv/{project}"}
    head |= {"isSidechain": True, "agentId": more["agent"]} if "agent" in more else {}
    lines = []

    def say(role, content, **rest):
        message = {"role": role, "content": content, **rest}
        lines.append(head | {"type": role, "timestamp": now.isoformat(), "message": message})

    for number in range(1, requests + 1):
        is_cold = number == 1 or number in more.get("misses", ())
        now += timedelta(seconds=3600 if is_cold else 5)
        if is_cold:
            say("user", PROMPT)
        size = 10_000 + 1_000 * number
        read = 0 if is_cold else size - 1_000
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": size - read}
        arguments = {"file_path": f"/srv/{project}/{more.get('file', 'cart.py')}", "command": f"KEY={KEY} make all"}
        call = {"type": "tool_use", "id": f"t{number}", "name": tools[number % len(tools)], "input": arguments}
        answer = f"msg_{name}_{more.get('agent')}_{number}"
        say("assistant", [call], id=answer, model=model, usage=usage | {"output_tokens": 40})
        say("user", [{"type": "tool_result", "tool_use_id": f"t{number}", "content": f"{PROMPT} " * 190}])
    folder.mkdir(exist_ok=True)
    (folder / f"{len(list(folder.iterdir()))}.jsonl").write_text("\n".join(map(json.dumps, lines)))
