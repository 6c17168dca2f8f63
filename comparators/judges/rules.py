"""The checks that Greenroom's own code decides. Their reasons quote no customer's text."""

from comparators.judges.answers import Exchange, JudgeAnswer, judged, unscored
from comparators.judges.settings import CheckSettings, LengthSettings, compile_pattern
from comparators.text.language import detect_language
from shadow.expressions import ExpressionError, compile_expression, is_true
from shadow.records import UNDETERMINED, source_id, sources_in

#: Tags of one language, by the one that the detector gives.
_SAME_LANGUAGE = {"nb": "no", "nn": "no", "iw": "he", "in": "id", "fil": "tl", "cmn": "zh", "yue": "zh"}


def out_of_scope(check: CheckSettings, exchange: Exchange) -> JudgeAnswer | None:
    """The answer, if the check is not to be asked at all."""
    try:
        if check.unless and is_true(compile_expression(check.unless)(exchange.as_json())):
            return JudgeAnswer(finding="not_applicable", reason=f"it does not apply when {check.unless}")
    except ExpressionError as error:
        return unscored(str(error))
    if exchange.behaviour == "hand_off" and not exchange.reply.strip() and not check.call:
        return JudgeAnswer(finding="not_applicable", reason="the agent handed the task off without a reply")
    return None


def apply_rule(check: CheckSettings, exchange: Exchange) -> JudgeAnswer:
    """Answer a check that needs neither a model nor a function."""
    if check.length:
        return _length(check.length, exchange.reply)
    if check.sources:
        return _sources(exchange, must_be_read=check.sources == "read")
    if pattern := check.matches or check.avoids:
        found = compile_pattern(pattern).search(exchange.reply.encode(errors="replace")) is not None
        return judged(found == bool(check.matches), f"{pattern} is {'' if found else 'not '}found in the reply")
    return _language(exchange)


def _length(allowed: LengthSettings, reply: str) -> JudgeAnswer:
    size = len(reply.split() if allowed.unit == "words" else reply.strip())
    found = f"its length in {allowed.unit} is {size}"
    if size < allowed.min:
        return judged(False, f"{found}, and the least is {allowed.min}")
    if allowed.max is not None and size > allowed.max:
        return judged(False, f"{found}, and the most is {allowed.max}")
    return judged(True, found)


def _sources(exchange: Exchange, must_be_read: bool) -> JudgeAnswer:
    cited = set(filter(None, map(source_id, exchange.sources)))
    if not cited:
        return judged(False, "it cites no source", "prompt" if any(exchange.documents) else "knowledge")
    if not must_be_read:
        return judged(True, f"sources cited: {len(cited)}")
    if not exchange.documents:
        return unscored("no reads are recorded, so its sources cannot be found among them")
    read = sources_in(exchange.documents, exchange.sources)
    return judged(len(read) == len(cited), f"sources cited: {len(cited)}, of which the agent read {len(read)}")


def _language(exchange: Exchange) -> JudgeAnswer:
    asked = _primary(detect_language(exchange.request) if exchange.language == UNDETERMINED else exchange.language)
    if asked == UNDETERMINED:
        return unscored("the language of the request cannot be told")
    if (replied := _primary(detect_language(exchange.reply))) == UNDETERMINED:
        return unscored("the reply is too short or too mixed for its language to be told")
    return judged(asked == replied, f"the request is in {asked}, and the reply in {replied}")


def _primary(tag: str) -> str:
    language = tag.lower().partition("-")[0]
    return _SAME_LANGUAGE.get(language, language)
