"""Whatever text is given as an argument on the command line, it is read or it is explained."""

import click
from hypothesis import given
from hypothesis import strategies as st

from anfir.cli.arguments import Argument

WORDS = st.sampled_from(
    [*"[](){},:-+*.'\" ", *"f64 i8 bool inf nan None True 0 3 1e999 2j ... \\ \0 \ud800".split(" ")]
    + ["9" * 30, ".npy", "lambda", "--"]
)


@given(st.text() | st.lists(WORDS, max_size=8).map("".join))
def test_any_text_gives_a_value_or_a_message_that_quotes_it(text):
    try:
        Argument().convert(text, None, None)
    except click.NoSuchOption:
        assert text.startswith("--")
    except click.BadParameter as error:
        assert error.message.startswith(f"cannot read {text[:80]!r}: ")
