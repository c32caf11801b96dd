"""The checksums that workloads must print, worked out without their code. See elements.h."""

import subprocess
from array import array
from collections.abc import Callable, Iterable
from itertools import count
from operator import mul

FIRST, SECOND = 0x9E3779B97F4A7C15, 0xD1342543DE82EF95
WORD = 1 << 64
PAGE_WORDS = 512
AES_KEY = b"sixteen byte key"


def checksum(elements: Iterable[int]) -> int:
    return dot(elements, count(1)) % WORD


def dot(left: Iterable[int], right: Iterable[int]) -> int:
    return int(sum(map(mul, left, right)))


def words(seed: int, length: int, start: int = 0) -> "array[int]":
    return array("Q", (seed * i % WORD for i in range(start + 1, start + length + 1)))


def row(seed: int, size: int, number: int) -> list[int]:
    return [word >> 52 for word in words(seed, size, number * size)]


def sum_of_squares(size: int) -> int:
    return size * (size + 1) * (2 * size + 1) // 6


def vector_add(size: int) -> int:
    return (FIRST + SECOND) * sum_of_squares(size) % WORD


def inner_product(size: int) -> int:
    return FIRST * SECOND * sum_of_squares(size) % WORD


def strided_product(size: int, stride: int) -> int:
    if stride == 1:
        return inner_product(size)
    return FIRST * SECOND * sum(i * i for i in range(1, size + 1, stride)) % WORD


def empty_mapper(size: int) -> int:
    return FIRST * sum(range(1, size + 1, PAGE_WORDS)) % WORD


def scatter(size: int) -> int:
    return (3 * FIRST + SECOND) * sum_of_squares(size) % WORD


def overwrite(size: int) -> int:
    return SECOND * sum_of_squares(size) % WORD


def matrix_vector(size: int) -> int:
    vector = row(SECOND, size, 0)
    return checksum(dot(row(FIRST, size, i), vector) for i in range(size))


def matrix_matrix(size: int) -> int:
    """The checksum is linear, so each row of the right factor enters only through two sums."""
    sums = [(sum(right), checksum(right)) for right in (row(SECOND, size, k) for k in range(size))]
    weights = ((i * size * plain + weighted for plain, weighted in sums) for i in range(size))
    return sum(dot(row(FIRST, size, i), weight) for i, weight in enumerate(weights)) % WORD


def ciphertext(size: int) -> bytes:
    command = ["openssl", "enc", "-aes-128-ecb", "-nopad", "-K", AES_KEY.hex()]
    return subprocess.run(command, input=words(FIRST, 2 * size).tobytes(), stdout=subprocess.PIPE, check=True).stdout


def aes(size: int) -> int:
    return checksum(array("Q", ciphertext(size)))


# By the name of the source, a function of its SIZE.
CHECKSUMS: dict[str, Callable[[int], int]] = {
    f"{function.__name__}.c": function
    for function in (vector_add, inner_product, matrix_vector, matrix_matrix, aes, scatter, overwrite)
}
