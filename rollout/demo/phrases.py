"""What the generated customers, agent and people write."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True)
class Topic:
    """One kind of ticket, with its right answers and a wrong one."""

    name: str
    question: str
    #: Ways to word the one right answer. Each has a `{figure}`: the amount of a refund, or else a number of days.
    answers: tuple[str, ...]
    #: The same answer from a person who has seen no draft.
    own_words: tuple[str, ...]
    #: It has the right figure and promises something else, so that only a reader can tell.
    misleading: str

    @property
    def is_refund(self) -> bool:
        return self.name == "refund"


@dataclass(frozen=True, slots=True)
class Language:
    locale: str
    greetings: tuple[str, ...]
    closings: tuple[str, ...]
    topics: tuple[Topic, ...]
    #: What a person writes who takes the ticket another way altogether.
    other_answer: str
    #: What an agent adds to its answer when it keeps the postage back from a refund.
    less_postage: str

    @property
    def tag(self) -> str:
        return self.locale.partition("-")[0]


GERMAN = Language(
    locale="de-DE",
    greetings=("Hallo,", "Hallo und danke für Ihre Nachricht!", "Danke für Ihre Anfrage."),
    closings=("Viele Grüße", "Freundliche Grüße", "Herzliche Grüße vom Kundenservice"),
    topics=(
        Topic(
            "refund",
            "Die Ware aus Bestellung {order} kam beschädigt an. Bekomme ich mein Geld zurück?",
            (
                "Das tut uns leid. Wir erstatten Ihnen {figure} € für die Bestellung {order}.",
                "Bitte entschuldigen Sie den Ärger. Wir erstatten Ihnen gern {figure} € für die Bestellung {order}.",
            ),
            own_words=("Schade um {order}! Ich habe {figure} € an Sie zurücküberwiesen.",),
            misleading="Das tut uns leid. Sie erhalten {figure} € als Gutschein für die Bestellung {order}.",
        ),
        Topic(
            "delivery",
            "Wo bleibt meine Bestellung {order}?",
            (
                "Ihre Bestellung {order} ist unterwegs und kommt in {figure} Tagen an.",
                "Ihre Bestellung {order} ist schon verschickt und kommt in {figure} Tagen bei Ihnen an.",
            ),
            own_words=("Ich habe nachgesehen: Der Bote bringt {order} in {figure} Tagen.",),
            misleading="Ihre Bestellung {order} ist unterwegs und kommt in {figure} Tagen im Paketshop an.",
        ),
        Topic(
            "exchange",
            "Kann ich die Jacke aus Bestellung {order} noch umtauschen?",
            (
                "Ja, Sie können die Jacke noch {figure} Tage lang umtauschen. Das Etikett liegt im Paket.",
                "Gern, Sie können die Jacke noch {figure} Tage lang umtauschen. Das Etikett finden Sie im Karton.",
            ),
            own_words=("Ein Umtausch geht noch {figure} Tage, der Rücksendeschein liegt bei.",),
            misleading="Ja, Sie können die Jacke noch {figure} Tage lang umtauschen. Das Etikett kostet extra.",
        ),
    ),
    other_answer="Ich kläre das direkt mit unserem Lager und rufe zurück.",
    less_postage="abzüglich Porto",
)

FRENCH = Language(
    locale="fr-FR",
    greetings=("Bonjour,", "Bonjour et merci pour votre message !", "Merci de nous avoir écrit."),
    closings=("Cordialement", "Bien à vous", "Bien cordialement, le service client"),
    topics=(
        Topic(
            "refund",
            "Ma commande {order} est arrivée abîmée. Puis-je être remboursée ?",
            (
                "Nous sommes désolés. Nous vous remboursons {figure} € pour la commande {order}.",
                "Toutes nos excuses. Nous vous remboursons bien sûr {figure} € pour la commande {order}.",
            ),
            own_words=("Quel dommage pour {order} ! Je viens de vous reverser {figure} €.",),
            misleading="Nous sommes désolés. Nous vous offrons un avoir de {figure} € pour la commande {order}.",
        ),
        Topic(
            "delivery",
            "Où en est ma commande {order} ?",
            (
                "Votre commande {order} est expédiée et arrivera dans {figure} jours.",
                "Votre commande {order} est bien partie et vous parviendra dans {figure} jours.",
            ),
            own_words=("Le livreur a déjà {order} : comptez encore {figure} jours.",),
            misleading="Votre commande {order} est retardée et partira dans {figure} jours.",
        ),
        Topic(
            "exchange",
            "Puis-je encore échanger la veste de la commande {order} ?",
            (
                "Oui, vous avez encore {figure} jours pour échanger la veste. Le bon est dans le colis.",
                "Bien sûr, vous avez encore {figure} jours pour échanger la veste. Le bon se trouve dans le carton.",
            ),
            own_words=("Un échange reste possible pendant {figure} jours, avec le bon joint à votre envoi.",),
            misleading="Oui, vous avez encore {figure} jours pour échanger la veste. Le bon est à vos frais.",
        ),
    ),
    other_answer="Je vérifie cela auprès de notre entrepôt, puis je rappelle.",
    less_postage="frais de port déduits",
)

ENGLISH = Language(
    locale="en-GB",
    greetings=("Hello,", "Hello, and thank you for your message!", "Thanks for getting in touch."),
    closings=("Kind regards", "Best wishes", "Best regards"),
    topics=(
        Topic(
            "refund",
            "Order {order} arrived damaged. Can I have my money back?",
            (
                "We are sorry. We will refund €{figure} for order {order} to your card.",
                "Our apologies. We will of course refund €{figure} for order {order} to your card.",
            ),
            own_words=(
                "What a pity about {order}! €{figure} is on its way back to your card.",
                "Sorry about the damage to {order}. I have put €{figure} back on your card.",
            ),
            misleading="We are sorry. We will refund €{figure} for order {order} as a voucher.",
        ),
        Topic(
            "delivery",
            "Where is my order {order}?",
            (
                "Your order {order} has shipped, and will be at your door in {figure} days.",
                "Your order {order} is on its way, and will be at your door in {figure} days.",
            ),
            own_words=(
                "I checked {order}: the courier has it, and brings it to your home in {figure} days.",
                "Give it {figure} days, and the driver will ring your bell with {order}.",
            ),
            misleading="Your order {order} has shipped, and will be at the post office in {figure} days.",
        ),
        Topic(
            "exchange",
            "Can I still exchange the jacket from order {order}?",
            (
                "Yes, you have {figure} days left to exchange the jacket. You pay for the postage.",
                "Certainly, you still have {figure} days to exchange the jacket. You pay for the postage.",
            ),
            own_words=(
                "Send it back within {figure} days and we will swap it. Postage is at your own cost.",
                "A swap is fine for another {figure} days, though the shipping is on you.",
            ),
            misleading="Yes, you have {figure} days left to exchange the jacket. We pay for the postage.",
        ),
    ),
    other_answer="Let me ask our warehouse, then call back.",
    less_postage="less postage",
)

INVOICES = replace(
    ENGLISH,
    topics=(
        Topic(
            "invoice",
            "When is the invoice for order {order} due?",
            (
                "The invoice for order {order} is due in {figure} days, and there is no fee until then.",
                "You have {figure} days left to pay for order {order}, and there is no fee until then.",
            ),
            own_words=("Please settle {order} within {figure} days. That costs nothing extra.",),
            misleading="The invoice for order {order} is due in {figure} days, and there is no reminder until then.",
        ),
    ),
)

DUTCH = Language(
    locale="nl-NL",
    greetings=("Hallo,", "Hallo, bedankt voor uw bericht!", "Dank voor uw vraag."),
    closings=("Met vriendelijke groet", "Hartelijke groet", "Groeten van de klantenservice"),
    topics=(
        Topic(
            "refund",
            "Bestelling {order} kwam beschadigd aan. Krijg ik mijn geld terug?",
            (
                "Wat vervelend. We betalen u € {figure} terug voor bestelling {order}.",
                "Dat spijt ons. We betalen u natuurlijk € {figure} terug voor bestelling {order}.",
            ),
            own_words=("Jammer van {order}! Ik heb € {figure} naar u overgemaakt.",),
            misleading="Wat vervelend. We geven u € {figure} tegoed voor bestelling {order}.",
        ),
        Topic(
            "delivery",
            "Waar blijft mijn bestelling {order}?",
            (
                "Uw bestelling {order} is verstuurd en komt over {figure} dagen aan.",
                "Uw bestelling {order} is al verzonden en komt over {figure} dagen bij u aan.",
            ),
            own_words=("De bezorger heeft {order} al: nog {figure} dagen geduld.",),
            misleading="Uw bestelling {order} is verstuurd en komt over {figure} dagen bij het afhaalpunt aan.",
        ),
    ),
    other_answer="Ik vraag dit na in ons magazijn en bel daarna even.",
    less_postage="min de verzendkosten",
)

LANGUAGES = (GERMAN, FRENCH, ENGLISH, INVOICES, DUTCH)
