"""The everyday greetings and sign-offs of many languages, and the words that stand around a name.

A phrase belongs here only if it tells and promises nothing. So "see you tomorrow" and "talk soon" do not.
"""

import unicodedata


def _listed(*lists: str, separator: str | None = "|") -> frozenset[str]:
    return frozenset(unicodedata.normalize("NFC", (separator or " ").join(lists)).split(separator))


#: Where grammar puts a comma between the greeting and the name.
GREETINGS_WITH_COMMA = _listed(
    "hola|buenos días|buenos dias|buen día|buenas tardes|buenas noches",
    "olá|oi|bom dia|boa tarde|boa noite",
    "здравствуйте|здравствуй|привет|добрый день|доброе утро|добрый вечер|приветствую",
    "вітаю|вітаємо|привіт|добрий день|доброго дня|доброго ранку|добрий вечір",
    "dzień dobry|dobry wieczór|cześć|witam|witamy|witaj|dobrý den|dobrý večer|ahoj",
    "bună|bună ziua|bună seara|bună dimineața|tere|tere hommikust|tere päevast|tere õhtust",
)

GREETINGS = GREETINGS_WITH_COMMA | _listed(
    "hi|hello|hey|greetings|good morning|good afternoon|good evening|good day|hi there|hello there|hey there"
    "|hi again|hello again|hi all|hello all|hi everyone|hello everyone|hi team|hello team|dear all|dear team"
    "|dear customer|dear valued customer|dear sir|dear madam|dear sir or madam|dear sir/madam",
    "hallo|hallo zusammen|guten tag|guten morgen|guten abend|moin|servus|grüß gott|grüezi|lieber kunde|liebe kundin"
    "|sehr geehrte damen und herren|sehr geehrter kunde|sehr geehrte kundin",
    "bonjour|bonsoir|salut|bonjour madame|bonjour monsieur|madame, monsieur|cher client|chère cliente",
    "estimado cliente|estimada cliente|prezado cliente|prezada cliente|caro cliente",
    "ciao|salve|buongiorno|buon giorno|buonasera|buon pomeriggio|gentile cliente",
    "hoi|goedemorgen|goedemiddag|goedenavond|goedendag|beste klant|geachte klant|geachte heer/mevrouw",
    "szanowni państwo|szanowny panie|szanowna pani|stimate client|уважаемый клиент|lugupeetud klient",
    "merhaba|merhabalar|selam|günaydın|iyi günler|iyi akşamlar|değerli müşterimiz",
    "hej|hejsan|hei|hallå|god morgon|god morgen|godmorgen|god dag|goddag|halló|hæ|góðan dag|góðan daginn",
    "moi|terve|hyvää päivää|hyvää huomenta|hyvää iltaa",
    "مرحبا|مرحبًا|مرحباً|أهلا|أهلاً|أهلا وسهلا|السلام عليكم|صباح الخير|مساء الخير|عزيزي العميل|سلام|درود|صبح بخیر",
    "नमस्ते|नमस्कार|सुप्रभात|प्रिय ग्राहक|ආයුබෝවන්|සුබ උදෑසනක්|හෙලෝ",
    "你好|您好|你们好|早上好|上午好|下午好|晚上好|早安|尊敬的客户|尊敬的用户|亲爱的客户|親愛的客戶",
    "こんにちは|こんばんは|おはようございます|お世話になっております|いつもお世話になっております",
    "안녕하세요|안녕하십니까|안녕하세요 고객님|สวัสดี|สวัสดีครับ|สวัสดีค่ะ",
    "halo|hai|selamat pagi|selamat siang|selamat sore|selamat malam|xin chào|chào bạn|kính chào quý khách",
)

#: Greetings only with a name after them.
SALUTATIONS = _listed(
    "dear|liebe|lieber|sehr geehrte|sehr geehrter|cher|chère|estimado|estimada|querido|querida|gentile|egregio"
    "|caro|cara|prezado|prezada|beste|geachte|szanowny|szanowna|stimate|stimată|dragă|уважаемый|уважаемая"
    "|шановний|шановна|vážený|vážená|lugupeetud|sayın|sevgili|kära|kære|kjære|hyvä|chào"
)

#: A name on the same line as these may be the customer's.
THANKS = _listed(
    "thanks|thank you|many thanks|thanks a lot|thanks again|thank you again|thanks so much|thank you so much"
    "|thank you very much|cheers|bye|goodbye|take care|have a nice day|have a good day|have a great day"
    "|have a lovely day|have a wonderful day|have a nice evening|have a good evening|have a nice weekend"
    "|have a good weekend|have a great weekend",
    "danke|danke schön|dankeschön|vielen dank|besten dank|herzlichen dank|tschüss|auf wiedersehen|schönen tag"
    "|schönen tag noch|einen schönen tag|einen schönen tag noch|schönes wochenende",
    "merci|merci beaucoup|au revoir|bonne journée|belle journée|bonne soirée|bon week-end",
    "gracias|muchas gracias|adiós|que tenga un buen día|que tengas un buen día",
    "grazie|grazie mille|arrivederci|buona giornata|buona serata",
    "obrigado|obrigada|muito obrigado|muito obrigada|tenha um bom dia|tenha um ótimo dia",
    "bedankt|dank je|dank u|dank je wel|dank u wel|dankjewel|fijne dag|fijne dag verder|fijn weekend",
    "dziękuję|dziękujemy|dzięki|miłego dnia|do widzenia|děkuji|děkujeme|hezký den",
    "mulțumesc|mulţumesc|mulțumim|vă mulțumim|vă mulțumesc|o zi bună|la revedere",
    "спасибо|большое спасибо|благодарю|хорошего дня|до свидания|дякую|дякуємо|гарного дня",
    "aitäh|tänan|täname|head päeva|ilusat päeva|kiitos|kiitos paljon|mukavaa päivää|hyvää päivänjatkoa",
    "teşekkürler|teşekkür ederim|teşekkür ederiz|iyi günler|iyi günler dileriz|iyi çalışmalar",
    "tack|tack så mycket|mange tak|takk|tusen takk|ha en bra dag|ha en fin dag|hav en god dag|takk fyrir",
    "شكرا|شكرًا|شكراً|شكرا لك|شكرا جزيلا|مع السلامة|ممنون|متشکرم|धन्यवाद|शुक्रिया|आपका दिन शुभ हो|ස්තූතියි|ස්තුතියි",
    "谢谢|謝謝|谢谢您|謝謝您|谢谢你|多谢|非常感谢|再见|再見|祝您生活愉快|祝您愉快",
    "ありがとうございます|ありがとうございました|よろしくお願いします|よろしくお願いいたします|よろしくお願い致します",
    "감사합니다|고맙습니다|좋은 하루 되세요|좋은 하루 보내세요|ขอบคุณ|ขอบคุณครับ|ขอบคุณค่ะ",
    "terima kasih|cảm ơn|xin cảm ơn|cảm ơn bạn",
)

#: Sign-offs only with a name after them.
SIGNED_ONLY = _listed("best|yours|warmly|lg|vg|mfg|mvg|mvh|salam")

SIGN_OFFS = THANKS | _listed(
    "regards|kind regards|best regards|warm regards|warmest regards|with kind regards|with best regards|best wishes"
    "|all the best|sincerely|yours sincerely|sincerely yours|yours faithfully|yours truly|thanks and regards"
    "|thanks & regards|thanks and best regards",
    "gruß|gruss|grüße|grüsse|viele grüße|viele grüsse|beste grüße|liebe grüße|schöne grüße|herzliche grüße"
    "|freundliche grüße|freundliche grüsse|mit freundlichen grüßen|mit freundlichen grüssen|mit freundlichem gruß",
    "cordialement|bien cordialement|bien à vous|salutations|sincères salutations|meilleures salutations",
    "saludos|un saludo|saludos cordiales|un cordial saludo|atentamente|cordialmente",
    "saluti|un saluto|cordiali saluti|distinti saluti",
    "atenciosamente|cumprimentos|melhores cumprimentos|com os melhores cumprimentos|abraços|um abraço",
    "groet|groeten|groetjes|vriendelijke groet|vriendelijke groeten|met vriendelijke groet|met vriendelijke groeten"
    "|hoogachtend",
    "pozdrawiam|pozdrawiamy|pozdrawiam serdecznie|z poważaniem|s pozdravem|cu stimă|cu respect|toate cele bune",
    "с уважением|с наилучшими пожеланиями|всего доброго|всего хорошего|з повагою",
    "lugupidamisega|parimate soovidega|tervitades|terveisin|ystävällisin terveisin|saygılarımla|saygılarımızla",
    "hälsningar|vänliga hälsningar|med vänlig hälsning|med vänliga hälsningar|hilsen|venlig hilsen|med venlig hilsen"
    "|vennlig hilsen|med vennlig hilsen|kveðja|með kveðju",
    "تحياتي|مع التحية|مع أطيب التحيات|با تشکر|با احترام|सादर|祝好|此致敬礼|敬具|hormat kami|trân trọng",
)

TITLES = _listed(
    "mr mrs ms miss mx dr prof herr frau m mme monsieur madame sr sra señor señora sig signor signora senhor senhora"
    " heer meneer mevrouw dhr mevr pan pani panie pane paní domnule doamnă doamna bey hanım bapak ibu",
    separator=None,
)
NAME_PARTICLES = _listed("van von der den de del della da di du la le dos bin al ter", separator=None)
#: After a name, in scripts that have no capitals to show one.
HONORIFICS = _listed("先生 女士 小姐 様 さま さん 님", separator=None)

#: Who signs, when it is not a person.
TEAMS = _listed(
    "support|support team|the support team|your support team|the team|customer support|customer service"
    "|customer care|kundenservice|ihr kundenservice|ihr support-team|service client|le service client"
    "|atención al cliente|servizio clienti|klantenservice|служба поддержки"
)

#: Words of a short answer, which a capital letter could pass off as a name.
NOT_NAMES = _listed(
    "yes ok okay sure sorry please done paid sent free due late lost gone void valid invalid wrong right correct true"
    " false maybe pending overdue unpaid urgent important warning error problem issue good bad great news all only"
    " i we you it they he she this that the a an our your my is are was were can do does has have and but or if"
    " refund refunds return returns fee fees charge charges pay payment cancel order account ticket case request"
    " credit discount voucher apply applies call wait stop stock sold out open complete ready final extra ps"
    " unfortunately however sadly also now soon later here action offer sale shipping delivery price",
    "ja leider bitte wir sie es ihr ihre abgelehnt genehmigt erledigt storniert bezahlt erstattet kostenlos gebühr"
    " gebühren erstattung rückerstattung ablehnung kündigung achtung entschuldigung",
    "oui désolé désolée nous vous refusé refusée accepté acceptée annulé annulée remboursé payé gratuit frais",
    "sí si sì sim perdón gratis denegado rechazado aprobado cancelado pagado reembolso recusado negado aprovado"
    " rifiutato approvato annullato pagato rimborso helaas afgewezen geweigerd goedgekeurd betaald",
    "tak odmowa odrzucono да так отказ отказано одобрено отменено оплачено готово возврат извините evet jah kyllä",
    separator=None,
)
