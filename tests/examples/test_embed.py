"""docs/examples/embed.py: as a command, and how it reads text files."""

import codecs
import re

import numpy as np
import pytest

import asyncexec as ae
from tests.support.examples import EXAMPLES, SAMPLE, import_example, load_model
from tests.support.processes import run_python

embed = import_example("embed")
minilm = import_example("minilm")
SCRIPT = EXAMPLES / "embed.py"
LINES = SAMPLE.read_text(encoding="utf-8").splitlines()


def one_at_a_time(texts):
    """The oracle: plain NumPy, with no batches and no padding."""
    return np.concatenate([load_model()(*minilm.pad([row])) for row in load_model().tokenize(texts)[0]])


def test_the_command_prints_the_nearest_sentences():
    query = "Which planets have satellites?"
    result = run_python(SCRIPT, SAMPLE, query, "--top", 3, PYTHONIOENCODING="utf-8")
    assert result.returncode == 0, result.stderr

    found = [re.fullmatch(r" *(\S+)  line (\d+): (.*)", line).groups() for line in result.stdout.splitlines()]
    vectors = one_at_a_time([*LINES, query])
    cosines = vectors[:-1] @ vectors[-1]
    nearest = np.argsort(-cosines)[:3]
    assert [(int(number), text) for _, number, text in found] == [(i + 1, LINES[i]) for i in nearest]
    assert [float(cosine) for cosine, _, _ in found] == pytest.approx(cosines[nearest], abs=1e-3)
    assert found[0][2].startswith("Jupiter")
    assert "41/41" in result.stderr
    assert re.search(r"worst delay was \d+\.\d ms", result.stderr)


def test_a_long_line_is_reported_and_any_console_can_show_the_result(tmp_path):
    path = tmp_path / "long.txt"
    path.write_text("\n\ncafé " + "word " * 50_000 + "\nshort\n", encoding="utf-8")
    result = run_python(SCRIPT, path, "coffee", PYTHONIOENCODING="ascii")
    assert result.returncode == 0, result.stderr
    assert "only the first 256 tokens count in line 3\n" in result.stderr
    assert re.search(r"line 3: caf\\xe9 (word ){39}\.\.\.\n", result.stdout)


async def test_concurrent_batches_keep_the_order(executor):
    model = load_model()
    with ae.no_blocking():
        vectors = await embed.embed(model, model.tokenize(LINES[:20])[0])
    np.testing.assert_allclose(vectors, one_at_a_time(LINES[:20]), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no-such-file.txt", "query"], "cannot read no-such-file.txt: No such file"),
        ([SAMPLE, " "], "the query is blank"),
        ([SAMPLE, "caf\udce9"], "the query is not"),
        ([SAMPLE, "query", "--top", "0"], "--top must be at least 1"),
        ([SAMPLE, "query", "--model", "no-such-folder"], "no-such-folder lacks config.json"),
    ],
)
def test_bad_arguments_get_a_message(monkeypatch, capsys, arguments, message):
    monkeypatch.setattr("sys.argv", ["embed.py", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit:
        embed.main()
    assert exit.value.code
    assert message in f"{exit.value.code}{capsys.readouterr().err}"


def test_without_the_hub_the_message_offers_a_folder(tmp_path):
    result = run_python(SCRIPT, SAMPLE, "query", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert result.returncode == 1
    assert "cannot download config.json" in result.stderr
    assert "give a folder" in result.stderr
    assert "Traceback" not in result.stderr


def test_without_the_extra_the_message_names_it(tmp_path):
    (tmp_path / "huggingface_hub.py").write_text("raise ModuleNotFoundError(\"No module named 'huggingface_hub'\")")
    code = f"import runpy, sys; sys.path[:0] = {[str(tmp_path), str(EXAMPLES)]}; runpy.run_path({str(SCRIPT)!r})"
    result = run_python("-c", code)
    assert result.returncode == 1
    assert "pip install -U '.[embed]'" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.fixture
def read(tmp_path):
    def read(data, *encoding):
        (tmp_path / "input.txt").write_bytes(data)
        return embed.read_sentences(tmp_path / "input.txt", *encoding)

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_as_editors_save_them(read, mark, line_end):
    text = mark + line_end.join(["Un café.", "", " \t\xa0", "  Two\twords. "])
    assert read(text.encode()) == {1: "Un café.", 4: "Two words."}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("text", ["Un café.", "Tea.\r\nUn café."])
def test_another_encoding_is_never_guessed(read, text, encoding):
    with pytest.raises(embed.InputError, match="--encoding"):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding) == dict(enumerate(text.splitlines(), 1))


def test_utf16_without_a_mark_does_not_pass_for_utf8(read):
    with pytest.raises(embed.InputError, match="NUL bytes"):
        read("Tea.".encode("utf-16-le"))


def test_an_unknown_encoding_is_named(read):
    with pytest.raises(embed.InputError, match="unknown encoding: ansi-ish"):
        read(b"Tea.", "ansi-ish")


@pytest.mark.parametrize("data", [b"", b"\r\n \n", codecs.BOM_UTF8])
def test_a_file_without_text_is_refused(read, data):
    with pytest.raises(embed.InputError, match="has no text"):
        read(data)
