"""Holds five agents' ledgers to a mock's bill: python scripts/check_clients.py [--clients DIR] [CLIENT...]

Fresh copies of Claude Code, Codex, Gemini CLI, OpenCode and pi each run through `tokwise run --cache auto` against
mock_provider.py, with a pause that outlasts a shortened cache lifetime. No client is given a base URL, since reaching
it is tokwise's job.

It needs Linux on x86-64, with bubblewrap and Node 22 on PATH. The clients run only in a sandbox that has no network
but its own loopback and none of the user's settings, and all keys are made up.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mock_provider import PRICES, Mock

# In seconds. tokwise pings when a third of so short a lifetime is left.
LIFETIME = 6
PAUSE = 9
TIME_OUT = 120
# The first command gives the history some weight, and the last shows that the conversation goes on as usual.
COMMANDS = ("seq 2000", f"sleep {PAUSE}", "echo done")
STEP_AFTER_PAUSE = 2
# In dollars. The bills are sums of floats, and one cached token of the cheapest model costs ten times as much.
MOST_COST_DIFFERENCE = 1e-9
# As a share of the untouched bill. The ledger must estimate that bill, where the mock knows it.
MOST_SAVING_DIFFERENCE = 0.02
NODE_VERSION = 22


class Package(NamedTuple):
    name: str
    version: str
    # Under node_modules. No install script runs, so a native program is taken from its platform's package.
    program: str


PACKAGES = {
    "claude": Package("@anthropic-ai/claude-code", "2.1.358", "@anthropic-ai/claude-code-linux-x64/claude"),
    "codex": Package("@openai/codex", "0.177.3", "@openai/codex/bin/codex.js"),
    "gemini": Package("@google/gemini-cli", "0.72.0", "@google/gemini-cli/bundle/gemini.js"),
    "opencode": Package("opencode-ai", "1.19.5", "opencode-linux-x64/bin/opencode"),
    "pi": Package("@earendil-works/pi-coding-agent", "1.11.0", "@earendil-works/pi-coding-agent/dist/bundle/cli.js"),
}


@dataclass(frozen=True)
class Client:
    command: str
    variables: dict[str, str]
    # The user's own files, by their paths in the home folder.
    settings: dict[str, str]
    is_pinged: bool


CLAUDE_COMMAND = "claude --model claude-opus-5-6 -p Work"
CLAUDE_SETTINGS = {".claude/settings.json": '{"permissions": {"defaultMode": "default", "allow": ["Bash"]}}\n'}
CLAUDE_OFFLINE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
CODEX_SETTINGS = """check_for_update_on_startup = false
sandbox_mode = "danger-full-access"
analytics.enabled = false
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
# OpenCode writes the schema into a file that lacks it.
OPENCODE_SETTINGS = {"$schema": "https://opencode.ai/config.json", "permission": {"bash": "allow"}}
OPENCODE_OFFLINE = {
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "npm_config_offline": "true",
}
CLIENTS = {
    "claude": Client(
        CLAUDE_COMMAND, {"ANTHROPIC_API_KEY": "made-up", **CLAUDE_OFFLINE}, CLAUDE_SETTINGS, is_pinged=True
    ),
    # A subscription's token is for the client's own requests only.
    "claude-login": Client(
        CLAUDE_COMMAND,
        {"CLAUDE_CODE_OAUTH_TOKEN": "sk-ant-oat01-made-up", **CLAUDE_OFFLINE},
        CLAUDE_SETTINGS,
        is_pinged=False,
    ),
    "codex": Client(
        "codex exec --skip-git-repo-check -m gpt-6.2-sol Work",
        {"CODEX_API_KEY": "made-up"},
        {".codex/config.toml": CODEX_SETTINGS},
        is_pinged=False,
    ),
    "gemini": Client(
        "gemini -m gemini-4-carbon --approval-mode yolo -p Work",
        {"GEMINI_API_KEY": "made-up", "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "1"},
        {".gemini/settings.json": json.dumps(GEMINI_SETTINGS)},
        is_pinged=False,
    ),
    "opencode": Client(
        "opencode run -m anthropic/claude-opus-5-5 Work",
        {"ANTHROPIC_API_KEY": "made-up", **OPENCODE_OFFLINE},
        {".config/opencode/opencode.json": json.dumps(OPENCODE_SETTINGS)},
        is_pinged=True,
    ),
    "pi": Client(
        "pi -p --model anthropic/claude-opus-5-6 Work",
        {"ANTHROPIC_API_KEY": "made-up", "PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        {".pi/agent/settings.json": '{"quietStartup": true}\n', ".pi/agent/models.json": '{"providers": {}}\n'},
        is_pinged=True,
    ),
}

# These paths exist only in the sandbox.
INSIDE = Path("/sandbox")
SCRIPT_INSIDE = INSIDE / "scripts/check_clients.py"
PROGRAMS = INSIDE / "bin"


class Ledger(NamedTuple):
    """The measured totals of `tokwise savings`. An amount that it does not know is None."""

    requests: int
    cost: float | None
    saving: float | None


@dataclass
class Outcome:
    mock: Mock
    ledger: Ledger
    output: str
    faults: list[str] = field(default_factory=list)


def find_program(name: str) -> Path:
    path = shutil.which(name)
    if path is None:
        sys.exit(f"FAIL clients: {name} is not on PATH; this check needs bubblewrap (bwrap) and Node {NODE_VERSION}")
    return Path(path).resolve()


def find_node() -> Path:
    node = find_program("node")
    version = subprocess.check_output([node, "--version"], text=True).strip()
    if int(version.removeprefix("v").partition(".")[0]) < NODE_VERSION:
        sys.exit(f"FAIL clients: the node on PATH is {version}; the clients need Node {NODE_VERSION}")
    return node


def is_installed(package: Package, modules: Path) -> bool:
    manifest = modules / package.name / "package.json"
    if not (manifest.exists() and (modules / package.program).exists()):
        return False
    return bool(json.loads(manifest.read_text())["version"] == package.version)


def install(folder: Path) -> None:
    modules = folder / "node_modules"
    if all(is_installed(package, modules) for package in PACKAGES.values()):
        return
    folder.mkdir(parents=True, exist_ok=True)
    pins = [f"{package.name}@{package.version}" for package in PACKAGES.values()]
    flags = ["--ignore-scripts", "--save-exact", "--no-audit", "--no-fund", "--prefix", str(folder)]
    subprocess.run([find_program("npm"), "install", *flags, *pins], stdin=subprocess.DEVNULL, stdout=sys.stderr)
    if missing := [package.name for package in PACKAGES.values() if not is_installed(package, modules)]:
        sys.exit(f"FAIL clients: npm did not install {', '.join(missing)} for Linux on x86-64 in {folder}")


def sandbox(bwrap: Path, node: Path, tokwise: Path, clients: Path) -> list[str | Path]:
    """The start of a command that runs in the sandbox."""
    command: list[str | Path] = [bwrap, "--unshare-all", "--clearenv", "--die-with-parent", "--new-session"]
    command += ["--uid", "1000", "--gid", "1000", "--proc", "/proc", "--dev", "/dev"]
    # An agent that the user has installed for the whole machine is usually in /usr/local.
    command += ["--ro-bind", "/usr", "/usr", "--tmpfs", "/usr/local", "--tmpfs", "/tmp", "--dir", "/etc"]
    python = Path(sys.executable).resolve()
    interpreters = [python, Path(sys.base_prefix, "lib"), node, node.parent.parent / "lib"]
    for path in ["/bin", "/lib", "/lib64", *map(str, interpreters)]:
        command += ["--ro-bind-try", path, path]
    command += ["--ro-bind", Path(__file__).resolve().parent, SCRIPT_INSIDE.parent]
    command += ["--ro-bind", clients / "node_modules", INSIDE / "node_modules"]
    command += ["--ro-bind", tokwise, PROGRAMS / "tokwise", "--symlink", node, PROGRAMS / "node"]
    # tokwise knows a client by the name of its file.
    for name, package in PACKAGES.items():
        command += ["--symlink", INSIDE / "node_modules" / package.program, PROGRAMS / name]
    command += ["--setenv", "PATH", f"{PROGRAMS}:/usr/bin:/bin", "--setenv", "LANG", "C.UTF-8", "--chdir", "/tmp"]
    return [*command, python, "-u"]


def run_logged(command: list[str], folder: Path, variables: dict[str, str]) -> tuple[int | None, str]:
    """The exit status, which is None after a time-out, and all that the command printed."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        try:
            status = process.wait(TIME_OUT)
        except subprocess.TimeoutExpired:
            # The client must go too: Codex would retry the dead proxy without end.
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            status = None
        log.seek(0)
        return status, log.read()


def read_ledger(path: Path) -> Ledger:
    printed = subprocess.check_output(["tokwise", "savings", "--json", "--ledger", path], timeout=TIME_OUT)
    totals = json.loads(printed)["measured"]
    cost, saving = (None if totals[key] is None else float(totals[key]) for key in ("cost_usd", "net_usd"))
    return Ledger(totals["requests"], cost, saving)


def run(client: Client) -> Outcome:
    folder = Path(tempfile.mkdtemp())
    home = folder / "home"
    project = folder / "project"
    project.mkdir()
    for name, text in client.settings.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    models = folder / "models.toml"
    claudes = [model for model in PRICES if model.startswith("claude")]
    models.write_text("".join(f'[models."{model}"]\ncache_lifetime = {LIFETIME}\n' for model in claudes))
    variables = {**os.environ, **client.variables, "HOME": str(home), "TOKWISE_MODELS": str(models)}
    ledger = folder / "ledger.db"

    with Mock(COMMANDS, LIFETIME) as mock:
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        tokwise = ["tokwise", "run", "--cache", "auto", "--ledger", str(ledger), "--upstream", mock.url]
        status, output = run_logged([*tokwise, "--", *client.command.split()], project, variables)
        mock.shutdown()

    outcome = Outcome(mock, read_ledger(ledger), output)
    if status != 0:
        outcome.faults.append(f"it ran for over {TIME_OUT} s" if status is None else f"it ended with status {status}")
    for name, text in client.settings.items():
        if not (home / name).exists() or (home / name).read_bytes() != text.encode():
            outcome.faults.append(f"~/{name} was changed")
    outcome.faults += traffic_faults(client, mock) + ledger_faults(mock, outcome.ledger)
    return outcome


def traffic_faults(client: Client, mock: Mock) -> list[str]:
    faults = [f"the mock refused {refusal}" for refusal in mock.refusals]
    pings = sum(charge.is_ping for charge in mock.charges)
    if client.is_pinged != (pings > 0):
        faults.append("no ping arrived" if client.is_pinged else f"{pings} pings arrived where none may")

    turn = [charge for charge in mock.charges if charge.step is not None and not charge.is_ping]
    steps = [charge.step for charge in turn]
    if steps != list(range(len(COMMANDS) + 1)):
        return [*faults, f"the mock saw the steps {steps}, and not each of 0 to {len(COMMANDS)} once"]
    before = turn[STEP_AFTER_PAUSE - 1]
    after = turn[STEP_AFTER_PAUSE]
    if after.at - before.at < PAUSE:
        faults.append(f"the pause lasted {after.at - before.at:.1f} s, so the client did not run the command")
    cached = before.usage.prompt - before.usage.input
    if client.is_pinged and after.usage.read < max(cached, 1):
        faults.append(f"the request after the pause read {after.usage.read} of {cached} cached tokens")
    return faults


def ledger_faults(mock: Mock, ledger: Ledger) -> list[str]:
    faults = []
    if ledger.requests != len(mock.charges):
        faults.append(f"the ledger has {ledger.requests} requests, and the mock billed {len(mock.charges)}")
    if ledger.cost is None or abs(ledger.cost - mock.bill()) > MOST_COST_DIFFERENCE:
        faults.append(f"the ledger's cost is {ledger.cost}, and the mock's bill {mock.bill():.9f}")
    saving = mock.twin_bill() - mock.bill()
    if ledger.saving is None or abs(ledger.saving - saving) > MOST_SAVING_DIFFERENCE * mock.twin_bill():
        faults.append(f"the ledger's saving is {ledger.saving}, and the true one {saving:.9f}")
    return faults


def print_row(client: str, requests: str, pings: str, *dollars: str) -> None:
    print(f"{client:<12}{requests:>10}{pings:>7}" + "".join(f"{amount:>17}" for amount in dollars))


def print_outcome(name: str, outcome: Outcome) -> None:
    mock = outcome.mock
    amounts = [mock.bill(), outcome.ledger.cost, mock.twin_bill() - mock.bill(), outcome.ledger.saving]
    dollars = ["unknown" if amount is None else f"${amount:.6f}" for amount in amounts]
    print_row(name, str(len(mock.charges)), str(sum(charge.is_ping for charge in mock.charges)), *dollars)


def check(names: list[str]) -> int:
    # Some clients look up their user, or the name of the loopback.
    Path("/etc/passwd").write_text("user:x:1000:1000::/nonexistent:/bin/bash\n")
    Path("/etc/hosts").write_text("127.0.0.1 localhost\n")
    print_row("client", "requests", "pings", "mock's bill", "ledger's cost", "true saving", "ledger's saving")
    failed = {}
    for name in names:
        outcome = run(CLIENTS[name])
        print_outcome(name, outcome)
        if outcome.faults:
            failed[name] = outcome
    for name, outcome in failed.items():
        print(f"\n{name} printed:\n{outcome.output[-2000:]}")
        print("\n".join(f"{name}: {fault}" for fault in outcome.faults))
    passed = f"{len(names) - len(failed)} of {len(names)}"
    print(f"FAIL clients: {passed}; failed: {', '.join(failed)}" if failed else f"PASS clients: {passed}")
    return 1 if failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="CLIENT", help=f"of {', '.join(CLIENTS)} (default: all)")
    parser.add_argument("--clients", type=Path, default="target/clients", metavar="DIR", help="where npm installs them")
    default_binary = os.environ.get("TOKWISE", "target/release/tokwise")
    parser.add_argument("--tokwise", default=default_binary, metavar="BINARY", help="default: %(default)s")
    arguments = parser.parse_args()
    names = list(dict.fromkeys(arguments.names or CLIENTS))
    if unknown := [name for name in names if name not in CLIENTS]:
        parser.error(f"no such client: {', '.join(unknown)}")
    # The place of this file decides, and not a flag, so that no mistake can start a client outside.
    if Path(__file__) == SCRIPT_INSIDE:
        return check(names)

    bwrap = find_program("bwrap")
    node = find_node()
    tokwise = shutil.which(arguments.tokwise)
    if tokwise is None:
        sys.exit(f"FAIL clients: there is no program {arguments.tokwise}; build it, or name it with --tokwise")
    clients = arguments.clients.resolve()
    install(clients)
    command = sandbox(bwrap, node, Path(tokwise).resolve(), clients)
    if subprocess.run([*command, "-c", "pass"], stdin=subprocess.DEVNULL, timeout=TIME_OUT).returncode != 0:
        sys.exit("FAIL clients: Python does not start in the sandbox; bubblewrap needs user namespaces")
    time_out = 2 * TIME_OUT * len(names)
    return subprocess.run([*command, SCRIPT_INSIDE, *names], stdin=subprocess.DEVNULL, timeout=time_out).returncode


if __name__ == "__main__":
    sys.exit(main())
