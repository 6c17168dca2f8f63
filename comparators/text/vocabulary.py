"""The words that state a number, an amount, a date, an address or a negation, in many languages.

A word is listed once, under the first language that has it, so no language's list is whole by itself.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

# In these lists `stem*`, `*ending` and `*part*` stand for all words that are built that way.

_NEGATIONS = {
    "en": "no not never none nor neither nothing nobody nowhere without cannot *n't unable unless except"
    " cant dont wont isnt arent wasnt werent doesnt didnt hasnt havent couldnt shouldnt wouldnt hardly",
    "de": "nicht* kein* nie niemals niemand* nirgend* ohne weder nein ausser",
    "fr": "ne n'* pas non jamais aucun aucune rien sans ni nul nulle guère sauf",
    "es": "nunca jamás nada nadie ningún ningun* sin tampoco excepto",
    "it": "mai nessun* niente nulla senza né neanche nemmeno neppure",
    "pt": "não nao nenhum* ninguém nem sem exceto",
    "nl": "niet niets geen nooit nergens zonder nee noch",
    "pl": "nigdy nigdzie nic nikt żaden żadn* bez ani brak",
    "ro": "nu n nici* nimic nimeni fără fara",
    "ru": "не нет ни без нельзя никогда никак* ничего ничто никто никого нигде невозможн* кроме",
    "uk cs": "ні немає ніколи není nelze nikdy žádn*",
    "et": "ei ega pole* polnud mitte ära ärge ilma kunagi",
    "tr": "değil* yok yoktur yoktu hayır hiç* asla *mıyor* *miyor* *muyor* *müyor* *mayacak* *meyecek*"
    " *mayacağ* *meyeceğ* *mamış* *memiş* *mamakta* *memekte* *maz *mez *mazlar *mezler *mazsın*"
    " *mezsin* *madı* *medi *medik *medim *mediniz *mediler *mediğ* *mayız *meyiz *mayın *meyin *amam *emem",
    "sv da no is": "inte ej icke ikke ikkje ekki aldrig aldri aldrei ingen inget inga intet ingenting"
    " utan uden uten nej nei hverken varken verken",
    "fi": "emme ette eivät eikä älä älkää ilman koskaan",
    "ar fa": "لا لم لن ليس* لست* لسنا ما غير بدون دون بلا عدم أبدا ابدا نه نیست* نمی*",
    "hi": "नहीं नही न ना मत बिना बगैर",
    "ne": "छैन* होइन* थिएन* *दैन* *दैनौं *ेन *एन *ेनन् *एनन् *ेनौं *एनौं *दिनँ *बिना नगर* नभए*",
    "si": "නැ* නෑ නො* නෙවෙයි නෙමෙයි බැහැ බෑ බැරි එපා",
    "zh ja": "不 没 沒 无 無 未 非 别 別 勿 否 莫 禁",
    "ko": "안 안되* 안돼* 안됩* 안된* *못* *않* *없* 아니* 아닙* 아닌* 아님 불가* 마세요 마십시오 말고",
    "id vi": "tidak bukan belum jangan tanpa không chưa",
}

# Everyday words of one language that are spelt like a negation of another, as the German "noch" is like the Dutch.
_FALSE_NEGATIONS = {
    "en": "pole poles sin",
    "de": "noch mai mitte ei polen",
    "fr": "mai nu",
    "it": "ne nei",
    "pt": "no nu",
    "nl": "nu pas ei polen",
    "pl": "pole polecam polecamy",
    "ro": "mai ne ei pas",
    "sv": "nu ni sin polen",
    "da": "nu ni sin polen",
    "no": "ni sin mai polen",
}

# A word for "one" that is also an article is left out: whatever replaces it is caught.
_NUMBERS = {
    "en": "zero one two three four five six seven eight nine ten eleven twelve *teen *teenth twent* thirt*"
    " forty fortieth fift* sixt* sevent* eight* ninet* hundred* thousand* million* billion* dozen* half quarter*"
    " once twice double triple first second third fourth ninth tenth eleventh twelfth minus",
    "de": "null eins zwei zweite* drei* vier* fünf* sechs* sieb* acht achte* neun* *zehn *zehnte* elf zwölf*"
    " *zwanzig* *dreissig* *vierzig* *fünfzig* *sechzig* *siebzig* *achtzig* *neunzig* *hundert* *tausend*"
    " milliard* halb halbe* hälfte dutzend erste* dritte* einmal zweimal doppelt*",
    "fr": "zéro deux* trois* quatr* cinq* sept huit* neuf dix onze douz* treize quatorze quinz* seize"
    " vingt* trent* quarant* soixant* cent cents mille demi demie moitié premier première",
    "es": "cero uno dos tres cuatro* cinco seis* siete ocho* nueve diez doce trece catorce quince dieci*"
    " veint* treinta cuarenta cincuenta sesenta setenta ochenta noventa cien ciento *cientos *cientas"
    " quinient* mil millón millones mitad doble primer* segund* tercer*",
    "it": "tre quattro* cinque* sette* otto* nove *dici dicia* dicio* venti* ventun* ventott* sessant*"
    " settant* ottant* novant* *cento *mila milion* miliard* metà mezzo doppio primo terzo",
    "pt": "dois duas três sete oito* dez doze treze catorze dezes* dezas* dezoito dezen* dezan* vinte"
    " trinta quarenta sessenta oitenta cem *centos *centas duzent* trezent* quinhent* milh* metade meia",
    "nl": "één twee* drie* vijf* zes* zeven* negen* tien *tien twaalf *twintig *dertig *veertig *vijftig"
    " *zestig *zeventig *tachtig *negentig *honderd* *duizend* miljoen helft eerste derde",
    "pl": "jeden jedna jedno jedn* dwa dwie* dwó* dwu* trzy* trzech czter* pięć* pięci* sześ* siedem*"
    " siedmi* osiem* ośmi* dziewię* dziesię* *naście *nastu *dzieścia sto stu tysi* pół połow* pierwsz*",
    "ro": "unu doi două trei patru cinci șase şase șapte şapte opt nouă zece *sprezece *zeci sută sute"
    " mie mii milioane jumătate",
    "ru": "ноль нул* один одна одно одну одного одной два две двух* двум* двое три трех* трёх* трем"
    " четыр* пят* шест* семь семи восем* восьм* девя* *десят* *дцат* сорок* сто ста *сот двести триста"
    " тысяч* миллион* миллиард* половин* полтор* перв* втор* трет* четверт*",
    "et": "üks ühe kaks* kahe kolm* neli* nelja* viis viie* kuus* kuue* seits* kaheksa* üheksa* kümme"
    " kümne* *teist *kümmend *sada saja tuha* miljon*",
    "tr": "sıfır iki ikinci üç üçüncü dört beş altı yedi sekiz dokuz yirmi* otuz* kırk* elli altmış*"
    " yetmiş* seksen* doksan* yüz milyon* milyar* yarım buçuk birinci",
    "sv da no": "noll två fyra fem* seks* sju* syv* åtta åtte otte nio tio elva elleve tolv tretton tretten"
    " fjort* sexton sytten arton atten nitton nitten tjug* tjue* *tyve tretti* *tredive fyrtio* førti*"
    " *fyrre sextio* åttio* åtti* nitti* *halvtreds *halvfjerds *firs *halvfems *hundra* *hundre* *tusen*"
    " *tusind* halv halvt",
    "fi": "nolla yksi* yhden kaksi* kahden kolme* neljä* viisi* viiden kuusi* kuuden kahdeksa* yhdeksä*"
    " *kymmen* *toista sata *sataa puoli",
    "ar": "صفر واحد* اثن* ثلاث* أربع* اربع* خمس* ست ستة ستون ستين سبع* ثمان* تسع* عشر* *مئة *مائة مئت* مائت*"
    " ألف* آلاف مليون* ملايين مليار* نصف ربع",
    "hi": "शून्य दो तीन चार पांच पाँच छह छः सात आठ नौ दस ग्यारह बारह तेरह चौदह पंद्रह सोलह सत्रह अठारह उन्नीस"
    " *बीस पच्चीस *तीस *ालीस पचास साठ सत्तर अस्सी नब्बे सौ हज़ार हजार लाख करोड* आधा डेढ़ ढाई",
    "ne": "दुई* एघार बाह्र तेह्र चौध पन्ध्र सोह्र सत्र अठार सत्तरी असी सय",
    "si": "දෙක* තුන* හතර* පහ පහක* හය හයක* හත හතක* අට අටක* නවය* දහය* විස්ස* විසි තිස් තිහ* පනහ* පනස් *සියය* *දහස* දාහ* ලක්ෂ* මිලියන*",
    "zh ja": "零 〇 二 两 兩 三 四 五 六 七 八 九 十 百 千 万 萬 亿 億 半 壹 贰 叁 肆 伍 陆 柒 捌 玖 拾 佰 仟",
    "ko": "하나* 둘 두 셋 세 넷 다섯* 여섯* 일곱* 여덟* 아홉* 열 스무 스물* 서른* 마흔* *십 *백 *천 *십만*"
    " *백만* *천만* 절반* 이틀* 사흘* 하루*",
}

_MONEY = {
    "en": "dollar* cent cents euro euros pound pounds pence penny franc francs yen yuan rupee* peso* ruble*"
    " rouble* dirham* dinar* riyal* lira lire percent* usd eur gbp chf jpy cny inr cad aud",
    "others": "prozent* pourcent* procent* protsent* prosent* yüzde pfund franken dólar* libra* livres"
    " sterlin* reais centime* centavo* céntimo* centesim* eurot euroa złot* zł grosz* lei kr kron* tl"
    " руб рубл* копе* доллар* евро гривн* процент*"
    " دولار* يورو ريال* درهم* دينار* جنيه* रुप* रु डलर* डॉलर* प्रतिशत* රුපියල්* රු ඩොලර්*"
    " 元 円 圆 币 幣 镑 *만원* *천원* *백원* 달러* 유로* 퍼센트*",
}

_DATES = {
    "en": "jan januar* feb februar* mar march apr april* may jun june jul july aug august* sep sept"
    " septemb* oct octob* nov novemb* dec decemb* mon tue tues wed thu thur thurs fri sat sun day days monday* tuesday*"
    " wednesday* thursday* friday* saturday* sunday* yesterday* workday*"
    " today* tomorrow* tonight week* month* year* hour* minut* seconds noon midnight fortnight daily annual*",
    "de": "jänner märz mai juni juli oktob* dezember montag* dienstag* mittwoch* donnerstag* freitag*"
    " samstag* sonnabend* sonntag* heute *morgen *gestern tag tage tagen *werktag* arbeitstag* *woche"
    " *wochen wochenende monat* jahr* stunde* sekund* *mittag *mittags",
    "fr": "janvier février mars avril juin juillet août octobre décembre lundi* mardi* mercredi* jeudi*"
    " vendredi* samedi* dimanche* aujourd* demain jour jours semaine* mois ans année* heure* midi minuit",
    "es": "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre lunes"
    " martes miércoles jueves viernes sábado* domingo* hoy mañana ayer anteayer día días semana* mes meses"
    " año años hora horas",
    "it": "gennaio febbraio maggio giugno luglio settembre ottobre dicembre lunedì martedì mercoledì"
    " giovedì venerdì sabato domenica oggi *domani ieri giorno giorni settiman* mese mesi anno anni",
    "pt": "janeiro fevereiro março maio junho julho setembro outubro dezembro terça quarta quinta sexta"
    " hoje amanhã ontem anteontem dia dias mês ano anos",
    "nl": "maart mei maandag* dinsdag* woensdag* donderdag* vrijdag* zaterdag* zondag* vandaag gisteren"
    " *dag *dagen weken maand* jaar jaren uur uren",
    "pl": "stycz* luty lutego lutym marzec marca marcu kwie* maj maja maju czerwiec czerwc* lipiec lipc*"
    " sierp* wrze* październik* listopad* grud* poniedział* wtor* środ* czwart* piąt* sobot* niedziel*"
    " dziś dzisiaj *jutr* *wczoraj dzień dni dnia tydzień tygod* miesi* rok roku lata lat godzin*",
    "ro": "ianuarie martie iunie iulie octombrie noiembrie luni marți marţi miercuri joi vineri sâmbăt*"
    " duminic* azi astăzi *mâine zi zile săptămân* lună",
    "ru": "январ* феврал* март* апрел* май мая мае июн* июл* август* сентябр* октябр* ноябр* декабр*"
    " понедельник* среда среду среды суббот* воскресень* сегодня* *завтра* *вчера* день дня дней сутки"
    " суток недел* месяц* год года году лет час часа часов минут* секунд*",
    "et": "jaanuar* veebruar* märts* mais juuni* juuli* oktoob* detsemb* *päev* reede* täna homme ülehomme"
    " eile üleeile nädal* kuu kuud aasta* tund tundi tunni",
    "tr": "ocak* şubat* mart martta nisan* mayıs* haziran* temmuz* ağustos* eylül* ekim* kasım* aralık*"
    " pazar* salı* çarşamba* perşembe* cuma* bugün* yarın* dün gün günü günde günlük hafta* yıl* saat*"
    " dakika*",
    "sv da no": "marts desember idag imorgon morgon igår går dagar dager dage veck* uge uger uke uker"
    " månad* måned* år timme timmar timer",
    "fi": "*kuuta *kuussa *mmikuu helmikuu maaliskuu huhtikuu toukokuu kesäkuu heinäkuu elokuu syyskuu"
    " lokakuu marraskuu joulukuu maanantai* tiistai* keskiviik* torstai* perjantai* lauantai* sunnuntai*"
    " tänään *huomenna eilen *päivä* viik* kuukau* vuosi vuotta vuoden tunti*",
    "ar": "يناير فبراير مارس أبريل ابريل مايو يونيو يوليو أغسطس سبتمبر أكتوبر نوفمبر ديسمبر كانون شباط آذار"
    " نيسان أيار حزيران تموز آب أيلول تشرين الأحد إثنين جمعة سبت يوم* أيام غدا غد أمس أسبوع* أسابيع شهر*"
    " أشهر سنة سنوات ساعة ساعات دقيقة دقائق",
    "hi": "जनवरी* फ़रवरी फरवरी मार्च* अप्रैल मई जून जुलाई* अगस्त* सितंबर सितम्बर अक्टूबर नवंबर नवम्बर दिसंबर दिसम्बर"
    " सोमवार मंगलवार बुधवार गुरुवार शुक्रवार शनिवार रविवार आज कल परसों दिन दिनों हफ़्त* हफ्त* सप्ताह महीन* साल वर्ष*"
    " घंट* मिनट",
    "ne": "फेब्रुअरी* अप्रिल* मे जुन अगस्ट* सेप्टेम्बर* अक्टोबर* नोभेम्बर* डिसेम्बर* बैशाख* वैशाख* जेठ* असार* साउन* भदौ*"
    " असोज* कात्तिक* कार्तिक* मंसिर* पुस* माघ* फागुन* चैत* आइतबार* सोमबार* मंगलबार* मङ्गलबार* बुधबार* बिहीबार*"
    " बिहिबार* शुक्रबार* शनिबार* भोलि* पर्सि हिजो* हप्ता* महिना* घण्टा*",
    "si": "ජනවාරි පෙබරවාරි මාර්තු අප්\u200dරේල් මැයි ජූනි ජුනි ජූලි ජුලි අගෝස්තු සැප්තැම්බර් ඔක්තෝබර් නොවැම්බර්"
    " දෙසැම්බර් සඳුදා* අඟහරුවාදා* බදාදා* බ්\u200dරහස්පතින්දා* සිකුරාදා* සෙනසුරාදා* ඉරිදා* අද හෙට ඊයේ දින දවස* සති*"
    " මාස* වසර* පැය*",
    "ko": "*요일* 오늘* 내일* 모레* 어제* 주말* 다음주* 이번주* 지난주* 내년* 올해* 작년* *개월* *주일*"
    " 일월* 이월* 삼월* 사월* 오월* 유월* 칠월* 팔월* 구월* 시월* 십일월* 십이월* 오전* 오후*",
}

_STREETS = (
    "street st road rd avenue ave lane ln boulevard blvd drive court square suite apt apartment strasse str"
    " platz weg allee gasse rue chemin calle avenida plaza paseo via viale piazza corso rua praça straat laan"
    " plein ul ulica ulicy aleja strada bulevardul ул улица улице улицу проспект tänav sokak sokağı cadde"
    " caddesi mahallesi gata gatan gade vej vei katu شارع طريق मार्ग रोड सडक පාර මාවත 路 街 巷 丁 町 市 区 區"
)
_STREET_NAMES = (
    "*strasse *str *platz *weg *allee *gasse *straat *laan *gracht *plein *gatan *vägen *gade *vej *veien"
    " *gata *katu *대로"
)

# Everyday words that are part of a fact only beside one: units, bounds, and numbers with a second meaning.
_BESIDE_A_FACT = (
    "mg g kg lb lbs oz mm cm m km mi ml l kb mb gb tb k bn h hr hrs min mins sec am pm a p utc gmt cet cest"
    " est pst gram* kilo* meter* metre* mile* liter* litre* inch* feet foot next last before after until"
    " by within from since least most more less up over under above below plus per each net gross business"
    " working calendar morning afternoon evening night ago nächste* letzte* vor nach bis ab mindestens"
    " höchstens netto brutto uhr abend* prochain* dernier dernière avant après moins hier an próxim* pasad*"
    " antes después hasta más menos prossim* scors* entro dopo due sei ore ora volgende vorige ani след*"
    " прошл* до после более менее on bin bir ay ayda fire sex ti ett एक छ එක "
    " 一 年 月 日 天 周 週 号 號 时 時 点 點 分 秒 前 后 後 块 角 일 이 삼 사 오 육 칠 팔 구 한 네 원 원을 주 달 년"
)

# In scripts without spaces, the facts that take more than one character.
PHRASE = re.compile(
    "[今明昨后後前本][天日年晚朝]|[上下本这這今来來先翌][个個]?[周週月年]|[月火水木金土日]曜|[上下中]午|午[前後]"
    "|(?:星期|礼拜|禮拜|周|週)[一日天末]|ない|なく|なかっ|なけれ|なし|ません|ずに|せず|きず|いいえ|あした|きょう|きのう"
    "|ドル|ユーロ|ポンド|パーセント|ไม่|วันนี้|พรุ่งนี้|บาท"
)

#: "Available" and "unavailable" differ by a negation.
_PREFIXES = "un in im il ir dis non des dés on o u ne nie ni eba epä не без бес न अ 불 미 비 무"
_SUFFIXES = "less los loos sız siz suz süz mata"
_ARABIC_CLITICS = ("و", "ف", "ب", "ل", "ال", "وال", "بال")


class Vocabulary:
    """Words, stems, endings and parts, arranged so that their number hardly affects a look-up."""

    def __init__(self, *lists: str) -> None:
        self._lists = lists

    def __contains__(self, word: str) -> bool:
        words, stem, reversed_ending, part = self._index
        return bool(word in words or stem.match(word) or reversed_ending.match(word[::-1]) or part.search(word))

    @cached_property
    def _index(self) -> tuple[frozenset[str], re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
        """It is built on first use, since the patterns would slow the start of every command."""
        entries = unicodedata.normalize("NFC", " ".join(self._lists)).casefold().split()
        arabic = [entry for entry in entries if "\u0621" <= entry[0] <= "\u064a"]
        entries += [clitic + entry for entry in arabic for clitic in _ARABIC_CLITICS]
        words, stems, endings, parts = (
            [entry.strip("*") for entry in entries if (entry[0] == "*", entry[-1] == "*") == stars]
            for stars in ((False, False), (False, True), (True, False), (True, True))
        )
        reversed_endings = any_of(ending[::-1] for ending in endings)
        return frozenset(words), re.compile(any_of(stems)), re.compile(reversed_endings), re.compile(any_of(parts))


_NEGATION = Vocabulary(*_NEGATIONS.values())
NUMBERS, MONEY, DATES = (Vocabulary(*lists.values()) for lists in (_NUMBERS, _MONEY, _DATES))
FACTS = Vocabulary(*_NEGATIONS.values(), *_NUMBERS.values(), *_MONEY.values(), *_DATES.values(), _STREET_NAMES)
QUALIFIERS = frozenset(_BESIDE_A_FACT.split())
STREET_WORDS = frozenset(_STREETS.split())
NEGATING_PREFIXES, NEGATING_SUFFIXES = tuple(_PREFIXES.split()), tuple(_SUFFIXES.split())


def is_negation(word: str, language: str) -> bool:
    """Whether the word negates in any language, unless it is an everyday word of `language`, a primary subtag."""
    return word in _NEGATION and word not in _FALSE_NEGATIONS.get(language, "").split()


def any_of(strings: Iterable[str]) -> str:
    """Give a pattern for these strings that tries the longest first.

    It has the shape of a prefix tree, since `re` tries the branches of a flat one in turn.
    """
    ordered = sorted(strings)
    groups = groupby(filter(None, ordered), key=lambda string: string[0])
    branches = [re.escape(first) + any_of(string[1:] for string in group) for first, group in groups]
    if "" in ordered:
        branches.append("")
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches) or '(?!)'})"
