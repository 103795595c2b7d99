"""Print the sentences of a text file that are nearest in meaning to a query.

python docs/examples/embed.py docs/examples/sentences.txt "What should I cook tonight?"
"""

import argparse
import asyncio
import re
import sys
import time
from pathlib import Path

import numpy as np

import asyncexec as ae

try:
    import minilm
    from tqdm import tqdm
except ImportError as error:
    sys.exit(str(error))

BATCH_SENTENCES = 16
BATCHES_AT_ONCE = 4
HEARTBEAT_SECONDS = 0.001
ENCODING_ADVICE = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."


async def embed(model, rows):
    """An embedding for each list of token ids."""
    # Sentences of like length share a batch, so that little of it is padding.
    order = np.argsort([len(row) for row in rows], kind="stable")
    batches = (order[start : start + BATCH_SENTENCES] for start in range(0, len(rows), BATCH_SENTENCES))
    forward, vectors = ae.jit(model), {}

    async def serve_batches():
        for batch in batches:
            ids, mask = minilm.pad([rows[position] for position in batch])
            vectors.update(zip(batch, await ae.to_thread(forward, ids, mask), strict=True))
            progress.update(len(batch))

    with tqdm(total=len(rows), desc="Embedding", unit=" sentences") as progress:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(BATCHES_AT_ONCE):
                tasks.create_task(serve_batches())
    return np.stack([vectors[position] for position in range(len(rows))])


async def embed_beside_heartbeat(model, rows):
    """The embeddings, and the longest time for which a timer of the event loop was overdue meanwhile."""
    work = asyncio.create_task(embed(model, rows))
    worst_delay = 0.0
    while not work.done():
        due = time.perf_counter() + HEARTBEAT_SECONDS
        await asyncio.sleep(HEARTBEAT_SECONDS)
        worst_delay = max(worst_delay, time.perf_counter() - due)
    return work.result(), worst_delay


class InputError(Exception):
    """The text file cannot be used."""


def read_sentences(path, encoding="utf-8-sig"):
    """The lines that are not blank, by line number."""
    try:
        text = Path(path).read_text(encoding)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(f"cannot read {path}: {error}. {ENCODING_ADVICE}") from None
    if "\0" in text:  # UTF-16 without a byte order mark can pass for UTF-8
        raise InputError(f"cannot read {path}: it has NUL bytes. {ENCODING_ADVICE}")
    lines = (" ".join(line.split()) for line in text.split("\n"))
    sentences = {number: line for number, line in enumerate(lines, 1) if line}
    if not sentences:
        raise InputError(f"{path} has no text. It should have one sentence on each line.")
    return sentences


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="a text file with one sentence on each line")
    parser.add_argument("query")
    parser.add_argument("--top", type=int, default=5, help="how many sentences to print (default: 5)")
    parser.add_argument("--encoding", default="utf-8-sig", help="the file's encoding (default: UTF-8)")
    parser.add_argument("--model", metavar="FOLDER", help=f"a local copy of {minilm.NAME} (default: download it)")
    arguments = parser.parse_args()
    if arguments.top < 1:
        parser.error("--top must be at least 1")
    if not arguments.query.strip():
        parser.error("the query is blank")
    if re.search(r"[\ud800-\udfff]", arguments.query):
        parser.error(f"the query is not {sys.getfilesystemencoding()} text")
    return arguments


def main():
    arguments = parse_arguments()
    try:
        sentences = read_sentences(arguments.file, arguments.encoding)
        model = minilm.load(arguments.model)
    except (InputError, minilm.ModelError) as error:
        sys.exit(f"error: {error}")

    numbers = list(sentences)
    rows, cut = model.tokenize([*sentences.values(), arguments.query])
    if cut:
        names = [f"line {numbers[position]}" if position < len(numbers) else "the query" for position in cut]
        listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
        print(f"warning: only the first {minilm.MAX_TOKENS} tokens count in {listed}", file=sys.stderr)

    start = time.perf_counter()
    vectors, worst_delay = asyncio.run(embed_beside_heartbeat(model, rows))
    seconds = time.perf_counter() - start
    print(f"That took {seconds:.2f} s. The event loop's worst delay was {worst_delay * 1e3:.1f} ms.", file=sys.stderr)

    sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack some of the file's characters
    cosines = vectors[:-1] @ vectors[-1]
    for position in np.argsort(-cosines, kind="stable")[: arguments.top]:
        text = sentences[numbers[position]]
        print(f"{cosines[position]:6.3f}  line {numbers[position]}: {text[:200]}{'...' * (len(text) > 200)}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
