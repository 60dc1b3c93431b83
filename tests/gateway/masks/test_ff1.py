import json
import random
import string

import numpy as np
import pytest
from fastfpe import ff1

from louver.masks.ff1 import MOST_BITS, MOST_DIGITS, Ff1, Tweaks, to_words

NIST_KEY = "2B7E151628AED2A6ABF7158809CF4F3CEF4359D8D580AA4F7F036D6F04FC6A94"


@pytest.mark.parametrize(("octets", "sealed"), [(16, "2433477484"), (24, "2830668132"), (32, "6657667009")])
def test_both_forms_give_the_nist_samples_that_have_no_tweak(octets, sealed):
    cipher = Ff1(bytes.fromhex(NIST_KEY)[:octets])
    no_tweak = Tweaks(np.zeros((1, 16), np.uint8), np.array([0]))
    assert cipher.digits("0123456789", b"") == sealed
    assert cipher.digits(sealed, b"", back=True) == "0123456789"
    assert cipher.digits_many(np.array([123456789], np.uint64), 10, no_tweak).tolist() == [int(sealed)]


@pytest.mark.data
def test_the_library_that_columns_are_held_to_gives_all_nine_nist_samples(data_dir):
    samples = json.loads((data_dir / "ff1" / "nist_ff1_samples.json").read_text())
    assert len(samples) == 9
    for sample in samples:
        setting = sample["key"], sample["tweak"], (string.digits + string.ascii_lowercase)[: sample["radix"]]
        assert ff1.encrypt(*setting, sample["plaintext"]) == sample["ciphertext"]
        assert ff1.decrypt(*setting, sample["ciphertext"]) == sample["plaintext"]


def tweaks_for(chance, count):
    tweaks = [chance.randbytes(chance.randint(1, 48)) for _ in range(count)]
    rows = np.frombuffer(b"".join(tweak.ljust(48, b"\0") for tweak in tweaks), np.uint8).reshape(count, 48)
    return tweaks, Tweaks(rows, np.array(list(map(len, tweaks))))


@pytest.mark.parametrize("length", range(6, MOST_DIGITS + 1))
def test_a_column_of_digits_agrees_with_single_values(length):
    chance = random.Random(length)
    cipher = Ff1(chance.randbytes(32))
    numbers = [0, 10**length - 1, *(chance.randrange(10**length) for _ in range(60))]
    singly, together = tweaks_for(chance, len(numbers))
    right = [
        int(cipher.digits(str(n).zfill(length), tweak)) for n, tweak in zip(numbers, singly, strict=True)
    ]
    assert cipher.digits_many(np.array(numbers, np.uint64), length, together).tolist() == right


@pytest.mark.parametrize("most", [64, 128, 129, MOST_BITS])
def test_a_column_of_ranges_of_every_width_agrees_with_single_values(most):
    chance = random.Random(most)
    cipher = Ff1(chance.randbytes(32))
    sizes = [
        size for bits in range(21, most + 1) for size in (2**bits, 2 ** (bits - 1) + 1, 3 * 2 ** (bits - 2))
    ]
    numbers = [chance.choice([0, size - 1, chance.randrange(size)]) for size in sizes]
    singly, together = tweaks_for(chance, len(sizes))
    lasts = np.hstack([to_words(size - 1) for size in sizes])
    bits = np.array([(size - 1).bit_length() for size in sizes])
    images = cipher.permute_many(np.hstack(list(map(to_words, numbers))), lasts, bits, together)
    right = list(map(cipher.permute, numbers, sizes, singly))
    assert np.array_equal(images, np.hstack(list(map(to_words, right))))
    assert [cipher.permute(*each, back=True) for each in zip(right, sizes, singly, strict=True)] == numbers
