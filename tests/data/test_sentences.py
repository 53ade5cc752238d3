import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.sentences import split_sentences
from sentlm.text import tidy

PIECES = [
    "Dr.",
    "It",
    "ran.",
    "e.g.",
    ".",
    "?",
    "...",
    '"',
    "(",
    ")",
    "1.",
    "a)",
    "♨",
    "∯",
    "ȸ",
    "&ᓴ&",
    "\\",
    "\n",
    "é",
]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee met Cuba Gooding Jr. in the U.S. on Friday.", "It cost $3.50!", "Why?"],
        ['He said, "Stop."', "She went on."],
        ["we use a lm ( e.g. , bert ) .", "does it work ?", "yes ( it does . )", "0.5 is enough"],
        ["The spa ♨ is hot.", "The sun ☉ is hotter."],
        ["It is known.[111 111 111 111 111 111 111 111 111 111 111 111 111 111 111]"],
        [f"This is sentence number {number} of many." for number in range(200)],
        [],
    ],
)
def test_known_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_br_ends_a_sentence_and_a_line_break_does_not():
    assert split_sentences("A title<br>It ran\nfar\u2028away.<BR />") == ["A title", "It ran far away."]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=25).map(" ".join))
def test_no_character_is_lost_or_changed(text):
    assert " ".join(split_sentences(text)) == tidy(text)
