"""The verdict: did it learn, is it overfitting, was the ETA right, and what to try next."""

from electra.reporting.learning import Answer, divergence_answers
from electra.reporting.snapshot import Snapshot
from electra.reporting.timing import Timing
from electra.reporting.views import view_of
from electra.units import format_duration

CLOSE_ETA, FAIR_ETA = 0.1, 0.25
CLOSE_SECONDS = 5.0


def answers(snapshot: Snapshot) -> list[Answer]:
    learning = (
        divergence_answers(snapshot) if snapshot.has_diverged else view_of(snapshot).answers()
    )
    return [*learning, _eta(snapshot)]


def next_steps(snapshot: Snapshot, given: list[Answer]) -> list[str]:
    steps = [answer.advice for answer in given if answer.advice]
    if snapshot.has_diverged:
        return steps
    steps += view_of(snapshot).standing_advice()
    if snapshot.state == "stopped":
        command = snapshot.run.resume_command
        return [f"Run `{command}`, which resumes from step {snapshot.saved_step:,}.", *steps]
    if snapshot.state == "running":
        return steps or ["Let it run."]
    return view_of(snapshot).final_advice(given, steps)


def _eta(snapshot: Snapshot) -> Answer:
    question, timing = "Was the ETA right?", Timing.of(snapshot)
    last = snapshot.history.last
    if snapshot.result and (not last or last.step < snapshot.step):
        return Answer(question, "open", "Unknown", "The log is missing or cut short.")
    # An ETA is printed after the start-up. Counting that in would make its error look smaller.
    known = 0.0 if snapshot.plan.time_limit else timing.start_up
    promised, taken = timing.first_eta - known, timing.total - known
    promise = "time limit" if snapshot.plan.time_limit else "first ETA"
    after = f", after {format_duration(known)} of start-up," if known >= 1 else ""
    said = f"The {promise}{after} was {format_duration(promised)}"
    if not snapshot.result and (snapshot.has_diverged or not snapshot.history.lines):
        short = "Unknown" if snapshot.history.lines else "Too early"
        return Answer(question, "open", short, f"{said}.")
    error = taken / max(promised, 1.0) - 1
    took = "took" if snapshot.result else "is on course for"
    subject = "the rest" if after else "the run"
    evidence = f"{said}, and {subject} {took} {format_duration(taken)} ({error:+.0%})."
    if snapshot.history.launches > 1:
        launches = snapshot.history.launches
        evidence += f" That leaves out the breaks and start-ups between its {launches} launches."
    so_far = "" if snapshot.result else " so far"
    if abs(error) <= CLOSE_ETA:
        return Answer(question, "good", f"Yes{so_far}", evidence)
    if abs(taken - promised) <= CLOSE_SECONDS:
        evidence += f" That is within {CLOSE_SECONDS:g} seconds."
        return Answer(question, "good", f"Yes{so_far}", evidence)
    if abs(error) <= FAIR_ETA:
        return Answer(question, "mixed", f"Roughly{so_far}", evidence)
    return Answer(question, "bad", f"No, too {'short' if error > 0 else 'long'}", evidence)
