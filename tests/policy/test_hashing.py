import random

from xxhash import xxh3_64_digest

from tokenbrake.policy.hashing import hash_text


def test_a_long_text_hashes_as_it_would_in_one_piece():
    rng = random.Random(1)
    for length in (0, 1, 65_536, 65_537, 200_000):
        text = "".join(rng.choices("a é汉🙂\ud800", k=length))
        assert hash_text(text, b"salt") == xxh3_64_digest(b"salt" + text.encode(errors="surrogatepass"))
