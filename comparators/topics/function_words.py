"""The words that hold a sentence together, or make it polite, and say little of its subject.

Other languages get topics too, since a word that is everywhere weighs little. Their names are only less crisp.
"""

from collections.abc import Collection

from comparators.topics.words import words_of

_LISTS = {
    "en": "a about after again all already also am an and any anything are as at be because been before being but by"
    " can could did do does doing for from get getting go going got had has have having he help her here his how i"
    " i'd i'll i'm i've if im in into is it it's its just know let like make may me might much my need now of on one"
    " or our please possible really she should so some something still such tell than thank thanks that the their them"
    " then there these they this those to too tried trying us very want was way we were what what's when where which"
    " while who why will with would yet you your able hi hello hey dear regards problem issue question regarding since",
    "de": "aber alle als also am an auch auf aus bei bin bis bitte da danke das dass dem den denn der des die diese"
    " diesem diesen dieser doch du ein eine einem einen einer es für gern gerne habe haben hallo hat hätte ich ihr ihre"
    " ihnen im in ist ja kann können könnten mein meine meinem meinen meiner mich mir mit möchte muss nach noch nur"
    " oder schon sehr seit sich sie sind so über um und uns unser unsere vom von vor wann war warum was wenn werden wie"
    " wir wird wo wurde würde zu zum zur frage problem",
    "fr": "à ai au aux avec avez avoir bonjour c'est ce ces cette comment dans de depuis des du elle en encore est et"
    " été être faire il j'ai je l'ai la le les ma mais me merci mes moi mon ne nos notre nous on ou par peux plaît pour"
    " pourquoi pouvez puis quand que quel quelle qui s'il sa se si son sont suis sur très un une veux vos votre"
    " voudrais vous y problème question",
    "es": "a al como con cuando cual de del desde donde el en es esta este estoy favor gracias ha hacer han hay he hola"
    " la las le lo los me mi mis muy necesito o para pero por puede pueden puedo que quiero se si su sus tengo un una"
    " y ya yo problema pregunta",
    "it": "a al alla anche buongiorno che ci come con da dal dei del della di dove e favore grazie ha ho i il in io la"
    " le lo ma mi mia mio nel per perché posso potete quando questa questo se si sono stato su un una vorrei",
    "pt": "a ao as com como da das de do dos e em esta este estou eu favor foi gostaria já mas me meu minha na no o"
    " obrigada obrigado olá onde os ou para pode por posso preciso quando que quero se tenho um uma você",
    "nl": "aan al alstublieft als bedankt ben bij dan dat de deze die dit een en er graag hallo heb hebben heeft het"
    " hoe ik in is je jullie kan kunnen kunt maar me met mij mijn naar nog of om ook op over te u uw van voor waar"
    " waarom wanneer was wat we wil wordt zijn",
    "pl": "a ale chcę chciałbym chciałabym co czy dla dlaczego do dziękuję gdzie i jak jest już kiedy mam mi mnie mogę"
    " moja moje mojego mojej mój na o od po proszę się to w z za że",
    "ru": "а бы был была в вы где да для до его если есть еще же за и из или к как когда ли меня мне могу можно мое"
    " моего моей мой мою моя на но нужно о от по пожалуйста почему с спасибо так у уже хочу что это я",
    "sv": "att av de den det du en ett får för från har hej hur i jag kan med men mig min mina mitt när ni och om på"
    " ska som tack till var vad varför vi vill är",
    "tr": "ama ben benim bir bu çok da de için ile istiyorum lütfen merhaba mi mu nasıl ne neden nerede ve veya var",
    "zh": "我 你 您 的 了 吗 呢 吧 啊 是 请 想 这 那 么 怎 什 们 和 谢 嗎 請 這 麼 們 謝",
    "ja": "の は が を に で と も か す ま し た て い ん せ だ さ く 私",
}
#: They tell a lot beside another word, as in "top up" and "not working", and nothing alone.
PARTICLES = frozenset(
    words_of("no not up out back through don't didn't doesn't isn't can't nicht kein pas niet nie не")
)
_WORDS = {language: frozenset(words_of(listed)) for language, listed in _LISTS.items()}


def function_words(words: Collection[str]) -> tuple[str | None, frozenset[str]]:
    """The language whose list has the most of these words, and those that it has. "Die" and "war" tell in English."""
    present = frozenset(words)
    language = max(_WORDS, key=lambda each: len(_WORDS[each] & present))
    found = _WORDS[language] & present
    return language if found else None, found
