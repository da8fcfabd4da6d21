"""Algorithms on Python's ints. No step leaves 64 bits unless the result does."""

import math

from anfir.library.abstract.registry import definition


@definition()
def factorial(n: int) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return perm(n, n)


@definition()
def _check_choice(n: int, k: int) -> None:
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")


@definition()
def perm(n: int, k: int) -> int:
    _check_choice(n, k)
    if k > n:
        return 0
    count = 1
    for i in range(k):
        count *= n - i
    return count


@definition()
def comb(n: int, k: int) -> int:
    _check_choice(n, k)
    if k > n:
        return 0
    count = 1
    for i in range(min(k, n - k)):
        shared = gcd(count, i + 1)
        count = (count // shared) * ((n - i) // ((i + 1) // shared))
    return count


@definition()
def gcd(*numbers: int) -> int:
    a = 0
    for b in numbers:
        while b:
            a, b = b, a % b
    return abs(a)


@definition()
def lcm(*numbers: int) -> int:
    if 0 in numbers:
        return 0
    multiple = 1
    for n in numbers:
        multiple *= abs(n // gcd(multiple, n))
    return multiple


@definition()
def isqrt(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))  # rounding can only make it too large, and by one
    return root - 1 if root * root > n else root


@definition()
def bit_length(n: int) -> int:
    if n == -(2**63):
        return 64
    n, length = abs(n), 0
    while n:
        n, length = n >> 1, length + 1
    return length


@definition()
def rounded(n: int, digits: int) -> int:
    if digits >= 0:
        return n
    if digits < -19 or (digits == -19 and -5 * 10**18 <= n <= 5 * 10**18):
        return 0
    unit = 1
    for _ in range(-digits):
        unit *= 10
    units, rest = divmod(n, unit)
    is_up = 2 * rest > unit or (2 * rest == unit and units % 2 == 1)
    return (units + is_up) * unit


@definition()
def _product_modulo(a: int, b: int, modulus: int) -> int:
    if modulus <= 3_037_000_499:  # the root of 2**63
        return a * b % modulus
    total = 0
    while b:
        if b & 1:
            total = (total - modulus + a) % modulus
        a, b = (a - modulus + a) % modulus, b >> 1
    return total


@definition()
def _inverse_modulo(n: int, modulus: int) -> int:
    a, b, x, y = modulus, n, 0, 1  # a is x * n and b is y * n, by the modulus
    while b > 1:
        a, b, x, y = b, a % b, y, x - a // b * y
    if b == 0 and modulus > 1:
        raise ValueError("base is not invertible for the given modulus")
    return y % modulus


@definition()
def power_modulo(base: int, exponent: int, modulus: int) -> int:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(modulus)
    base, result = base % size, 1
    if exponent < 0:
        base = _inverse_modulo(base, size)
        result, exponent = base, -(exponent + 1)
    while exponent:
        if exponent & 1:
            result = _product_modulo(result, base, size)
        base, exponent = _product_modulo(base, base, size), exponent >> 1
    return result % modulus
