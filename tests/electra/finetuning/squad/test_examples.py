import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_prep.tokenization.vocabulary import CONTROL_TOKENS, Vocabulary
from electra.config.plan import FinetuneConfig, QAConfig
from electra.finetuning.squad.files import Answer, Question
from electra.finetuning.squad.task import Windows

NUMBERS = Vocabulary((*(str(n) for n in range(400)), "what", *CONTROL_TOKENS), cased=False)


def windows_over(tokens, first, last, query=12, seq_len=128, head="span", **answering):
    """Each word of the passage is its own number, and so is its id."""
    context = " ".join(map(str, range(tokens)))
    text = " ".join(map(str, range(first, last + 1)))
    answer = Answer(text, f" {context} ".index(f" {text} "))
    question = Question("q", " ".join(["what"] * query), context, (answer,))
    task = FinetuneConfig("squad", head, seq_len, answering=QAConfig(**answering))
    return Windows.of([question], task, NUMBERS)


@example(300, 118, 12, 128, 128)
@given(*(st.integers(*ends) for ends in [(3, 400), (0, 397), (1, 90), (24, 128), (1, 500)]))
def test_windows_cover_every_token_and_one_holds_the_answer(tokens, first, query, seq_len, stride):
    first = min(first, tokens - 3)
    windows = windows_over(tokens, first, first + 2, query, seq_len, doc_stride=stride)
    examples = windows.examples
    assert set(examples.ids) >= set(range(tokens)) and examples.lengths.max() <= seq_len
    rows = np.split(examples.ids, examples.lengths.cumsum()[:-1])
    answers = [
        row[start : end + 1].tolist()
        for row, (start, end) in zip(rows, examples.targets.astype(int), strict=True)
        if start
    ]
    assert answers and all(each == [first, first + 1, first + 2] for each in answers)
    assert not windows.unreachable_answers
    assert windows.cut_questions == (query > min(64, seq_len // 2))


def test_an_answer_longer_than_any_window_is_counted():
    assert windows_over(300, 10, 200).unreachable_answers == 1


@pytest.mark.parametrize(
    ("head", "may_abstain", "threshold", "expected"),
    [
        ("span", False, -9.0, "118 119 120"),
        ("span", True, 0.0, "118 119 120"),
        ("span", True, -2.5, ""),
        ("joint_span", True, 0.0, ""),
        ("joint_span", True, 3.5, "118 119 120"),
    ],
)
def test_the_best_span_of_all_windows_wins(head, may_abstain, threshold, expected):
    settings = {"may_abstain": may_abstain, "null_threshold": threshold, "n_best": 3, "beam": 1}
    windows = windows_over(150, 118, 120, head=head, **settings)
    first, last = windows.examples.targets[1].astype(int)
    starts, ends = np.full((2, 2, 128), -50.0)
    starts[:, 0] = starts[0, 14] = starts[1, first] = 0
    ends[0, [0, 15]], ends[1, [0, last, first]] = (7, 4), (3, 5, 1)
    no_answer = [np.broadcast_to(ends[:, :1], ends.shape)] * (head == "joint_span")
    (reply,) = windows.replies(np.stack([starts, *no_answer, ends], -1).reshape(2, -1))
    spans = [each for each in reply.n_best if each.text]
    assert reply.answer.text == expected
    assert [each.text for each in spans] == ["118 119 120", "0 1", "118"]
    shares = np.exp([5, 4, 1]) / np.exp([5, 4, 1]).sum()
    assert [each.probability for each in spans] == pytest.approx(shares)
