"""Users' text on the page, where none of it may hide or reorder what stands beside it."""

# Control characters become their pictures, and those that reorder a line a replacement mark.
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"} | dict.fromkeys(
    [*range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)], 0xFFFD
)


def visible(text: str) -> str:
    return text if text.isprintable() else text.translate(_VISIBLE)
