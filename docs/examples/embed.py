"""Print the sentences of a text file that are nearest in meaning to a query.

python docs/examples/embed.py docs/examples/sentences.txt "What should I cook tonight?"
"""

import argparse
import asyncio
import codecs
import re
import sys
import time
from pathlib import Path

import numpy as np

import asyncexec as ae

try:
    import minilm
except ImportError as error:
    sys.exit(str(error))

BATCH_SENTENCES = 16
BATCHES_AT_ONCE = 4
HEARTBEAT_SECONDS = 0.001
# UTF-32's marks come first, since one of them starts with one of UTF-16's.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
LINE_END = re.compile(r"\r*\n|\r")
# A terminal's colour codes, control characters, and byte order marks, which joined files have in the middle too.
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ufeff]")


async def embed(model, rows):
    """An embedding for each list of token ids. ``model`` has handles for weights."""
    # Sentences of like length share a batch, so that little of it is padding.
    order = np.argsort([len(row) for row in rows], kind="stable")
    batches = (order[start : start + BATCH_SENTENCES] for start in range(0, len(rows), BATCH_SENTENCES))
    vectors = {}

    async def serve_batches():
        for batch in batches:
            ids, mask = minilm.pad([rows[position] for position in batch])
            pending = model(ae.asarray(ids), ae.asarray(mask))  # enqueues the whole forward pass
            vectors.update(zip(batch, await pending, strict=True))
            show_progress(len(vectors), len(rows), len(batch))

    async with asyncio.TaskGroup() as tasks:
        for _ in range(BATCHES_AT_ONCE):
            tasks.create_task(serve_batches())
    return np.stack([vectors[position] for position in range(len(rows))])


def show_progress(done, total, step):
    """One line that changes on a terminal, and a line for each tenth in a log."""
    if sys.stderr.isatty():
        print(f"\rEmbedded {done} of {total}", end="\n" if done == total else "", file=sys.stderr, flush=True)
    elif 10 * done // total > 10 * (done - step) // total:
        print(f"Embedded {done} of {total}", file=sys.stderr)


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


def read_sentences(path, encoding="utf-8"):
    """The lines that are not blank, by line number. A byte order mark overrides ``encoding``."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(encoding, "replace")
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}. Try utf-8, cp1252 or utf-16-le.") from None
    if "\0" in text.rstrip("\0"):
        line = len(LINE_END.split(text[: text.index("\0")]))
        raise InputError(f"line {line} of {path} has a NUL byte. If the file is UTF-16, add --encoding utf-16-le.")
    try:
        data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(LINE_END.split(data[: error.start].decode(encoding)))
        raise InputError(
            f"line {line} of {path} is not {encoding} text (byte 0x{data[error.start]:02x}). "
            "Name the file's encoding: --encoding cp1252, say, for Western text from Windows."
        ) from None
    lines = (" ".join(UNPRINTABLE.sub(" ", COLOUR_CODE.sub("", line)).split()) for line in LINE_END.split(text))
    sentences = {number: line for number, line in enumerate(lines, 1) if line}
    if not sentences:
        raise InputError(f"{path} has no text. It should have one sentence on each line.")
    return sentences


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="a text file with one sentence on each line")
    parser.add_argument("query")
    parser.add_argument("--top", type=int, default=5, help="how many sentences to print (default: 5)")
    parser.add_argument("--encoding", default="utf-8", help="the file's encoding (default: utf-8)")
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
        model = minilm.load(arguments.model).convert(ae.asarray)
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
