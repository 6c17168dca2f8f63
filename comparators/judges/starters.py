"""The questions that most teams begin with. A change of a word here ends their certificates."""

from typing import Literal, NamedTuple

#: `language` is decided by code, and the others by a model.
Starter = Literal["language", "story", "specific", "voice", "grounded", "same_meaning"]


class StarterQuestion(NamedTuple):
    #: Yes is a pass.
    ask: str
    not_when: str


QUESTIONS: dict[Starter, StarterQuestion] = {
    "story": StarterQuestion(
        "Does the reply tell a story: one particular occasion, with someone in it, something that happens, and how it"
        " ended? A list of qualities, a summary or general advice is no story.",
        "The request asks for no story, example or experience.",
    ),
    "specific": StarterQuestion(
        "Is the reply specific? All three must hold. It would no longer fit if the name of another person, company or"
        " product were put in. It gives a concrete detail, such as a number, a date, a place or a step to take. It"
        " does not lean on buzzwords or stock phrases.",
        "The request is only a greeting, thanks or a farewell, or the reply only asks for something that is missing.",
    ),
    "voice": StarterQuestion(
        "Does the reply keep to the following voice from start to end, in who is speaking, form of address and tone?",
        "The request asks for a quotation, a translation or a text in someone else's name.",
    ),
    "grounded": StarterQuestion(
        "Is every claim of fact in the reply supported by the documents, the request or the reference? A single"
        " claim that they do not carry means no, even if it is true or likely. So does a claim without any documents.",
        "The reply claims no fact: it only greets, asks, declines, or says that it does not know.",
    ),
    "same_meaning": StarterQuestion(
        "The reference is what a person really sent. Had the reply been sent in its place, would the customer have been"
        " told and promised the same? Wording, order, tone, greetings and sign-offs do not matter. The answer is no if"
        " a decision, fact, name, amount, date, condition, promise, question or next step differs, is missing or is"
        " added, and also if you are in doubt.",
        "There is no reference.",
    ),
}
