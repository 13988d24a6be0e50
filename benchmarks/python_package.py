"""The Python package on a request of 300 messages that it has not seen: pip install . litellm tiktoken

Each run is a new process. It counts a short request so that loading is not timed, then one large request, then
another with other text. The second shows a process that has been running for a while.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from common import request, run
from peers import PEERS, write_ranks

COUNTERS = {
    "tokwise": "import tokwise; count = lambda messages: tokwise.count(messages, model='gpt-4o')",
    "litellm": "import litellm; count = lambda messages: litellm.token_counter(model='gpt-4o', messages=messages)",
    "tiktoken": PEERS["tiktoken"] + "\ncount = lambda messages: sum(len(encode(m['content'] or '')) for m in messages)",
}
PROGRAM = """import sys, time
ranks, start = sys.argv[1], time.perf_counter()
{setup}
loaded = time.perf_counter() - start
import json
messages = json.load(open(sys.argv[2]))["messages"]
count([{{"role": "user", "content": "warm up"}}])
times = []
for part in messages[:300], messages[300:]:
    start = time.perf_counter()
    tokens = int(count(part))
    times.append(time.perf_counter() - start)
print(tokens, loaded, *times)"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ranks, body = Path(folder, "o200k_base.tiktoken"), Path(folder, "request.json")
        write_ranks(ranks)
        body.write_text(json.dumps(request("gpt-4o", 200)))
        offline = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        programs = [(sys.executable, "-c", PROGRAM.format(setup=setup), ranks, body) for setup in COUNTERS.values()]
        # In turns, so that a busy minute slows all of them.
        rounds = [[run(*program, env=offline).output.split() for program in programs] for _ in range(10)]
        for name, runs in zip(COUNTERS, zip(*rounds, strict=True), strict=True):
            loading, first, second = (1000 * min(float(each[column]) for each in runs) for column in (1, 2, 3))
            print(f"{name}, {runs[0][0]} tokens: load {loading:.0f} ms, first {first:.1f} ms, second {second:.1f} ms")


if __name__ == "__main__":
    main()
