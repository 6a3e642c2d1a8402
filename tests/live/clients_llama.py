"""A conversation that outgrows a real `llama-server`: straight to it, then through the proxy.

    python -m tests.live.clients_llama

It runs on each of the server's three APIs, once with the window discovered and once with a
wrong `--window` that the server's own overflow must correct. See `llama.py` for the set-up.
"""

import sys
import tempfile
from pathlib import Path

import anthropic
import openai

from tests.live.clients import Served
from tests.live.llama import llama_server
from tests.proxy.rig import page

WINDOW, TURNS, REPLY = 1_024, 14, 8
CALLER = {"api_key": "none", "max_retries": 0}


def chat(url, history):
    create = openai.OpenAI(base_url=f"{url}/v1", **CALLER).chat.completions.create
    usage = {"include_usage": True}
    *chunks, last = create(
        model="m", messages=history, max_tokens=REPLY, stream=True, stream_options=usage
    )
    return "".join(c.choices[0].delta.content or "" for c in chunks), last.usage.prompt_tokens


def responses(url, history):
    create = openai.OpenAI(base_url=f"{url}/v1", **CALLER).responses.create
    items = [{"type": "message", **message} for message in history]
    *_, last = create(model="m", input=items, max_output_tokens=REPLY, stream=True)
    return last.response.output_text, last.response.usage.input_tokens


def messages(url, history):
    client = anthropic.Anthropic(base_url=url, **CALLER)
    with client.messages.stream(model="m", messages=history, max_tokens=REPLY) as stream:
        reply = stream.get_final_message()
    text = "".join(block.text for block in reply.content)
    return text, reply.usage.input_tokens + (reply.usage.cache_read_input_tokens or 0)


def converse(ask, url):
    """The reported size of each request, up to the first that is refused as too long."""
    history, sizes = [], []
    for turn in range(TURNS):
        history.append({"role": "user", "content": f"{page(turn, 10)}\nName one word above."})
        try:
            text, size = ask(url, history)
        except (openai.BadRequestError, anthropic.BadRequestError) as error:
            assert "exceed" in str(error), error
            break
        history.append({"role": "assistant", "content": text.strip() or "None."})
        sizes.append(size)
    return sizes


def main():
    print("| API | window | turns, straight | turns, proxied | cuts | largest request |")
    print("|---|---|--:|--:|--:|--:|")
    failed = False
    with llama_server(WINDOW) as url:
        for ask in (chat, responses, messages):
            straight = len(converse(ask, url))
            for options in ((), ("--window", "8k")):
                with tempfile.TemporaryDirectory() as folder:
                    with Served(url, Path(folder), *options) as proxy:
                        sizes = converse(ask, proxy.url)
                    log = proxy.log.read_text()
                window = "discovered" if "1,024 tokens, by the server" in log else "corrected"
                row = (ask.__name__, window, straight, len(sizes), log.count(" Cut m"), max(sizes))
                print(f"| {' | '.join(map(str, row))} |", flush=True)
                failed |= not straight < len(sizes) == TURNS or (window == "corrected") != bool(
                    options
                )
    return failed


if __name__ == "__main__":
    sys.exit(main())
