"""Continue a text with distilgpt2, a token at a time, while the event loop stays free.

python docs/examples/generate.py "The best way to learn a language is"
"""

import argparse
import asyncio
import re
import sys

import asyncexec as ae

try:
    import gpt2
except ImportError as error:
    sys.exit(str(error))


async def continue_text(model, prompt, count, send, timeout=None):
    """Await ``send(text)`` for each piece of the text."""
    decoder = model.tokenizer.decode_stream()
    async with ae.request(timeout=timeout), ae.stream(ae.jit(gpt2.generate), model, prompt, count) as tokens:
        async for token in tokens:
            if text := decoder.step(token):  # a token may be only part of a character
                await send(text)


async def show(text):
    print(text, end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most tokens to add (default: 40)")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="stop after this long")
    parser.add_argument("--model", metavar="FOLDER", help=f"a local copy of {gpt2.NAME} (default: download it)")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    if arguments.timeout is not None and not arguments.timeout > 0:
        parser.error("--timeout must be a positive number of seconds")
    if not arguments.prompt or re.search(r"[\ud800-\udfff]", arguments.prompt):
        parser.error(f"the prompt is empty, or is not {sys.getfilesystemencoding()} text")
    try:
        model = gpt2.load(arguments.model)
    except gpt2.ModelError as error:
        sys.exit(f"error: {error}")
    prompt = list(model.tokenizer.encode(arguments.prompt).ids)
    if len(prompt) + arguments.tokens > model.max_tokens:
        parser.error(f"the prompt's {len(prompt)} tokens and --tokens come to more than {model.max_tokens}")

    sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack some characters
    print(arguments.prompt, end="", flush=True)
    try:
        asyncio.run(continue_text(model, prompt, arguments.tokens, show, arguments.timeout))
    except TimeoutError as error:
        sys.exit(f"error: {error}")
    finally:
        print()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
