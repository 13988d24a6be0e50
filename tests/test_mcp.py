"""The meter between a real client and a real server, and as a parent of its child."""

import asyncio
import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client
from processes import TOKWISE, environment, savings, tokwise, wait_until

SERVER = shutil.which("mcp-server-filesystem")
needs_server = pytest.mark.skipif(not SERVER, reason="npm install -g @modelcontextprotocol/server-filesystem")


async def answers(home, command):
    parameters = StdioServerParameters(command=command[0], args=command[1:], env=environment(home))
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        await session.initialize()
        reads = [
            await session.call_tool("read_text_file", {"path": str(home / name)})
            for name in ("a.py", "b.py", "missing.py")
        ]
        return [await session.list_tools(), *reads]


@needs_server
def test_the_answers_are_the_same_and_whole_files_are_a_loss(home):
    for name in "ab":
        (home / f"{name}.py").write_text("".join(f"def {name}_{n}():\n    return {n}\n" for n in range(200)))
    server = [SERVER, str(home)]
    assert asyncio.run(answers(home, [TOKWISE, "mcp", "--root", str(home), "--", *server])) == asyncio.run(
        answers(home, server)
    )

    books = savings(home, "--by", "source")
    (row,) = books["modelled_rows"]
    assert (row["key"], row["calls"], row["credited_tokens"]) == ("secure-filesystem-server", 3, 0)
    assert row["before_tokens"] > 3000 and row["debt_tokens"] == -row["net_tokens"] > 0
    print(shown := tokwise(home, "savings", "--by", "tool").stdout)
    assert "a net loss of" in shown


@needs_server
def test_inspect_lists_what_each_definition_costs(home):
    every, marked = (
        json.loads(tokwise(home, "mcp", "--inspect", "--json", *flags, "--", SERVER, home).stdout)
        for flags in ([], ["--resident", "marked"])
    )
    assert "read_text_file" in [tool["name"] for tool in every["tools"] if tool["is_resident"] and tool["tokens"] > 50]
    assert (every["deferred_tokens"], marked["resident_tokens"]) == (0, 0)


def start(home, script):
    command = [TOKWISE, "mcp", "--", "sh", "-c", script]
    return subprocess.Popen(command, env=environment(home), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_a_signal_reaches_the_server_and_its_status_comes_back(home):
    with start(home, "trap 'exit 9' TERM; echo {}; while :; do sleep 0.05; done") as meter:
        meter.stdout.readline()
        meter.terminate()
        assert meter.wait(60) == 9
    with start(home, "kill -TERM $$") as meter:
        assert meter.wait(60) == -signal.SIGTERM


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="Linux only")
def test_a_killed_meter_leaves_no_child(home):
    with start(home, "echo $$; exec sleep 600") as meter:
        status = Path(f"/proc/{int(meter.stdout.readline())}/status")
        meter.kill()

    def has_ended():
        try:
            return "zombie" in status.read_text()
        except OSError:
            return True

    assert wait_until(has_ended)
