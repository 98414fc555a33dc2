import gzip
import json
import random
import zlib

import pytest
import zstandard

from tests.formats.clients import cut_up
from tokenbrake.wire.compression import Decompressor, TooLargeError
from tokenbrake.wire.document import Document
from tokenbrake.wire.limits import MB

PIECES = ["\ud83d", "\ude42", "🙂", "\\", "\\ud83d", "\U0010f03d", '"', "汉", "u", "\n"]
ENCODERS = [
    ("gzip", gzip.compress),
    ("GZip, identity", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstandard.compress),
]


def test_an_edit_changes_no_other_value_whatever_the_text_holds():
    rng = random.Random(0)
    for _ in range(500):
        texts = ["".join(rng.choices(PIECES, k=5)) for _ in range(4)]
        value = {"top": texts[0], "list": [texts[1], {"deep": texts[2]}], "object": {texts[3]: 2**80}}
        body = json.dumps(value, ensure_ascii=rng.random() < 0.5).encode(errors="backslashreplace")
        document = Document(body)
        document.set(("added", "cap"), 5)
        assert json.loads(document.encode()) == {**json.loads(body), "added": {"cap": 5}}


def test_an_edit_keeps_the_bytes_of_the_history():
    message = b'{ "role":"user",  "content":"\\u00e9", "n":1.50 }'
    document = Document(b'{"messages":[%s],"cap":9}' % message)
    document.set(("cap",), 5)
    assert document.encode() == b'{"messages":[%s],"cap":5}' % message


@pytest.mark.parametrize(("encoding", "compress"), ENCODERS)
def test_a_body_is_decoded_wherever_it_is_cut(encoding, compress):
    rng = random.Random(encoding)
    for _ in range(30):
        members = [rng.randbytes(rng.randrange(300)) * rng.randrange(50) for _ in range(rng.randint(1, 3))]
        decompressor = Decompressor(encoding, MB)
        chunks = cut_up(b"".join(map(compress, members)), rng)
        assert b"".join(piece for chunk in chunks for piece in decompressor.feed(chunk)) == b"".join(members)


@pytest.mark.parametrize(("encoding", "compress"), ENCODERS[::2])
def test_a_bomb_is_stopped_before_much_of_it_is_expanded(encoding, compress):
    sizes = []
    with pytest.raises(TooLargeError):
        sizes.extend(map(len, Decompressor(encoding, 10 * MB).feed(compress(bytes(40 * MB)))))
    assert 0 < sum(sizes) <= 10 * MB
