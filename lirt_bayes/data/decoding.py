"""Bytes to text."""


def decoded(content: bytes) -> str:
    """From UTF-8, UTF-16 or Windows-1252."""
    from ftfy import guess_bytes

    return guess_bytes(content)[0].removeprefix("\ufeff")
